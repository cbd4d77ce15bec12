"""A tuned table has a search for each row and column, and shows its winner in each of that search's scenarios."""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from clsweep.experiment.effects import has_effect
from clsweep.experiment.own_space import own_keys
from clsweep.experiment.reader import YamlMapping
from clsweep.experiment.resolver import CannotRun, Overlay, Resolver, dotted_keys
from clsweep.experiment.search_section import (
    fresh_seeds,
    most_runs,
    read_across,
    read_search_settings,
    with_space,
    without_space,
)
from clsweep.experiment.space import SEARCH_KEYS, Search, SearchSettings, walk
from clsweep.experiment.space_section import read_space
from clsweep.experiment.table_layout import Layout
from clsweep.experiment.tables import Table
from clsweep.experiment.values import read_text
from clsweep.experiment.variants import Variant, check_size, read_variants

#: A tuned table shows one winner.
TUNE_KEYS = tuple(key for key in SEARCH_KEYS if key != "finalists")
DEFAULT_TRIALS = 32


class TunedCell(NamedTuple):
    search: Search
    #: Which of the search's scenarios the cell shows.
    scenario: int


#: By row, then column. None where the learner cannot run.
TunedCells = list[list[TunedCell | None]]


def by_scenarios(layout: Layout) -> list[Layout]:
    """The scenarios under `across` become columns. Rows that have other scenarios make a table of their own."""
    if not layout.is_tuned:
        return [layout]
    groups: dict[str, list[Variant]] = {}
    for row in layout.rows:
        across = read_across(_keys(layout, row))
        key = repr([(each.label, [(one.dotted, one.value) for one in each.layer]) for each in across])
        groups.setdefault(key, []).append(row)
    asked = [_keys(layout, row) for row in layout.rows]
    counts = [_settings(keys).final_seeds for keys in asked if keys.get("final_seeds") is not None]
    seeds = fresh_seeds(max(counts, default=SearchSettings().final_seeds), layout.seeds)  # rows are paired by seed
    parts = [_with_scenarios(replace(layout, rows=rows, seeds=seeds)) for rows in groups.values()]
    return parts if len(parts) == 1 else [_named_apart(part, layout, n) for n, part in enumerate(parts, 1)]


def read_tuning(table: Table, name: str, resolver: Resolver, seeds: list[int], notes: list[str]) -> TunedCells:
    """`name` is that of the table in the file, of which this may be a part."""
    layout, told = table.layout, list[str]()
    added, tuned = _added_space(layout), [row for row in layout.rows if _is_tuned(layout, row)]
    sizes = (most_runs(_settings(_keys(layout, row)), len(seeds), len(layout.columns)) for row in tuned)
    check_size(sum(sizes), layout.block.place)

    @cache
    def search_of(r: int, column: Variant) -> Search:
        row, own = layout.rows[r], [c for c, each in enumerate(layout.columns) if _written(each) == column]
        keys, cell = _keys(layout, row), layout.layers(row, column)
        across = [each for each in read_across(keys) if _can_run(resolver, *cell, each.layer)]
        metrics = [each for each in table.column_metrics[own[0]] if all(each in table.column_metrics[c] for c in own)]
        settings = replace(_settings(keys), final_seeds=len(table.seeds))
        search = without_space(keys, settings, cell, across, metrics, resolver, seeds, told)
        if row in tuned:
            tune = _tune(layout, row)
            # A row's value is only the starting point of a key that the row itself asks to search.
            asked = {each.key for each in walk(read_space(tune.block("space")))}
            fixed = (*(each for each in row.layer if each.dotted not in asked), *column.layer)
            search = with_space(search, tune, added, fixed, told)
        labels = {"table": name, "row": table.rows[r].label, "column": column.heading(table.cells[0][own[0]].run).label}
        return replace(search, labels=labels, has_rivals=len(tuned) > 1, is_rows_own=bool(_tune(layout, row)))

    def tuned_cell(r: int, c: int) -> TunedCell | None:
        if (cell := table.cells[r][c]).obstacle:
            return None
        search = search_of(r, _written(layout.columns[c]))
        shown = [run.configuration for run in search.runs({}, is_final=True)]
        return TunedCell(search, shown.index(cell.run.configuration))

    cells = [[tuned_cell(r, c) for c in range(len(table.columns))] for r in range(len(table.rows))]
    notes += dict.fromkeys(told)
    return cells


