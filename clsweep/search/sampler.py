"""Optuna proposes trials. Its study is rebuilt from the search's trials each time, and never kept."""

import heapq
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from typing import Any, NamedTuple, TypeGuard

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
    json_to_distribution,
)
from optuna.samplers import BaseSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.search_space import intersection_search_space
from optuna.trial import FrozenTrial, TrialState

from clsweep.experiment.resolver import Contradiction
from clsweep.experiment.space import Option, RangeSettings, Search, Space, nested_keys
from clsweep.search.gp_sampler import RungSampler
from clsweep.search.trials import Trial
from clsweep.settings import digest

#: After this many repeats or contradictions in a row, draw at random; after that many, the space is used up.
_GUIDED_ATTEMPTS, _ATTEMPTS = 10, 500
#: Of a long search Optuna sees the best and an even sample of the rest, so that a proposal stays quick.
_BEST_SHOWN, _OTHERS_SHOWN, _RUNNING_SHOWN = 25, 75, 24
#: Nobody publishes a fifth digit, unless the range is so narrow that fewer would leave it under so many values.
_DIGITS, _FEWEST_VALUES, _ALL_DIGITS = 4, 100, 17

#: Given Optuna's name for a parameter, its distribution and the key that it sets, a value; or None for no value.
Suggest = Callable[[str, BaseDistribution, str], Any]
CanScore = Callable[[dict[str, Any]], bool]
_from_json = cache(json_to_distribution)


class _Drawn(NamedTuple):
    value: Any
    #: The key whose value it must not exceed.
    at_most: str | None = None


class Sampler:
    """Optuna is told each trial's place in the whole ranking and at each rung, not its scores.

    So it needs to know nothing of data sets or of several objectives, and no outlier can mislead it.
    """

    def __init__(self, search: Search, earlier: list[Trial], can_score: CanScore = lambda _: True) -> None:
        self._search, self._can_score, self._count = search, can_score, len(earlier)
        self._tried = {_identity(search, trial.params) for trial in earlier}

    def propose(self, ranked: list[Trial], running: list[Trial], count: int) -> list[Trial]:
        """Up to `count` valid trials that can be scored, and that are new. Trial 0 is the defaults."""
        proposed = [] if self._count else self.admit([_defaults(self._search)])
        rest = ranked[_BEST_SHOWN:]
        shown = [*ranked[:_BEST_SHOWN], *rest[:: 1 + len(rest) // _OTHERS_SHOWN]]
        placed = sorted(((trial, -place) for place, trial in enumerate(shown)), key=lambda each: each[0].number)
        with quiet_optuna():
            study = sampled_study([*placed, *((trial, None) for trial in (*running[-_RUNNING_SHOWN:], *proposed))])
            model = RungSampler(self._seed("model")) if self._search.sampler == "gp" else None
            while len(proposed) < count and (trial := self._ask(study, model)):
                proposed += self.admit([trial])
        return proposed

    def admit(self, trials: Iterable[Trial]) -> list[Trial]:
        """Those that are new, numbered."""
        admitted = []
        for trial in trials:
            if (identity := _identity(self._search, trial.params)) not in self._tried:
                self._tried.add(identity)
                admitted.append(replace(trial, number=self._count))
                self._count += 1
        return admitted

    def _seed(self, attempt: int | str) -> int:
        """One for each ask: a rebuilt study with one seed would begin its draws again."""
        return int(digest([self._search.settings.sampler_seed, self._count, attempt]), 16) % 2**32

    def _ask(self, study: optuna.Study, model: BaseSampler | None) -> Trial | None:
        search = self._search
        for attempt in range(_ATTEMPTS):
            seed = self._seed(attempt)
            study.sampler = (model or self._algorithm(seed)) if attempt < _GUIDED_ATTEMPTS else RandomSampler(seed)
            asked = study.ask()
            params = _values(drawn := _draw(search, search.space, partial(_suggest, asked), {}))
            if _is_valid(search, drawn) and _identity(search, params) not in self._tried and self._can_score(params):
                return Trial(self._count, params, _sampled(asked.params, asked.distributions))
            study.tell(asked, state=TrialState.FAIL)
        return None

    def _algorithm(self, seed: int) -> BaseSampler:
        name, batch = self._search.sampler, self._search.settings.batch
        if name == "random":
            return RandomSampler(seed)
        if name == "nsga2":
            return _SteadyStateNSGAII(population_size=max(2, batch), seed=seed)
        # Optuna 4 has both options off by default.
        return TPESampler(n_startup_trials=max(4, batch), seed=seed, multivariate=True, constant_liar=True)


class _SteadyStateNSGAII(NSGAIISampler):
    """The parents are the best trials so far, so no generation has to end before the next begins."""

    def get_parent_population(self, study: optuna.Study, generation: int) -> list[FrozenTrial]:
        scored, size = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]), self.population_size or 0
        return heapq.nlargest(size, scored, key=lambda trial: trial.values) if len(scored) >= size else []

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """The parents' keys. Optuna takes every trial's, and the defaults lack those whose range they lie outside."""
        shared = intersection_search_space(self.get_parent_population(study, 0))
        return {name: kind for name, kind in shared.items() if not kind.single()}


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna logs and warns of its own workings, which a user cannot change."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def sampled_study(trials: Iterable[tuple[Trial, float | None]]) -> optuna.Study:
    """The trials as Optuna drew them, each with a value to maximise, or with None while it runs."""
    study = optuna.create_study(direction="maximize")
    study.add_trials(
        optuna.trial.create_trial(
            state=TrialState.RUNNING if value is None else TrialState.COMPLETE,
            value=value,
            intermediate_values={} if value is None else {rung: -place for rung, place in enumerate(trial.places)},
            params=trial.sampled["params"],
            distributions={name: _from_json(kind) for name, kind in trial.sampled["distributions"].items()},
        )
        for trial, value in trials
    )
    return study


