"""The `tables` section: rows and columns of overrides become cells."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from clsweep.errors import InputError, SettingError, suggest
from clsweep.experiment.reader import FilePosition, YamlMapping, shown
from clsweep.experiment.resolver import (
    Assignment,
    CannotRun,
    Contradiction,
    Overlay,
    Resolver,
    assignment,
    dotted_keys,
    is_run_key,
    read_layer,
)
from clsweep.experiment.values import absolute, as_list, as_text, checked, read_settings, read_text
from clsweep.history import DEFINITIONS, METRICS
from clsweep.metrics import OwnMetric
from clsweep.plugins.code import Code, is_file
from clsweep.runs.run import SECTIONS, Run
from clsweep.scenarios.samples import SampleOrder
from clsweep.settings import Settings, setting
from clsweep.store.files import redact

MAX_RUNS = 100_000
TABLE_KEYS = (
    *("title", "label", "set", "rows", "grid", "columns", "metrics", "reference"),
    *("delta", "math", "extremes", "matrices", "published", "tune", "from"),
)
#: What a named row or column may hold beside a run's keys.
ROW_KEYS = ("tune", "from")
COLUMN_KEYS = ("metrics",)
_FORMULA = re.compile(r"(?<!\\)\$(?:\\.|[^$\\])+\$")
_LABEL = re.compile(r"[A-Za-z0-9:._-]+")
_PUBLISHED = re.compile(r"(-?\d+(?:\.\d+)?)\s*%?(?:\s*(?:±|\+-|\+/-)\s*(\d+(?:\.\d+)?)\s*%?)?")
# A copy of the data at another place, and rounding, leave a run the paper's.
_INCIDENTAL = {"dataset.source": None, "train.precision": None}


class TableSwitches(Settings):
    delta: bool = setting(True, "show each row's paired difference from the reference row")
    math: bool = setting(False, "typeset what stands between two $ in the title and the names")
    extremes: bool = setting(False, "show the best and the worst seed too")
    matrices: bool = setting(False, "show each cell's accuracy task by task")


@dataclass(frozen=True)
class Published:
    mean: float
    sd: float | None


@dataclass(frozen=True)
class Heading:
    """A row or a column."""

    label: str
    #: For one made from lists of values: its value of each swept key.
    swept: dict[str, Any]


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


@dataclass(frozen=True)
class Variant:
    """A named set of overrides, or one combination of swept values."""

    label: str | None
    layer: Overlay
    #: Its keys that are not a run's, if it has any.
    own: YamlMapping | None = field(default=None, compare=False)
    #: For a column of a tuned table: which of the scenarios under `across` it shows.
    scenario: "Variant | None" = None

    @property
    def layers(self) -> tuple[Overlay, ...]:
        return (self.layer, self.scenario.layer) if self.scenario else (self.layer,)

    def value_of(self, key: str) -> Any:
        """The value of a key that is not a run's, or None."""
        return self.own.get(key) if self.own else None

    def heading(self, run: Run) -> Heading:
        if self.scenario:
            outer, inner = replace(self, scenario=None).heading(run), self.scenario.heading(run)
            return Heading(", ".join(filter(None, [outer.label, inner.label])), outer.swept | inner.swept)
        if self.label is not None:
            return Heading(self.label, {})
        swept, told = {}, []
        named = {each.section for each in self.layer if each.is_naming}
        for each in self.layer:
            values = getattr(run, each.section).values()  # the label tells what is run, which an override may change
            value = values.get(each.key, each.value)
            if isinstance(value, tuple | SampleOrder):
                written = each.value
                if isinstance(written, YamlMapping) and not any(isinstance(part, list) for part in written.values()):
                    written = " ".join(map(str, written.values()))
                is_its_file = isinstance(written, str) and _gives(each, type(getattr(run, each.section)), value)
                value = written if is_its_file else as_text(value)
            swept[each.dotted] = redact(getattr(value, "written", value)) if isinstance(value, str) else value
            if each.key in values or each.section not in named:
                told.append(label_of(each.dotted, swept[each.dotted]))
        return Heading(", ".join(told), swept)


