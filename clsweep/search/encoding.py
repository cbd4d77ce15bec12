"""Optuna's parameters as coordinates between 0 and 1, and as the columns that a Gaussian process compares.

M points, A axes, C columns. A coordinate is NaN where a point has no such parameter.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

Range = FloatDistribution | IntDistribution
#: A parameter's name, less the limits of its range, and whether it is a choice.
AxisName = tuple[str, bool]
#: Two unordered choices then lie 0.7 apart, where the ends of a range lie 1 apart.
_ONE_HOT = 0.5


@cache
def _stem(name: str) -> str:
    return re.sub(r" in \S+\.\.\S+$", "", name)


def axis_name(name: str, kind: BaseDistribution) -> AxisName:
    """A range that another key has cut short lies on the axis of the whole."""
    return _stem(name), isinstance(kind, CategoricalDistribution)


class ChoiceAxis:
    """Choices that are all numbers are ordered."""

    def __init__(self, kind: CategoricalDistribution) -> None:
        self.size = len(kind.choices)
        try:
            self._choices, self.is_ordered = sorted(kind.choices, key=lambda each: float(str(each))), self.size > 2
        except ValueError:
            self._choices, self.is_ordered = list(kind.choices), False

    def coordinate(self, value: Any) -> float:
        return (self._choices.index(value) + 0.5) / self.size

    def value(self, coordinate: float) -> Any:
        return self._choices[min(int(coordinate * self.size), self.size - 1)]

    def places(self, coordinates_M: np.ndarray) -> np.ndarray:
        """From 0, and `size` for no value."""
        return np.nan_to_num(np.minimum(coordinates_M * self.size, self.size - 1), nan=self.size).astype(int)

    def snapped(self, coordinates_M: np.ndarray) -> np.ndarray:
        return (self.places(coordinates_M) + 0.5) / self.size

    def columns(self, coordinates_M: np.ndarray) -> np.ndarray:
        if self.is_ordered:
            return 0.5 + np.nan_to_num(coordinates_M - 0.5)[:, None] * self.size / (self.size - 1)
        return _ONE_HOT * (self.places(coordinates_M)[:, None] == np.arange(self.size))


class RangeAxis:
    is_ordered = True

    def __init__(self, kinds: Sequence[Range]) -> None:
        """It covers them all."""
        self._low, self._high = min(each.low for each in kinds), max(each.high for each in kinds)
        self._is_log, steps = all(each.log for each in kinds), {each.step for each in kinds}
        self._step = steps.pop() if len(steps) == 1 else None
        self._is_whole = all(isinstance(each, IntDistribution) for each in kinds)
        margin = (self._step or 0) / 2  # so the first and last step are as likely as the others
        self._start, stop = self._scaled(np.array([self._low - margin, self._high + margin]))
        self._width = stop - self._start or 1.0
        self.size = round((self._high - self._low) / self._step) + 1 if self._step else np.inf

    def coordinate(self, value: Any) -> Any:
        return (self._scaled(np.clip(value, self._low, self._high)) - self._start) / self._width

    def value(self, coordinate: float) -> float:
        value = float(self._values(coordinate))
        return round(value) if self._is_whole else value

    def snapped(self, coordinates_M: np.ndarray) -> np.ndarray:
        return self.coordinate(self._values(coordinates_M)) if self._step else coordinates_M

    def columns(self, coordinates_M: np.ndarray) -> np.ndarray:
        return np.nan_to_num(coordinates_M, nan=0.5)[:, None]

    def _scaled(self, values: Any) -> Any:
        return np.log(values) if self._is_log else values

    def _values(self, coordinates: Any) -> Any:
        values = self._start + coordinates * self._width
        values = np.exp(values) if self._is_log else values
        if self._step:
            values = self._low + np.round((values - self._low) / self._step) * self._step
        return np.clip(values, self._low, self._high)


def axis_of(kinds: Sequence[Any]) -> ChoiceAxis | RangeAxis:
    return ChoiceAxis(kinds[0]) if isinstance(kinds[0], CategoricalDistribution) else RangeAxis(kinds)


class Encoding:
    """Of every parameter that these trials have. They also show which parameters exist only with some choices."""

    def __init__(self, trials: Sequence[FrozenTrial]) -> None:
        kinds: dict[AxisName, list[BaseDistribution]] = {}
        for name, kind in (pair for trial in trials for pair in trial.distributions.items()):
            kinds.setdefault(axis_name(name, kind), []).append(kind)
        self.axes = {name: axis_of(own) for name, own in kinds.items()}
        self._choices = {at: axis for at, axis in enumerate(self.axes.values()) if isinstance(axis, ChoiceAxis)}
        points_MA = self.points(trials)
        lacking = np.flatnonzero(np.isnan(points_MA).any(axis=0)).tolist()
        self._conditions = {at: found for at in lacking if (found := self._condition(points_MA, at))}

    def points(self, trials: Sequence[FrozenTrial]) -> np.ndarray:
        rows = [{axis_name(name, kind): t.params[name] for name, kind in t.distributions.items()} for t in trials]
        points = [
            [axis.coordinate(row[name]) if name in row else np.nan for name, axis in self.axes.items()] for row in rows
        ]
        return np.array(points, dtype=float).reshape(len(rows), len(self.axes))

    def snapped(self, points_MA: np.ndarray) -> np.ndarray:
        return np.stack([axis.snapped(own) for axis, own in zip(self.axes.values(), points_MA.T, strict=True)], axis=1)

    def masked(self, points_MA: np.ndarray) -> np.ndarray:
        """Without the parameters that their choices rule out."""
        points_MA = points_MA.copy()
        for at, (parent, rules_out) in self._conditions.items():
            points_MA[rules_out[self._choices[parent].places(points_MA[:, parent])], at] = np.nan
        return points_MA

    def is_whole(self, points_MA: np.ndarray) -> np.ndarray:
        """Which have every parameter that their choices call for. The defaults may lie outside the space."""
        is_missing_MA = np.isnan(points_MA)
        return (np.isnan(self.masked(np.nan_to_num(points_MA))) >= is_missing_MA).all(axis=1)

    def columns(self, points_MA: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And for each column, its axis."""
        parts = [axis.columns(own) for axis, own in zip(self.axes.values(), points_MA.T, strict=True)]
        return np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])

    def _condition(self, points_MA: np.ndarray, at: int) -> tuple[int, np.ndarray] | None:
        """The choice that best tells which points lack this axis, and for each of its places whether they do."""
        is_lacking_M = np.isnan(points_MA[:, at])
        # One trial that lacks it is no rule: that may be the defaults.
        fewest, best = is_lacking_M.sum() - 1, None
        for parent, axis in self._choices.items():
            places_M = axis.places(points_MA[:, parent])
            lack, have = (np.bincount(places_M[own], minlength=axis.size + 1) for own in (is_lacking_M, ~is_lacking_M))
            # Two parameters that come and go together say nothing of why.
            is_explained = parent != at and lack[:-1].any()
            if is_explained and (mistakes := np.minimum(lack, have).sum()) < fewest:
                fewest, best = mistakes, (parent, lack > have)
        return best
