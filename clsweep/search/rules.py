"""A search's settings become the scheduler's rules."""

import math

from clsweep.experiment.space import Search
from clsweep.planning.plan import Plan
from clsweep.search.scheduler import Rules, Rung
from clsweep.search.trials import rung_sizes, signs

#: A pause later than this would save too little.
_LAST_PAUSE = 0.7
#: After one task nothing has been forgotten yet, so methods hardly differ.
_FEWEST_TASKS = 2


def rules_of(search: Search, seeds: int, plan: Plan | None = None) -> Rules:
    """With a plan, the data decides how many tasks there are."""
    settings, runs = search.settings, search.runs({})
    bound = [plan.bind(run, 0, settings.validation) for run in runs] if plan else runs
    tasks = [run.tasks for run in bound if run.scenario.task_aware]
    shares = pauses(settings.first_rung, settings.halving, min(tasks, default=None))
    rungs = [*(Rung(share, 1) for share in shares), *(Rung(1.0, n) for n in rung_sizes(seeds, settings.halving))]
    kinds = [repr((run.dataset.origin(), run.dataset.effective())) for run in runs]
    return Rules(
        rungs,
        [kinds.index(kind) for kind in kinds],
        signs(search.objectives),
        settings.trials,
        settings.halving,
        settings.batch,
        settings.finalists,
        settings.aggregate == "worst",
    )


def pauses(first: float, halving: int, tasks: int | None) -> list[float]:
    """The shares of a stream at which runs are ranked before its end. Known tasks are never cut."""
    shares: list[float] = []
    while halving > 1 and first < 1 and (first <= _LAST_PAUSE or not shares):
        shares.append(first if tasks is None else max(_FEWEST_TASKS, math.ceil(first * tasks - 1e-9)) / tasks)
        first *= halving
    return sorted({round(share, 12) for share in shares if share < 1})
