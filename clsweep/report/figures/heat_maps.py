"""Heat maps, with their numbers written in where those fit, and otherwise with a colour bar."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar

from clsweep.report.figures.axes import LONGEST_NAME_INCHES, MARGIN_INCHES, name_ticks, whole_ticks
from clsweep.report.figures.canvas import LINE_INCHES, TYPE_SIZE, Canvas

NUMBER_SIZE = TYPE_SIZE - 1
_BAR_INCHES = 0.45
#: Each number is a text to lay out, and they are most of what a heat map costs.
_MOST_NUMBERS = 150


def heat_map(
    canvas: Canvas,
    axes: Axes,
    values: Any,
    cmap: str,
    *,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    decimals: Sequence[int] = (),
    **scale: Any,
) -> None:
    """NaN stays blank, and unnamed rows and columns count from 1. Numbers have the first `decimals` that fit."""
    values = np.asarray(values, dtype=float)
    down, across = values.shape
    colours = matplotlib.colormaps[cmap].with_extremes(bad="white")  # transparency leaves grey seams in a PDF
    image = axes.imshow(values, colours, aspect="auto", extent=(0.5, across + 0.5, down + 0.5, 0.5), **scale)
    axes.grid(False)
    axes.spines[:].set(visible=True, color="#c9ced6")
    axes.tick_params(length=0)
    width = canvas.panel_width - max(0.4, names_inches(canvas, rows) + 0.2)
    is_turned = names_inches(canvas, columns) > width / across
    height = canvas.panel_height - MARGIN_INCHES - is_turned * 0.7 * names_inches(canvas, columns)
    present = values[~np.isnan(values)]
    has_room = 0 < len(present) <= _MOST_NUMBERS and height / down >= 0.8 * LINE_INCHES
    for places in decimals if has_room else ():
        widest = max((f"{value:z.{places}f}" for value in present), key=len)
        if canvas.inches(widest, NUMBER_SIZE) + 0.04 <= width / across:
            for (row, column), value in np.ndenumerate(values):
                if not np.isnan(value):
                    is_dark = np.dot(image.cmap(image.norm(value))[:3], (0.3, 0.6, 0.1)) < 0.48
                    write_in(axes, row, column, f"{value:z.{places}f}", "white" if is_dark else "black")
            axes.set_label("numbered")
            break
    else:
        width -= _BAR_INCHES * canvas.panel_width / canvas.width
    for axis, names, room, count in ((axes.xaxis, columns, width, across), (axes.yaxis, rows, height, down)):
        if names:
            name_ticks(canvas, axis, names, max(room, 0.3), start=1)
        else:
            whole_ticks(axis, room, each=0.08 + 0.05 * len(str(count)) if count <= 12 else 0.28)


def names_inches(canvas: Canvas, names: Sequence[str]) -> float:
    return min(LONGEST_NAME_INCHES, max(map(canvas.inches, names), default=0))


def write_in(axes: Axes, row: int, column: int, text: str, colour: str) -> None:
    axes.text(
        column + 1, row + 1, text, ha="center", va="center_baseline", size=NUMBER_SIZE, color=colour, in_layout=False
    )


def colour_bar(canvas: Canvas, panels: list[Axes], label: str) -> Colorbar | None:
    """For heat maps of one scale, unless they all show their numbers."""
    if all(axes.get_label() == "numbered" for axes in panels):
        return None
    height = canvas.figure.get_figheight() if len(panels) > 1 else canvas.panel_height
    shrink = min(1, 2.5 / height)
    bar = canvas.figure.colorbar(panels[0].images[0], ax=panels, pad=0.02, shrink=shrink, aspect=10 * height * shrink)
    bar.set_label(label)
    bar.outline.set_visible(False)
    return bar
