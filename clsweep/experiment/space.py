"""The `search` section: what may vary, and how configurations are scored."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from clsweep.experiment.reader import Block, Place
from clsweep.experiment.resolver import Contradiction, Layer, Resolver, assignment
from clsweep.experiment.tables import Variant, check_size, default_metrics, read_metrics, read_variants
from clsweep.experiment.values import alternatives, as_list, read_settings
from clsweep.runs import Run
from clsweep.settings import Settings, setting


class SearchSettings(Settings):
    trials: int = setting(64, "configurations to try; raising it extends the search", ge=1)
    batch: int = setting(8, "configurations asked for, and ranked, together", ge=1, le=1024)
    sampler: Literal["auto", "tpe", "random", "nsga2"] = setting("auto", "auto: TPE, or NSGA-II for several objectives")
    aggregate: Literal["mean", "worst"] = setting("mean", "of the scores over scenarios and seeds")
    validation: float = setting(0.1, "share of the training data that is held out and scored", gt=0, le=0.5)
    halving: int = setting(3, "one in this many configurations passes each rung; 1 prunes none", ge=1)
    finalists: int = setting(3, "best configurations to retrain and score on the test set", ge=1)
    final_seeds: int = setting(5, "fresh seeds for that", ge=1, le=1000)
    sampler_seed: int = setting(0, "seeds the proposals", ge=0)
    max_minutes: float | None = setting(None, "a command starts no new round after this long", gt=0)

    def inert(self) -> set[str]:
        """What can change without making it another search."""
        return {"trials", "finalists", "final_seeds", "max_minutes"}


class RangeSettings(Settings):
    low: float = setting(0.0, "least value")
    high: float = setting(0.0, "greatest value")
    log: bool = setting(False, "sample the logarithm uniformly")
    step: float | None = setting(None, "distance between values", gt=0)


@dataclass(frozen=True)
class Option:
    """A fixed value or a range, and the keys that are searched only with it."""

    value: Any
    nested: tuple["Dimension", ...] = ()


@dataclass(frozen=True)
class Dimension:
    key: str
    options: tuple[Option, ...]
    place: Place


@dataclass(frozen=True)
class Search:
    settings: SearchSettings
    space: tuple[Dimension, ...]
    across: list[Variant]
    objectives: list[str]
    resolver: Resolver

    @property
    def sampler(self) -> str:
        if self.settings.sampler != "auto":
            return self.settings.sampler
        return "tpe" if len(self.objectives) == 1 else "nsga2"

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(dimension.key for dimension in walk(self.space)))

    def runs(self, params: dict[str, Any]) -> list[Run]:
        """A configuration in each of the scenarios."""
        layer = self.layer(params)
        return [self.resolver.resolve(variant.layer, layer) for variant in self.across]

    def variants(self) -> list[Run]:
        """A run for each named choice and each choice of data or weights: all that must be ready beforehand."""
        sourced = [d for d in walk(self.space) if d.key.endswith((".name", ".source", ".weights", ".split", ".side"))]
        choices = [{dimension.key: option.value} for dimension in sourced for option in dimension.options]
        return [run for params in ({}, *choices) for run in self.runs(params)]

    def layer(self, params: dict[str, Any]) -> Layer:
        places = {dimension.key: dimension.place for dimension in walk(self.space)}
        return tuple(assignment(key, value, places[key]) for key, value in params.items())

    def section(self, key: str, params: dict[str, Any]) -> Settings | None:
        """The settings that hold `key` once the names among `params` are chosen, if they have such a key."""
        section, _, name = key.partition(".")
        runs = self.runs({chosen: value for chosen, value in params.items() if chosen.endswith(".name")})
        return next((each for run in runs if name in (each := getattr(run, section)).fields()), None)

    def is_integer(self, key: str, params: dict[str, Any]) -> bool:
        section = self.section(key, params)
        return section is not None and int in alternatives(type(section), key.partition(".")[2])


def walk(space: tuple[Dimension, ...]) -> Iterator[Dimension]:
    for dimension in space:
        yield dimension
        for option in dimension.options:
            yield from walk(option.nested)


def read_search(block: Block, resolver: Resolver, seeds: int, notes: list[str]) -> Search:
    block = block.only(["space", "across", "objective", *SearchSettings.fields()])
    scalars = Block(block.place)
    for key, value, place in block.entries():
        if key in SearchSettings.fields():
            scalars.put(key, value, place)
    settings = read_settings(SearchSettings, "search", scalars)
    space = _read_space(block.block("space"), resolver, notes)
    if not space:
        raise block.place.error("a search needs a `space` with at least one key that can vary.")
    across = read_variants(block.block("across")) or [Variant("", ())]
    check_size(settings.trials * len(across) * seeds, block.place)
    fixed = {each.dotted for variant in across for each in variant.layer}
    for dimension in walk(space):
        if dimension.key in fixed:
            raise dimension.place.error(f"{dimension.key} is in both `space` and `across`.")
    defaults = {(run := resolver.resolve(variant.layer)).configuration: (variant, run) for variant in across}
    across, runs = [variant for variant, _ in defaults.values()], [run for _, run in defaults.values()]
    given, place = block.get("objective"), block.places.get("objective", block.place)
    objectives = default_metrics(runs[0])[:1] if given is None else read_metrics(given, place)
    for objective in objectives:
        if missing := next((run for run in runs if not _is_measured(objective, run)), None):
            raise place.error(f"these {missing.scenario.name} runs do not measure {objective}.")
    search = Search(settings, space, across, objectives, resolver)
    _check_options(search, space, {})
    return search


def _is_measured(metric: str, run: Run) -> bool:
    if metric.startswith("probe"):
        return run.train.linear_probe
    return metric != ("a_auc" if run.scenario.task_aware else "plasticity")


def _read_space(block: Block, resolver: Resolver, notes: list[str]) -> tuple[Dimension, ...]:
    space = []
    for written, value, place in block.entries():
        key = assignment(written, None, place).dotted
        if pinned := resolver.pins(key):
            notes.append(f"{pinned.label} gives {key} one value, so it is not searched.")
        elif isinstance(value, Block) and not {"low", "high"} & set(value.lowered()):
            options = (Option(name, _read_space(value.block(name), resolver, notes)) for name in value)
            space.append(Dimension(key, tuple(options), place))
        elif value is not None:
            options = (Option(_read_range(each) if isinstance(each, Block) else each) for each in as_list(value))
            space.append(Dimension(key, tuple(options), place))
        if space and not space[-1].options:
            raise place.error(f"{key} has no values.")
    # Names come first: they decide which other keys there are.
    return tuple(sorted(space, key=lambda dimension: not dimension.key.endswith(".name")))


def _read_range(block: Block) -> RangeSettings:
    limits = read_settings(RangeSettings, "range", block)
    if not {"low", "high"} <= set(block.lowered()) or limits.low >= limits.high:
        raise block.place.error("a range needs `low` and `high`, with low below high.")
    if limits.log and (limits.low <= 0 or limits.step is not None):
        raise block.place.error("a log range needs low above 0, and takes no step.")
    return limits


def _check_options(search: Search, space: tuple[Dimension, ...], names: dict[str, Any]) -> None:
    """Each value, and each end of a range, must be valid for its key under every choice of names that has the key."""
    for index, dimension in enumerate(space):
        if dimension.key.endswith(".name"):
            for option in dimension.options:
                search.runs(chosen := {**names, dimension.key: option.value})
                _check_options(search, (*option.nested, *space[index + 1 :]), chosen)
            return
        for option in dimension.options:
            limits = option.value
            is_range = isinstance(limits, RangeSettings)
            if is_range and search.is_integer(dimension.key, names) and (limits.step or 1) % 1:
                raise dimension.place.error(f"{dimension.key} is a whole number, so its step must be one.")
            for value in (limits.low, limits.high) if is_range else (limits,):
                _check_value(search, names, dimension.key, value)
            _check_options(search, option.nested, names)


def _check_value(search: Search, names: dict[str, Any], key: str, value: Any) -> None:
    with suppress(Contradiction):  # with the other keys' defaults, which a trial need not have
        search.resolver.resolve(search.across[0].layer, search.layer(names), search.layer({key: value}))
