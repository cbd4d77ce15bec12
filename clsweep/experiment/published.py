"""A paper's figures, each tied to the settings that it was published for."""

import re
from typing import Any

from clsweep.experiment.reader import FilePosition, shown
from clsweep.experiment.table_layout import Cell, Layout, Published, row_named
from clsweep.experiment.values import as_list
from clsweep.runs.run import Run

_PUBLISHED = re.compile(r"(-?\d+(?:\.\d+)?)\s*%?(?:\s*(?:±|\+-|\+/-)\s*(\d+(?:\.\d+)?)\s*%?)?")
# A copy of the data at another place, and rounding, leave a run the paper's.
_INCIDENTAL = {"dataset.source": None, "train.precision": None}


def published_figures(layout: Layout, cells: list[list[Cell]]) -> dict[tuple[str, str], dict[str, Published]]:
    """By row label and by the settings that the figures were published for."""
    by_label = {row.heading(own[0].run).label: own for row, own in zip(layout.rows, cells, strict=True)}
    places = [(column, metric) for column, own in enumerate(layout.metrics(cells)) for metric in own]
    found: dict[tuple[str, str], dict[str, Published]] = {}
    for written, values, place in layout.block.block("published").entries():
        label, figures = row_named(written, by_label, place), [_figure(value, place) for value in as_list(values)]
        if len(figures) != len(places):
            order = ", ".join(metric for _, metric in places)
            raise place.error(f"give {len(places)} figures, for each metric of each column: {order}. null skips one.")
        for (column, metric), figure in zip(places, figures, strict=True):
            if figure is not None:
                found.setdefault((label, comparable(by_label[label][column].run)), {})[metric] = figure
    return found


def comparable(run: Run) -> str:
    return repr(run.settings() | _INCIDENTAL)


def _figure(value: Any, place: FilePosition) -> Published | None:
    if value is None:
        return None
    match = _PUBLISHED.fullmatch(str(value).strip())
    if match is None:
        raise place.error(f"a published figure is written 68.1 or 68.1±4.9, not {shown(value)}.")
    return Published(float(match[1]), float(match[2]) if match[2] else None)
