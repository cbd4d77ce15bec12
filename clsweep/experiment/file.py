"""An experiment file, with its profile and `--set` applied. Loading one imports no torch and reads no store."""

import copy
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import combinations
from pathlib import Path

from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError, suggest
from clsweep.experiment.catalogue import bundled_experiments
from clsweep.experiment.document import Document
from clsweep.experiment.names import did_you_mean, homes_of
from clsweep.experiment.reader import FilePosition, YamlMapping, read_assignment, read_file, shown
from clsweep.experiment.resolver import Contradiction, Overlay, Resolver, assignment, is_run_key, read_layer
from clsweep.experiment.resources import Resources
from clsweep.experiment.search_section import read_search
from clsweep.experiment.space import SEARCH_KEYS, Search, Winners
from clsweep.experiment.starts import Follower, Starts, follows_a_search, has_start
from clsweep.experiment.table_layout import Layout
from clsweep.experiment.tables import Table, read_tables
from clsweep.experiment.tune_section import TunedCells, by_scenarios, check_added_keys, read_tuning, with_objectives
from clsweep.experiment.values import as_list, checked, read_settings, read_text
from clsweep.metrics import OwnMetric
from clsweep.runs.run import SECTIONS, Run
from clsweep.settings import Settings, setting

TOP_LEVEL_KEYS = ("name", "description", "resources", "seeds", "tables", "search", "profiles")
DEFAULT_SEEDS = (1, 2, 3, 4, 5)
_SEEDS_SPELT_OUT = 10


class _Seed(Settings):
    seeds: int = setting(1, "a seed", ge=0)


@dataclass(frozen=True)
class ExperimentSpec:
    name: str
    description: str
    path: Path
    profile: str | None
    profiles: list[str]
    seeds: list[int]
    resources: Resources
    #: Less those that still wait for a winner.
    tables: list[Table]
    search: Search | None
    #: What the reader should know and do, such as about a key with no effect. `Plan.check` adds those on metrics.
    notes: list[str]
    resolver: Resolver
    #: By the name of a tuned table.
    tunings: dict[str, TunedCells] = field(default_factory=dict)
    #: As given to `--set`.
    overrides: tuple[str, ...] = ()
    #: The tables that start from the winners of this file's searches, and the other files that tables start from.
    followers: list[Follower] = field(default_factory=list)
    winner_files: list[Path] = field(default_factory=list)
    #: By the name of a table, why it cannot start from the winner that was found.
    refusals: dict[str, str] = field(default_factory=dict)

    @property
    def waiting(self) -> list[Follower]:
        started = {table.name for table in self.tables}
        return [each for each in self.followers if each.draft.name not in started]

    def with_winners(self, winners: Winners) -> "ExperimentSpec":
        """With the tables that start from these."""
        tables, refusals = self._independent_tables, {}
        for follower in (each for each in self.followers if all(search in winners for search in each.searches)):
            try:
                tables.append(follower.table(winners))
            except Contradiction as error:  # such as a row whose pool is smaller than the winner's top-k
                refusals[follower.draft.name] = str(error)
        return replace(self, tables=tables, refusals=refusals)

    @property
    def _independent_tables(self) -> list[Table]:
        following = {each.draft.name for each in self.followers}
        return [table for table in self.tables if table.name not in following]

    @property
    def drafts(self) -> list[Table]:
        """Every table, as far as it is known before any search."""
        return [*self._independent_tables, *(each.draft for each in self.followers)]

    @property
    def searches(self) -> list[Search]:
        of_cells = (cell.search for rows in self.tunings.values() for row in rows for cell in row if cell)
        return list(dict.fromkeys(filter(None, [self.search, *of_cells])))

    @cached_property
    def templates(self) -> list[Run]:
        """Its different settings, before seeds. Of a search, those whose code, data and weights must be ready."""
        cells = [cell.run for table in self.drafts for _, _, cell in table.runnable()]
        return cells + [run for search in self.searches for run in search.variants()]

    @property
    def own_metrics(self) -> list[OwnMetric]:
        """Those of the user's own that a table shows, or that the search aims at."""
        named = [
            *(metric for table in self.drafts for metric in table.metrics),
            *(metric for search in self.searches for metric in search.objectives),
        ]
        return [metric for metric in named if isinstance(metric, OwnMetric)]

    @cached_property
    def as_written(self) -> "ExperimentSpec | None":
        """Without its profile and overrides. None if it has none, or cannot run without them."""
        if any(self.resolver.overrides) and self.path.is_file():  # a pipe can be read only once
            with suppress(InputError):
                return load_experiment(self.path)
        return None

    @property
    def title(self) -> str:
        return f"{self.name} ({self.profile})" if self.profile else self.name


