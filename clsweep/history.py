"""What a run's evaluations counted, and the metrics that follow from it. All but costs are percentages."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import fmean, median
from typing import Any, Self

METRICS = {
    "a_auc": "mean accuracy over the anytime evaluations",
    "a_last": "accuracy after the last task",
    "a_avg": "mean accuracy at the task ends",
    "forgetting": "accuracy lost by the end",
    "max_forgetting": "accuracy lost by the end, from each task's best",
    "a_domains": "mean of the domains' accuracies after the last task",
    "plasticity": "mean accuracy on each task just after learning it",
    "probe_avg": "mean accuracy of the linear probe at the task ends",
    "probe_last": "accuracy of the linear probe after the last task",
    "step_gflop": "mean floating-point operations of a stream step, in billions",
    "step_ms": "median time of a stream step, in milliseconds",
}
#: Where the tasks are domains, a result also has these for each one, as in `a_last.sketch`.
BY_DOMAIN = ("a_last", "forgetting")
LOWER_IS_BETTER = {"forgetting", "max_forgetting", "step_gflop", "step_ms"}
#: The least and the most that each metric can be. Forgetting is negative where accuracy has risen.
LIMITS = dict.fromkeys(METRICS, (0.0, 100.0)) | {
    "forgetting": (-100.0, 100.0),
    "step_gflop": (0.0, math.inf),
    "step_ms": (0.0, math.inf),
}

_ACCURACY = "the percentage of the test images of the classes seen so far that are classified rightly"
_PROBE = "a logistic regression that is fitted afresh to the learner's features of all training images"
_IN_BOTH_PROTOCOLS = {
    "a_last": f"After the last task, {_ACCURACY}.",
    "a_avg": f"The mean, over the ends of the tasks, of {_ACCURACY}.",
    "probe_avg": f"The mean, over the ends of the tasks, of the test accuracy on all classes of {_PROBE}.",
    "probe_last": f"After the last task, the test accuracy on all classes of {_PROBE}.",
}
_POOLED = "the percentage of all the scored domains' test images, of the classes seen, that are classified rightly"
#: What `History.metrics` computes, by protocol and then by metric.
DEFINITIONS = {
    "online": {
        "a_auc": f"The mean, over the anytime evaluations, of {_ACCURACY}. One follows the first step to reach each"
        " multiple of train.eval_every stream samples. A shorter stream has no value.",
        **_IN_BOTH_PROTOCOLS,
        "forgetting": "A class's best accuracy at the end of any task but the last, less its accuracy after the last"
        " task, in points. It is averaged over the classes whose best is above 0, and is negative if accuracy rose.",
        "step_gflop": "The mean floating-point operations of a counted stream step, with all its updates, in billions.",
        "step_ms": "The median time of a timed stream step, with all its updates, in milliseconds.",
    },
    "task_aware": {
        **_IN_BOTH_PROTOCOLS,
        "forgetting": "The accuracy on a task's classes just after that task, less the same after the last task, in"
        " points. It is averaged over all tasks but the last, and is negative if accuracy rose.",
        "max_forgetting": "The best accuracy on a task's classes at the end of that task or any later one, less the"
        " same after the last task, in points. It is averaged over all tasks but the last, and is never negative.",
        "plasticity": "The mean, over the tasks, of the accuracy on a task's classes just after that task.",
    },
    "domain_incremental": {
        **_IN_BOTH_PROTOCOLS,
        "a_last": f"After the last task, {_POOLED}.",
        "a_avg": f"The mean, over the ends of the tasks, of {_POOLED}.",
        "a_domains": "After the last task, the mean of the scored domains' accuracies, whatever their sizes.",
        "forgetting": "The accuracy on a domain just after its task, less the same after the last task, in points. It"
        " is averaged over all training domains but the last that have test images, and is negative if accuracy rose.",
        "max_forgetting": "The best accuracy on a domain at the end of its task or any later one, less the same after"
        " the last task, in points. It is averaged as forgetting is, and is never negative.",
        "plasticity": "The mean, over the training domains that have test images, of the accuracy on a domain just"
        " after its task.",
    },
}

_OPTIONAL = {"costs", "domains", "domain_totals", "only_metrics"}
_OPTIONAL |= {"scalars", "part_totals", "by_domain", "loss_curve", "confusion"}


@dataclass(frozen=True)
class LossPoint:
    """The means over a few updates within a task."""

    task: int
    phase: str
    #: The phase's epochs so far, which may be a fraction.
    epoch: float
    #: Those that the means are over, since the point before.
    updates: int
    loss: float
    #: The single numbers that the learner logged.
    scalars: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    samples: int
    task: int
    #: An evaluation is either at a task's end or an anytime one.
    task_end: bool
    #: Right answers for each class seen so far, in the order of `History.classes`.
    correct: list[int]
    #: Mean training loss since the evaluation before.
    loss: float | None
    #: Milliseconds since 1970.
    time: int
    #: At task ends: the linear probe, and whatever the learner reports.
    notes: dict[str, Any] = field(default_factory=dict)
    #: The means of what the learner logged since the evaluation before.
    scalars: dict[str, float] = field(default_factory=dict)
    #: The scored images of each class, where they are only a part of `History.totals`.
    part_totals: list[int] = field(default_factory=list)
    #: Where the tasks are domains: `correct` for each domain that was scored.
    by_domain: dict[str, list[int]] = field(default_factory=dict)
    #: In task-aware runs: the training loss since the evaluation before, at a few points in each phase.
    loss_curve: list[LossPoint] = field(default_factory=list)
    #: At the last evaluation: the confusion matrix's entries above 0, as (true label, predicted label, images).
    confusion: list[list[int]] = field(default_factory=list)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**{**record, "loss_curve": [LossPoint(**point) for point in record.get("loss_curve", ())]})

    def to_record(self) -> dict[str, Any]:
        return _record_of(self, loss_curve=list(map(_record_of, self.loss_curve)))


@dataclass
class History:
    task_aware: bool
    #: Classes in the order that the stream brings them.
    classes: list[int]
    #: Scored images of each class, in that order.
    totals: list[int]
    #: Training images of each class, in that order, for each task.
    stream: list[list[int]]
    evaluations: list[Evaluation] = field(default_factory=list)
    #: With `train.measure_cost`: the `gflop` of each counted step and the `ms` of each timed one.
    costs: dict[str, list[float]] = field(default_factory=dict)
    #: Where the tasks are domains: each task's, and `totals` for each domain that is scored.
    domains: list[str] = field(default_factory=list)
    domain_totals: dict[str, list[int]] = field(default_factory=dict)
    #: If any are named, the other metrics would mean nothing for this learner.
    only_metrics: list[str] = field(default_factory=list)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**{**record, "evaluations": list(map(Evaluation.from_record, record["evaluations"]))})

    def to_record(self) -> dict[str, Any]:
        """It shares its lists with the history."""
        return _record_of(self, evaluations=[each.to_record() for each in self.evaluations])

    def restore(self, record: dict[str, Any]) -> None:
        """What grows as the run goes on. The rest follows from the run."""
        self.evaluations, self.costs = list(map(Evaluation.from_record, record["evaluations"])), record["costs"]

    @cached_property
    def _stream_length(self) -> int:
        return sum(map(sum, self.stream))

    def has_reached(self, evaluation: Evaluation, share: float) -> bool:
        """A share is of the stream's samples or, where the tasks are known, of their number."""
        if self.task_aware:
            return evaluation.task + 1 >= share * len(self.stream) - 1e-9
        return evaluation.samples >= share * self._stream_length - 1e-9

    def until(self, share: float) -> "History | None":
        """As if the run had ended at its first evaluation from this share on. None if it has not come that far."""
        count = next((at for at, each in enumerate(self.evaluations, 1) if self.has_reached(each, share)), None)
        if count is None:
            return None
        *earlier, last = self.evaluations[:count]
        # It stands for a task's end, or for an anytime evaluation, where the metrics would lack one.
        has_anytime = self.task_aware or not all(each.task_end for each in (*earlier, last))
        twin = [] if last.task_end and has_anytime else [replace(last, task_end=not last.task_end, loss_curve=[])]
        return replace(self, evaluations=[*earlier, last, *twin])

    @property
    def task_ends(self) -> list[Evaluation]:
        return [evaluation for evaluation in self.evaluations if evaluation.task_end]

    def loss_curve(self) -> list[tuple[int, LossPoint]]:
        """Each point with the run's updates so far. Empty for an online run, and for one that stored no points."""
        points = [point for each in self.evaluations for point in each.loss_curve]
        return list(zip(accumulate(point.updates for point in points), points, strict=True))

    def accuracy(self, evaluation: Evaluation, among: Iterable[int] | None = None) -> float | None:
        """Over the classes seen, or over these positions in `classes`. None if they have no scored image."""
        positions = [p for p in (range(len(self.classes)) if among is None else among) if p < len(evaluation.correct)]
        total = sum((evaluation.part_totals or self.totals)[p] for p in positions)
        return 100 * sum(evaluation.correct[p] for p in positions) / total if total else None

    def domain_accuracy(self, evaluation: Evaluation, domain: str) -> float | None:
        """Over the classes seen. None if the domain was not scored then."""
        correct = evaluation.by_domain.get(domain, [])
        total = sum(self.domain_totals.get(domain, [])[: len(correct)])
        return 100 * sum(correct) / total if total else None

    def domain_matrix(self, domains: list[str]) -> list[list[float | None]]:
        """Row i, column j: accuracy after task i on the jth of these domains."""
        return [[self.domain_accuracy(end, domain) for domain in domains] for end in self.task_ends]

    def task_matrix(self) -> list[list[float | None]]:
        """Row i, column j: accuracy after task i on the classes that task j brought, or on its domain."""
        ends = self.task_ends
        if self.domains:
            return self.domain_matrix(self.domains[: len(ends)])
        brought = _brought(ends)
        return [[self.accuracy(end, positions) for positions in brought] for end in ends]

    def metrics(self) -> dict[str, float | None]:
        ends = self.task_ends
        metrics = {"a_last": self.accuracy(ends[-1]), "a_avg": _mean(map(self.accuracy, ends))}
        if self.task_aware:
            metrics |= self._task_metrics()
        else:
            metrics["a_auc"] = _mean(self.accuracy(each) for each in self.evaluations if not each.task_end)
            metrics["forgetting"] = _mean(map(self._class_forgetting, range(len(self.classes))))
        if "probe" in ends[-1].notes:
            metrics["probe_avg"] = _mean(end.notes.get("probe") for end in ends)
            metrics["probe_last"] = ends[-1].notes["probe"]
        if self.costs:
            metrics["step_gflop"] = fmean(self.costs["gflop"])
            metrics["step_ms"] = median(self.costs["ms"]) if "ms" in self.costs else None
        only = self.only_metrics
        return {name: None if only and name.partition(".")[0] not in only else each for name, each in metrics.items()}

    def _task_metrics(self) -> dict[str, float | None]:
        since = self._since_each_task()
        lost = [_fall(own[:1], own[-1]) for own in since[:-1]]
        metrics = {
            "forgetting": _mean(lost),
            "max_forgetting": _mean(_fall(own, own[-1]) for own in since[:-1]),
            "plasticity": _mean(own[0] for own in since),
        }
        if self.domains:
            last = {domain: self.domain_accuracy(self.task_ends[-1], domain) for domain in self.domain_totals}
            metrics["a_domains"] = _mean(last.values())
            for metric, values in zip(BY_DOMAIN, (last.items(), zip(self.domains, lost, strict=False)), strict=True):
                metrics |= {f"{metric}.{domain}": value for domain, value in values if value is not None}
        return metrics

    def _since_each_task(self) -> list[list[float | None]]:
        """Its accuracies from its own end on. There may be far more tasks than classes, so most may bring none."""
        ends = self.task_ends
        if self.domains:
            domains = enumerate(self.domains[: len(ends)])
            return [[self.domain_accuracy(end, domain) for end in ends[task:]] for task, domain in domains]
        brought = enumerate(_brought(ends))
        return [[self.accuracy(end, own) for end in ends[task:]] if own else [None] for task, own in brought]

    def _class_forgetting(self, position: int) -> float | None:
        *earlier, last = (self.accuracy(end, [position]) or 0.0 for end in self.task_ends)
        best = max(earlier, default=0.0)
        return best - last if best > 0 else None


def _record_of(instance: Any, **converted: Any) -> dict[str, Any]:
    """Without the optional fields that are empty. `asdict` would copy every count, one by one."""
    values = {each.name: getattr(instance, each.name) for each in fields(instance)} | converted
    return {name: value for name, value in values.items() if value or name not in _OPTIONAL}


def _brought(ends: list[Evaluation]) -> list[range]:
    """For each task, the positions of its new classes."""
    return [range(*bounds) for bounds in pairwise([0, *(len(end.correct) for end in ends)])]


def _fall(earlier: Iterable[float | None], last: float | None) -> float | None:
    """From the best of the earlier accuracies."""
    best = max((value for value in earlier if value is not None), default=None)
    return None if best is None or last is None else best - last


def _mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None
