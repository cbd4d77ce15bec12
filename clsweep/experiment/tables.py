"""The `tables` section: rows and columns of overrides become cells."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from clsweep.errors import InputError, SettingError, suggest
from clsweep.experiment.reader import FilePosition, YamlMapping, shown
from clsweep.experiment.resolver import (
    Assignment,
    Contradiction,
    Overlay,
    Resolver,
    assignment,
    dotted_keys,
    is_run_key,
    read_layer,
)
from clsweep.experiment.values import absolute, as_list, as_text, checked, read_settings, read_text
from clsweep.history import METRICS
from clsweep.metrics import OwnMetric
from clsweep.plugins.code import Code, is_file
from clsweep.runs.run import SECTIONS, Run
from clsweep.scenarios.samples import SampleOrder
from clsweep.settings import Settings, setting
from clsweep.store.files import redact

MAX_RUNS = 100_000
TABLE_KEYS = ("title", "set", "rows", "grid", "columns", "metrics", "extremes", "matrices", "published", "tune")
_PUBLISHED = re.compile(r"(-?\d+(?:\.\d+)?)\s*%?(?:\s*(?:±|\+-|\+/-)\s*(\d+(?:\.\d+)?)\s*%?)?")
# A copy of the data at another place, and rounding, leave a run the paper's.
_INCIDENTAL = {"dataset.source": None, "train.precision": None}


class TableSwitches(Settings):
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
    #: The table's `set`, the row's overrides and the column's.
    layers: tuple[Overlay, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    #: The first row is the baseline of paired differences.
    rows: list[Heading]
    columns: list[Heading]
    #: By row, then column.
    cells: list[list[Cell]]
    metrics: list[str]
    #: Whether to show the best and the worst seed too.
    extremes: bool = False
    is_tuned: bool = False
    #: Whether to show each cell's accuracy task by task.
    matrices: bool = False


@dataclass(frozen=True)
class Variant:
    """A named set of overrides, or one combination of swept values."""

    label: str | None
    layer: Overlay

    def heading(self, run: Run) -> Heading:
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
            swept[each.dotted] = redact(value) if isinstance(value, str) else value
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


def read_variants(block: YamlMapping) -> list[Variant]:
    """Named mappings of overrides; or keys with lists of values, for their product."""
    if all(_is_named(key, value) for key, value in block.items()):
        return _named_variants(block)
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


def _named_variants(block: YamlMapping) -> list[Variant]:
    for label, value, place in block.entries():
        if is_run_key(label) and not isinstance(value, YamlMapping | None):
            raise place.error(f"a row is a name with its overrides. Put {label} and its values under `grid`.")
    return [Variant(label, read_layer(block.block(label))) for label in block]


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


def default_metrics(run: Run) -> list[str]:
    return ["a_avg", "a_last"] if run.scenario.task_aware else ["a_auc", "a_last"]


@dataclass(frozen=True)
class _Layout:
    name: str
    block: YamlMapping
    shared: Overlay
    rows: list[Variant]
    columns: list[Variant]

    @classmethod
    def read(cls, name: str, block: YamlMapping) -> "_Layout":
        block = block.only(TABLE_KEYS)
        grid = read_variants(block.block("grid"))
        rows = [*_named_variants(block.block("rows")), *grid] or [Variant(name, ())]
        columns = read_variants(block.block("columns")) or [Variant("", ())]
        check_size(len(rows) * len(columns), block.place)
        in_grid = {each.dotted for each in rows[-1].layer if each.is_swept}
        for each in columns[0].layer:
            if each.is_swept and each.dotted in in_grid:
                raise each.place.error(f"{each.dotted} is in both `grid` and `columns`.")
        return cls(name, block, read_layer(block.block("set")), rows, columns)

    def try_each_value(self, resolver: Resolver) -> None:
        """A mistake at the end of a large grid should not wait for all the cells before it."""
        first_with = {each: row for row in reversed(self.rows) for each in row.layer if each.is_swept}
        for row in reversed(dict.fromkeys(first_with.values())):
            resolver.resolve(self.shared, row.layer, self.columns[0].layer)

    def runs(self, resolver: Resolver, overridden: bool) -> list[list[Run]]:
        return [
            [resolver.resolve(self.shared, row.layer, column.layer, overridden=overridden) for column in self.columns]
            for row in self.rows
        ]


def read_tables(
    blocks: dict[str, YamlMapping], as_written: YamlMapping, resolver: Resolver, seeds: int, notes: list[str]
) -> list[Table]:
    """`as_written` holds the tables before any override, which is what their published figures belong to."""
    layouts, cells = [], 0
    for name, block in blocks.items():  # all are counted before any is resolved, which is the slow part
        layouts.append(layout := _Layout.read(name, block))
        cells += len(layout.rows) * len(layout.columns)
        check_size(cells * seeds, block.place)
    for layout in layouts:
        layout.try_each_value(resolver)
    return [_table(layout, as_written.block(layout.name), resolver, notes) for layout in layouts]


def _table(layout: _Layout, as_written: YamlMapping, resolver: Resolver, notes: list[str]) -> Table:
    block, runs = layout.block, layout.runs(resolver, overridden=True)
    columns = _distinct([tuple(run.configuration for run in column) for column in zip(*runs, strict=True)])
    rows = _distinct([row.label or tuple(run.configuration for run in runs[r]) for r, row in enumerate(layout.rows)])
    pinned = flattened([*layout.rows, *layout.columns], layout.shared, resolver, f"table '{layout.name}'")
    notes += pinned or _collapsing(layout, len(rows), len(columns))
    published = {}
    if block.block("published") and not as_written.lowered().get("published"):  # they come with the profile
        published = _published(layout, runs)
    elif block.block("published"):
        with suppress(Contradiction):  # the file is not whole without its overrides, so no run of it is the paper's
            original = _Layout.read(layout.name, as_written)
            published = _published(original, original.runs(resolver, overridden=False))
    headings = [layout.rows[r].heading(runs[r][0]) for r in rows]

    def cell(label: str, row: int, column: int) -> Cell:
        run, layers = runs[row][column], (layout.shared, layout.rows[row].layer, layout.columns[column].layer)
        return Cell(run, published.get((label, _comparable(run)), {}) if published else {}, layers)

    return Table(
        layout.name,
        read_text(block, "title") or layout.name,
        headings,
        [layout.columns[c].heading(runs[0][c]) for c in columns],
        [[cell(heading.label, r, c) for c in columns] for r, heading in zip(rows, headings, strict=True)],
        read_metrics(block, "metrics", default_metrics(runs[0][0])),
        is_tuned=block.get("tune") is not None,
        **read_settings(TableSwitches, f"tables.{layout.name}", block).values(),
    )


def flattened(variants: list[Variant], shared: Overlay, resolver: Resolver, varier: str) -> list[str]:
    """Notes on the keys that these would vary, and that an override gives one value."""
    swept = {(each.dotted, tuple(n for n in v.layer if n.is_naming)): None for v in variants for each in v.layer}
    pinned = {dotted: pin for dotted, names in swept if (pin := resolver.pins(dotted, (*shared, *names)))}
    return [
        f"{pin.place.label} gives {dotted} one value, which {varier} would vary."
        " Leave that override out to compare the values."
        for dotted, pin in pinned.items()
    ]


def _collapsing(layout: _Layout, rows: int, columns: int) -> list[str]:
    counts = {"rows": (rows, len(layout.rows)), "columns": (columns, len(layout.columns))}
    return [
        f"table '{layout.name}' shows {kept:,} of its {written:,} {kind}: the rest would be the same runs again."
        " Remove them, or turn on the setting that the swept key belongs to."
        for kind, (kept, written) in counts.items()
        if kept < written
    ]


def _published(layout: _Layout, runs: list[list[Run]]) -> dict[tuple[str, str], dict[str, Published]]:
    """By row label and by the settings that the figures were published for."""
    by_label = {row.heading(own[0]).label: own for row, own in zip(layout.rows, runs, strict=True)}
    spellings = {label.lower(): label for label in by_label} | {label: label for label in by_label}
    metrics, found = read_metrics(layout.block, "metrics", default_metrics(runs[0][0])), {}
    for written, values, place in layout.block.block("published").entries():
        label = spellings.get(written) or spellings.get(written.lower())
        if label is None:
            raise place.error(f"the table has no row '{written}'. {suggest(written, by_label)}")
        figures, wanted = [_figure(value, place) for value in as_list(values)], len(layout.columns) * len(metrics)
        if len(figures) != wanted:
            raise place.error(f"give {wanted} figures, one for each metric of each column. null skips one.")
        for column, run in enumerate(by_label[label]):
            own = zip(metrics, figures[column * len(metrics) :], strict=False)
            found[label, _comparable(run)] = {metric: figure for metric, figure in own if figure is not None}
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
