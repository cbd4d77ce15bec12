"""How large a table's runs are, beside those of the experiment file as it is written."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from clsweep.data.settings import DatasetSettings, OwnImages
from clsweep.errors import InputError, counted
from clsweep.experiment.file import ExperimentSpec
from clsweep.experiment.space import Search
from clsweep.experiment.table_layout import Cell
from clsweep.experiment.tables import Table
from clsweep.experiment.variants import Heading
from clsweep.planning.plan import Plan
from clsweep.report.phrases import CountRange, amount, listed, range_of
from clsweep.report.words import value_words
from clsweep.runs.run import Run, dataset_info
from clsweep.scenarios.settings import ScenarioSettings
from clsweep.store.files import redact


@dataclass(frozen=True)
class Size:
    """Of some runs. A number is None where it is not known, or where none of them has one."""

    datasets: list[str]
    #: Those that the scenario keeps.
    training_images: CountRange | None
    classes: CountRange | None
    backbones: list[str]
    image_size: CountRange | None
    updates: CountRange | None
    epochs: CountRange | None
    seeds: int
    #: Whether the images are a data set's usual number, because it is not in the store.
    is_estimate: bool = field(compare=False)

    @property
    def images(self) -> str:
        if not (self.training_images and self.classes):
            return "training images not yet counted"
        about = "about " if self.is_estimate else ""
        return f"{about}{amount(self.training_images, 'training image')} in {amount(self.classes)} classes"

    def __str__(self) -> str:
        datasets = [value_words("dataset.name", name) for name in self.datasets]
        parts = [
            f"{self.images} ({listed(datasets, 'or')})" if datasets else self.images,
            self.image_size and f"{listed(self.backbones, 'or')} at {amount(self.image_size)} px",
            self.updates and f"{amount(self.updates, 'update')} a batch",
            self.epochs and amount(self.epochs, "epoch"),
        ]
        return f"{', '.join(filter(None, parts))} and {counted(self.seeds, 'seed')}"


@dataclass(frozen=True)
class Scale:
    size: Size
    #: That of the file as written. None if nothing overrides the file, or if it cannot run without its overrides.
    full_size: Size | None = None
    #: Whether the file gives published figures at that size.
    full_size_is_papers: bool = False

    @property
    def is_changed(self) -> bool:
        return self.full_size not in (None, self.size)

    def __str__(self) -> str:
        if self.full_size is None:
            return f"This run has {self.size}."
        whose = "the paper's" if self.full_size_is_papers else "the file's full scale"
        is_same = self.size == self.full_size and self.size.training_images is not None
        return f"This run has {self.size}; {whose} has {'the same' if is_same else self.full_size}."


class _Stream(NamedTuple):
    images: int
    classes: int
    is_estimate: bool


class Scales:
    """Reads only manifests, so the full-scale data need not be in the store."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._stream = plan, cache(self._count_stream)

    def of_table(self, table: Table) -> Scale:
        return self._of_cells(table, _cells(table), self._written_cells(table.name))

    def of_columns(self, table: Table) -> list[Scale]:
        """Each is set beside the file's column of the same label, or else beside all of them."""
        written = self._written_tables.get(table.name)
        by_label = dict(_columns(written)) if written else {}
        whole = self.of_table(table)
        return [
            self._of_cells(table, cells, by_label[label])
            if label in by_label
            else replace(whole, size=self._of_cells(table, cells, []).size)
            for label, cells in _columns(table)
        ]

    def of_search(self, search: Search, runs: list[Run], is_final: bool) -> Scale:
        """Beside the defaults of the same search in the file as written."""
        size = self._size(runs, len(search.final_seeds if is_final else self._plan.experiment.seeds))
        written = self._written
        full = next((each for each in written.searches if each.labels == search.labels), None) if written else None
        if written is None or full is None:
            return Scale(size)
        return Scale(size, self._size(full.runs({}, is_final), len(full.final_seeds if is_final else written.seeds)))

    @cached_property
    def _written(self) -> ExperimentSpec | None:
        return self._plan.experiment.as_written

    @cached_property
    def _written_tables(self) -> dict[str, Table]:
        return {table.name: table for table in self._written.drafts} if self._written else {}

    def _written_cells(self, name: str) -> list[tuple[Heading, Cell]]:
        """A table that an override adds is set beside all of the file's."""
        tables = self._written_tables
        return [each for table in ([tables[name]] if name in tables else tables.values()) for each in _cells(table)]

    def _of_cells(self, table: Table, cells: list[tuple[Heading, Cell]], written: list[tuple[Heading, Cell]]) -> Scale:
        size = self._size([cell.run for _, cell in cells], len(table.seeds))
        if self._written is None or not written:
            return Scale(size)
        labels = {row.label for row in table.rows}
        full = [cell for row, cell in written if row.label in labels] or [cell for _, cell in written]
        seeds = self._written_tables[table.name].seeds if table.name in self._written_tables else self._written.seeds
        full_size = self._size([cell.run for cell in full], len(seeds))
        return Scale(size, full_size, any(cell.published for _, cell in written))

    def _size(self, runs: Sequence[Run], seeds: int) -> Size:
        counts = [self._stream(run.dataset, run.scenario) for run in runs]
        streams = [] if None in counts else [stream for stream in counts if stream]
        return Size(
            _distinct(run.dataset.name for run in runs if not isinstance(run.dataset, OwnImages)),
            range_of(stream.images for stream in streams),
            range_of(stream.classes for stream in streams),
            _distinct(map(_backbone, runs)),
            range_of(map(_image_size, runs)),
            range_of(
                run.train.updates for run in runs if not run.scenario.task_aware and reads_key(run, "train.updates")
            ),
            range_of(run.train.epochs for run in runs if run.scenario.task_aware and reads_key(run, "train.epochs")),
            seeds,
            any(stream.is_estimate for stream in streams),
        )

    def _count_stream(self, dataset: DatasetSettings, scenario: ScenarioSettings) -> _Stream | None:
        with suppress(InputError):  # the file as written may ask for more classes than its data has
            data = dataset_info(dataset, self._plan.prepared.known_manifest(dataset))
            if data.train_counts and (length := scenario.stream_length(data)):
                return _Stream(length.expected, len(data.train_counts), not length.is_exact)
        return None


def reads_key(run: Run, key: str) -> bool:
    return key not in run.learner.inert_in(run.scenario.task_aware)


def _cells(table: Table) -> list[tuple[Heading, Cell]]:
    return [each for _, cells in _columns(table) for each in cells]


def _columns(table: Table) -> list[tuple[str, list[tuple[Heading, Cell]]]]:
    """Each column's label, and the cells that can run there with their rows."""
    by_column = zip(table.columns, zip(*table.cells, strict=True), strict=True)
    return [
        (column.label, [each for each in zip(table.rows, cells, strict=True) if not each[1].obstacle])
        for column, cells in by_column
    ]


def _backbone(run: Run) -> str:
    if not run.learner.uses_vit:
        return "a learner's own network"
    return redact(run.backbone.source).rstrip("/").rpartition("/")[2]


def _image_size(run: Run) -> int:
    if run.learner.uses_vit:
        return run.backbone.image_size
    return run.learner.image_size(round(run.dataset.stored_side() * run.dataset.view))


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
