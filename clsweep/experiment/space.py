"""A search: what may vary, and how configurations are scored."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

from clsweep.errors import counted
from clsweep.experiment.reader import FilePosition
from clsweep.experiment.resolver import Contradiction, Overlay, Resolver, assignment
from clsweep.experiment.values import alternatives
from clsweep.experiment.variants import Variant, check_size
from clsweep.runs.run import Run
from clsweep.settings import Settings, setting

#: What `trials` comes to where only a budget of training is given.
UNLIMITED_TRIALS = 100_000


class SearchSettings(Settings):
    trials: int = setting(64, "configurations to try; unlimited if only a budget of training is given", ge=1)
    max_runs: float | None = setting(None, "a budget for the trials' training, in whole runs' worth", gt=0)
    max_gpu_hours: float | None = setting(None, "the same in GPU-hours; a worker without a GPU counts as one", gt=0)
    schedule: Literal["async", "rounds"] = setting(
        "async", "async decides whenever a slot is free; rounds waits for all running trials, and so repeats exactly"
    )
    batch: int = setting(8, "configurations asked for together, which then share cohorts", ge=1, le=1024)
    sampler: Literal["auto", "gp", "tpe", "random", "nsga2"] = setting(
        "auto", "how trials are proposed; auto is gp, a Gaussian process, or tpe for several objectives"
    )
    aggregate: Literal["mean", "worst"] = setting("mean", "of the scores over scenarios and seeds")
    validation: float = setting(0.1, "share of the training data that is held out and scored", gt=0, le=0.5)
    halving: int = setting(3, "one in this many configurations passes each rung; 1 prunes none", ge=1)
    first_rung: float = setting(0.3, "the share of a stream at which runs are first ranked", gt=0, le=1)
    eval_parts: int | Literal["auto"] = setting(
        "auto", "`train.eval_parts` for the validation runs; auto takes up to 8, of 500 images or more", ge=1
    )
    warm_start: bool | Literal["auto"] = setting(
        "auto", "auto takes over the trials from before the space was changed; true takes any that the store has scored"
    )
    finalists: int = setting(3, "best configurations to retrain and score on the test set", ge=1)
    final_seeds: int = setting(5, "fresh seeds for that", ge=1, le=1000)
    sampler_seed: int = setting(0, "seeds the proposals", ge=0)
    max_minutes: float | None = setting(None, "a command proposes nothing new after this long", gt=0)

    def inert(self) -> set[str]:
        """What can change without making it another search."""
        return {"trials", "finalists", "final_seeds", "max_minutes", "max_runs", "max_gpu_hours"}

    @property
    def budget(self) -> str:
        """In words."""
        limits = [
            self.trials < UNLIMITED_TRIALS and counted(self.trials, "trial"),
            self.max_runs and f"{self.max_runs:g} runs' worth of training",
            self.max_gpu_hours and f"{self.max_gpu_hours:g} GPU-hours",
        ]
        return " or ".join(map(str, filter(None, limits))) or counted(self.trials, "trial")


SEARCH_KEYS = ("space", "across", "on", "objective", *SearchSettings.fields())


class RangeSettings(Settings):
    low: float = setting(0.0, "least value")
    high: float = setting(0.0, "greatest value")
    log: bool = setting(False, "sample the logarithm uniformly")
    step: float | None = setting(None, "distance between values", gt=0)
    at_most: str | None = setting(
        None, "another key, whose value in the same trial this one never exceeds", neutral=None
    )


@dataclass(frozen=True)
class Option:
    """A fixed value or a range, and the keys that are searched only with it."""

    value: Any
    nested: "Space" = ()

    @property
    def ends(self) -> tuple[Any, ...]:
        return (self.value.low, self.value.high) if isinstance(self.value, RangeSettings) else (self.value,)


@dataclass(frozen=True)
class Dimension:
    key: str
    options: tuple[Option, ...]
    place: FilePosition

    @property
    def is_name(self) -> bool:
        return self.key.endswith(".name")

    @property
    def is_bounded(self) -> bool:
        return any(isinstance(each.value, RangeSettings) and each.value.at_most for each in self.options)

    @property
    def is_prepared(self) -> bool:
        """Whether it chooses code, data or weights, which must be ready before any trial."""
        is_origin = self.key.startswith("dataset.") and not self.key.endswith((".classes", "_per_class"))
        return self.is_name or is_origin or self.key in ("backbone.weights", "backbone.checkpoint_key")


Space = tuple[Dimension, ...]
#: The values that have won, for the searches that have ended. They are empty where the defaults have.
Winners = Mapping["Search", dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Search:
    settings: SearchSettings
    space: Space
    across: list[Variant]
    objectives: list[str]
    objective_place: FilePosition
    resolver: Resolver
    final_seeds: list[int]
    #: The overrides that hold only for its trials.
    tuned_on: Overlay = ()
    #: For a tuned table: the layers of its cell, and its table, row and column.
    cell: tuple[Overlay, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    #: The keys that the file itself gives. For the others, a stored search may have had other defaults.
    written: frozenset[str] = frozenset()
    #: Whether a table compares its winner with that of another search, which must then have had as much tuning.
    has_rivals: bool = False
    #: Whether its row has a `tune` of its own, and so may differ from another row in nothing but its budget.
    is_rows_own: bool = False

    @property
    def name(self) -> str:
        """Empty for the file's `search`."""
        return " · ".join(filter(None, dict.fromkeys(self.labels.values())))

    @property
    def is_async(self) -> bool:
        return self.settings.schedule == "async"

    @property
    def sampler(self) -> str:
        if self.settings.sampler != "auto":
            return self.settings.sampler
        return "gp" if len(self.objectives) == 1 else "tpe"

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(dimension.key for dimension in walk(self.space)))

    def runs(self, params: dict[str, Any], is_final: bool = False) -> list[Run]:
        """A configuration in each of the scenarios."""
        layers = () if is_final else self.tuned_on, self.layer(params)
        return [self.resolver.resolve(*self.cell, variant.layer, *layers) for variant in self.across]

    def variants(self) -> list[Run]:
        """The defaults, and each valid choice of names, data and weights: all that must be ready beforehand."""
        runs, valid, refused = self.runs({}), set[tuple[str, str]](), dict[tuple[str, str], Contradiction]()
        for params in filter(None, _prepared_choices(self.space)):
            choices = [(key, repr(value)) for key, value in params.items()]
            try:
                runs += self.runs(params)
                valid.update(choices)
            except Contradiction as error:  # no trial will have this combination
                refused = dict.fromkeys(choices, error) | refused
        for choice, cause in refused.items():
            if choice not in valid:
                raise cause
        return runs

    def layer(self, params: dict[str, Any]) -> Overlay:
        places = {dimension.key: dimension.place for dimension in walk(self.space)}
        # Trials come from the store, which must never choose the code that runs.
        offered = [(each.key, option.value) for each in walk(self.space) if each.is_name for option in each.options]
        own = (pair for pair in params.items() if not pair[0].endswith(".name") or pair in offered)
        return tuple(assignment(key, value, places[key], is_swept=True) for key, value in own)

    def types_of(self, key: str, params: dict[str, Any]) -> list[Any]:
        """Of its values, once the names among `params` are chosen. There are none if those have no such key."""
        section, _, name = key.partition(".")
        names = self.layer({chosen: value for chosen, value in params.items() if chosen == f"{section}.name"})
        for variant in self.across:
            owner = self.resolver.section(section, *self.cell, variant.layer, self.tuned_on, names).owner
            if name in owner.fields():
                return alternatives(owner, name)
        return []

    def is_integer(self, key: str, params: dict[str, Any]) -> bool:
        kinds = self.types_of(key, params)
        return int in kinds and float not in kinds


def walk(space: Space) -> Iterator[Dimension]:
    for dimension in space:
        yield dimension
        for option in dimension.options:
            yield from walk(option.nested)


def nested_keys(space: Space) -> set[str]:
    return {inner.key for dimension in space for option in dimension.options for inner in walk(option.nested)}


def _prepared_choices(space: Space) -> list[dict[str, Any]]:
    axes = []
    for dimension in space:
        choices = [
            ({dimension.key: option.value} if dimension.is_prepared else {}) | nested
            for option in dimension.options
            for nested in _prepared_choices(option.nested)
        ]
        axes.append(list({repr(choice): choice for choice in choices}.values()))
        check_size(math.prod(map(len, axes)), dimension.place)
    # Nested choices come last, and so take the place of the same key further out.
    inner = nested_keys(space)
    axes = [axis for _, axis in sorted(zip(space, axes, strict=True), key=lambda each: each[0].key not in inner)]
    return [{key: value for choice in each for key, value in choice.items()} for each in product(*axes)]
