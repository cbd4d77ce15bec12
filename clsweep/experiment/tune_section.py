"""A table's `tune` key: each cell gets a search of its own, at an equal budget."""

from dataclasses import replace
from typing import Any

from clsweep.experiment.effects import has_effect, with_value
from clsweep.experiment.own_space import own_keys, own_space
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.resolver import Resolver, dotted_keys, read_layer
from clsweep.experiment.search_section import checked_space, read_space, unpinned
from clsweep.experiment.space import Search, SearchSettings, Space, walk
from clsweep.experiment.tables import Cell, Table, Variant, check_size, read_metrics
from clsweep.experiment.values import read_settings
from clsweep.runs.run import Run

#: A tuned table shows one winner.
_FIXED = {"finalists": 1}
TUNE_KEYS = ("space", "on", "objective", *(key for key in SearchSettings.fields() if key not in _FIXED))
DEFAULT_TRIALS = 32


def read_tuning(
    table: Table, block: YamlMapping, resolver: Resolver, seeds: int, notes: list[str]
) -> list[list[Search]]:
    """By row, then column."""
    block = block.only(TUNE_KEYS)
    settings = read_settings(SearchSettings, "tune", block, trials=DEFAULT_TRIALS, **_FIXED)
    check_size((settings.trials * seeds + 2 * settings.final_seeds) * len(table.rows) * len(table.columns), block.place)
    objectives, place = read_metrics(block, "objective", table.metrics[:1]), block.places.get("objective", block.place)
    tuned_on, wanted = read_layer(block.block("on")), dotted_keys(block.block("space"))
    for each in tuned_on:
        if pin := resolver.pins(each.dotted, tuned_on):
            notes.append(f"{pin.place.label} gives {each.dotted} one value, so `tune.on` does not change it.")
    blank, told = Search(settings, (), [Variant("", ())], objectives, place, resolver, (), tuned_on), list[str]()
    searches = [
        [
            _search(blank, cell, wanted, {"table": table.name, "row": row.label, "column": column.label}, told)
            for column, cell in zip(table.columns, cells, strict=True)
        ]
        for row, cells in zip(table.rows, table.cells, strict=True)
    ]
    searched = {key for own in searches for search in own for key in search.keys}
    for asked in read_space(wanted):
        if searched.isdisjoint(inner.key for inner in walk((asked,))) and not resolver.pins(asked.key):
            cause = "each lacks that key, sets it itself, or is not affected by it."
            raise asked.place.error(f"no row can tune {asked.key}: {cause}")
    notes += dict.fromkeys(told)
    return searches


def unsearched(search: Search) -> list[str]:
    """The keys that a user's learner adds, and that keep one value in every trial of a cell."""
    [run] = search.runs({})
    return [key for key in own_keys(run.learner) if key not in search.keys and has_effect(run, key)]


def _search(blank: Search, cell: Cell, wanted: YamlMapping, labels: dict[str, str], notes: list[str]) -> Search:
    search, resolver = replace(blank, cell=cell.layers, labels=labels), blank.resolver
    [run], written = search.runs({}), YamlMapping(wanted.place)
    place = FilePosition(f"{wanted.place.label} (the default space of {run.learner.name})", wanted.place.folder)
    declared = {key.lower(): value for key, value in run.learner.default_space(run.scenario.task_aware).items()}
    for key, value in (declared | {key: own for key, own in own_space(run).items() if key not in declared}).items():
        if has_effect(run, key) or key in own_keys(run.learner) or key in wanted:
            written.put(key, _as_written(value, place), place)
    for key, value, at in wanted.entries():
        written.put(key, value, at)
    # What tells a row or a column from the others stays as it is.
    own = tuple(each for layer in (*cell.layers[1:], search.tuned_on) for each in layer)
    names = tuple(each for layer in cell.layers for each in layer if each.is_naming)
    space = tuple(each for each in read_space(written) if each.key in run.settings())
    space = checked_space(unpinned(space, resolver, names, notes, own), resolver, [(*cell.layers, search.tuned_on)])
    return replace(search, space=tuple(each for each in space if _can_have_effect(run, each.key, space)))


def _can_have_effect(run: Run, dotted: str, space: Space) -> bool:
    """As the run is, or with another value of a key that is searched too."""
    if dotted not in run.settings():
        return False
    others = (
        with_value(run, each.key, option.ends[-1])
        for each in space
        for option in each.options
        if each.key in run.settings() and not each.is_name
    )
    return has_effect(run, dotted) or any(has_effect(other, dotted) for other in others)


def _as_written(value: Any, place: FilePosition) -> Any:
    if isinstance(value, dict):
        return YamlMapping(place, ((key, _as_written(item, place), place) for key, item in value.items()))
    return [_as_written(each, place) for each in value] if isinstance(value, list | tuple) else value
