"""Summaries over seeds, and paired differences between rows that saw the same streams."""

import math
from dataclasses import dataclass
from statistics import fmean, stdev

LEVEL = 0.95


@dataclass(frozen=True)
class Summary:
    mean: float
    #: The sample standard deviation. None for one seed.
    sd: float | None
    n: int
    lowest: float
    highest: float


@dataclass(frozen=True)
class Difference:
    mean: float
    #: None for one pair.
    interval: tuple[float, float] | None
    n: int

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def summarise(values: list[float]) -> Summary:
    return Summary(fmean(values), stdev(values) if len(values) > 1 else None, len(values), min(values), max(values))


def paired_difference(values: list[float], baseline: list[float], comparisons: int = 1) -> Difference:
    """Student's interval for the mean of the differences.

    With Bonferroni's correction, all of `comparisons` such intervals hold together at `LEVEL`.
    """
    from scipy.special import stdtrit  # `scipy.stats` takes a second to import

    summary = summarise([value - base for value, base in zip(values, baseline, strict=True)])
    if summary.sd is None:
        return Difference(summary.mean, None, summary.n)
    half = float(stdtrit(summary.n - 1, 1 - (1 - LEVEL) / (2 * comparisons))) * summary.sd / math.sqrt(summary.n)
    return Difference(summary.mean, (summary.mean - half, summary.mean + half), summary.n)
