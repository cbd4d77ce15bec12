"""Inside one MVP run. Entries of the pool mean nothing across seeds, so nothing here is averaged."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import safetensors.numpy

from clsweep.report.figures.canvas import Canvas
from clsweep.report.figures.cells import ScoredCell, TableView
from clsweep.report.figures.chart import Chart
from clsweep.report.figures.heat_maps import colour_bar, heat_map
from clsweep.report.model import Report
from clsweep.runs.run import Run

_COMPONENTS = ("mask", "contrastive", "gsf", "afs")
_NOTES = ("prompt_counts", "key_drift")


def mvp_charts(views: list[TableView]) -> Iterator[Chart]:
    cells = [(view, cell) for view in views for cell in view.cells if cell.runs[0].learner.name == "mvp" and cell.done]
    if cells:
        view, cell = max(cells, key=lambda pair: [getattr(pair[1].runs[0].learner, each) for each in _COMPONENTS])
        explanation = (
            f"One run: {cell.label()}, seed {cell.done[0].seed}. A mask multiplies the logits, and starts at 0.54."
            " Usage is each entry's share of a task's choices. Drift is the cosine distance that a key moved during"
            " a task."
        )
        title = "MVP's masks, prompt usage and key drift"
        yield Chart("mvp", title, explanation, partial(_draw, cell), formulas=view.table.formulas)


def mask_logits(report: Report, run: Run) -> np.ndarray:
    """An export without models has them in the result."""
    if "masks" in (result := report.results[run.key]):
        return np.array(result["masks"], np.float32)
    return safetensors.numpy.load(report.store.model(result))["masks_PC"]


def _draw(cell: ScoredCell, canvas: Canvas) -> None:
    """T tasks, P pool size, C classes."""
    run, history = cell.done[0], cell.first_history
    counts_TP, drift_TP = (np.array([end.notes[key] for end in history.task_ends]) for key in _NOTES)
    chosen_TP = np.diff(counts_TP, axis=0, prepend=0)
    usage_TP = 100 * chosen_TP / chosen_TP.sum(axis=1, keepdims=True).clip(min=1)
    maps: list[tuple[np.ndarray, str, str, dict[str, Any]]] = [
        (usage_TP.T, "Prompt usage (%)", "Task", {"cmap": "Blues", "vmin": 0}),
        (drift_TP.T, "Key drift", "Task", {"cmap": "Oranges", "vmin": 0}),
    ]
    if run.settings()["learner.mask"]:
        masks_PC = 1 + np.tanh(mask_logits(cell.report, run)[:, history.classes] / 2)  # 2σ
        maps.insert(0, (masks_PC, "Masks", "Classes, in order of arrival", {"cmap": "viridis"}))
    for axes, (values, title, x_label, colouring) in zip(canvas.panels(len(maps), 1.5), maps, strict=True):
        heat_map(canvas, axes, values, **colouring)
        axes.set(title=title, xlabel=x_label, ylabel="Pool entry")
        colour_bar(canvas, [axes], "")