def label_of(dotted: str, value: Any) -> str:
    key, text = dotted.partition(".")[2], as_text(value)
    if key != "name":
        return f"{key}={text}"
    return text.rpartition(":")[2] if is_file(text) else text


def _gives(written: Assignment, owner: type[Settings], value: Any) -> bool:
    """Whether this is where the value came from, and no override."""
    with suppress(InputError):
        return bool(checked(owner, written.dotted, written.value, written.place) == value)
    return False


def check_size(runs: int, place: FilePosition) -> None:
    if runs > MAX_RUNS:
        raise place.error(f"this makes {runs:,} runs, and a plan holds at most {MAX_RUNS:,}.")


def read_variants(block: YamlMapping, own_keys: Collection[str] = ()) -> list[Variant]:
    """Named mappings of overrides; or keys with lists of values, for their product."""
    if all(_is_named(key, value) for key, value in block.items()):
        return _named_variants(block, own_keys)
    lists = [(key, as_list(values), place) for key, values, place in dotted_keys(block).entries() if values is not None]
    for key, values, place in lists:
        if not values:
            raise place.error(f"{key} has no values.")
    check_size(math.prod(len(values) for _, values, _ in lists), block.place)
    axes = [[assignment(key, value, place, is_swept=True) for value in values] for key, values, place in lists]
    return [Variant(None, layer) for layer in product(*axes)] if axes else []


def _is_named(key: str, value: Any) -> bool:
    """`Small: {train.buffer: 500}` is a name; `train: {buffer: [0, 500]}` is not."""
    if isinstance(value, YamlMapping):
        return key.lower() not in SECTIONS or all(map(is_run_key, value))
    return value is None and not is_run_key(key)


def _named_variants(block: YamlMapping, own_keys: Collection[str]) -> list[Variant]:
    for label, value, place in block.entries():
        if is_run_key(label) and not isinstance(value, YamlMapping | None):
            raise place.error(f"a row is a name with its overrides. Put {label} and its values under `grid`.")
    return [_named_variant(label, block.block(label), own_keys) for label in block]


def _named_variant(label: str, block: YamlMapping, own_keys: Collection[str]) -> Variant:
    of_a_run, own = (YamlMapping(block.place, is_merged=block.is_merged) for _ in range(2))
    for key, value, place in block.entries():
        (own if key.lower() in own_keys else of_a_run).add(key, value, place)
    return Variant(label, read_layer(of_a_run), own.lowered() or None)


def read_metrics(block: YamlMapping, key: str, default: list[str]) -> list[str]:
    if block.get(key) is None:
        return default
    written = map(str, as_list(block[key]))
    names = [name.strip() for each in written for name in ([each] if is_file(each) else each.split(","))]
    if not names:
        raise block.places[key].error("name at least one metric.")
    return list(dict.fromkeys(_metric(name, block.places[key]) for name in names))


def _metric(name: str, place: FilePosition) -> str:
    if name.lower() in METRICS:
        return name.lower()
    if is_file(name):
        path, _, class_name = name.rpartition(":")
        name = f"{absolute(path, place)}:{class_name}"
    try:
        own = OwnMetric.of(Code.find("metric", name, METRICS))
    except SettingError as error:
        raise place.error(error.cause) from None
    if own in METRICS:
        raise place.error(f"{own} is a built-in metric's name. Give your class another.")
    return own


def default_metrics(*runs: Run) -> list[str]:
    """Those that all these runs have."""
    return ["a_avg" if any(run.scenario.task_aware for run in runs) else "a_auc", "a_last"]


