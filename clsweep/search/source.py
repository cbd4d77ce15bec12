"""Runs a search: the scheduler's decisions become requests for the sweep, and the runs' results become its scores."""

import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

from clsweep.metrics import OwnMetric, value_of
from clsweep.planning.requests import Request
from clsweep.search import reuse
from clsweep.search.scheduler import Decision
from clsweep.search.state import RESULT_LOST, SearchState
from clsweep.search.trials import Trial
from clsweep.store.results import PartialResult

if TYPE_CHECKING:
    from clsweep.search.sampler import Sampler

_READS_AT_ONCE = 16


class SearchSource:
    """A `RequestSource`. It writes the search's log, so only the command that has claimed the search may make one."""

    def __init__(self, state: SearchState) -> None:
        state.resume()
        reuse.record_family(state)
        self.state, self._scheduler, self._log = state, state.scheduler, state.log
        self._search, self._rules, self._results, self._trials = state.search, state.rules, state.results, state.trials
        self._deadline = time.monotonic() + 60 * (state.settings.max_minutes or math.inf)
        #: Decided, but not yet handed out.
        self._due: list[Request] = []
        #: By trial, or None for the final comparison: the runs that it waits for, each with how far it is to go.
        self._awaited: dict[int | None, set[tuple[str, float]]] = {}
        self._is_concluded = False
        if not self._trials:
            self._log.append(self._first_decisions())
        # The store says at once which of the failed would only fail again.
        self._hand_out(trial.number for trial in self._trials if trial.state in ("running", "failed"))

    @property
    def is_over(self) -> bool:
        return self._is_concluded and not (self._awaited or self._due)

    @property
    def winner(self) -> Trial | None:
        """Once this command has nothing more to try. An earlier one's winner may yet be beaten."""
        finalists = self._scheduler.finalists if self._is_concluded else None
        return self._trials[finalists[0]] if finalists else None

    @property
    def unasked(self) -> int:
        may_start = self._may_propose and not self._rules.barrier
        return self._scheduler.trials_left * self._rules.streams(0) if may_start else 0

    def ask(self, free: int, slots: int) -> list[Request]:
        # The scheduler does not know that failed trials are tried again, and a barrier must wait for those too.
        if not (self._due or self._is_concluded or (self._rules.barrier and self._awaited)):
            propose = self._propose if self._may_propose else None
            decisions = self._scheduler.ask(free, slots, propose) if self._search.space else []
            self._log.append(decisions)
            self._hand_out(each["trial"] for each in decisions if each["do"] in ("propose", "promote"))
            is_over = not self._awaited and (not self._search.space or self._scheduler.is_over(propose is not None))
            if is_over and self._scheduler.finalists is not None:
                self._conclude(self._scheduler.finalists)
        due, self._due = self._due, []
        return due

    def tell(self, settled: Sequence[Request]) -> None:
        arrived, ready = {(request.run.key, request.until) for request in settled}, []
        for number, awaited in list(self._awaited.items()):
            if not awaited.isdisjoint(arrived):
                awaited -= arrived
                if not awaited:
                    del self._awaited[number]
                    ready += [] if number is None else [number]
        self._log.append([decision for number in ready for decision in self._score(self._trials[number])])

    @property
    def _may_propose(self) -> bool:
        return not self._is_concluded and (time.monotonic() < self._deadline or not self._trials)

    @cached_property
    def _sampler(self) -> "Sampler":
        from clsweep.search.sampler import Sampler  # Optuna is slow to import, and a finished search needs none of it

        return Sampler(self.state.as_begun, self._trials, lambda params: not self._obstacle(params))

    def _propose(self, ranked: list[Trial], running: list[Trial], count: int) -> list[Trial]:
        return self._sampler.propose(ranked, running, count)

    def _first_decisions(self) -> list[Decision]:
        scheduler = self._scheduler
        if not self._search.space:  # nothing to tune, so nothing to score
            rest: list[Decision] = [{"do": "stop", "trial": 0}, {"do": "finalists", "trials": [0], "used_up": True}]
            return scheduler.adopt([Trial(0, {})], are_free=False) + scheduler.decide(rest)
        if not (stored := reuse.stored_trials(self.state)):
            return []
        decisions = scheduler.adopt(self._propose([], [], 1), are_free=False)
        for each in stored:
            decisions += scheduler.adopt(self._sampler.admit([each.trial]), reuse.is_free(self.state), each.rungs)
        return decisions

    def _hand_out(self, numbers: Iterable[int]) -> None:
        by_rung: dict[int, list[Trial]] = {}
        for number in numbers:
            by_rung.setdefault(self._scheduler.rung[number], []).append(self._trials[number])
        for rung, trials in by_rung.items():
            share = self._rules.rungs[rung].share
            for trial in trials:
                self._awaited[trial.number] = {(run.key, share) for run in self.state.validation_runs(trial, rung)}
            self._due += self.state.validation_requests(trials, rung)

    def _conclude(self, finalists: list[int]) -> None:
        self._is_concluded = True
        if final := self.state.final_requests([self._trials[number] for number in finalists]):
            self._awaited[None] = {(request.run.key, 1.0) for request in final}
            self._due += final

    def _score(self, trial: Trial) -> list[Decision]:
        rung = self._scheduler.rung[trial.number]
        runs, share = self.state.validation_runs(trial, rung), self._rules.rungs[rung].share
        with ThreadPoolExecutor(1 if self._results.store.is_local else _READS_AT_ONCE) as pool:
            found = list(pool.map(lambda run: self._results.progress(run.key, share), runs))
        if None in found:
            failure = self._results.failure(runs[found.index(None)].key) or {}
            return self._scheduler.fail(trial.number, str(failure.get("reason") or RESULT_LOST))
        reached: list[PartialResult] = list(filter(None, found))
        metrics = [*self._search.objectives, "a_last"]
        scores = [[value_of(metric, progress.history) for metric in metrics] for progress in reached]
        unmeasured = [metrics[own.index(None)] for own in scores if None in own]
        if unmeasured and share == 1:
            return self._scheduler.fail(trial.number, self._why_unmeasured(trial, unmeasured[0]))
        seconds, gpus = sum(each.seconds for each in reached), self.state.plan.experiment.resources.gpus_per_job
        return self._scheduler.tell(trial.number, scores, seconds, gpus)

    def _obstacle(self, params: dict[str, Any]) -> str | None:
        return self.state.plan.measures.objective_obstacle(self._search, params)

    def _why_unmeasured(self, trial: Trial, objective: str) -> str:
        unforeseen = f"{objective} has no value: a task was too short to measure it. Use fewer tasks or more images."
        own = f"{objective} has no value: its `measure` gave None, NaN or infinity."
        return self._obstacle(trial.params) or (own if isinstance(objective, OwnMetric) else unforeseen)
