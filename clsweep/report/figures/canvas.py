"""A figure at the size at which a paper prints it, and the style that all share. Lengths are in inches."""

import math
import textwrap
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.textpath import text_to_path

from clsweep.report.phrases import one_line
from clsweep.report.typeset import pieces, plain

#: A column of CVPR's and ICML's templates.
COLUMN_INCHES = 3.25
#: Points. Axis labels and titles are one larger.
TYPE_SIZE = 8
#: After Okabe and Ito, whose colours stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#444444")
ALARM, FAINT = "#a8321a", "#5c6675"
#: Both come with matplotlib. The first matches a paper's Times, and the second has more characters.
_FONTS = ["STIXGeneral", "DejaVu Sans"]
STYLE = {
    "font.family": _FONTS,
    "mathtext.fontset": "stix",
    **dict.fromkeys(["font.size", "xtick.labelsize", "ytick.labelsize", "legend.fontsize"], TYPE_SIZE),
    **dict.fromkeys(["axes.labelsize", "axes.titlesize", "figure.labelsize"], TYPE_SIZE + 1),
    **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width", "grid.linewidth"], 0.5),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size", "xtick.major.pad", "ytick.major.pad"], 2),
    **dict.fromkeys(["axes.labelpad", "axes.titlepad"], 3),
    "axes.titley": 1.0,  # or each drawing measures the axes again to place it
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.w_pad": 0.03,
    "figure.constrained_layout.h_pad": 0.03,
    "image.interpolation": "nearest",
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
    "legend.borderpad": 0.15,
    "legend.borderaxespad": 0.3,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "lines.markeredgewidth": 0.7,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
LINE_INCHES = 1.2 * TYPE_SIZE / 72

_DPI, _TALLEST, _BETWEEN_PANELS = 300, 7.0, 0.14
#: Shapes tell the lines apart in grey print. There is one more than there are colours, so pairs repeat late.
_MARKERS = "os^Dv<>Ph"
#: A legend entry's line and the gaps beside it.
_HANDLE_INCHES = 3.4 * TYPE_SIZE / 72
#: While a text is wrapped, characters of Unicode's private area stand for its formulas.
_FIRST_STAND_IN, _FILLER = 0xE000, "\uf8ff"


def line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


class Canvas:
    def __init__(self, width: float, formulas: Collection[str]) -> None:
        self.width, self.formulas = width, formulas
        self.figure = Figure(figsize=(width, 2), layout="constrained", dpi=_DPI)
        FigureCanvasAgg(self.figure)  # it keeps one renderer, and with that the sizes of the texts
        #: With its labels.
        self.panel_width, self.panel_height = width, 2.0

    def panels(self, count: int, height: float | None, narrowest: float = 2.1, **shared: Any) -> list[Axes]:
        """Side by side as far as they fit, and otherwise one below the other. With no `height` they are square."""
        rows = math.ceil(count / max(1, int(self.width // narrowest)))
        columns = math.ceil(count / rows)
        self.panel_width = self.width / columns
        self.panel_height = min(height or min(self.panel_width, 3.0), _TALLEST / rows)
        self.figure.set_figheight(self.panel_height * rows)
        self.figure.set_layout_engine("constrained", hspace=_BETWEEN_PANELS / self.panel_height)
        grid = list(self.figure.subplots(rows, columns, squeeze=False, **shared).flat)
        for spare in grid[count:]:
            spare.remove()
        return grid[:count]

    def title(self, axes: Axes, text: str) -> None:
        axes.set_title(self.text(text, self.panel_width - 0.6, TYPE_SIZE + 1))

    def legend(self, entries: Sequence[tuple[str, Artist]]) -> None:
        """Above the panels, in as many columns as fit."""
        room = self.width / (1 if len(entries) <= 3 else 2) - _HANDLE_INCHES
        labels = [self.text(label, room) for label, _ in entries]
        widths = [min(room, self.inches(label)) + _HANDLE_INCHES for label, _ in entries]

        def needed(across: int) -> float:
            rows, longer = divmod(len(widths), across)  # the first columns take the rest
            starts = [column * rows + min(column, longer) for column in range(across + 1)]
            return sum(max(widths[starts[column] : starts[column + 1]]) for column in range(across))

        across = max((each for each in range(1, len(widths) + 1) if needed(each) <= self.width + 1e-6), default=1)
        rows = math.ceil(len(labels) / across)
        lines = rows + sum(label.count("\n") for label in labels)
        self.figure.set_figheight(self.figure.get_figheight() + 1.15 * LINE_INCHES * lines)
        handles = [handle for _, handle in entries]
        self.figure.legend(handles, labels, loc="outside upper center", ncols=math.ceil(len(labels) / rows))

    def inches(self, text: str, size: float = TYPE_SIZE) -> float:
        return _inches_a_point(plain(one_line(text), self.formulas)) * size

    def text(self, text: str, room: float = math.inf, size: float = TYPE_SIZE, lines: int = 3) -> str:
        """For matplotlib, wrapped to fit. Only the formulas are mathematics: in a user's name `$` is a character."""
        text = one_line(text)
        parts, spelt = pieces(text, self.formulas), plain(text, self.formulas)
        formulas = {chr(_FIRST_STAND_IN + at): part for at, (part, is_formula) in enumerate(parts) if is_formula}
        masked = "".join(
            chr(_FIRST_STAND_IN + at).ljust(len(plain(part, self.formulas)), _FILLER) if is_formula else part
            for at, (part, is_formula) in enumerate(parts)
        )
        if (needed := self.inches(text, size)) > room:
            masked = _wrapped(masked, max(4, int(0.92 * len(spelt) * room / needed)), lines)
        masked = masked.replace(_FILLER, "")

        def filled(line: str) -> str:
            typeset = "".join(formulas.get(each) or _escaped(each) for each in line)
            if formulas.keys().isdisjoint(line) or _is_readable(typeset):
                return typeset
            return _escaped("".join(plain(formulas.get(each, each), self.formulas) for each in line))

        return "\n".join(map(filled, masked.split("\n")))


def _wrapped(text: str, letters: int, lines: int) -> str:
    """What is too long loses its middle, since names often differ only at their ends."""
    wrapped, kept = textwrap.wrap(text, letters), min(len(text), letters * lines) // 2
    while len(wrapped) > lines:
        wrapped, kept = textwrap.wrap(f"{text[:kept]}…{text[len(text) - kept :]}", letters), kept - 1
    return "\n".join(wrapped)


def _escaped(text: str) -> str:
    return text.replace("$", r"\$")


@lru_cache(maxsize=4096)
def _inches_a_point(text: str) -> float:
    font = FontProperties(family=_FONTS, size=1)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]) / 72


@lru_cache(maxsize=256)
def _is_readable(line: str) -> bool:
    """A user's formula may hold a macro that only LaTeX knows."""
    try:
        MathTextParser("path").parse(line)
    except ValueError:
        return False
    return True
