"""A search in rounds of proposals, each narrowed by successive halving, and then the final comparison.

Its course is a function of the store. Running it, resuming it and reporting on it all walk it from the start.

searches/ID/round-N.json    the configurations, written before any of them trains
searches/ID/scores-N.json   how the round ended. It is written again if a failed trial succeeds after all
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import count, pairwise
from typing import cast

from clsweep.experiment.space import Search
from clsweep.metrics import OwnMetric, value_of
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request, merged
from clsweep.runs import Run
from clsweep.search.course import MALFORMED, Course
from clsweep.search.trials import Trial, ranked, rung_sizes


class Rounds(Course):
    def __init__(self, plan: Plan, search: Search) -> None:
        super().__init__(plan, search)
        self.rungs = rung_sizes(len(self.streams), self.settings.halving if search.can_halve else 1)

    def read(self) -> None:
        outcomes = self.results.outcomes()
        for wave in self.waves(is_driver=False):
            if any(outcomes.status(request.run.id) == "pending" for request in wave):
                break

    def ranked(self) -> list[Trial]:
        return ranked(self.trials, self.search.objectives)

    def reach(self, trial: Trial) -> float:
        return self.rungs[len(trial.scores) - 1] if trial.values else 0

    def most_validation_runs(self) -> float:
        trials, batch = self.settings.trials, self.settings.batch
        challenger = self.rungs[-1] - self.rungs[0] if min(trials, batch) > 1 else 0  # should the defaults lead
        return challenger + sum(self.runs_in_a_round(min(batch, left)) for left in range(trials, 0, -batch))

    def waves(self, is_driver: bool = True) -> Iterator[list[Request]]:
        """Each wave must be trained before the next is asked for."""
        deadline = time.monotonic() + 60 * (self.settings.max_minutes or math.inf)
        is_over = True
        for number in count():
            if len(self.trials) >= self.settings.trials:
                break
            is_late = number > 0 and time.monotonic() > deadline
            trials = self._round(number, is_driver, may_propose=is_driver and not is_late)
            if not trials:
                is_over = is_driver or trials is not None
                break
            self.trials += trials
            yield from self._halve(number, trials, is_driver)
        del self.trials[self.settings.trials :]  # `trials` was lowered
        best = self.ranked()[: self.settings.finalists]
        final = self._final_requests(best)
        # A time budget ends a search early and leaves no mark but the final runs themselves.
        if best and (is_over or {request.run.key for request in final} <= self.results.outcomes().done.keys()):
            self.finalists = best
            yield self._met(final)

    def runs_in_a_round(self, trials: int) -> int:
        runs = 0
        for before, size in pairwise([0, *self.rungs]):
            runs, trials = runs + trials * (size - before), math.ceil(trials / self.settings.halving)
        return runs

    def _round(self, number: int, is_driver: bool, may_propose: bool) -> list[Trial] | None:
        """Empty if the space is used up. None if the round has not been proposed."""
        path = f"{self.folder}/round-{number}.json"
        trials = self._stored(f"{self.folder}/scores-{number}.json", is_driver) or self._stored(path, is_driver)
        if trials is None and may_propose:
            from clsweep.search.proposals import propose

            wanted = min(self.settings.batch, self.settings.trials - len(self.trials))
            proposed = propose(self.search, self.trials, wanted, lambda params: not self._obstacle(params))
            self.store.create(path, {"trials": list(map(asdict, proposed))})
            trials = self._stored(path, is_driver)
        return trials

    def _stored(self, path: str, is_driver: bool) -> list[Trial] | None:
        """None also if the record is damaged, or follows a round that had to be proposed anew."""
        if (record := self.store.read(path)) is None:
            return None
        with suppress(*MALFORMED):
            trials = [Trial(**fields) for fields in record["trials"]]
            if all(trial.number == number for number, trial in enumerate(trials, len(self.trials))):
                return trials
        self.store.pass_over(path)
        if is_driver:
            self.store.set_aside(path)
        return None

    def _halve(self, number: int, stored: list[Trial], is_driver: bool) -> Iterator[list[Request]]:
        is_scored = all(trial.state != "running" for trial in stored)
        # The store says at once which of the failed would only fail again.
        may_change = any(trial.state == "failed" for trial in stored) or self._overdue_challenger(stored)
        if is_scored and not (is_driver and may_change):
            for trial in stored:
                reached = self.rungs[len(trial.scores) - (trial.state != "failed")]
                self._met(merged(self._validation_requests(trial, reached)))
            return
        self.trials[-len(stored) :] = trials = [Trial(each.number, each.params, each.sampled) for each in stored]
        yield from self._climb(number, trials)
        while challenger := self._overdue_challenger(trials):
            challenger.state = "running"
            yield from self._climb(number, [challenger])
        if is_driver and trials != stored:
            self.store.write(f"{self.folder}/scores-{number}.json", {"trials": list(map(asdict, trials))})

    def _climb(self, number: int, climbing: list[Trial]) -> Iterator[list[Request]]:
        for rung in range(len(climbing[0].scores), len(self.rungs)):
            runs = {trial.number: self._validation_requests(trial, self.rungs[rung]) for trial in climbing}
            wave = merged(each for own in runs.values() for each in own)
            yield self._met(wave)
            for trial in climbing:
                self._score(trial, [request.run for request in runs[trial.number]])
            best = ranked(climbing, self.search.objectives)
            is_top = rung + 1 == len(self.rungs)
            climbing = [] if is_top else best[: math.ceil(len(best) / self.settings.halving)]
            for trial in best[len(climbing) :]:
                trial.state = "complete" if is_top else "pruned"

    def _overdue_challenger(self, trials: list[Trial]) -> Trial | None:
        """The best of a round beside the defaults, if it was dropped: they led, or those that went on have failed."""
        best = next((trial for trial in ranked(trials, self.search.objectives) if trial.number), None)
        return best if best and best.state == "pruned" else None

    def _score(self, trial: Trial, runs: list[Run]) -> None:
        if unfinished := [run for run in runs if not self.results.is_done(run.key)]:
            trial.state, trial.failure = "failed", self._why_unfinished(unfinished[0])
            return
        results = list(self.results.results(run.key for run in runs).values())
        values = {
            name: [value_of(name, history) for history in self.results.histories(results)]
            if isinstance(name, OwnMetric) or any(name not in result["metrics"] for result in results)
            else [result["metrics"].get(name) for result in results]
            for name in self.search.objectives
        }
        if empty := [name for name, own in values.items() if None in own]:
            trial.state, trial.failure = "failed", self._why_unmeasured(trial, empty[0])
        else:
            trial.scores.append([self.aggregate(name, cast(list[float], own)) for name, own in values.items()])
