"""What learners logged themselves, such as the terms of a loss, as the stream goes by."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from clsweep.report.figures.cells import ScoredCell, all_cells, choice_notes
from clsweep.report.figures.chart import COLOURS, MOST_PANELS, Chart, legend, panels, wrapped
from clsweep.report.model import Report
from clsweep.report.scores import ScoredTable


def scalar_charts(report: Report, table: ScoredTable) -> Iterator[Chart]:
    logged = {
        at: list(report.results[done[0].key].get("scalars", ()))
        for at, cell in enumerate(all_cells(table))
        if (done := cell.done(report))
    }
    cells = [cell for at, cell in enumerate(all_cells(table)) if logged.get(at)]
    if cells:
        names = list(dict.fromkeys(_name_of(key) for keys in logged.values() for key in keys))
        notes = choice_notes(len(COLOURS), len(cells), "cells") + choice_notes(MOST_PANELS, len(names), "scalars")
        caption = (
            "Each point is the mean since the evaluation before, for one seed. A vector has a line for each entry."
        )
        draw = partial(_draw, report, cells[: len(COLOURS)], names[:MOST_PANELS])
        yield Chart("scalars", "What the learners logged", caption, draw, table.name, table, notes)


def _name_of(key: str) -> str:
    name, _, entry = key.rpartition("/")
    return name if name and entry.isdigit() else key


def _draw(report: Report, cells: list[ScoredCell], names: list[str], figure: Figure) -> None:
    by_name, entries = dict(zip(names, panels(figure, len(names), height=2.6), strict=True)), {}
    for cell, colour in zip(cells, COLOURS, strict=False):
        [history] = report.store.histories([report.results[cell.done(report)[0].key]])
        for key in dict.fromkeys(key for each in history.evaluations for key in each.scalars):
            if axes := by_name.get(_name_of(key)):
                points = [(each.samples, each.scalars[key]) for each in history.evaluations if key in each.scalars]
                (entries[cell.label],) = axes.plot([x for x, _ in points], [y for _, y in points], ".-", color=colour)
    for name, axes in by_name.items():
        axes.set(title=wrapped(name), xlabel="stream samples")
    legend(figure, entries)
