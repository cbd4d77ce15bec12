"""Accuracy as the stream goes by: curves with bands, and the task-by-task matrix."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from clsweep.history import LIMITS, Evaluation, History
from clsweep.report.figures.axes import MARGIN_INCHES, whole_ticks
from clsweep.report.figures.canvas import Canvas
from clsweep.report.figures.cells import ScoredCell, TableView, gap_notes, over_seeds
from clsweep.report.figures.chart import Chart, batches
from clsweep.report.figures.heat_maps import colour_bar, heat_map
from clsweep.report.matrix import AccuracyMatrix
from clsweep.report.statistics import FEWEST_SEEDS
from clsweep.report.typeset import symbol

_MOST_MARKED = 10
#: A matrix of more tasks needs the whole width for its numbers, until they no longer fit even that.
_FEW_TASKS, _MANY_TASKS = 5, 12


@dataclass(frozen=True)
class Curve:
    kind: str
    title: str
    explanation: str
    evaluations: Callable[[History], list[Evaluation]]
    value: Callable[[History, Evaluation], float | None]


def _anytime(history: History) -> list[Evaluation]:
    """They end with the last task, so that the curve ends at the table's score. A short stream has only task ends."""
    anytime, last = [each for each in history.evaluations if not each.task_end], history.task_ends[-1]
    return [*(each for each in anytime if each.samples < last.samples), last] if anytime else history.task_ends


ACCURACY = Curve(
    "accuracy",
    "Accuracy along the stream",
    f"It is measured on the classes seen so far, and ends at {symbol('a_last')}.",
    _anytime,
    History.accuracy,
)
PROBE = Curve(
    "probe",
    "Linear probe along the stream",
    f"It is fitted after each task and tested on all classes, and ends at {symbol('probe_last')}.",
    lambda history: history.task_ends,
    lambda _, end: end.notes.get("probe"),
)


def curve_charts(view: TableView) -> Iterator[Chart]:
    probed = view.columns(lambda cell: cell.runs[0].train.linear_probe)
    for curve, every in ((ACCURACY, view.columns()), (PROBE, probed)):
        for columns in batches(every):
            cells = [cell for column in columns for cell in column]
            explanation = f"{curve.explanation} {over_seeds(cells, 'Lines', 'bands')}"
            if any(cell.lead.has_gaps for cell in cells):
                explanation += " A dashed line lacks some of its seeds."
            draw = partial(_draw_curves, view, curve, columns)
            yield view.chart(curve.kind, curve.title, explanation, draw, cells, view.row_notes(columns))


def matrix_charts(view: TableView) -> Iterator[Chart]:
    for column in view.columns(lambda cell: cell.runs[0].tasks > 1 and not cell.runs[0].learner.only_metrics):
        for cells in batches(view.pair_of(column), 2):
            by_domain = all(cell.runs[0].scenario.tasks_are_domains for cell in cells)
            subject = "each domain" if by_domain else "the classes that each task brought"
            explanation = (
                f"Accuracy (%) after each task on {subject}."
                f" Reading down a column shows forgetting. {over_seeds(cells, 'Values')}"
            )
            draw, detail = partial(_draw_matrices, cells), cells[0].column.label
            yield view.chart("task-matrix", "Accuracy task by task", explanation, draw, cells, gap_notes(cells), detail)


def _draw_curves(view: TableView, curve: Curve, columns: list[list[ScoredCell]], canvas: Canvas) -> None:
    entries = {}
    for axes, column in zip(canvas.panels(len(columns), 2.1 if len(columns) == 1 else 1.8), columns, strict=True):
        is_online = not all(cell.runs[0].scenario.task_aware for cell in column)
        for cell in column:
            style = _draw_band(axes, curve, cell, is_online, view.style(cell))
            if cell.is_helped or cell.row_number not in entries:
                entries[cell.row_number] = (cell.row_label, Line2D([], [], **style))
        for band in axes.collections:  # many rows' bands overlap, and would add up to a dark slab
            band.set_alpha(min(0.15, 0.45 / len(axes.collections)))
        low, high = axes.get_ylim()
        axes.set(xlabel="Samples seen" if is_online else "Tasks learned", ylabel="Accuracy (%)")
        axes.set_ylim(max(low, -1), min(high, 101))
        whole_ticks(axes.xaxis, canvas.panel_width - MARGIN_INCHES, 0.36 if is_online else 0.2)
        if len(view.table.columns) > 1:
            canvas.title(axes, column[0].column_label)
    canvas.legend([entries[number] for number in view.row_numbers if number in entries])


def _draw_band(axes: Axes, curve: Curve, cell: ScoredCell, is_online: bool, style: dict[str, Any]) -> dict[str, Any]:
    """Gives the style that it drew with."""
    by_seed = [
        [(each.samples if is_online else each.task + 1, curve.value(own, each)) for each in curve.evaluations(own)]
        for own in cell.histories
    ]
    # Batches end with their tasks, so the seeds' nth evaluations lie a few samples apart.
    length = min(map(len, by_seed))
    x, y = np.array([[*points[: length - 1], points[-1]] for points in by_seed], dtype=float).T
    x, mean = x.mean(axis=1), y.mean(axis=1)
    if length == 1 and cell.runs[0].learner.only_metrics:  # it sees all tasks at once
        style = {"color": style["color"], "linestyle": ":"}
        axes.axhline(mean[0], **style)
        return style
    marked = range(length - 1, -1, -math.ceil(length / _MOST_MARKED))
    axes.plot(x, mean, linestyle="--" if cell.lead.has_gaps else "-", markevery=list(marked), **style)
    if len(by_seed) >= FEWEST_SEEDS:
        sd = y.std(axis=1, ddof=1)
        low, high = np.clip([mean - sd, mean + sd], *LIMITS["a_last"])
        axes.fill_between(x, low, high, color=style["color"], linewidth=0)
    return style


def _draw_matrices(cells: list[ScoredCell], canvas: Canvas) -> None:
    matrices = [AccuracyMatrix.of(cell.histories) for cell in cells]
    tasks = max(len(matrix.columns) for matrix in matrices)
    if any(matrix.is_of_domains for matrix in matrices) or _FEW_TASKS < tasks <= _MANY_TASKS:
        grid = canvas.panels(len(cells), min(3, 1.2 + 0.13 * tasks), narrowest=3)
    else:
        grid = canvas.panels(len(cells), None if len(cells) > 1 else 2.2, narrowest=1.5)
    for axes, cell, matrix in zip(grid, cells, matrices, strict=True):
        rows, columns = (matrix.rows, matrix.columns) if matrix.is_of_domains else ((), ())
        heat_map(canvas, axes, matrix.values, "Blues", rows=rows, columns=columns, decimals=(2, 1, 0), vmin=0, vmax=100)
        canvas.title(axes, cell.row_label)
        axes.set_xlabel("Tested on" if matrix.is_of_domains else "Classes of task")
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("After training on" if matrix.is_of_domains else "After task")
    colour_bar(canvas, grid, "Accuracy (%)")
