"""The streams that the data or a file lays down, as far as a plan needs them."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError
from clsweep.runs import Run, outline_of
from clsweep.scenarios.orders import plain_name
from clsweep.scenarios.settings import DomainIncremental, FileStream, ScenarioSettings
from clsweep.store.files import Store

if TYPE_CHECKING:
    from clsweep.data.images import Images

#: For each task, its training images of each class, by the classes' numbers.
Composition = list[list[int]]


class Streams:
    def __init__(self, store: Store, manifest_of: Callable[[DatasetSettings], Manifest | None]) -> None:
        self._store, self._manifest_of = store, manifest_of
        self.composition, self._images = functools.cache(self._composition), functools.cache(self._load)

    def check(self, run: Run) -> None:
        """Raise `SettingError` if a file's samples do not go with the data or the learner."""
        manifest, scenario = self._manifest_of(run.dataset), run.scenario
        if manifest is None or not isinstance(scenario, FileStream):
            return
        if (tasks := self.composition(run.dataset, scenario)) is None:
            return
        self._check_classes(run.dataset, scenario, manifest)
        if empty := [number for number, counts in enumerate(tasks, 1) if not any(counts)]:
            cause = "dataset.classes and dataset.train_per_class leave none of the samples"
            raise SettingError("scenario.samples", f"{cause} of task {empty[0]}.")
        if scenario.task_aware:
            recurs = any(sum(map(bool, counts)) > 1 for counts in zip(*tasks, strict=True))
            run.check_tasks([sum(map(bool, counts)) for counts in tasks], recurs, "scenario.samples")

    def scored(self, run: Run) -> list[float] | None:
        """With domains, the images that are scored after each task."""
        manifest, scenario = self._manifest_of(run.dataset), run.scenario
        if not isinstance(scenario, DomainIncremental) or not (tasks := self.composition(run.dataset, scenario)):
            return None
        sizes: list[tuple[int, float]]
        if run.tasks < len(tasks):
            sizes = [(0, sum(tasks[-1]))]
        elif run.validation:
            sizes = [(scenario.first_scored(task), run.validation * sum(own)) for task, own in enumerate(tasks)]
        elif manifest is None:
            classes, _, images = run.dataset.usual_size or (0, 0, 0)
            each = _usual_share(run.dataset, images, run.dataset.test_per_class) * (run.dataset.classes or classes)
            sizes = [(scenario.first_scored(task), each) for task in range(len(tasks))]
        else:
            data = outline_of(run.dataset, manifest)
            due = scenario.scored_domains(data, scenario.ordered_domains(data, seed=0))
            sizes = [(task, data.tested[name]) for name, task in due.items()]
        return [sum(size for first, size in sizes if first <= task) for task in range(run.tasks)]

    def _composition(self, dataset: DatasetSettings, scenario: ScenarioSettings) -> Composition | None:
        """None for a scenario that cuts the classes into tasks, and while too little is known of the data."""
        manifest = self._manifest_of(dataset)
        if isinstance(scenario, DomainIncremental) and manifest:
            counts = dict(zip(manifest.domain_names, manifest.kept_domain_counts(dataset, "train"), strict=True))
            return [counts[name] for name in scenario.ordered_domains(outline_of(dataset, manifest), seed=0)]
        if isinstance(scenario, DomainIncremental) and dataset.usual_size and dataset.usual_domains:
            classes, images, _ = dataset.usual_size
            each = _usual_share(dataset, images, dataset.train_per_class)
            return [[each] * (dataset.classes or classes)] * scenario.tasks
        if isinstance(scenario, FileStream) and manifest and manifest.has_shards(self._store):
            from clsweep.engine.layout import tasks_of

            loaded, classes = self._images(dataset), len(manifest.kept_counts(dataset, "train"))
            tasks = tasks_of(scenario, outline_of(dataset, manifest), loaded, seed=0)
            return [loaded.labels_N[rows].bincount(minlength=classes).tolist() for rows in tasks]
        return None

    def _check_classes(self, dataset: DatasetSettings, scenario: FileStream, manifest: Manifest) -> None:
        """A file that counts its rows otherwise would give another stream, and nothing else would show it."""
        images, rows = self._images(dataset), (row for task in scenario.listed.tasks for row in task)
        labels = dict(zip(images.index_N.tolist(), images.labels_N.tolist(), strict=True))
        for row, given in zip(rows, scenario.listed.classes, strict=False):
            if given and row in labels:
                name = manifest.class_names[labels[row]]
                if _as_typed(given) not in (_as_typed(name), _as_typed(str(labels[row]))):
                    cause = f"it gives row {row:,} the class '{given}', and that image is of '{name}'."
                    raise SettingError("scenario.samples", f"{cause} `clsweep data show --samples` lists the rows.")

    def _load(self, dataset: DatasetSettings) -> "Images":
        from clsweep.data.images import Images

        manifest = self._manifest_of(dataset)
        assert manifest is not None
        return Images.load(self._store, manifest, dataset, "train")


def _as_typed(name: str) -> str:
    return plain_name(name).lstrip("0")  # a spreadsheet turns 007 into 7


def _usual_share(dataset: DatasetSettings, images: int, limit: int | None) -> int:
    """One domain's, of a class's images."""
    share = max(1, images // len(dataset.usual_domains))
    return min(share, limit or share)
