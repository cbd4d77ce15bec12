"""Runs become jobs. A job costs seconds to start, and a cohort that is cut in two repeats its shared work."""

import math
from collections.abc import Callable, Iterator

from clsweep.runs import Run, cohorts_of

#: Each is a list of cohorts, which are trained in turn.
Cohorts = list[list[Run]]

_LARGEST_AUTO_COHORT = 32


def pack(
    runs: list[Run], cost: Callable[[Run], float], slots: int, cohort_size: int | None, job_cost: float
) -> list[Cohorts]:
    """Give each slot an equal share of the runs, and divide the shares into jobs, in the order that they should start.

    Args:
        runs: What is left to train.
        cost: A run's estimated work.
        slots: Jobs that can run at once.
        cohort_size: The most runs in a cohort. If it is None, cohorts are also cut to keep every slot busy.
        job_cost: Beyond this much work, starting another job costs nothing worth saving.
    """
    size, cohorts = cohort_size or _LARGEST_AUTO_COHORT, []
    for group in cohorts_of(runs):
        parts = math.ceil(len(group) / size)
        step = cohort_size or math.ceil(len(group) / parts)
        cohorts += [group[start : start + step] for start in range(0, len(group), step)]
    costs = {run.key: max(cost(run), 1.0) for run in runs}
    shares = _shares(cohorts, costs, slots, may_cut=cohort_size is None)
    timed = [each for share in shares for each in _jobs(share, costs, job_cost)]
    return [job for _, job in sorted(timed, key=lambda each: each[0])]


def _shares(cohorts: Cohorts, costs: dict[str, float], slots: int, may_cut: bool) -> list[Cohorts]:
    shares: list[Cohorts] = [[] for _ in range(slots)]
    before, total = 0.0, sum(costs.values())
    for cohort in cohorts:
        parts: dict[int, list[Run]] = {}
        for piece in [[run] for run in cohort] if may_cut else [cohort]:
            own = sum(costs[run.key] for run in piece)
            parts.setdefault(min(int((before + own / 2) / total * slots), slots - 1), []).extend(piece)
            before += own
        for slot, part in parts.items():
            shares[slot].append(part)
    return shares


def _jobs(share: Cohorts, costs: dict[str, float], job_cost: float) -> Iterator[tuple[float, Cohorts]]:
    """Whole cohorts, with the work that comes before them in the share. A short remainder joins the last job."""
    own = [sum(costs[run.key] for run in cohort) for cohort in share]
    first, start, reached, total = 0, 0.0, 0.0, sum(own)
    for count, cohort_cost in enumerate(own, 1):
        reached += cohort_cost
        if count == len(share) or min(reached - start, total - reached) >= job_cost:
            yield start, share[first:count]
            first, start = count, reached