def _draw(search: Search, space: Space, draw: Suggest, outer: dict[str, Any], under: str = "") -> dict[str, _Drawn]:
    """A key under a chosen option takes the place of the same key further out."""
    drawn, inner = dict[str, _Drawn](), nested_keys(space)
    for dimension in sorted(space, key=lambda each: each.key in inner and not each.is_name):
        key, name, params = dimension.key, under + dimension.key, outer | _values(drawn)
        if key in drawn or not search.types_of(key, params):  # the chosen learner may have no such key
            continue
        by_label = _by_label(dimension.options)
        label = draw(name, CategoricalDistribution(list(by_label)), key) if len(by_label) > 1 else next(iter(by_label))
        if label is None:
            continue
        option = by_label[label]
        if isinstance(option.value, RangeSettings):
            limits = _bounded(search, option.value, params)
            # To Optuna a range that another key has cut short is a parameter of its own.
            own = f"{name} in {_label(limits)}" if len(by_label) > 1 or limits != option.value else name
            if (value := draw(own, _distribution(limits, search.is_integer(key, params)), key)) is not None:
                drawn[key] = _Drawn(value, limits.at_most)
        else:
            drawn[key] = _Drawn(option.value)
        drawn |= _draw(search, option.nested, draw, outer | _values(drawn), f"{name}={label}/")
    return drawn


def _values(drawn: dict[str, _Drawn]) -> dict[str, Any]:
    return {key: each.value for key, each in drawn.items()}


def _bounded(search: Search, limits: RangeSettings, params: dict[str, Any]) -> RangeSettings:
    """As far as the bound is known by now. `_is_valid` has the last word."""
    if limits.at_most is None:
        return limits
    bounds = [params.get(limits.at_most)]
    if limits.at_most not in search.keys:
        with suppress(Contradiction):
            bounds = [run.settings().get(limits.at_most) for run in search.runs(params)]
    high = min([limits.high, *(bound for bound in bounds if isinstance(bound, int | float))])
    return replace(limits, high=max(limits.low, high))