def protocol_of(run: Run) -> str:
    """A key of `DEFINITIONS`."""
    if run.scenario.tasks_are_domains:
        return "domain_incremental"
    return "task_aware" if run.scenario.task_aware else "online"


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
        rows = [*_named_variants(block.block("rows"), ROW_KEYS), *grid] or [Variant(name, ())]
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
        published = _published(layout, cells)
    elif block.block("published"):
        with suppress(Contradiction):  # the file is not whole without its overrides, so no run of it is the paper's
            original = Layout.read(layout.name, as_written, layout.seeds)
            published = _published(original, original.cells(resolver, overridden=False))
    headings = [layout.rows[r].heading(cells[r][0].run) for r in rows]

    def with_figures(label: str, cell: Cell) -> Cell:
        return replace(cell, published=published.get((label, _comparable(cell.run)), {})) if published else cell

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
    return _comparable(cell.run) if cell.obstacle else cell.run.configuration


def _reference(block: YamlMapping, labels: list[str]) -> int:
    written = read_text(block, "reference")
    return labels.index(_row_named(written, labels, block.places["reference"])) if written else 0


def _row_named(written: str, labels: Collection[str], place: FilePosition) -> str:
    found = written if written in labels else next((each for each in labels if each.lower() == written.lower()), None)
    if found is None:
        raise place.error(f"the table has no row '{written}'. {suggest(written, labels)}")
    return found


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


def flattened(variants: list[Variant], shared: Overlay, resolver: Resolver, varier: str) -> list[str]:
    """Notes on the keys that these would vary, and that an override gives one value."""
    swept = {(each.dotted, tuple(n for n in v.layer if n.is_naming)): None for v in variants for each in v.layer}
    pinned = {dotted: pin for dotted, names in swept if (pin := resolver.pins(dotted, (*shared, *names)))}
    return [
        f"{pin.place.label} gives {dotted} one value, which {varier} would vary."
        " Leave that override out to compare the values."
        for dotted, pin in pinned.items()
    ]


def _collapsing(layout: Layout, rows: int, columns: int) -> list[str]:
    counts = {"rows": (rows, len(layout.rows)), "columns": (columns, len(layout.columns))}
    return [
        f"table '{layout.name}' shows {kept:,} of its {written:,} {kind}: the rest would be the same runs again."
        " Remove them, or turn on the setting that the swept key belongs to."
        for kind, (kept, written) in counts.items()
        if kept < written
    ]


def _published(layout: Layout, cells: list[list[Cell]]) -> dict[tuple[str, str], dict[str, Published]]:
    """By row label and by the settings that the figures were published for."""
    by_label = {row.heading(own[0].run).label: own for row, own in zip(layout.rows, cells, strict=True)}
    places = [(column, metric) for column, own in enumerate(layout.metrics(cells)) for metric in own]
    found: dict[tuple[str, str], dict[str, Published]] = {}
    for written, values, place in layout.block.block("published").entries():
        label, figures = _row_named(written, by_label, place), [_figure(value, place) for value in as_list(values)]
        if len(figures) != len(places):
            order = ", ".join(metric for _, metric in places)
            raise place.error(f"give {len(places)} figures, for each metric of each column: {order}. null skips one.")
        for (column, metric), figure in zip(places, figures, strict=True):
            if figure is not None:
                found.setdefault((label, _comparable(by_label[label][column].run)), {})[metric] = figure
    return found


def _distinct(keys: list[Any]) -> list[int]:
    """The place of the first of each."""
    first: dict[Any, int] = {}
    for place, key in enumerate(keys):
        first.setdefault(key, place)
    return list(first.values())


def _comparable(run: Run) -> str:
    return repr(run.settings() | _INCIDENTAL)


def _figure(value: Any, place: FilePosition) -> Published | None:
    if value is None:
        return None
    match = _PUBLISHED.fullmatch(str(value).strip())
    if match is None:
        raise place.error(f"a published figure is written 68.1 or 68.1±4.9, not {shown(value)}.")
    return Published(float(match[1]), float(match[2]) if match[2] else None)
