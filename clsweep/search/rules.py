"""The scheduler's rules, and how they follow from a search's settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from clsweep.search.trials import signs

if TYPE_CHECKING:
    from clsweep.experiment.space import Search
    from clsweep.planning.plan import Plan
    from clsweep.runs.run import Run

#: A pause later than this would save too little.
_LAST_PAUSE = 0.7
#: After one task nothing has been forgotten yet, so methods hardly differ.
_FEWEST_TASKS = 2
#: So many cost little more than eight, and cover a range as well as a sampler that learns.
_TWINS_AT_ONCE = 128


class Rung(NamedTuple):
    """A trial is trained to this share of each of this many streams. A stream is a pair of seed and scenario."""

    share: float
    streams: int


@dataclass(frozen=True)
class Rules:
    rungs: Sequence[Rung]
    #: For each scenario, the number of its data set.
    data_sets: Sequence[int]
    #: For each objective, 1 if higher is better, and otherwise -1.
    signs: Sequence[int]
    trials: int
    halving: int = 3
    batch: int = 8
    finalists: int = 1
    worst: bool = False
    #: Decide only while no trial is running.
    barrier: bool = False
    max_runs: float = math.inf
    max_gpu_hours: float = math.inf

    def streams(self, rung: int) -> int:
        return self.rungs[rung].streams

    def cohorts(self, rung: int) -> int:
        """That a group of trials needs for a rung."""
        is_further_seeds = rung > 0 and self.rungs[rung - 1].share == 1
        return self.streams(rung) - (self.streams(rung - 1) if is_further_seeds else 0)

    def training(self, rungs_passed: int) -> float:
        """In whole runs' worth."""
        return math.prod(self.rungs[rungs_passed - 1]) if rungs_passed else 0


def rules_of(search: "Search", seeds: int, plan: "Plan | None" = None) -> Rules:
    """With a plan, the data decides how many tasks there are."""
    settings, runs = search.settings, search.runs({})
    bound = [plan.bind(run, 0, settings.validation) for run in runs] if plan else runs
    tasks = [run.tasks for run in bound if run.scenario.task_aware]
    paused = [Rung(at, len(runs)) for at in pauses(settings.first_rung, settings.halving, min(tasks, default=None))]
    kinds = [repr((run.dataset.origin(), run.dataset.effective())) for run in runs]
    return Rules(
        [*paused, *(Rung(1.0, count * len(runs)) for count in seed_counts(seeds, settings.halving))],
        [kinds.index(kind) for kind in kinds],
        signs(search.objectives),
        settings.trials,
        settings.halving,
        _TWINS_AT_ONCE if _tries_only_twins(search, runs) else settings.batch,
        settings.finalists,
        worst=settings.aggregate == "worst",
        barrier=not search.is_async,
        max_runs=settings.max_runs or math.inf,
        max_gpu_hours=settings.max_gpu_hours or math.inf,
    )


def _tries_only_twins(search: "Search", runs: list["Run"]) -> bool:
    """A file that sets `batch` keeps it, and so does a budget of training, which one such batch might use up."""
    settings = search.settings
    is_free = settings.batch == Rules.batch and not (settings.max_runs or settings.max_gpu_hours)
    return is_free and all(run.cheap_keys and run.cheap_keys.issuperset(search.keys) for run in runs)


def pauses(first: float, halving: int, tasks: int | None) -> list[float]:
    """The shares of a stream at which runs are ranked before its end. Known tasks are never cut."""
    shares: list[float] = []
    while halving > 1 and first < 1 and (first <= _LAST_PAUSE or not shares):
        shares.append(first if tasks is None else max(_FEWEST_TASKS, math.ceil(first * tasks - 1e-9)) / tasks)
        first *= halving
    return sorted({round(share, 12) for share in shares if share < 1})


def seed_counts(seeds: int, halving: int) -> list[int]:
    """With how many seeds a trial is scored at each rung of whole runs."""
    counts = [seeds]
    while halving > 1 and counts[0] > 1:
        counts.insert(0, math.ceil(counts[0] / halving))
    return counts
