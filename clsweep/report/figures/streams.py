"""The stream's composition by class and task, from finished runs or from a plan alone."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator

from clsweep.data.settings import OwnImages
from clsweep.errors import InputError
from clsweep.planning.plan import Plan
from clsweep.report.figures.canvas import TYPE_SIZE, Canvas
from clsweep.report.figures.cells import choice_notes
from clsweep.report.figures.chart import Chart
from clsweep.report.figures.heat_maps import colour_bar, heat_map
from clsweep.report.model import Report, stream_key
from clsweep.report.words import setting_words
from clsweep.runs.run import Run, dataset_info
from clsweep.store.files import redact

#: For each task, its training images of each class.
Composition = list[list[int]]

_SEEDS_OF_A_LONE_STREAM, _MOST_STREAMS = 3, 6
_STREAM_SECTIONS = ("dataset.", "scenario.")


def stream_charts(report: Report) -> Iterator[Chart]:
    def stored(run: Run) -> Composition:
        return report.store.histories([report.results[run.key]])[0].stream

    # A validation split leaves a shorter stream, so a search's own runs serve only until there are final ones.
    done = report.with_status("done")
    if done:
        yield _chart([run for run in done if not run.validation] or done, stored)


def planned_stream_chart(plan: Plan) -> Chart:
    """The streams that training will see. It reads the data set, which must be in the store."""
    for dataset in dict.fromkeys(template.dataset for template in plan.templates()):
        if plan.manifest(dataset) is None:
            source = f" --source {shlex.quote(redact(dataset.source))}" if dataset.source else ""
            raise InputError(
                f"Drawing the stream needs the data set {dataset.name} in the store, and plan downloads nothing."
                f" Run `clsweep data prepare {dataset.name}{source}` first, with the same --store, and --set for the"
                " file's other dataset keys."
            )
    seeds = plan.experiment.seeds[:_SEEDS_OF_A_LONE_STREAM]
    return _chart((plan.bind(run, seed) for run in plan.templates() for seed in seeds), partial(_planned, plan))


def _planned(plan: Plan, run: Run) -> Composition:
    from clsweep.data.images import Images
    from clsweep.engine.stream import Stream
    from clsweep.engine.task_split import tasks_of

    manifest = plan.manifest(run.dataset)
    assert manifest is not None
    images = Images.load(plan.store, manifest, run.dataset, "train")
    tasks = tasks_of(run.scenario, dataset_info(run.dataset, manifest), images, run.seed)
    return Stream(tasks, images.labels_N, len(manifest.kept_counts(run.dataset, "train"))).composition


def _chart(runs: Iterable[Run], composition: Callable[[Run], Composition]) -> Chart:
    streams: dict[str, dict[int, Run]] = {}
    for run in runs:
        streams.setdefault(stream_key(run), {}).setdefault(run.seed, run)
    seeds = _SEEDS_OF_A_LONE_STREAM if len(streams) == 1 else 1
    shown = [run for by_seed in streams.values() for run in list(by_seed.values())[:seeds]][:_MOST_STREAMS]
    explanation = "Training images of each class in each task. Beside each task is its size. White is none."
    notes = choice_notes(len(shown), len(streams), "kinds of stream")
    return Chart("stream", "The stream", explanation, partial(_draw, shown, composition), notes=notes)


def _draw(runs: list[Run], composition: Callable[[Run], Composition], canvas: Canvas) -> None:
    counts = [np.array(composition(run)) for run in runs]
    grid = canvas.panels(len(runs), 0.6 + 0.125 * min(12, max(map(len, counts))), narrowest=3)
    scale = LogNorm(0.5, max(2, *(each.max() for each in counts)))  # a few leaked images must show beside hundreds
    for axes, title, images in zip(grid, _titles(runs), counts, strict=True):
        tasks = [f"{task} ({size:,})" for task, size in enumerate(images.sum(axis=1), 1)]
        heat_map(canvas, axes, np.where(images > 0, images, np.nan), "Blues", rows=tasks, decimals=(0,), norm=scale)
        axes.set_title(canvas.text(title, canvas.panel_width - 1.1))
        axes.title.set_fontsize(TYPE_SIZE)
        axes.set_ylabel("Task")
    grid[-1].set_xlabel("Classes, in order of arrival")
    if bar := colour_bar(canvas, grid, "Images"):
        bar.ax.set_ylim(bottom=1)
        bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        bar.ax.yaxis.set_major_formatter("{x:,.0f}")
        bar.minorticks_off()


def _titles(runs: list[Run]) -> list[str]:
    """The names of the data set and the scenario, and whatever else differs between the streams."""

    def told(run: Run, settings: dict[str, Any]) -> Iterator[str]:
        for key, value in settings.items():
            name = f"{key.partition('.')[0]}.name"
            alike = (own for own in every if own.get(name) == settings.get(name))
            is_name = key == "scenario.name" or (
                key == "dataset.name" and (is_mixed or not isinstance(run.dataset, OwnImages))
            )
            if key.startswith(_STREAM_SECTIONS) and (is_name or any(own.get(key, value) != value for own in alike)):
                yield setting_words(key, _last_part(value) if key == "dataset.source" else value)

    every, is_mixed = [run.settings() for run in runs], len({run.dataset.name for run in runs}) > 1
    return [", ".join([*told(run, own), f"seed {run.seed}"]) for run, own in zip(runs, every, strict=True)]


def _last_part(source: Any) -> str:
    return redact(str(source)).rstrip("/").rpartition("/")[2]
