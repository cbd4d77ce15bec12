"""Inside one MVP run. Entries of the pool mean nothing across seeds, so nothing here is averaged."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import safetensors.numpy
from matplotlib.figure import Figure

from clsweep.report.figures.cells import all_cells
from clsweep.report.figures.chart import Chart, heat_map, wrapped
from clsweep.report.model import Report
from clsweep.runs.run import Run

_COMPONENTS = ("mask", "contrastive", "gsf", "afs")
_NOTES = ("prompt_counts", "key_drift")


def mvp_charts(report: Report) -> Iterator[Chart]:
    cells = [cell for table in report.tables for cell in all_cells(table) if cell.runs[0].learner.name == "mvp"]
    if finished := [cell for cell in cells if cell.has_results]:
        fullest = max(finished, key=lambda cell: [getattr(cell.runs[0].learner, each) for each in _COMPONENTS])
        run = fullest.done(report)[0]
        caption = (
            f"One run, {report.name(run)}. A mask multiplies the logits, and starts at 0.54. Usage is each entry's"
            " share of a task's choices. Drift is the cosine distance that a key moved during a task."
        )
        yield Chart("mvp", "MVP's masks, prompt usage and key drift", caption, partial(_draw, report, run))


def _draw(report: Report, run: Run, figure: Figure) -> None:
    """T tasks, P pool size, C classes."""
    result, has_masks = report.results[run.key], run.settings()["learner.mask"]
    (history,) = report.store.histories([result])
    counts_TP, drift_TP = (np.array([end.notes[key] for end in history.task_ends]) for key in _NOTES)
    chosen_TP = np.diff(counts_TP, axis=0, prepend=0)
    usage_TP = 100 * chosen_TP / chosen_TP.sum(axis=1, keepdims=True).clip(min=1)
    layout = [["masks", "masks"], ["usage", "drift"]] if has_masks else [["usage", "drift"]]
    figure.set_size_inches(9, 2.8 * len(layout))
    figure.suptitle(wrapped(report.name(run), 100), x=0.01, ha="left", size=10)
    axes = figure.subplot_mosaic(layout)  # type: ignore[arg-type]

    def show(name: str, values: np.ndarray, title: str, x_label: str, decimals: int | None, **colouring: Any) -> None:
        figure.colorbar(heat_map(axes[name], values, decimals, **colouring), ax=axes[name], pad=0.02)
        axes[name].set(title=title, xlabel=x_label, ylabel="pool entry")

    if has_masks:
        masks_PC = safetensors.numpy.load(report.store.model(result))["masks_PC"][:, history.classes]
        show("masks", 1 + np.tanh(masks_PC / 2), "Masks", "classes, in order of arrival", None, cmap="viridis")  # 2σ
    show("usage", usage_TP.T, "Prompt usage (%)", "task", 0, cmap="Blues", vmin=0)
    show("drift", drift_TP.T, "Key drift", "task", None, cmap="Oranges", vmin=0)
