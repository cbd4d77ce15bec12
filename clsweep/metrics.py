"""A user's own metric. It is computed from a run's history, so it also applies to runs that are already stored."""

import math
import re
from typing import ClassVar, Self

from clsweep.errors import InputError
from clsweep.history import LIMITS, LOWER_IS_BETTER, History
from clsweep.plugins import failures
from clsweep.plugins.code import Code


class Metric:
    """Define `measure`. The docstring is the definition that reports give."""

    lower_is_better: ClassVar[bool] = False
    #: The least and the most that it can be. Intervals are cut to these.
    limits: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    def measure(self, history: History) -> float | None:
        """None if the run has no value. A search also asks about the history so far of a paused run."""
        raise NotImplementedError(f"{type(self).__name__} must define `measure`.")


class OwnMetric(str):
    """A metric's name that also carries its code, so that it can stand wherever a built-in one's name does."""

    code: Code
    metric: Metric

    @classmethod
    def of(cls, code: Code) -> Self:
        name = cls(re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", code.short_name).lower())
        name.code, name.metric = code, code.load(Metric)()
        return name

    @property
    def definition(self) -> str:
        return " ".join((type(self.metric).__doc__ or f"Defined by {self.code.short_name}.").split())

    def measure(self, history: History) -> float | None:
        try:
            value = self.metric.measure(History.from_record(history.to_record()))
            return None if value is None or not math.isfinite(value) else float(value)
        except Exception as error:  # the user's own code
            raise InputError(f"The metric {self} failed: {failures.describe_in_full(error)}") from None


def sign_of(metric: str) -> int:
    """Multiplying by it makes higher better."""
    return -1 if (metric.metric.lower_is_better if isinstance(metric, OwnMetric) else metric in LOWER_IS_BETTER) else 1


def limits_of(metric: str) -> tuple[float, float]:
    return metric.metric.limits if isinstance(metric, OwnMetric) else LIMITS[metric]


def value_of(metric: str, history: History) -> float | None:
    return metric.measure(history) if isinstance(metric, OwnMetric) else history.metrics().get(metric)
