"""The stream's composition by class and task, from finished runs or from a plan alone."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from clsweep.errors import InputError
from clsweep.experiment.tables import label_of
from clsweep.planning.plan import Plan
from clsweep.report.figures.cells import choice_notes
from clsweep.report.figures.chart import MOST_PANELS, Chart, heat_map, name_ticks, panels, plain_logarithms, wrapped
from clsweep.report.model import Report, stream_key
from clsweep.report.phrases import joined
from clsweep.runs.run import Run, dataset_info
from clsweep.store.files import redact

#: For each task, its training images of each class.
Composition = list[list[int]]

_SEEDS_OF_A_LONE_STREAM = 3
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
    shown = [run for by_seed in streams.values() for run in list(by_seed.values())[:seeds]][:MOST_PANELS]
    caption = "Training images of each class in each task. Beside each task is its size. White is none."
    notes = choice_notes(MOST_PANELS, len(streams), "kinds of stream")
    return Chart("stream", "The stream", caption, partial(_draw, shown, composition), notes=notes)


def _draw(runs: list[Run], composition: Callable[[Run], Composition], figure: Figure) -> None:
    counts = [np.array(composition(run)) for run in runs]
    across = 1 if len(runs) <= 3 else 2
    height = 0.9 + 0.17 * min(12, max(map(len, counts)))
    grid = panels(figure, len(runs), across, width=7, height=max(height, 2.2 / len(runs)))
    scale = LogNorm(0.5, max(2, *(each.max() for each in counts)))  # a few leaked images must show beside hundreds
    for axes, title, images in zip(grid, _titles(runs), counts, strict=True):
        image = heat_map(axes, np.where(images > 0, images, np.nan), 0, cmap="Blues", norm=scale)
        name_ticks(axes.yaxis, [f"{task} ({size:,})" for task, size in enumerate(images.sum(axis=1), 1)], start=1)
        axes.set(title=wrapped(title, 100 // across), ylabel="task (images)")
        axes.spines[:].set(visible=True, color="#c9ced6")
    for axes in grid[-across:]:
        axes.set_xlabel("classes, in order of arrival")
    bar = figure.colorbar(image, ax=grid, label="images", aspect=30)
    bar.ax.set_ylim(bottom=1)
    plain_logarithms(bar.ax.yaxis)


def _titles(runs: list[Run]) -> list[str]:
    """The names of the data set and the scenario, and whatever else differs between the streams."""
    every = [run.settings() for run in runs]

    def tells_apart(key: str, value: object) -> bool:
        return key.endswith(".name") or any(other.get(key, value) != value for other in every)

    return [
        joined(
            *(label_of(*each) for each in own.items() if each[0].startswith(_STREAM_SECTIONS) and tells_apart(*each)),
            f"seed {run.seed}",
        )
        for run, own in zip(runs, every, strict=True)
    ]
