"""What an axis shows: names, metrics, and the values of a key in their order."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullLocator

from clsweep.history import METRICS
from clsweep.report.figures.canvas import FAINT, LINE_INCHES, Canvas
from clsweep.report.typeset import symbol
from clsweep.report.words import value_words

#: Of a panel's width, what the y axis takes with its labels.
MARGIN_INCHES = 0.55
LONGEST_NAME_INCHES = 1.15
_GAP_INCHES, _MOST_MARKED, _MOST_DIGITS = 0.05, 10, 4


def metric_label(metric: str) -> str:
    return f"{symbol(metric)} (%)" if metric in METRICS and not metric.startswith("step_") else symbol(metric)


def capitalised(words: str) -> str:
    """λ must not become Λ."""
    return words[:1].upper() + words[1:] if words[:1].isascii() else words


def whole_ticks(axis: Any, room: float, each: float = 0.25) -> None:
    """Whole numbers, `each` inches apart or more."""
    axis.set_major_locator(MaxNLocator(max(2, int(room / each)), integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:,.0f}")


def name_ticks(canvas: Canvas, axis: Any, names: Sequence[str], room: float, start: int = 0) -> None:
    """Evenly over `room` inches. Names that would touch are turned, and of too many only some are shown."""
    step = math.ceil(0.85 * LINE_INCHES * len(names) / room)
    shown, each = names[::step], room * step / len(names)
    turn: dict[str, Any] = {}
    if axis.axis_name == "x" and max(map(canvas.inches, shown)) + _GAP_INCHES > each:
        is_roomy = each > 1.5 * LINE_INCHES
        turn = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_roomy else {"rotation": 90}
    lines = 2 if each > (3 if turn else 2) * LINE_INCHES else 1
    labels = [
        canvas.text(name, LONGEST_NAME_INCHES if turn or axis.axis_name == "y" else each, lines=lines) for name in shown
    ]
    axis.set_ticks(range(start, start + len(names), step), labels, **turn)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def in_order(values: Iterable[Any]) -> list[Any]:
    """Each once: the numbers rising, and then the words as in a dictionary, with "2 x" before "10 x"."""

    def spelling(word: Any) -> list[Any]:
        parts = re.split(r"(\d+(?:\.\d+)?)", str(word).casefold())
        return [float(part) if at % 2 else part for at, part in enumerate(parts)]

    distinct = list(dict.fromkeys(values))
    words = [value for value in distinct if not is_number(value)]
    return [*sorted(filter(is_number, distinct)), *sorted(words, key=spelling)]


def place_values(canvas: Canvas, axes: Axes, key: str, values: Iterable[Any]) -> dict[Any, float]:
    """Where each value of a key lies on the x axis: numbers on a scale that suits them, and words to their right."""
    ordered, room = in_order(values), canvas.panel_width - MARGIN_INCHES
    numbers = list(filter(is_number, ordered))
    words = ordered[len(numbers) :]
    names = [value_words(key, word) for word in words]
    slot = min(max(map(canvas.inches, names), default=0) + 3 * _GAP_INCHES, room / 2 / max(1, len(words)))
    own_room = 0.86 * (room - slot * len(words))
    is_few = len(numbers) <= _MOST_MARKED and all(float(f"{each:.{_MOST_DIGITS}g}") == each for each in numbers)
    is_log = len(numbers) > 1 and numbers[0] > 0 and numbers[-1] >= 20 * numbers[0]
    spots = np.log10(numbers) if is_log else np.array(numbers, dtype=float)
    if len(numbers) < 2 or (is_few and _would_touch(canvas, numbers, own_room * spots / np.ptp(spots))):
        name_ticks(canvas, axes.xaxis, [*(f"{each:.{_MOST_DIGITS}g}" for each in numbers), *names], room)
        axes.set_xlim(-0.5, len(ordered) - 0.5)
        return {value: place for place, value in enumerate(ordered)}

    def beyond(inches: float, spot: float = spots[-1]) -> float:
        place = spot + inches * np.ptp(spots) / own_room
        return float(10**place if is_log else place)

    pad = 0.08 * own_room
    places = [beyond(pad + slot * (at + 0.5)) for at in range(len(words))]
    axes.set(xscale="log" if is_log else "linear", xlim=(beyond(-pad, spots[0]), beyond(pad + slot * len(words))))
    ticks = numbers if is_few else _round_numbers(beyond(-pad, spots[0]), beyond(pad / 2), is_log, own_room)
    axes.set_xticks([*ticks, *places], [*_number_labels(ticks), *(canvas.text(name, slot) for name in names)])
    axes.xaxis.set_minor_locator(NullLocator())
    if words:
        axes.vlines(beyond(pad), 0, 1, FAINT, "dotted", linewidth=0.5, transform=axes.get_xaxis_transform())
    return dict(zip(ordered, [*numbers, *places], strict=True))


def _would_touch(canvas: Canvas, numbers: list[float], inches: Iterable[float]) -> bool:
    labels = [(at, canvas.inches(f"{number:g}") / 2) for at, number in zip(inches, numbers, strict=True)]
    return any(left + half + _GAP_INCHES > right - other for (left, half), (right, other) in pairwise(labels))


def _round_numbers(low: float, high: float, is_log: bool, room: float) -> list[float]:
    most = max(3, int(room / 0.33))
    powers: list[Locator] = [LogLocator(subs=subs, numticks=99) for subs in ((1, 2, 5), (1, 3), (1,))]
    for locator in powers if is_log else [MaxNLocator(most + 1, steps=[1, 2, 5, 10])]:
        if len(ticks := [tick for tick in locator.tick_values(low, high) if low <= tick <= high]) <= most:
            break
    return ticks[:: math.ceil(len(ticks) / (most + 1)) or 1]


def _number_labels(numbers: Sequence[float]) -> list[str]:
    """All as powers of ten, or none."""
    labels = [f"{number:zg}" for number in numbers]
    if not any("e" in label for label in labels):
        return labels
    split = (f"{number:e}".split("e") for number in numbers)
    powers = (rf"${float(digits):g}{{\times}}10^{{{int(power)}}}$" for digits, power in split)
    return [power.replace(r"$1{\times}", "$") if number else "0" for power, number in zip(powers, numbers, strict=True)]
