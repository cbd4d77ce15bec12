"""Work in one unit, for cutting cohorts and telling progress: seconds of the CPU that the prices were fitted on."""

from bisect import bisect_right
from itertools import accumulate

from clsweep.estimate.cost import RunCost, estimate, training_by_task
from clsweep.estimate.throughput import CPU_PRICES
from clsweep.planning.plan import Plan
from clsweep.runs.run import Run

_PRICES = CPU_PRICES["bf16"]
#: A run on stored features may have no work that the estimate counts.
_SECONDS_AT_LEAST = 0.01
_TYPICAL_COHORT = 8


class Work:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        #: By configuration, the shares of the stream and of the work that lie before each task, and after the last.
        self._shares: dict[tuple[str, float], tuple[list[float], list[float]]] = {}

    def of(self, run: Run, cohort: int = _TYPICAL_COHORT) -> float:
        """A whole run's, as one of a cohort of this size."""
        cost = self._cost(run)
        return max(_SECONDS_AT_LEAST, cost.own.seconds(_PRICES) + cost.shared.seconds(_PRICES) / cohort)

    def share_done(self, run: Run, fraction: float) -> float:
        """At this fraction of its stream. Later tasks are tested on more classes, and a first one may train more."""
        if not 0 < fraction < 1:
            return fraction
        if (key := (run.configuration, run.validation)) not in self._shares:
            self._shares[key] = self._shares_by_task(run)
        stream, work = self._shares[key]
        task = bisect_right(stream, fraction) - 1
        within = (fraction - stream[task]) / (stream[task + 1] - stream[task])
        return work[task] + within * (work[task + 1] - work[task])

    def _shares_by_task(self, run: Run) -> tuple[list[float], list[float]]:
        tasks = training_by_task(self._plan, run)
        images, training = [count for count, _ in tasks], [operations.seconds(_PRICES) for _, operations in tasks]
        tests = self._tests_by_task(run, images)
        each_test = max(0.0, self.of(run, cohort=1) - sum(training)) / (sum(tests) or 1)
        return _bounds(images), _bounds([own + each_test * count for own, count in zip(training, tests, strict=True)])

    def _tests_by_task(self, run: Run, images: list[int]) -> list[float]:
        """In proportion to the images scored, which are taken to grow evenly from task to task."""
        if not run.learner.is_scored_midway:
            return [*[0.0] * (len(images) - 1), 1.0]
        mean, last = run.scenario.evaluation_sizes(self._plan.streams.data(run.dataset), run.validation)
        growth = 2 * (last - mean) / max(1, len(images) - 1)
        along = 0 if run.scenario.task_aware else 1 / (run.train.eval_every * run.train.eval_parts)
        scored = reversed([max(0.0, last - growth * before_last) for before_last in range(len(images))])
        return [size * (1 + along * count) for size, count in zip(scored, images, strict=True)]

    def _cost(self, run: Run) -> RunCost:
        cost = estimate(self._plan, run)
        assert cost is not None, "the data and the weights are in the store"
        return cost


def _bounds(parts: list[float] | list[int]) -> list[float]:
    ends = [0.0, *accumulate(map(float, parts if any(parts) else [1] * len(parts)))]
    return [end / ends[-1] for end in ends]
