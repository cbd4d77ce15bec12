"""Where the errors lie after the last task: by class, on head and tail classes, and in a confusion matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from matplotlib.colors import PowerNorm

from clsweep.history import LIMITS
from clsweep.report.classes import HEAD_AND_TAIL, class_accuracies, head_and_tail, head_and_tail_summaries
from clsweep.report.figures.axes import MARGIN_INCHES, name_ticks
from clsweep.report.figures.canvas import COLOURS, LINE_INCHES, Canvas
from clsweep.report.figures.cells import ScoredCell, TableView, gap_notes, over_seeds
from clsweep.report.figures.chart import Chart, batches
from clsweep.report.figures.heat_maps import NUMBER_SIZE, colour_bar, heat_map, names_inches
from clsweep.report.typeset import plain

#: Classes whose names fit a column: down one side, and along both sides of a square.
_MOST_LISTED, _MOST_CROSSED = 30, 16
#: Rows of a confusion matrix that print can still tell apart. Beyond that, neighbouring classes are pooled.
_MOST_CONFUSED = 250


@dataclass(frozen=True)
class ClassAxis:
    labels: list[int]
    names: list[str]
    title: str

    @classmethod
    def of(cls, cells: list[ScoredCell]) -> Self:
        """In the order of arrival where all runs share one."""
        orders = {tuple(history.classes) for cell in cells for history in cell.histories}
        labels = list(next(iter(orders))) if len(orders) == 1 else sorted(set().union(*orders))
        manifest = cells[0].report.plan.manifest(cells[0].runs[0].dataset)
        names = [manifest.class_names[label] if manifest else str(label) for label in labels]
        return cls(labels, names, "in order of arrival" if len(orders) == 1 else "in the data set's order")

    @property
    def words(self) -> list[str]:
        return [name.replace("_", " ") for name in self.names]


def class_charts(view: TableView) -> Iterator[Chart]:
    for column in view.columns():
        by_data: dict[str | None, list[ScoredCell]] = {}
        for cell in column:  # other data has other classes
            by_data.setdefault(cell.runs[0].data_fingerprint, []).append(cell)
        for cells in by_data.values():
            explanation = f"Accuracy (%) on each class after the last task. {over_seeds(cells, 'Values')}"
            draw, notes, detail = partial(_draw_classes, cells), view.row_notes([cells]), cells[0].column.label
            numbers = partial(_class_numbers, cells, view.table.formulas)
            yield view.chart("classes", "Accuracy by class", explanation, draw, cells, notes, detail, numbers=numbers)


def head_and_tail_charts(view: TableView) -> Iterator[Chart]:
    for columns in batches(view.columns(lambda cell: head_and_tail(cell.first_history) is not None), 2):
        cells = [cell for column in columns for cell in column]
        explanation = f"Accuracy after the last task. {HEAD_AND_TAIL} {over_seeds(cells, 'Bars', 'whiskers')}"
        draw = partial(_draw_head_and_tail, columns, len(view.table.columns) > 1)
        yield view.chart("head-tail", "Head and tail classes", explanation, draw, cells, view.row_notes(columns))


def confusion_charts(view: TableView) -> Iterator[Chart]:
    for column in view.columns(lambda cell: bool(cell.first_history.evaluations[-1].confusion)):
        for cell in view.pair_of(column):
            explanation = (
                "Each row shows how the test images of one class were classified after the last task, in percent."
                + (" The seeds are pooled." if len(cell.runs) > 1 else "")
                + (" Neighbouring classes are merged." if len(cell.first_history.classes) > _MOST_CONFUSED else "")
            )
            title, draw = f"Confusion matrix of {cell.row_label}", partial(_draw_confusion, cell)
            notes, details = gap_notes([cell]), (cell.column.label, cell.row.label)
            yield view.chart("confusion", title, explanation, draw, [cell], notes, *details)


def _by_class(cells: list[ScoredCell], axis: ClassAxis) -> list[list[float | None]]:
    by_row = [class_accuracies(cell.histories) for cell in cells]
    return [[own.get(label) for own in by_row] for label in axis.labels]


def _class_numbers(cells: list[ScoredCell], formulas: frozenset[str]) -> list[list[Any]]:
    axis = ClassAxis.of(cells)
    lines = [[name, *values] for name, values in zip(axis.names, _by_class(cells, axis), strict=True)]
    return [["class", *(plain(cell.row_label, formulas) for cell in cells)], *lines]


def _draw_classes(cells: list[ScoredCell], canvas: Canvas) -> None:
    axis, methods = ClassAxis.of(cells), [cell.row_label for cell in cells]
    values = np.array(_by_class(cells, axis), dtype=float)
    colouring: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 100}
    if len(axis.names) <= _MOST_LISTED:
        height = MARGIN_INCHES + 0.7 * names_inches(canvas, methods) + 0.9 * LINE_INCHES * len(axis.names)
        (axes,) = canvas.panels(1, max(1.4, height))
        heat_map(canvas, axes, values, rows=axis.words, columns=methods, decimals=(2, 1, 0), **colouring)
    else:
        (axes,) = canvas.panels(1, max(1.3, MARGIN_INCHES + 2.1 * LINE_INCHES * len(cells)))
        heat_map(canvas, axes, values.T, rows=methods, **colouring)
        axes.set_xlabel(f"Classes, {axis.title}")
    colour_bar(canvas, [axes], "Accuracy (%)")


def _draw_head_and_tail(columns: list[list[ScoredCell]], is_titled: bool, canvas: Canvas) -> None:
    entries, height = {}, MARGIN_INCHES + 2.3 * LINE_INCHES * max(map(len, columns))
    for axes, cells in zip(canvas.panels(len(columns), height, narrowest=3), columns, strict=True):
        for place, cell in enumerate(cells):
            parts = zip(("Head classes", "Tail classes"), head_and_tail_summaries(cell.histories), strict=True)
            for at, (name, summary) in enumerate(parts):
                if summary:
                    y, band = place + 0.42 * (at - 0.5), summary.band(LIMITS["a_last"])
                    (entries[name],) = axes.barh(y, summary.mean, 0.4, color=COLOURS[(0, 4)[at]])
                    axes.hlines([y] if band else [], *(band or ([], [])), color="black", linewidth=0.7)
                    end, text = band[1] if band else summary.mean, f"{summary.mean:.2f}"
                    axes.annotate(
                        text, (end, y), (2, 0), textcoords="offset points", va="center_baseline", size=NUMBER_SIZE
                    )
        name_ticks(canvas, axes.yaxis, [cell.row_label for cell in cells], canvas.panel_height - MARGIN_INCHES)
        right = 1.18 * max(1, axes.dataLim.x1)
        axes.set(xlabel="Accuracy (%)", ylim=(len(cells) - 0.5, -0.5), xlim=(0, right))
        axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(100, right)])
        axes.yaxis.grid(False)
        if is_titled:
            canvas.title(axes, cells[0].column_label)
    canvas.legend(list(entries.items()))


def _draw_confusion(cell: ScoredCell, canvas: Canvas) -> None:
    axis = ClassAxis.of([cell])
    classes = len(axis.labels)
    names = axis.words if classes <= _MOST_CROSSED else []
    (axes,) = canvas.panels(1, min(canvas.width - 0.3, 1.5 + 0.7 * names_inches(canvas, names) + 0.1 * classes))
    scale = PowerNorm(0.5, 0, 100)  # or the errors would be too faint beside the diagonal
    heat_map(
        canvas, axes, _confusion(cell, axis.labels), "Blues", rows=names, columns=names, decimals=(1, 0), norm=scale
    )
    axes.images[0].set_extent((0.5, classes + 0.5, classes + 0.5, 0.5))
    canvas.title(axes, cell.row_label)
    axes.set(xlabel="Predicted class" if names else f"Predicted class, {axis.title}", ylabel="True class")
    colour_bar(canvas, [axes], "Images (%)")


def _confusion(cell: ScoredCell, labels: list[int]) -> np.ndarray:
    """NaN where there is no image."""
    size = min(len(labels), _MOST_CONFUSED)
    places, counts = {label: at * size // len(labels) for at, label in enumerate(labels)}, np.zeros((size, size))
    for history in cell.histories:
        for true, predicted, images in history.evaluations[-1].confusion:
            counts[places[true], places[predicted]] += images
    return np.where(counts > 0, 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1), np.nan)
