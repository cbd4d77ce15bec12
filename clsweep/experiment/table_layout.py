"""A table as it is written, and the run that each row and column resolve to."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from clsweep.errors import suggest
from clsweep.experiment.metric_keys import default_metrics, protocol_of, read_metrics
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.resolver import (
    CannotRun,
    Overlay,
    Resolver,
    read_layer,
)
from clsweep.experiment.variants import Variant, check_size, named_variants, read_variants
from clsweep.history import DEFINITIONS
from clsweep.runs.run import Run

TABLE_KEYS = (
    *("title", "label", "set", "rows", "grid", "columns", "metrics", "reference"),
    *("delta", "math", "extremes", "matrices", "published", "tune", "from"),
)
#: What a named row or column may hold beside a run's keys.
ROW_KEYS = ("tune", "from")
COLUMN_KEYS = ("metrics",)


@dataclass(frozen=True)
class Published:
    mean: float
    sd: float | None


@dataclass(frozen=True)
class Cell:
    run: Run
    #: By metric. Empty unless the settings are the paper's.
    published: dict[str, Published]
    #: The winner that it starts from, the table's `set`, the row's overrides and the column's.
    layers: tuple[Overlay, ...] = field(default=(), compare=False)
    #: What the learner needs and the scenario lacks. The run is then unchecked, and is never planned.
    obstacle: str | None = None


@dataclass(frozen=True)
class Layout:
    """A table as it is written."""

    name: str
    block: YamlMapping
    shared: Overlay
    rows: list[Variant]
    columns: list[Variant]
    seeds: list[int]
    #: Given a row and a column, the layers that come before `shared`.
    start: Callable[[Variant, Variant], tuple[Overlay, ...]] = lambda _row, _column: ()

    @classmethod
    def read(cls, name: str, block: YamlMapping, seeds: list[int]) -> "Layout":
        block = block.only(TABLE_KEYS)
        grid = read_variants(block.block("grid"))
        rows = [*named_variants(block.block("rows"), ROW_KEYS), *grid] or [Variant(name, ())]
        columns = read_variants(block.block("columns"), COLUMN_KEYS) or [Variant("", ())]
        check_size(len(rows) * len(columns), block.place)
        in_grid = {each.dotted for each in rows[-1].layer if each.is_swept}
        for each in columns[0].layer:
            if each.is_swept and each.dotted in in_grid:
                raise each.place.error(f"{each.dotted} is in both `grid` and `columns`.")
        return cls(name, block, read_layer(block.block("set")), rows, columns, seeds)

    @property
    def is_tuned(self) -> bool:
        return self.block.get("tune") is not None or any(row.value_of("tune") is not None for row in self.rows)

    def layers(self, row: Variant, column: Variant) -> tuple[Overlay, ...]:
        return (*self.start(row, column), self.shared, row.layer, *column.layers)

    def rewritten(self, **values: Any) -> "Layout":
        """With other values for some of the table's keys."""
        block = YamlMapping(self.block.place, self.block.entries())
        for key, value in values.items():
            block.put(key, value, block.places.get(key, block.place))
        return replace(self, block=block)

    def try_each_value(self, resolver: Resolver) -> None:
        """A mistake at the end of a large grid should not wait for all the cells before it."""
        first_with = {each: row for row in reversed(self.rows) for each in row.layer if each.is_swept}
        for row in reversed(dict.fromkeys(first_with.values())):
            with suppress(CannotRun):
                resolver.resolve(*self.layers(row, self.columns[0]))

    def cells(self, resolver: Resolver, overridden: bool) -> list[list[Cell]]:
        """A table in which nothing can run is refused."""
        refusals: list[CannotRun] = []

        def cell(*layers: Overlay) -> Cell:
            try:
                return Cell(resolver.resolve(*layers, overridden=overridden), {}, layers)
            except CannotRun as refusal:
                refusals.append(refusal)
                return Cell(refusal.run, {}, layers, refusal.need)

        cells = [[cell(*self.layers(row, column)) for column in self.columns] for row in self.rows]
        if len(refusals) == len(self.rows) * len(self.columns):
            raise refusals[0]
        return cells

    def metrics(self, cells: list[list[Cell]]) -> list[list[str]]:
        """By column. Of the table's metrics, a column leaves out those that only another column's protocol has."""
        columns = [
            [cell.run for cell in column if not cell.obstacle] or [column[0].run] for column in zip(*cells, strict=True)
        ]
        defined = [{metric for each in set(map(protocol_of, runs)) for metric in DEFINITIONS[each]} for runs in columns]
        shared, anywhere = read_metrics(self.block, "metrics", []), set().union(*defined)
        found = []
        for variant, runs, own in zip(self.columns, columns, defined, strict=True):
            suited = [metric for metric in shared if metric in own or metric not in anywhere] or default_metrics(*runs)
            found.append(read_metrics(variant.own, "metrics", suited) if variant.own else suited)
        return found


def row_named(written: str, labels: Collection[str], place: FilePosition) -> str:
    found = written if written in labels else next((each for each in labels if each.lower() == written.lower()), None)
    if found is None:
        raise place.error(f"the table has no row '{written}'. {suggest(written, labels)}")
    return found