def load_experiment(
    path: str | os.PathLike[str], profile: str | None = None, overrides: Iterable[str] = ()
) -> ExperimentSpec:
    """Read and check an experiment file. `overrides` are `KEY=VALUE`, as for `--set`."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown user)
    if not os.path.lexists(path) and path.stem in bundled_experiments():
        raise InputError(f"{path}: No such file. `clsweep init {path.stem} {path}` copies the bundled one there.")
    return _load(path, profile, tuple(overrides), is_start=False)


def _load(path: Path, profile: str | None, overrides: tuple[str, ...], is_start: bool) -> ExperimentSpec:
    file_layer, rest = _split(read_file(path))
    outline = Document(rest)
    written = copy.deepcopy(outline.root)
    named = written.block("profiles")
    profiles = {name: _split(named.block(name), is_override=True) for name in named}
    levels = [[_split(read_assignment(text), is_override=True) for text in overrides]]
    if profile is not None:
        by_lower = {name.lower(): name for name in profiles}
        if profile.lower() not in by_lower:
            raise InputError(f"{path} has no profile '{profile}'. {suggest(profile, profiles)}")
        profile = profile if profile in profiles else by_lower[profile.lower()]
        levels.insert(0, [profiles[profile]])
    for level in levels:
        for _, changes in level:
            outline.override(changes)

    root, notes = outline.root, list[str]()
    resolver = Resolver(file_layer, [tuple(layer for layer, _ in level) for level in levels], written.place)
    name, description, seeds = read_text(root, "name") or path.stem, read_text(root, "description"), _read_seeds(root)
    resources = read_settings(Resources, "resources", root.block("resources").only(Resources.fields()))
    blocks = {each: root["tables"].block(each) for each, value in root.block("tables").items() if value is not None}
    search = None if root.get("search") is None else read_search(root.block("search"), resolver, seeds, notes)
    if not (blocks or search):
        blocks = {name: YamlMapping(root.place)}
    layouts = [Layout.read(each, block, seeds) for each, block in blocks.items()]
    if is_start and (search or any(each.is_tuned or has_start(each) for each in layouts)):
        raise InputError(f"{path} holds no winners. `clsweep report {path} --out winners.yaml` writes them.")
    starts = Starts(resolver, cache(lambda file: _load(file, None, (), True)), root.get("seeds") is not None, notes)
    independent = [starts.from_files(each) for each in layouts if not follows_a_search(each)]
    parts = [(each.name, part) for each in independent for part in by_scenarios(each)]
    tables = read_tables([part for _, part in parts], written.block("tables"), resolver, notes)
    tunings = {
        table.name: read_tuning(table, whole, resolver, seeds, notes)
        for (whole, _), table in zip(parts, tables, strict=True)
        if table.is_tuned
    }
    tables = [with_objectives(table, tunings[table.name]) if table.is_tuned else table for table in tables]
    starts.offer(search, [(table, tunings[table.name]) for table in tables if table.is_tuned])
    followers = [starts.follower(each) for each in layouts if follows_a_search(each)]
    experiment = ExperimentSpec(
        *(name, description, path, profile, list(profiles), seeds, resources),
        *(tables, search, notes, resolver, tunings, overrides),
        followers=followers,
        winner_files=starts.files,
    )
    for layout in independent:
        check_added_keys(layout, experiment.searches, resolver)
    resolver.check_keys_are_known()
    searched = search.keys if search else ()
    notes += [*resolver.effects.notes(searched), *_seed_notes(root, seeds), *dict.fromkeys(resolver.file_notes)]
    notes += dict.fromkeys(caution for run in experiment.templates for caution in run.cautions)
    notes += dict.fromkeys(
        each.note for each in resolver.every_dropped if not (each.is_swept or each.dotted in searched)
    )
    for first, second in combinations(experiment.own_metrics, 2):
        if first == second and first.code.identity != second.code.identity:
            raise root.place.error(f"{first.code.name} and {second.code.name} are both called {first}. Rename one.")
    _check_resources(experiment, root.block("resources"))
    return experiment


def read_dataset(name: str, source: str | None, overrides: Iterable[str]) -> DatasetSettings:
    """A data set's settings from the command line alone."""
    place = FilePosition("data prepare", Path.cwd())
    given = assignment("dataset.name", name, place), assignment("dataset.source", source, place)
    layers = tuple(read_layer(read_assignment(text)) for text in overrides)
    if stray := next((each for layer in layers for each in layer if each.section != "dataset"), None):
        raise stray.place.error("only `dataset` keys apply here.")
    resolver = Resolver(given, [layers], place)
    with resolver.located():
        dataset: DatasetSettings = resolver.section("dataset").build("dataset")
    resolver.check_keys_are_known()
    return dataset