def with_objectives(table: Table, cells: TunedCells) -> Table:
    """A table that names no metrics also shows those that its rows were tuned for."""
    if table.layout.block.get("metrics") is not None:
        return table
    aimed_at = [[each for cell in own if cell for each in cell.search.objectives] for own in zip(*cells, strict=True)]
    columns = zip(table.column_metrics, aimed_at, strict=True)
    return replace(table, column_metrics=[list(dict.fromkeys([*shown, *more])) for shown, more in columns])


def check_added_keys(layout: Layout, searches: list[Search], resolver: Resolver) -> None:
    """Each key of the table's own `space` must serve some row."""
    searched = {key for search in searches if search.labels.get("table") == layout.name for key in search.keys}
    for asked in read_space(_added_space(layout)):
        if searched.isdisjoint(inner.key for inner in walk((asked,))) and not resolver.pins(asked.key):
            cause = "each lacks that key, sets it itself, or is not affected by it."
            raise asked.place.error(f"no row can tune {asked.key}: {cause}")


def unsearched(search: Search) -> list[str]:
    """The keys that a user's learner adds, and that keep one value in every trial."""
    run = search.runs({})[0]
    return [key for key in own_keys(run.learner) if key not in search.keys and has_effect(run, key)]


def _is_tuned(layout: Layout, row: Variant) -> bool:
    own = row.value_of("tune")
    return layout.block.get("tune") is not None if own is None else own is not False


def _tune(layout: Layout, row: Variant) -> YamlMapping:
    if row.own is None or isinstance(row.value_of("tune"), bool):
        return YamlMapping(layout.block.place)
    return row.own.block("tune").only(TUNE_KEYS)


def _keys(layout: Layout, row: Variant) -> YamlMapping:
    """The table's `tune`, with the row's keys in the place of its own."""
    shared, own = layout.block.block("tune").only(TUNE_KEYS), _tune(layout, row)
    entries = (*shared.entries(), *(each for each in own.entries() if each[1] is not None))
    return YamlMapping(own.place if own else shared.place, entries, is_merged=True)


def _added_space(layout: Layout) -> YamlMapping:
    return dotted_keys(layout.block.block("tune").lowered().block("space"))


def _settings(keys: YamlMapping) -> SearchSettings:
    return read_search_settings("tune", keys, trials=DEFAULT_TRIALS, finalists=1)


def _with_scenarios(layout: Layout) -> Layout:
    if not (across := read_variants(_keys(layout, layout.rows[0]).block("across"))):
        return layout
    columns = [replace(column, scenario=scenario) for column, scenario in product(layout.columns, across)]
    return replace(layout.rewritten(published=None), columns=columns)


def _named_apart(part: Layout, whole: Layout, number: int) -> Layout:
    labels = [row.label for row in part.rows if row.label]
    which, label = ", ".join(labels) or "grid", read_text(whole.block, "label")
    reference = read_text(whole.block, "reference")
    others = [row for row in whole.rows if row not in part.rows]
    may_be_elsewhere = any(row.label is None or row.label.lower() == reference.lower() for row in others)
    is_elsewhere = may_be_elsewhere and reference.lower() not in map(str.lower, labels)
    renamed = part.rewritten(
        title=f"{read_text(whole.block, 'title') or whole.name}: {which}",
        label=label and f"{label}-{number}",
        reference=None if is_elsewhere else reference,
        published=None,
    )
    return replace(renamed, name=f"{whole.name}: {which}")


def _written(column: Variant) -> Variant:
    return replace(column, scenario=None)


def _can_run(resolver: Resolver, *layers: Overlay) -> bool:
    try:
        resolver.resolve(*layers)
    except CannotRun:
        return False
    return True
