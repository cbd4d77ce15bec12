"""A range of a space: its distribution for Optuna, and the value that a trial gets from a draw."""

import math
import warnings
from decimal import Decimal

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from clsweep.experiment.space import RangeSettings

#: Nobody publishes a fifth digit, unless the range is so narrow that fewer would leave it under so many values.
_DIGITS, _FEWEST_VALUES, _ALL_DIGITS = 4, 100, 17


def distribution(limits: RangeSettings, is_integer: bool) -> BaseDistribution:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a step that does not divide its range is meant
        if is_integer:
            return IntDistribution(int(limits.low), int(limits.high), limits.log, int(limits.step or 1))
        return FloatDistribution(limits.low, limits.high, limits.log, limits.step)


def rounded(drawn: float, low: float, high: float, step: float | None) -> float:
    """Short enough to print, but within the range and on its step."""
    if step is not None:  # in decimals, where 0.1 + 0.2 is 0.3
        return min(high, float(Decimal(repr(low)) + round((drawn - low) / step) * Decimal(repr(step))))
    magnitude = math.floor(math.log10(abs(drawn))) + 1 if drawn else -math.inf
    for digits in range(_DIGITS, _ALL_DIGITS):
        value = float(f"{drawn:.{digits}g}")
        if low <= value <= high and 10.0 ** (magnitude - digits) * _FEWEST_VALUES <= high - low:
            return value
    return min(high, max(low, drawn))
