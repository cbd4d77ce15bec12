"""An experiment file, with its profile and `--set` applied. Loading one imports no torch and reads no store."""

import copy
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError, suggest
from clsweep.experiment.reader import Block, Place, read_assignment, read_file
from clsweep.experiment.resolver import Layer, Resolver, assignment, read_layer
from clsweep.experiment.space import Search, read_search
from clsweep.experiment.tables import Table, TableReader
from clsweep.experiment.values import as_list, checked, read_settings
from clsweep.runs import SECTIONS
from clsweep.settings import Settings, setting

_OUTLINE = ("name", "description", "resources", "seeds", "tables", "search", "profiles")
# The keys of these hold dots themselves.
_DOTTED_INSIDE = ("space", "across", "grid", "columns", "set")
_DEFAULT_SEEDS = [1, 2, 3, 4, 5]


class Resources(Settings):
    """Changes speed, never a run's id."""

    workers: int = setting(1, "Ray Train workers that share each batch", ge=1)
    cpus_per_worker: int | Literal["auto"] = setting("auto", "also its torch threads", ge=1)
    gpus_per_worker: float | Literal["auto"] = setting("auto", "0, 1, or a fraction to share a GPU", ge=0, le=1)
    cohort_size: int | Literal["auto"] = setting("auto", "most runs trained in lock-step", ge=1)
    checkpoint_seconds: float = setting(120.0, "time between checkpoints within a task", ge=0)


class _Seed(Settings):
    seeds: int = setting(1, "a seed", ge=0)


@dataclass(frozen=True)
class Experiment:
    name: str
    description: str
    path: Path
    profile: str | None
    profiles: list[str]
    seeds: list[int]
    resources: Resources
    #: Empty if there is a search.
    tables: list[Table]
    search: Search | None
    #: What the reader should know, such as a swept key that an override has flattened.
    notes: list[str]
    resolver: Resolver

    @property
    def title(self) -> str:
        return f"{self.name} ({self.profile})" if self.profile else self.name


def load_experiment(
    path: str | os.PathLike[str], profile: str | None = None, overrides: Iterable[str] = ()
) -> Experiment:
    """Read and check an experiment file. `overrides` are `KEY=VALUE`, as for `--set`."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown user)
    file_layer, changes = _split(read_file(path))
    written = _merged(Block(changes.place), changes)
    profiles = written.block("profiles")
    later = [read_assignment(text) for text in overrides]
    if profile is not None:
        by_lower = {name.lower(): name for name in profiles}
        if profile.lower() not in by_lower:
            raise InputError(f"{path} has no profile '{profile}'. {suggest(profile, profiles)}")
        profile = by_lower[profile.lower()]
        later.insert(0, profiles.block(profile))
    outline, layers = copy.deepcopy(written), []
    for block in later:
        layer, changes = _split(block)
        layers.append(layer)
        outline = _merged(outline, changes, removing=True)

    resolver, seeds = Resolver(file_layer, layers, written.place), _read_seeds(outline)
    name, tables = str(outline.get("name") or path.stem), outline.block("tables")
    reader, search = TableReader(resolver, len(seeds)), None
    if outline.get("search") is None:
        blocks = {each: tables.block(each) for each in tables if tables[each] is not None} or {
            name: Block(tables.place)
        }
        read = [reader.read(each, block, written.block("tables").block(each)) for each, block in blocks.items()]
    elif tables:
        raise outline.places["search"].error("a file has tables or a search, not both.")
    else:
        read, search = [], read_search(outline.block("search"), resolver, len(seeds), reader.notes)
    resolver.check_keys_are_known()
    resources = read_settings(Resources, "resources", outline.block("resources"))
    experiment = Experiment(
        name, str(outline.get("description") or ""), path, profile, list(profiles), seeds, resources, read, search,
        reader.notes, resolver,
    )  # fmt: skip
    _check_resources(experiment, outline.block("resources"))
    return experiment


def read_dataset(name: str, source: str | None, overrides: Iterable[str]) -> DatasetSettings:
    """A data set's settings from the command line alone."""
    place = Place("data prepare", Path.cwd())
    given = assignment("dataset.name", name, place), assignment("dataset.source", source, place)
    resolver = Resolver(given, [read_layer(read_assignment(text)) for text in overrides], place)
    run = resolver.resolve()
    resolver.check_keys_are_known()
    return run.dataset


def _split(block: Block) -> tuple[Layer, Block]:
    """The keys that describe a run, and the rest."""
    of_a_run, rest = Block(block.place), Block(block.place)
    for key, value, place in block.entries():
        first, dot, tail = key.partition(".")
        if first.lower() in SECTIONS:
            of_a_run.put(key, value, place)
        elif first.lower() in _OUTLINE:
            if first.lower() + dot + tail in rest:
                raise place.error(f"'{key}' is given twice.")
            rest.put(first.lower() + dot + tail, value, place)
        elif (hint := suggest(first, (*SECTIONS, *_OUTLINE))).startswith("Did"):
            raise place.error(f"unknown key '{first}'. {hint}")
        else:
            assignment(key, value, place)  # raises, and names the section that has such a key
    return read_layer(of_a_run), rest


def _merged(outline: Block, changes: Block, removing: bool = False) -> Block:
    for dotted, value, place in changes.entries():
        _set(outline, dotted, value, place, removing)
    return outline


def _set(block: Block, dotted: str, value: Any, place: Place, removing: bool, is_literal: bool = False) -> None:
    known = {key.lower(): key for key in block}
    first, dot, tail = dotted.partition(".")
    if dot and not is_literal and dotted.lower() not in known:
        first = known.get(first.lower(), first)
        if not isinstance(block.get(first), Block):
            block.put(first, Block(place), place)
        return _set(block[first], tail, value, place, removing, first.lower() in _DOTTED_INSIDE)
    key = known.get(dotted.lower(), dotted)
    if value is None and removing:
        if key not in block and key.lower() not in _OUTLINE and block and _holds_only_blocks(block):
            raise place.error(f"there is no '{key}' to remove. {suggest(key, block)}")
        block.pop(key, None)
    elif isinstance(value, Block) and isinstance(block.get(key), Block):
        for inner, item, at in value.entries():
            _set(block[key], inner, item, at, removing, is_literal=True)
    else:
        block.put(key, value, place)
    return None


def _holds_only_blocks(block: Block) -> bool:
    """Tables and rows: a misspelt name there would leave in place what was meant to go."""
    return all(isinstance(value, Block) for value in block.values())


def _read_seeds(outline: Block) -> list[int]:
    if outline.get("seeds") is None:
        return _DEFAULT_SEEDS
    place = outline.places["seeds"]
    seeds = [checked(_Seed, "seeds", seed, place) for seed in as_list(outline["seeds"])]
    if not seeds or len(set(seeds)) < len(seeds):
        raise place.error("seeds must be one or more different whole numbers.")
    return seeds


def _check_resources(experiment: Experiment, block: Block) -> None:
    resources, places = experiment.resources, block.lowered().places
    if resources.workers == 1:
        return
    if resources.gpus_per_worker not in ("auto", 0, 1):
        raise places["gpus_per_worker"].error("workers that share a batch need a whole GPU each, or none.")
    runs = [cell.run for table in experiment.tables for row in table.cells for cell in row]
    for run in [*runs, *(experiment.search.variants() if experiment.search else [])]:
        if reason := run.learner.one_worker_because:
            raise places["workers"].error(f"{run.learner.name} needs resources.workers: 1, because {reason}.")
