"""Runs become jobs. A job costs seconds to start, and a cohort that is cut in two repeats its shared work."""

import math
from collections.abc import Callable

from clsweep.runs import Run, cohorts_of

#: Each is a list of cohorts, which are trained in turn.
Cohorts = list[list[Run]]

_LARGEST_AUTO_COHORT = 32


def pack(
    runs: list[Run], cost: Callable[[Run], float], slots: int, cohort_size: int | None, job_cost: float
) -> list[Cohorts]:
    """Cut the runs, in cohort order, into jobs of equal cost: a whole number of them for each slot.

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
    total = sum(costs.values())
    turns = min(math.ceil(total / slots / job_cost), math.ceil(len(cohorts) / slots))
    jobs: list[Cohorts] = [[] for _ in range(slots * turns)]
    before = 0.0
    for cohort in cohorts:
        parts_by_job: dict[int, list[Run]] = {}
        for piece in [cohort] if cohort_size else [[run] for run in cohort]:
            own = sum(costs[run.key] for run in piece)
            parts_by_job.setdefault(int((before + own / 2) / total * len(jobs)), []).extend(piece)
            before += own
        for job, part in parts_by_job.items():
            jobs[min(job, len(jobs) - 1)].append(part)
    return [job for job in jobs if job]
