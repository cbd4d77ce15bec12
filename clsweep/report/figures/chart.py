"""A figure that is described but not yet drawn, and the style that all figures share."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from clsweep.experiment.tables import label_of
from clsweep.history import METRICS
from clsweep.report.footnotes import MARK
from clsweep.report.phrases import one_line

DPI = 170
#: After Okabe and Ito, whose colours stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#444444")
ALARM, FAINT = "#a8321a", "#5c6675"
MOST_PANELS = 6

_MOST_LABELLED = 12
_FOOT_LETTERS_AN_INCH, _FOOT_LINE_INCHES = 15, 0.14
_STYLE = {
    "text.parse_math": False,  # names are the user's, and "$" is only a character
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.06,
    "image.interpolation": "nearest",
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@dataclass(frozen=True)
class Chart:
    kind: str
    title: str
    caption: str
    #: Only this reads histories and models.
    draw: Callable[[Figure], None]
    #: What tells it from other charts of its kind, for a file's name.
    detail: str = ""
    #: The table or the search that it belongs to, if any.
    subject: object = None
    #: What it leaves out. They are drawn under the figure, so that they stay with the file.
    notes: list[str] = field(default_factory=list)
    #: What it rests on. They are drawn below those, and less loudly.
    footnotes: list[str] = field(default_factory=list)

    def render(self, *formats: str) -> list[bytes]:
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
            figure = Figure(layout="constrained", dpi=DPI)
            self.draw(figure)
            _write_below(figure, {ALARM: self.notes, FAINT: self.footnotes})
            files = [io.BytesIO() for _ in formats]
            for file, format_name in zip(files, formats, strict=True):
                figure.savefig(file, format=format_name)
            return [file.getvalue() for file in files]


def _write_below(figure: Figure, notes_by_colour: dict[str, list[str]]) -> None:
    width = int(_FOOT_LETTERS_AN_INCH * figure.get_figwidth())
    lines = [
        (line, colour)
        for colour, notes in notes_by_colour.items()
        for note in notes
        for line in textwrap.wrap(note, width, break_on_hyphens=False)
    ]
    if not lines:
        return
    foot = _FOOT_LINE_INCHES * (len(lines) + 0.5)
    height = figure.get_figheight() + foot
    figure.set_figheight(height)
    figure.set_layout_engine("constrained", rect=(0, foot / height, 1, 1 - foot / height))
    for number, (line, colour) in enumerate(reversed(lines)):
        figure.text(0.01, _FOOT_LINE_INCHES * (number + 0.5) / height, line, size=8, color=colour)


def panels(
    figure: Figure, count: int, across: int = 3, width: float = 4.6, height: float = 3.0, **shared: Any
) -> list[Axes]:
    """Size the figure for `count` panels of at most `width` inches, in even rows that fit a page."""
    rows = math.ceil(count / across)
    columns = math.ceil(count / rows)
    figure.set_size_inches(min(9.4, 1 + width * columns), height * rows)
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def legend(figure: Figure, entries: dict[str, Any]) -> None:
    handles: list[Artist] = list(entries.values())
    labels = [wrapped(label, 28) for label in entries]
    figure.set_figwidth(min(9.4, figure.get_figwidth() + 1.4))
    figure.set_figheight(max(figure.get_figheight(), sum(0.22 + 0.15 * label.count("\n") for label in labels) + 0.3))
    figure.legend(handles, labels, loc="outside right upper")


def wrapped(label: str, width: int = 36) -> str:
    return textwrap.fill(one_line(label), width, max_lines=2, placeholder=f"… {MARK}" if label.endswith(MARK) else "…")


def heat_map(axes: Axes, values: Any, decimals: int | None, cmap: str, **scale: Any) -> AxesImage:
    """Rows and columns count from 1, and NaN stays blank. With `decimals`, a small map shows its numbers."""
    values = np.asarray(values, dtype=float)
    rows, columns = values.shape
    colours = matplotlib.colormaps[cmap].with_extremes(bad="white")  # transparency leaves grey seams in a PDF
    image = axes.imshow(values, colours, aspect="auto", extent=(0.5, columns + 0.5, rows + 0.5, 0.5), **scale)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(_MOST_LABELLED, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if decimals is not None and max(rows, columns) <= _MOST_LABELLED:
        for (row, column), value in np.ndenumerate(values):
            if not np.isnan(value):
                is_dark = np.dot(image.cmap(image.norm(value))[:3], (0.3, 0.6, 0.1)) < 0.55
                write_in(axes, row, column, f"{value:.{decimals}f}", "white" if is_dark else "black")
    return image


def write_in(axes: Axes, row: int, column: int, text: str, colour: str) -> None:
    axes.text(column + 1, row + 1, text, ha="center", va="center", size=7.5, color=colour, in_layout=False)


def name_ticks(axis: Any, labels: Sequence[str], start: int = 0) -> None:
    """Of many labels, only some are shown."""
    step = math.ceil(len(labels) / _MOST_LABELLED)
    shown = [wrapped(label, 22) for label in labels[::step]]
    is_crowded = axis.axis_name == "x" and len(shown) * max(map(len, shown)) > 32
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(range(start, start + len(labels), step), shown, **slant)


def plain_logarithms(axis: Any) -> None:
    """Matplotlib writes powers of ten as mathematics, which the style turns off."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def place_values(axes: Axes, values: Sequence[Any]) -> dict[Any, float]:
    """Where each value of a key lies on the x axis: numbers on a scale that suits them, and the rest in order."""
    distinct = list(dict.fromkeys(values))
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in distinct):
        name_ticks(axes.xaxis, [value_text(value) for value in distinct])
        axes.set_xlim(-0.5, len(distinct) - 0.5)
        return {value: place for place, value in enumerate(distinct)}
    low, high = min(distinct), max(distinct)
    is_log = low > 0 and high >= 20 * low
    if is_log:
        axes.set(xscale="log", xlim=(low / (high / low) ** 0.07, high * (high / low) ** 0.07))
        plain_logarithms(axes.xaxis)
    spots = np.sort(np.log(distinct) if is_log else distinct)
    if len(spots) == 1 or np.diff(spots).min() > np.ptp(spots) / 8:  # room to mark the values themselves
        axes.set_xticks(distinct, [value_text(value) for value in distinct])
    return {value: value for value in distinct}


def value_text(value: Any) -> str:
    return label_of("any.name", value)


def metric_text(metric: str) -> str:
    return f"{metric} (%)" if metric in METRICS and not metric.startswith("step_") else metric


def key_text(key: str) -> str:
    section, _, name = key.partition(".")
    return section if name == "name" else name
