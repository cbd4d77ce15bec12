"""The `tables` section becomes the tables that are planned and reported."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from clsweep.experiment.published import comparable, published_figures
from clsweep.experiment.reader import FilePosition, YamlMapping, shown
from clsweep.experiment.resolver import (
    Contradiction,
    Resolver,
)
from clsweep.experiment.table_layout import Cell, Layout, row_named
from clsweep.experiment.values import read_settings, read_text
from clsweep.experiment.variants import Heading, check_size, flattened, label_of
from clsweep.settings import Settings, setting

_FORMULA = re.compile(r"(?<!\\)\$(?:\\.|[^$\\])+\$")
_LABEL = re.compile(r"[A-Za-z0-9:._-]+")


class TableSwitches(Settings):
    delta: bool = setting(True, "show each row's paired difference from the reference row")
    math: bool = setting(False, "typeset what stands between two $ in the title and the names")
    extremes: bool = setting(False, "show the best and the worst seed too")
    matrices: bool = setting(False, "show each cell's accuracy task by task")


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: list[Heading]
    columns: list[Heading]
    #: By row, then column.
    cells: list[list[Cell]]
    #: By column.
    column_metrics: list[list[str]]
    #: What it was made from, less the rows and columns that were merged.
    layout: "Layout" = field(compare=False)
    #: The row from which paired differences are taken.
    reference: int = 0
    #: For LaTeX, if the file gives one.
    label: str = ""
    #: The mathematics in its title and its names, each with its dollar signs.
    formulas: frozenset[str] = frozenset()
    delta: bool = True
    #: Whether to show the best and the worst seed too.
    extremes: bool = False
    #: Whether to show each cell's accuracy task by task.
    matrices: bool = False

    @property
    def seeds(self) -> list[int]:
        return self.layout.seeds

    @property
    def is_tuned(self) -> bool:
        return self.layout.is_tuned

    @property
    def metrics(self) -> list[str]:
        """Those that any column shows."""
        return list(dict.fromkeys(metric for own in self.column_metrics for metric in own))

    def runnable(self) -> Iterator[tuple[Heading, Heading, Cell]]:
        """Each cell that has runs, after its row and its column."""
        for row, cells in zip(self.rows, self.cells, strict=True):
            yield from ((row, *each) for each in zip(self.columns, cells, strict=True) if not each[1].obstacle)


def read_tables(layouts: list[Layout], as_written: YamlMapping, resolver: Resolver, notes: list[str]) -> list[Table]:
    """`as_written` holds the tables before any override, which is what their published figures belong to."""
    runs = 0
    for layout in layouts:  # all are counted before any is resolved, which is the slow part
        runs += len(layout.rows) * len(layout.columns) * len(layout.seeds)
        check_size(runs, layout.block.place)
    for layout in layouts:
        layout.try_each_value(resolver)
    return [_table(layout, as_written.block(layout.name), resolver, notes) for layout in layouts]


def _table(layout: Layout, as_written: YamlMapping, resolver: Resolver, notes: list[str]) -> Table:
    block, cells = layout.block, layout.cells(resolver, overridden=True)
    metrics, keys = layout.metrics(cells), [list(map(_identity, row)) for row in cells]
    columns = _distinct([(column, *own) for column, own in zip(zip(*keys, strict=True), metrics, strict=True)])
    rows = _distinct([row.label or tuple(keys[r]) for r, row in enumerate(layout.rows)])
    pinned = flattened([*layout.rows, *layout.columns], layout.shared, resolver, f"table '{layout.name}'")
    notes += pinned or _collapsing(layout, len(rows), len(columns))
    published = {}
    if block.block("published") and not as_written.lowered().get("published"):  # they come with the profile
        published = published_figures(layout, cells)
    elif block.block("published"):
        with suppress(Contradiction):  # the file is not whole without its overrides, so no run of it is the paper's
            original = Layout.read(layout.name, as_written, layout.seeds)
            published = published_figures(original, original.cells(resolver, overridden=False))
    headings = [layout.rows[r].heading(cells[r][0].run) for r in rows]

    def with_figures(label: str, cell: Cell) -> Cell:
        return replace(cell, published=published.get((label, comparable(cell.run)), {})) if published else cell

    switches = read_settings(TableSwitches, f"tables.{layout.name}", block).values()
    has_math, title = switches.pop("math"), read_text(block, "title") or layout.name
    names = [title, *(each.label or "" for each in (*layout.rows, *layout.columns))]
    return Table(
        layout.name,
        title,
        headings,
        [layout.columns[c].heading(cells[0][c].run) for c in columns],
        [[with_figures(row.label, cells[r][c]) for c in columns] for r, row in zip(rows, headings, strict=True)],
        [metrics[c] for c in columns],
        replace(layout, rows=[layout.rows[r] for r in rows], columns=[layout.columns[c] for c in columns]),
        reference=_reference(block, [row.label for row in headings]),
        label=_label(block),
        formulas=_formulas(names, block.places["math"]) if has_math else frozenset(),
        **switches,
    )


def _identity(cell: Cell) -> str:
    return comparable(cell.run) if cell.obstacle else cell.run.configuration


def _reference(block: YamlMapping, labels: list[str]) -> int:
    written = read_text(block, "reference")
    return labels.index(row_named(written, labels, block.places["reference"])) if written else 0


def _label(block: YamlMapping) -> str:
    if (label := read_text(block, "label")) and not _LABEL.fullmatch(label):
        raise block.places["label"].error(f"a label holds only letters, digits and : . _ -, unlike {shown(label)}.")
    return label


def _formulas(names: list[str], place: FilePosition) -> frozenset[str]:
    """Those that would take the rest of a LaTeX table with them are refused."""
    found = [formula for name in names for formula in _FORMULA.findall(" ".join(name.split()))]
    for formula in found:
        bare = re.sub(r"\\[^\\]", "", formula)
        if special := re.search(r"[%#&]", bare):
            raise place.error(f"in the mathematics {formula}, write {special[0]} as \\{special[0]}.")
        while (shorter := re.sub(r"\{[^{}]*\}", "", bare)) != bare:
            bare = shorter
        if re.search(r"[{}]", bare):
            raise place.error(f"in the mathematics {formula}, the braces do not pair up.")
    return frozenset(found)


def dash_notes(table: Table) -> list[str]:
    """For a plan. A report has a footnote."""
    cells = (cell for row in table.cells for cell in row if cell.obstacle)
    found = dict.fromkeys((cell.run.learner.name, cell.run.scenario.name, cell.obstacle) for cell in cells)
    return [
        f"table '{table.name}' has a dash for {label_of('learner.name', learner)}"
        f" in {label_of('scenario.name', scenario)}, because it needs {need}."
        for learner, scenario, need in found
    ]


def _collapsing(layout: Layout, rows: int, columns: int) -> list[str]:
    counts = {"rows": (rows, len(layout.rows)), "columns": (columns, len(layout.columns))}
    return [
        f"table '{layout.name}' shows {kept:,} of its {written:,} {kind}: the rest would be the same runs again."
        " Remove them, or turn on the setting that the swept key belongs to."
        for kind, (kept, written) in counts.items()
        if kept < written
    ]


def _distinct(keys: list[Any]) -> list[int]:
    """The place of the first of each."""
    first: dict[Any, int] = {}
    for place, key in enumerate(keys):
        first.setdefault(key, place)
    return list(first.values())
