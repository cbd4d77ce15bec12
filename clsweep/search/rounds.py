"""A search in rounds of proposals, each narrowed by successive halving, and then the final comparison.

Its course is a function of the store. Running it, resuming it and reporting on it all walk it from the start.

searches/ID/round-N.json    the configurations, written before any of them trains
searches/ID/scores-N.json   how the round ended
"""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from itertools import count, pairwise
from typing import cast

from clsweep.experiment.space import Search
from clsweep.metrics import OwnMetric, value_of
from clsweep.planning.plan import Plan
from clsweep.planning.waves import Wave
from clsweep.runs import Run
from clsweep.search.course import Course
from clsweep.search.trials import Trial, ranked, rung_sizes


class Rounds(Course):
    def __init__(self, plan: Plan, search: Search) -> None:
        super().__init__(plan, search)
        self.rungs = rung_sizes(len(self.streams), self.settings.halving if search.can_halve else 1)

    def read(self) -> None:
        outcomes = self.results.outcomes()
        for wave in self.waves(is_driver=False):
            if any(outcomes.status(run.id) == "pending" for run in wave.runs):
                break

    def ranked(self) -> list[Trial]:
        return ranked(self.trials, self.search.objectives)

    def reach(self, trial: Trial) -> float:
        return self.rungs[len(trial.scores) - 1] if trial.values else 0

    def most_validation_runs(self) -> float:
        trials, batch = self.settings.trials, self.settings.batch
        return sum(self.runs_in_a_round(min(batch, left)) for left in range(trials, 0, -batch))

    def waves(self, is_driver: bool = True) -> Iterator[Wave]:
        """Each wave must be trained before the next is asked for."""
        deadline = time.monotonic() + 60 * (self.settings.max_minutes or math.inf)
        is_over = True
        for number in count():
            if len(self.trials) >= self.settings.trials:
                break
            is_late = number > 0 and time.monotonic() > deadline
            trials = self._round(number, may_propose=is_driver and not is_late)
            if not trials:
                is_over = is_driver or trials is not None
                break
            self.trials += trials
            yield from self._halve(number, trials, is_driver)
        del self.trials[self.settings.trials :]  # `trials` was lowered
        best = self.ranked()[: self.settings.finalists]
        final = self._final_wave(best)
        # A time budget ends a search early and leaves no mark but the final runs themselves.
        if best and (is_over or {run.key for run in final.runs} <= self.results.outcomes().done.keys()):
            self.finalists = best
            yield self._met(final)

    def runs_in_a_round(self, trials: int) -> int:
        runs = 0
        for before, size in pairwise([0, *self.rungs]):
            runs, trials = runs + trials * (size - before), math.ceil(trials / self.settings.halving)
        return runs

    def _round(self, number: int, may_propose: bool) -> list[Trial] | None:
        """Empty if the space is used up. None if the round has not been proposed."""
        store, path = self.plan.store, f"{self.folder}/round-{number}.json"
        record = store.read(f"{self.folder}/scores-{number}.json") or store.read(path)
        if record is None and may_propose:
            from clsweep.search.proposals import propose

            wanted = min(self.settings.batch, self.settings.trials - len(self.trials))
            trials = propose(self.search, self.trials, wanted, lambda params: not self._obstacle(params))
            record = store.create(path, {"trials": list(map(asdict, trials))})
        return None if record is None else [Trial(**fields) for fields in record["trials"]]

    def _halve(self, number: int, trials: list[Trial], is_driver: bool) -> Iterator[Wave]:
        climbing = [trial for trial in trials if trial.state == "running"]
        if not climbing:
            for trial in trials:
                reached = self.rungs[len(trial.scores) - (trial.state != "failed")]
                self._met(Wave.of("", self._validation_runs(trial, reached)))
            return
        for rung, size in enumerate(self.rungs):
            runs = {trial.number: self._validation_runs(trial, size) for trial in climbing}
            wave = Wave.of(f"Round {number + 1}, rung {rung + 1}", (each for own in runs.values() for each in own))
            yield self._met(wave)
            for trial in climbing:
                self._score(trial, [run for run, _ in runs[trial.number]])
            best = ranked(climbing, self.search.objectives)
            is_top = size == self.rungs[-1]
            climbing = [] if is_top else best[: math.ceil(len(best) / self.settings.halving)]
            for trial in best[len(climbing) :]:
                trial.state = "complete" if is_top else "pruned"
        if is_driver:
            record = self.plan.store.create(
                f"{self.folder}/scores-{number}.json", {"trials": list(map(asdict, trials))}
            )
            self.trials[-len(trials) :] = [Trial(**fields) for fields in record["trials"]]

    def _score(self, trial: Trial, runs: list[Run]) -> None:
        unfinished = [run.key for run in runs if not self.results.is_done(run.key)]
        if unfinished:
            failure = self.results.failure(unfinished[0])
            trial.state, trial.failure = "failed", failure["reason"] if failure else "a run did not finish"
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