def _is_valid(search: Search, drawn: dict[str, _Drawn]) -> bool:
    """In every scenario, and in the runs that it would have as the winner."""
    try:
        runs = search.runs(_values(drawn)) + (search.runs(_values(drawn), is_final=True) if search.tuned_on else [])
    except Contradiction:  # such as a top-k above the pool size
        return False
    pairs = ((value, run.settings().get(at_most)) for value, at_most in drawn.values() if at_most for run in runs)
    return all(value <= bound for value, bound in pairs if isinstance(bound, int | float))


def _defaults(search: Search) -> Trial:
    """The file's own settings, told to Optuna as far as they lie within the space."""
    first, *others = (run.settings() for run in search.runs({}))
    keys = [key for key in search.keys if key in first and all(other.get(key) == first[key] for other in others)]
    return replace(trial_with(search, first), params={key: first[key] for key in keys})


def trial_with(search: Search, settings: dict[str, Any]) -> Trial:
    """The trial with those of a run's values that lie within the space."""
    values: dict[str, Any] = {}
    distributions: dict[str, BaseDistribution] = {}

    def draw(name: str, kind: Any, key: str) -> Any:
        value = settings.get(key)
        if isinstance(kind, CategoricalDistribution):
            ranges = [label for label in kind.choices if ".." in str(label)] if is_number(value) else []
            value = next((label for label in (_label(value), *ranges) if label in kind.choices), None)
        elif not (is_number(value) and _can_draw(kind, value)):
            value = None
        if value is not None:
            values[name], distributions[name] = value, kind
        return value

    with quiet_optuna():
        params = _values(_draw(search, search.space, draw, {}))
    return Trial(0, params, _sampled(values, distributions))


def _identity(search: Search, params: dict[str, Any]) -> tuple[str, ...]:
    return tuple(run.configuration for run in search.runs(params))


def _label(value: Any) -> str:
    if isinstance(value, RangeSettings):
        return f"{value.low:g}..{value.high:g}"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _by_label(options: tuple[Option, ...]) -> dict[str, Option]:
    """Stored trials hold these labels, so one is longer only where it would stand for two options."""
    short = {_label(option.value): option for option in options}
    return short | {f"={each.value!r}": each for each in options if short[_label(each.value)] is not each}


def _suggest(trial: optuna.Trial, name: str, kind: Any, _key: str) -> Any:
    if isinstance(kind, CategoricalDistribution):
        return trial.suggest_categorical(name, kind.choices)
    if isinstance(kind, IntDistribution):
        return trial.suggest_int(name, kind.low, kind.high, step=kind.step, log=kind.log)
    drawn = trial.suggest_float(name, kind.low, kind.high, step=kind.step, log=kind.log)
    return rounded(drawn, kind.low, kind.high, kind.step)


def _sampled(params: dict[str, Any], kinds: dict[str, BaseDistribution]) -> dict[str, Any]:
    return {"params": params, "distributions": {name: distribution_to_json(kind) for name, kind in kinds.items()}}


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _distribution(limits: RangeSettings, is_integer: bool) -> BaseDistribution:
    if is_integer:
        return IntDistribution(int(limits.low), int(limits.high), limits.log, int(limits.step or 1))
    return FloatDistribution(limits.low, limits.high, limits.log, limits.step)


def _can_draw(kind: IntDistribution | FloatDistribution, value: float) -> bool:
    steps = (value - kind.low) / kind.step if kind.step else 0
    return kind.low <= value <= kind.high and abs(steps - round(steps)) < 1e-8


def rounded(drawn: float, low: float, high: float, step: float | None) -> float:
    """Short enough to print, but within the range and on its step."""
    if step is not None:  # in decimals, where 0.1 + 0.2 is 0.3
        return min(high, float(Decimal(repr(low)) + round((drawn - low) / step) * Decimal(repr(step))))
    magnitude = math.floor(math.log10(abs(drawn))) + 1 if drawn else -math.inf
    for digits in range(_DIGITS, _ALL_DIGITS):
        value = float(f"{drawn:.{digits}g}")
        if low <= value <= high and 10.0 ** (magnitude - digits) * _FEWEST_VALUES <= high - low:
            return value
    return min(high, max(low, drawn))
