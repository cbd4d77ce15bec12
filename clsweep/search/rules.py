"""The scheduler's rules, and how they follow from a search's settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from clsweep.search.trials import signs

if TYPE_CHECKING:
    from clsweep.experiment.space import Search, SearchSettings
    from clsweep.planning.plan import Plan
    from clsweep.runs.run import Run

#: A pause later than this would save too little.
_LAST_PAUSE = 0.6
#: After one task nothing has been forgotten yet, so methods hardly differ.
_FEWEST_TASKS = 2
_RUNNING_MEANS = ("a_auc", "a_avg")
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
    #: The places of the objectives that are a mean of the accuracy along the stream.
    running_means: Sequence[int] = ()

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
    settings, runs = search.settings, search.runs({})
    kinds = [repr((run.dataset.origin(), run.dataset.effective())) for run in runs]
    return Rules(
        rungs_of(settings, seeds, len(runs), len(set(kinds)), fewest_tasks(search, plan)),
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
        running_means=[at for at, objective in enumerate(search.objectives) if objective in _RUNNING_MEANS],
    )


def _tries_only_twins(search: "Search", runs: list["Run"]) -> bool:
    """A file that sets `batch` keeps it, and so does a budget of training, which one such batch might use up."""
    settings = search.settings
    is_free = settings.batch == Rules.batch and not (settings.max_runs or settings.max_gpu_hours)
    return is_free and all(run.cheap_keys and run.cheap_keys.issuperset(search.keys) for run in runs)


def fewest_tasks(search: "Search", plan: "Plan | None") -> int | None:
    """Among the task-aware scenarios. With a plan, the data decides how many there are."""
    runs = [plan.bind(run, 0, search.settings.validation) if plan else run for run in search.runs({})]
    return min((run.tasks for run in runs if run.scenario.task_aware), default=None)


def rungs_of(settings: "SearchSettings", seeds: int, scenarios: int, data_sets: int, tasks: int | None) -> list[Rung]:
    """Until the end of a stream the first scenario stands for all. It cannot for the worst, or for other data."""
    early = scenarios if settings.aggregate == "worst" or data_sets > 1 else 1
    paused = [Rung(share, early) for share in pauses(settings.first_rung, settings.halving, tasks)]
    return [*paused, *(Rung(1.0, count * scenarios) for count in seed_counts(seeds, settings.halving))]


def pauses(first: float, halving: int, tasks: int | None) -> list[float]:
    """The shares of a stream at which runs are ranked before its end. Each is at least twice the one before."""
    shares = [first] if halving > 1 else []
    while shares and 2 * shares[-1] <= _LAST_PAUSE + 1e-9:
        shares.append(min(_LAST_PAUSE, halving * shares[-1]))
    return between_tasks(shares, tasks)


def between_tasks(shares: list[float], tasks: int | None) -> list[float]:
    """Known tasks are never cut."""
    if tasks is not None:
        shares = [max(_FEWEST_TASKS, math.ceil(share * tasks - 1e-9)) / tasks for share in shares]
    return sorted({round(share, 12) for share in shares if share < 1})


def seed_counts(seeds: int, halving: int) -> list[int]:
    """With how many seeds a trial is scored at each rung of whole runs."""
    counts = [seeds]
    while halving > 1 and counts[0] > 1:
        counts.insert(0, math.ceil(counts[0] / halving))
    return counts
