"""The real scheduler and Optuna's real proposals against a simulated clock, on clusters that lose slots.

A whole run takes 5 to 15 minutes, by its configuration. The time that a decision really takes passes on the clock too,
and meanwhile no other is made. A lost slot's cohort goes back to its last checkpoint, and its successor comes later.
"""

import argparse
import heapq
import json
import math
import random
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from clsweep.experiment.file import load_experiment
from clsweep.experiment.space import Search
from clsweep.search.rules import rules_of
from clsweep.search.sampler import Sampler
from clsweep.search.scheduler import Scheduler

SEARCH = Path(__file__).parents[1] / "experiments" / "mvp_search.yaml"
SHORTEST, LONGEST = 300, 900
LOST_AN_HOUR, SECONDS_TO_REPLACE, SECONDS_BETWEEN_CHECKPOINTS, SECONDS_TO_START = 0.05, 300, 120, 5


@dataclass
class Cohort:
    trials: list[int]
    seconds: float


@dataclass
class Simulation:
    search: Search
    slots: int
    seeds: int
    draw: random.Random = field(default_factory=lambda: random.Random(0))

    def __post_init__(self) -> None:
        self.scheduler, self.sampler = Scheduler(rules_of(self.search, self.seeds)), Sampler(self.search, [])
        self.now, self.free, self.lost = 0.0, self.slots, 0
        self.waiting, self.awaited, self.order = deque[Cohort](), Counter[int](), count()
        self.events: list[tuple[float, int, str, Any]] = []
        #: Spans of useful work; and for each call of the scheduler, its seconds and its decisions.
        self.useful: list[tuple[float, float]] = []
        self.calls: list[tuple[float, int]] = []
        self.tail_at = math.inf

    def run(self) -> dict[str, float]:
        while self.scheduler.finalists is None:
            self._ask()
            while self.free and self.waiting:
                self._start(self.waiting.popleft())
            if not (self.scheduler.trials_left or self.waiting):
                self.tail_at = min(self.tail_at, self.now)
            if self.events:
                at, _, kind, cohort = heapq.heappop(self.events)
                self.now = max(self.now, at)
                self._happen(kind, cohort)
        last = [(seconds, decisions) for seconds, decisions in self.calls if decisions][-200:]
        return {
            "slots": self.slots,
            "trials": len(self.scheduler.trials),
            "hours": self.now / 3600,
            "slots_lost": self.lost,
            "busy": self._busy(self.tail_at),
            "busy_with_the_tail": self._busy(self.now),
            "ms_a_decision": 1000 * sum(seconds for seconds, _ in last) / sum(decisions for _, decisions in last),
            "ms_99th_percentile": 1000 * float(np.percentile([seconds / decisions for seconds, decisions in last], 99)),
        }

    def _busy(self, until: float) -> float:
        return sum(max(0, min(stop, until) - start) for start, stop in self.useful) / until / self.slots

    def _ask(self) -> None:
        began, was_proposing = time.process_time(), self.scheduler.trials_left > 0
        decisions = self.scheduler.ask(max(0, self.free - len(self.waiting)), self.slots, self.sampler.propose)
        self.now += (seconds := time.process_time() - began)
        begun = [each["trial"] for each in decisions if each["do"] in ("propose", "promote")]
        self.calls += [(seconds, len(begun))] if was_proposing else []
        rules = self.scheduler.rules
        for rung in {self.scheduler.rung[number] for number in begun}:
            numbers = [number for number in begun if self.scheduler.rung[number] == rung]
            before = rules.rungs[rung - 1].share if rung else 0
            share = rules.rungs[rung].share - before if before < 1 else 1
            for start in range(0, len(numbers), rules.batch):
                group = numbers[start : start + rules.batch]
                seconds = share * sum(random.Random(number).uniform(SHORTEST, LONGEST) for number in group)
                self.waiting += [Cohort(group, seconds) for _ in range(rules.cohorts(rung))]
                self.awaited.update(group * rules.cohorts(rung))

    def _start(self, cohort: Cohort) -> None:
        self.free -= 1
        start, life = self.now + SECONDS_TO_START, self.draw.expovariate(LOST_AN_HOUR / 3600)
        kept = (
            cohort.seconds
            if life > cohort.seconds
            else life // SECONDS_BETWEEN_CHECKPOINTS * SECONDS_BETWEEN_CHECKPOINTS
        )
        self.useful.append((start, start + kept))
        if life > cohort.seconds:
            self._plan(start + kept, "ended", cohort)
        else:
            self._plan(start + life, "lost", Cohort(cohort.trials, cohort.seconds - kept))
            self._plan(start + life + SECONDS_TO_REPLACE, "joined", None)

    def _plan(self, at: float, kind: str, cohort: Cohort | None) -> None:
        heapq.heappush(self.events, (at, next(self.order), kind, cohort))

    def _happen(self, kind: str, cohort: Cohort) -> None:
        if kind == "lost":
            self.waiting.append(cohort)
            self.lost += 1
            return
        self.free += 1
        for number in cohort.trials if kind == "ended" else ():
            self.awaited[number] -= 1
            if not self.awaited[number]:
                params, streams = (
                    self.scheduler.trials[number].params,
                    self.scheduler.rules.streams(self.scheduler.rung[number]),
                )
                quality = -5 * (math.log10(params["train.lr"]) + 2) ** 2 + 10 * (params["train.logit_mask"] == "batch")
                self.scheduler.tell(number, [[quality + self.draw.gauss(50, 2)] * 2 for _ in range(streams)])


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--sizes", nargs="+", default=["8:200", "64:1000", "512:5000"], metavar="SLOTS:TRIALS")
    for size in options.parse_args().sizes:
        slots, trials = map(int, size.split(":"))
        experiment = load_experiment(SEARCH, overrides=[f"search.trials={trials}"])
        assert experiment.search is not None
        figures = Simulation(experiment.search, slots, len(experiment.seeds)).run()
        print(json.dumps({name: round(value, 3) for name, value in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
