"""The loss within each task, and what learners logged themselves. Seeds' tasks differ, so these show one seed."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator

from clsweep.history import History
from clsweep.report.figures.axes import MARGIN_INCHES, capitalised, whole_ticks
from clsweep.report.figures.canvas import TYPE_SIZE, Canvas
from clsweep.report.figures.cells import ScoredCell, TableView
from clsweep.report.figures.chart import Chart, batches

Points = list[tuple[float, float]]

#: No learner can log under this name.
_LOSS = "loss"
_WITHIN_TASKS = "Each task has the same width, and a line breaks where a task or a phase of it ends."


def loss_charts(view: TableView) -> Iterator[Chart]:
    for columns in batches(view.columns(_has_tasks_losses)):
        cells = [cell for column in columns for cell in column]
        explanation = f"Each point is the mean of a few updates, for one seed. {_WITHIN_TASKS}"
        draw = partial(_draw, view, [(column, _LOSS) for column in columns])
        yield view.chart("loss", "Training loss within each task", explanation, draw, cells, view.row_notes(columns))


def scalar_charts(view: TableView) -> Iterator[Chart]:
    def logged(cell: ScoredCell) -> list[str]:
        return list(view.report.results[cell.done[0].key].get("scalars", ()))

    for cells in view.columns(lambda cell: bool(logged(cell))):
        keys = [key for cell in cells for key in logged(cell)]
        explanation = "Each point is the mean since the point before, for one seed."
        if any(_name_of(key) != key for key in keys):
            explanation += " A vector has a line for each entry."
        for names in batches(list(dict.fromkeys(map(_name_of, keys)))):
            draw, notes = partial(_draw, view, [(cells, name) for name in names]), view.row_notes([cells])
            title, detail = "What the learners logged", cells[0].column.label
            yield view.chart("scalars", title, explanation, draw, cells, notes, detail)


def _has_tasks_losses(cell: ScoredCell) -> bool:
    return not cell.runs[0].learner.only_metrics and bool(cell.first_history.loss_curve())


def _name_of(key: str) -> str:
    name, _, entry = key.rpartition("/")
    return name if name and entry.isdigit() else key


def _draw(view: TableView, panels: list[tuple[list[ScoredCell], str]], canvas: Canvas) -> None:
    entries = {}
    for axes, (cells, name) in zip(canvas.panels(len(panels), 1.9 if len(panels) == 1 else 1.4), panels, strict=True):
        by_task = all(cell.first_history.task_aware for cell in cells)
        for cell in cells:
            colour = view.style(cell)["color"]
            for points in _lines(cell.first_history, name, by_task):
                x, y = np.array(points).T
                is_gap = np.isnan([np.nan, *y, np.nan])
                is_alone = is_gap[:-2] & is_gap[2:]  # a line through one point would not show
                axes.plot(x, y, ".-", color=colour, markevery=list(is_alone), linewidth=0.9)
                entries[cell.row_number] = (cell.row_label, Line2D([], [], color=colour))
        words = capitalised(name.replace("_", " "))
        axes.set_ylabel(canvas.text(words, canvas.panel_height - 0.3, TYPE_SIZE + 1, lines=2))
        axes.set_xlabel("Task" if by_task else "Samples seen")
        whole_ticks(axes.xaxis, canvas.panel_width - MARGIN_INCHES, 0.2 if by_task else 0.42)
        if by_task:
            _rule_tasks(axes, max(len(cell.first_history.stream) for cell in cells))
        if name == _LOSS and len(view.table.columns) > 1:
            canvas.title(axes, cells[0].column_label)
    if entries:
        canvas.legend([entries[number] for number in view.row_numbers if number in entries])


def _rule_tasks(axes: Axes, tasks: int) -> None:
    """Task n lies from n − ½ to n + ½."""
    axes.set_xlim(0.5, tasks + 0.55)
    axes.xaxis.set_minor_locator(FixedLocator([task + 0.5 for task in range(1, tasks + 1)] if tasks <= 25 else []))
    axes.xaxis.grid(False)
    axes.xaxis.grid(True, "minor")
    axes.tick_params("x", which="both", length=0)


def _lines(history: History, name: str, by_task: bool) -> list[Points]:
    if by_task and (points := _within_tasks(history, name)):
        return [points]
    lines: dict[str, Points] = {}
    for each in history.evaluations:
        for key in (key for key in each.scalars if _name_of(key) == name):
            lines.setdefault(key, []).append((each.task + 1 if by_task else each.samples, each.scalars[key]))
    return list(lines.values())


def _within_tasks(history: History, name: str) -> Points:
    """NaN breaks the line. Empty if the run has no such points."""
    line: Points = []
    for task, group in groupby((point for _, point in history.loss_curve()), lambda point: point.task):
        points = list(group)
        updates, done = sum(point.updates for point in points), 0
        for _, phase in groupby(points, lambda point: point.phase):
            for point in phase:
                value = point.loss if name == _LOSS else point.scalars.get(name, math.nan)
                line.append((task + 0.5 + (done + point.updates / 2) / updates, value))
                done += point.updates
            line.append((math.nan, math.nan))
    return line if any(not math.isnan(value) for _, value in line) else []
