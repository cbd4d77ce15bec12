"""A search with no barriers: the scheduler, its record in the store, and the runs that its decisions call for.

searches/ID/decisions/N.json   what was decided, in order. Each is written before anything is done about it
"""

import json
import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, takewhile
from typing import TYPE_CHECKING

from clsweep.errors import ClsweepError
from clsweep.experiment.space import Search
from clsweep.metrics import value_of
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request, merged
from clsweep.runs import Run
from clsweep.search.course import MALFORMED, Course
from clsweep.search.rules import rules_of
from clsweep.search.scheduler import Decision, Scheduler
from clsweep.search.trials import Trial
from clsweep.store.results import Progress

if TYPE_CHECKING:
    from clsweep.search.proposals import Proposer

_READS_AT_ONCE = 16


class Asynchronous(Course):
    """It is also a `Source`."""

    def __init__(self, plan: Plan, search: Search) -> None:
        super().__init__(plan, search)
        self.rules = rules_of(search, len(plan.experiment.seeds), plan)
        self.scheduler = Scheduler(self.rules, self._propose)
        self.trials, self._records = self.scheduler.trials, 0
        self._proposer: Proposer | None = None
        self._deadline = math.inf
        #: Decided, but not yet handed out.
        self._due: list[Request] = []
        #: By trial, or None for the final comparison: the runs that it waits for, each with how far it is to go.
        self._awaited: dict[int | None, set[tuple[str, float]]] = {}
        self._is_concluded = False

    @property
    def seconds(self) -> float:
        return sum(self.scheduler.seconds)

    def read(self) -> None:
        self._replay()
        for trial, rung in zip(self.trials, self.scheduler.rung, strict=True):
            requests = self._met(self._requests([trial], rung))
            self.paused |= {request.run.key for request in requests} if trial.state != "running" else set()
        self.finalists = [self.trials[number] for number in self.scheduler.finalists or ()][: self.settings.finalists]
        self._met(self._final_requests(self.finalists))

    def ranked(self) -> list[Trial]:
        return [trial for trial in self.scheduler.ranked() if trial.values is not None]

    def reach(self, trial: Trial) -> float:
        rung = len(trial.scores) - 1
        return self.rules.rungs[rung].share * self.rules.streams(rung) if trial.scores else 0

    def most_validation_runs(self) -> float:
        """For a search in which no early leader is later overtaken. Each that is adds a promotion."""
        runs, before, trials = 0.0, 0.0, self.rules.trials * bool(self.search.space)
        for number, rung in enumerate(self.rules.rungs):
            reach = rung.share * self.rules.streams(number)
            runs, before = runs + trials * (reach - before), reach
            trials = min(trials, math.ceil(trials / self.rules.halving) + 1)
        return runs

    def resume(self) -> None:
        self._deadline = time.monotonic() + 60 * (self.settings.max_minutes or math.inf)
        for path in self._replay():  # it goes on from before the damage, and finds the later runs in the store
            self.store.set_aside(path)
        if not self.trials and not self.search.space:  # nothing to tune, so nothing to score
            defaults = self.scheduler.adopt([Trial(0, {})], are_free=False)
            rest: list[Decision] = [{"do": "stop", "trial": 0}, {"do": "finalists", "trials": [0], "used_up": True}]
            self._write(defaults + self.scheduler.decide(rest))
        elif not self.trials and self.settings.warm_start:
            from clsweep.search.warm_start import stored_trials

            defaults = self.scheduler.adopt(self._propose([], [], 1), are_free=False)
            known = self._proposing.admit(stored_trials(self, self.rules))
            self._write(defaults + self.scheduler.adopt(known, are_free=True))
        # The store says at once which of the failed would only fail again.
        self._hand_out(trial.number for trial in self.trials if trial.state in ("running", "failed"))

    @property
    def is_over(self) -> bool:
        return self._is_concluded and not (self._awaited or self._due)

    @property
    def unasked(self) -> int:
        return self.scheduler.trials_left * self.rules.streams(0) if self._may_propose else 0

    def ask(self, free: int, slots: int) -> list[Request]:
        if not (self._due or self._is_concluded):
            decisions = self.scheduler.ask(free, slots, self._may_propose) if self.search.space else []
            self._write(decisions)
            self._hand_out(each["trial"] for each in decisions if each["do"] in ("propose", "promote"))
            is_over = not self._awaited and (not self.search.space or self.scheduler.is_over(self._may_propose))
            if is_over and self.scheduler.finalists is not None:
                self._conclude(self.scheduler.finalists)
        due, self._due = self._due, []
        return due

    def tell(self, settled: Sequence[Request]) -> None:
        arrived, ready = {(request.run.key, request.until) for request in settled}, []
        for number, awaited in list(self._awaited.items()):
            if not awaited.isdisjoint(arrived):
                awaited -= arrived
                ready += [number] if not awaited and number is not None else []
                if not awaited:
                    del self._awaited[number]
        if ready:
            self._write([decision for number in ready for decision in self._score(self.trials[number])])

    @property
    def _may_propose(self) -> bool:
        return not self._is_concluded and (time.monotonic() < self._deadline or not self.trials)

    @property
    def _proposing(self) -> "Proposer":
        from clsweep.search.proposals import Proposer  # Optuna is slow to import, and a report needs none of it

        self._proposer = self._proposer or Proposer(self.search, self.trials, lambda params: not self._obstacle(params))
        return self._proposer

    def _propose(self, ranked: list[Trial], running: list[Trial], wanted: int) -> list[Trial]:
        return self._proposing.propose(ranked, running, wanted)

    def _path(self, record: int) -> str:
        return f"{self.folder}/decisions/{record:08}.json"

    def _replay(self) -> list[str]:
        """Up to the first record that is damaged or missing. Gives the paths from there on."""
        folder = f"{self.folder}/decisions"
        found = self.store.read_sound(listed := [f"{folder}/{name}" for name in self.store.names(folder)])
        paths = list(takewhile(found.__contains__, map(self._path, count())))
        for number, path in enumerate(paths):
            try:
                self.scheduler.decide(found[path]["decisions"])
            except MALFORMED:
                self.store.pass_over(path)
                self.scheduler, paths = Scheduler(self.rules, self._propose), paths[:number]
                self.scheduler.decide(decision for each in paths for decision in found[each]["decisions"])
                break
        self.trials, self._records = self.scheduler.trials, len(paths)
        return sorted(set(listed) - set(paths))

    def _write(self, decisions: list[Decision]) -> None:
        if decisions:
            path = self._path(self._records)
            if self.store.create(path, {"decisions": decisions})["decisions"] != _as_stored(decisions):
                raise ClsweepError("Another command has taken this search over. The same command follows it from here.")
            self._records += 1

    def _hand_out(self, numbers: Iterable[int]) -> None:
        by_rung: dict[int, list[Trial]] = {}
        for number in numbers:
            by_rung.setdefault(self.scheduler.rung[number], []).append(self.trials[number])
        for rung, trials in by_rung.items():
            share = self.rules.rungs[rung].share
            self._awaited |= {each.number: {(run.key, share) for run in self._runs(each, rung)} for each in trials}
            self._due += self._requests(trials, rung)

    def _conclude(self, finalists: list[int]) -> None:
        self._is_concluded, final = True, self._final_requests([self.trials[number] for number in finalists])
        if final:
            self._awaited[None] = {(request.run.key, 1.0) for request in final}
            self._due += final

    def _requests(self, trials: list[Trial], rung: int) -> list[Request]:
        streams = self.rules.streams(rung) if self.search.space else 0
        labelled = (each for trial in trials for each in self._validation_requests(trial, streams))
        return merged(replace(request, until=self.rules.rungs[rung].share) for request in labelled)

    def _runs(self, trial: Trial, rung: int) -> list[Run]:
        return [request.run for request in self._validation_requests(trial, self.rules.streams(rung))]

    def _score(self, trial: Trial) -> list[Decision]:
        rung = self.scheduler.rung[trial.number]
        runs, share = self._runs(trial, rung), self.rules.rungs[rung].share
        reached: list[Progress] = []
        with ThreadPoolExecutor(1 if self.store.is_local else _READS_AT_ONCE) as pool:
            for run, progress in zip(
                runs, pool.map(lambda run: self.results.progress(run.key, share), runs), strict=True
            ):
                if progress is None:
                    return self.scheduler.fail(trial.number, self._why_unfinished(run))
                reached.append(progress)
        metrics = [*self.search.objectives, "a_last"]
        scores = [[value_of(metric, progress.history) for metric in metrics] for progress in reached]
        if share == 1 and (
            empty := [name for own in scores for name, value in zip(metrics, own, strict=True) if value is None]
        ):
            return self.scheduler.fail(trial.number, self._why_unmeasured(trial, empty[0]))
        return self.scheduler.tell(trial.number, scores, sum(progress.seconds for progress in reached))


def _as_stored(decisions: list[Decision]) -> list[Decision]:
    return list(json.loads(json.dumps(decisions)))
