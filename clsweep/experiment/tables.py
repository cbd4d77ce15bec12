"""The `tables` section: rows and columns of overrides become cells."""

import math
import re
from dataclasses import dataclass
from itertools import product
from typing import Any

from clsweep.errors import suggest
from clsweep.experiment.reader import Block, Place
from clsweep.experiment.resolver import Layer, Resolver, assignment, read_layer
from clsweep.experiment.values import as_list
from clsweep.history import METRICS
from clsweep.runs import Run

MAX_RUNS = 100_000
_KEYS = ("title", "set", "rows", "grid", "columns", "metrics", "extremes", "published")
_PUBLISHED = re.compile(r"(-?\d+(?:\.\d+)?)(?:\s*(?:±|\+-|\+/-)\s*(\d+(?:\.\d+)?))?")
# A copy of the data at another place, and rounding, leave a run the paper's.
_INCIDENTAL = {"dataset.source": None, "train.precision": None}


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


@dataclass(frozen=True)
class Variant:
    """A named set of overrides, or one combination of swept values."""

    label: str | None
    layer: Layer

    def heading(self, run: Run) -> Heading:
        if self.label is not None:
            return Heading(self.label, {})
        settings = run.settings()  # the label tells what is run, which an override may have changed
        swept = {each.dotted: settings.get(each.dotted, each.value) for each in self.layer}
        return Heading(", ".join(map(label_of, swept, swept.values())), swept)


def label_of(dotted: str, value: Any) -> str:
    key = dotted.partition(".")[2]
    text = f"{value:g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
    return text if key == "name" else f"{key}={text}"


def check_size(runs: int, place: Place) -> None:
    if runs > MAX_RUNS:
        raise place.error(f"this makes {runs:,} runs, and a plan holds at most {MAX_RUNS:,}.")


def read_variants(block: Block) -> list[Variant]:
    """Named mappings of overrides; or keys with lists of values, for their product."""
    if block and all(isinstance(value, Block) or value is None for value in block.values()):
        return [Variant(label, read_layer(block.block(label))) for label in block]
    lists = [(key, as_list(values), place) for key, values, place in block.entries() if values is not None]
    for key, values, place in lists:
        if not values:
            raise place.error(f"{key} has no values.")
    check_size(math.prod(len(values) for _, values, _ in lists), block.place)
    axes = [[assignment(key, value, place) for value in values] for key, values, place in lists]
    return [Variant(None, layer) for layer in product(*axes)] if axes else []


def read_metrics(value: Any, place: Place) -> list[str]:
    names = [str(name).strip().lower() for name in as_list(value)]
    for name in names:
        if name not in METRICS:
            raise place.error(f"unknown metric '{name}'. {suggest(name, METRICS)}")
    if not names:
        raise place.error("name at least one metric.")
    return list(dict.fromkeys(names))


def default_metrics(run: Run) -> list[str]:
    return ["a_avg", "a_last"] if run.scenario.task_aware else ["a_auc", "a_last"]


@dataclass(frozen=True)
class _Layout:
    block: Block
    shared: Layer
    rows: list[Variant]
    columns: list[Variant]

    @classmethod
    def read(cls, name: str, block: Block) -> "_Layout":
        block = block.only(_KEYS)
        if not isinstance(block.get("extremes") or False, bool):
            raise block.places["extremes"].error("extremes must be true or false.")
        named = block.block("rows")
        rows = [Variant(label, read_layer(named.block(label))) for label in named]
        rows = [*rows, *read_variants(block.block("grid"))] or [Variant(name, ())]
        columns = read_variants(block.block("columns")) or [Variant("", ())]
        check_size(len(rows) * len(columns), block.place)
        return cls(block, read_layer(block.block("set")), rows, columns)

    def runs(self, resolver: Resolver, overridden: bool) -> list[list[Run]]:
        return [
            [resolver.resolve(self.shared, row.layer, column.layer, overridden=overridden) for column in self.columns]
            for row in self.rows
        ]

    def metrics(self, run: Run) -> list[str]:
        given = self.block.get("metrics")
        return default_metrics(run) if given is None else read_metrics(given, self.block.places["metrics"])


class TableReader:
    def __init__(self, resolver: Resolver, seeds: int) -> None:
        self.resolver, self.seeds = resolver, seeds
        self.notes: list[str] = []
        self._runs = 0

    def read(self, name: str, block: Block, as_written: Block) -> Table:
        """`as_written` is the table before any override, which is what its published figures belong to."""
        layout = _Layout.read(name, block)
        self._runs += len(layout.rows) * len(layout.columns) * self.seeds
        check_size(self._runs, block.place)
        for dotted in dict.fromkeys(each.dotted for line in (*layout.rows, *layout.columns) for each in line.layer):
            if place := self.resolver.pins(dotted):
                self.notes.append(f"{place.label} gives {dotted} one value, which table '{name}' would vary.")
        runs = layout.runs(self.resolver, overridden=True)
        columns = _distinct([tuple(run.configuration for run in column) for column in zip(*runs, strict=True)])
        rows = _distinct(
            [row.label or tuple(run.configuration for run in runs[r]) for r, row in enumerate(layout.rows)]
        )
        published = self._published(_Layout.read(name, as_written)) if as_written.lowered().get("published") else {}
        headings = [layout.rows[r].heading(runs[r][0]) for r in rows]

        def cell(label: str, run: Run) -> Cell:
            return Cell(run, published.get((label, _comparable(run)), {}) if published else {})

        return Table(
            name,
            str(layout.block.get("title") or name),
            headings,
            [layout.columns[c].heading(runs[0][c]) for c in columns],
            [[cell(heading.label, runs[r][c]) for c in columns] for r, heading in zip(rows, headings, strict=True)],
            layout.metrics(runs[0][0]),
            bool(layout.block.get("extremes")),
        )

    def _published(self, layout: _Layout) -> dict[tuple[str, str], dict[str, Published]]:
        """By row label and by the settings that the figures were published for."""
        runs = layout.runs(self.resolver, overridden=False)
        by_label = {row.heading(own[0]).label: own for row, own in zip(layout.rows, runs, strict=True)}
        metrics, found = layout.metrics(runs[0][0]), {}
        for label, values, place in layout.block.block("published").entries():
            if label not in by_label:
                raise place.error(f"the table has no row '{label}'. {suggest(label, by_label)}")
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


def _figure(value: Any, place: Place) -> Published | None:
    if value is None:
        return None
    match = _PUBLISHED.fullmatch(str(value).strip())
    if match is None:
        raise place.error(f"a published figure is written 68.1 or 68.1±4.9, not {value!r}.")
    return Published(float(match[1]), float(match[2]) if match[2] else None)
