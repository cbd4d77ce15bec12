"""Accuracy as the stream goes by: curves with bands, and the task-by-task matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from clsweep.history import LIMITS, History
from clsweep.report.figures.cells import (
    ScoredCell,
    all_cells,
    cells_by_row,
    choice_notes,
    first_and_best,
    footnotes,
    gap_notes,
    seed_notes,
    spread_footnotes,
)
from clsweep.report.figures.chart import COLOURS, MOST_PANELS, Chart, heat_map, legend, name_ticks, panels, wrapped
from clsweep.report.footnotes import marked
from clsweep.report.matrix import AccuracyMatrix
from clsweep.report.model import Report
from clsweep.report.scores import ScoredTable
from clsweep.report.statistics import FEWEST_SEEDS
from clsweep.runs.run import Run

_MOST_MARKED = 20


@dataclass(frozen=True)
class Curve:
    kind: str
    title: str
    x_label: str
    y_label: str
    points: Callable[[History], list[tuple[int, float | None]]]


ANYTIME = Curve(
    "accuracy",
    "Anytime accuracy",
    "stream samples",
    "accuracy on the classes seen (%)",
    lambda history: [(each.samples, history.accuracy(each)) for each in history.evaluations if not each.task_end],
)
TASK_ENDS = Curve(
    "accuracy",
    "Accuracy at the task ends",
    "tasks learned",
    ANYTIME.y_label,
    lambda history: [(end.task + 1, history.accuracy(end)) for end in history.task_ends],
)
PROBE = Curve(
    "probe",
    "Linear probe at the task ends",
    TASK_ENDS.x_label,
    "accuracy on all classes (%)",
    lambda history: [(end.task + 1, end.notes.get("probe")) for end in history.task_ends],
)


def curve_charts(report: Report, table: ScoredTable) -> Iterator[Chart]:
    rows = cells_by_row(table)
    done = [run for cell in all_cells(table) for run in cell.done(report)[:1]]
    if done:
        continual = [run for run in done if not run.learner.only_metrics]
        if continual and all(report.metrics(run).get("a_auc") is not None for run in continual):
            streamed = [[cell for cell in row if not cell.runs[0].learner.only_metrics] for row in rows]
            yield _curve_chart(report, table, ANYTIME, [row for row in streamed if row])
        else:
            yield _curve_chart(report, table, TASK_ENDS, rows)
    if any(run.train.linear_probe for run in done):
        probed = [[cell for cell in row if cell.runs[0].train.linear_probe] for row in rows]
        yield _curve_chart(report, table, PROBE, [row for row in probed if row])


def matrix_charts(report: Report, table: ScoredTable) -> Iterator[Chart]:
    columns = [
        [[cell] for cell in column if cell.has_results and _has_matrix(cell.runs[0])]
        for column in zip(*cells_by_row(table), strict=True)
    ]
    cells = [cell for column in columns for (cell,) in first_and_best(column, 2)][:MOST_PANELS]
    if cells:
        by_domain = all(cell.runs[0].scenario.tasks_are_domains for cell in cells)
        subject = "each domain" if by_domain else "the classes that each task brought"
        caption = (
            f"Accuracy after each task on {subject}, as a mean over seeds, for the first row and the best of the"
            " others. Reading down a column shows forgetting."
        )
        draw, notes = partial(_draw_matrices, report, cells), gap_notes(cells) + seed_notes(cells[0])
        foot = footnotes(table, cells)
        yield Chart("task-matrix", "Accuracy task by task", caption, draw, table.name, table, notes, foot)


def _has_matrix(run: Run) -> bool:
    return run.tasks > 1 and not run.learner.only_metrics


def _curve_chart(report: Report, table: ScoredTable, curve: Curve, rows: list[list[ScoredCell]]) -> Chart:
    shown = first_and_best(rows, len(COLOURS))
    columns = list(dict.fromkeys(cell.column.label for row in shown for cell in row))
    notes = [
        *gap_notes(cell for row in rows for cell in row),
        *choice_notes(len(shown), len(rows), "rows: the first and the best"),
        *choice_notes(MOST_PANELS, len(columns), "columns"),
        *seed_notes(rows[0][0]),
    ]
    caption = (
        f"Lines are means over seeds. From {FEWEST_SEEDS} seeds up, bands are ± one sd, within 0 and 100."
        " A dashed line lacks some of its seeds."
    )
    draw = partial(_draw_curves, report, curve, shown, columns[:MOST_PANELS])
    drawn = (cell for row in shown for cell in row if cell.column.label in columns[:MOST_PANELS])
    foot = spread_footnotes(report, table, drawn)
    return Chart(curve.kind, curve.title, caption, draw, table.name, table, notes, foot)


def _draw_curves(
    report: Report, curve: Curve, rows: list[list[ScoredCell]], columns: list[str], figure: Figure
) -> None:
    by_column = dict(zip(columns, panels(figure, len(columns), height=3.3, sharey=True), strict=True))
    entries = {}
    for row, colour in zip(rows, COLOURS, strict=False):
        name = marked(row[0].row.label, *(cell.runs[0] for cell in row if cell.column.label in by_column))
        for cell in row:
            if cell.has_results and cell.column.label in by_column:
                _draw_band(
                    by_column[cell.column.label], [curve.points(h) for h in cell.histories(report)], cell, colour
                )
                entries[name] = Line2D([], [], color=colour, linewidth=2)
    for label, axes in by_column.items():
        for band in axes.collections:  # many rows' bands overlap, and would add up to a dark slab
            band.set_alpha(min(0.12, 0.3 / len(axes.collections)))
        low, high = axes.get_ylim()
        axes.set(title=wrapped(label), xlabel=curve.x_label, ylim=(max(low, -1), min(high, 101)))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(curve.y_label)
    legend(figure, entries)


def _draw_band(axes: Axes, by_seed: list[list[tuple[int, float | None]]], cell: ScoredCell, colour: str) -> None:
    # Batches end with their tasks, so the seeds' nth evaluations lie a few samples apart.
    length = min(map(len, by_seed))
    x, y = np.array([points[:length] for points in by_seed], dtype=float).reshape(len(by_seed), length, 2).T
    x, mean = x.mean(axis=1), y.mean(axis=1)
    marker = "o" if length <= _MOST_MARKED else ""
    axes.plot(x, mean, color=colour, linestyle="--" if cell.lead.has_gaps else "-", marker=marker, markersize=3)
    if len(by_seed) >= FEWEST_SEEDS:
        sd = y.std(axis=1, ddof=1)
        low, high = np.clip([mean - sd, mean + sd], *LIMITS["a_last"])
        axes.fill_between(x, low, high, color=colour, linewidth=0)


def _draw_matrices(report: Report, cells: list[ScoredCell], figure: Figure) -> None:
    grid = panels(figure, len(cells), across=2 if len(cells) <= 4 else 3, width=3.6, height=2.9)
    for axes, cell in zip(grid, cells, strict=True):
        matrix = AccuracyMatrix.of(cell.histories(report))
        image = heat_map(axes, matrix.values, 0, cmap="viridis", vmin=0, vmax=100)
        axes.set(title=wrapped(cell.marked_label), xlabel="classes of task", ylabel="after task")
        if matrix.is_of_domains:
            name_ticks(axes.xaxis, matrix.columns, start=1)
            name_ticks(axes.yaxis, matrix.rows, start=1)
            axes.set(xlabel="tested on", ylabel="after training on")
    figure.colorbar(image, ax=grid, label="accuracy (%)", aspect=30)