def _split(block: YamlMapping, is_override: bool = False) -> tuple[Overlay, YamlMapping]:
    """The keys that describe a run, and the rest."""
    of_a_run, rest = (
        YamlMapping(block.place, is_merged=block.is_merged),
        YamlMapping(block.place, is_merged=block.is_merged),
    )
    for key, value, place in block.entries():
        first, dot, tail = key.partition(".")
        if is_run_key(key):
            of_a_run.put(key, value, place)
        elif is_override and first.lower() == "profiles":
            raise place.error("profiles are given at the top of the file, and cannot be overridden.")
        elif first.lower() in TOP_LEVEL_KEYS:
            rest.add(first.lower() + dot + tail, value, place)
        else:
            raise place.error(f"unknown key '{first}'. {_nearest_top_level(first.lower())}")
    return read_layer(of_a_run), rest


def _nearest_top_level(key: str) -> str:
    others = {"resources": Resources.fields(), "search": SEARCH_KEYS}
    homes = [*homes_of(key), *(f"{section}.{key}" for section, keys in others.items() if key in keys)]
    return did_you_mean(homes) if homes else suggest(key, (*SECTIONS, *TOP_LEVEL_KEYS))


def _read_seeds(root: YamlMapping) -> list[int]:
    written = root.get("seeds")
    if written is None:
        return list(DEFAULT_SEEDS)
    place = root.places["seeds"]
    if isinstance(written, str) and re.search(r"\d[-,.;\s]+[1-9]", written):
        raise place.error(f"seeds is a whole number or a list in brackets, such as [1, 2, 3], not {shown(written)}.")
    seeds = [checked(_Seed, "seeds", seed, place) for seed in as_list(written)]
    if not seeds or len(set(seeds)) < len(seeds):
        raise place.error("seeds must be one or more different whole numbers.")
    return seeds


def _seed_notes(root: YamlMapping, seeds: list[int]) -> list[str]:
    """A lone number reads like a count, which only for 1 comes to the same."""
    if root.get("seeds") is None or isinstance(root["seeds"], list) or (seed := seeds[0]) < 2:
        return []
    several = str(list(range(1, seed + 1))) if seed <= _SEEDS_SPELT_OUT else "a list such as [1, 2, 3]"
    return [
        f"{root.places['seeds'].label}: `seeds: {seed}` is one seed, not {seed} of them."
        f" For more, write {several}. If one is meant, write [{seed}]."
    ]


def _check_resources(experiment: ExperimentSpec, block: YamlMapping) -> None:
    resources, places = experiment.resources, block.lowered().places
    if resources.workers == 1:
        return
    if resources.gpus_per_worker not in ("auto", 0, 1):
        raise places["gpus_per_worker"].error("workers that share a batch need a whole GPU each, or none.")
    for run in experiment.templates:
        if reason := run.learner.one_worker_because:
            raise places["workers"].error(f"{run.learner.name} needs resources.workers: 1, because {reason}.")
