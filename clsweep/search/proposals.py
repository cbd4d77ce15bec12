"""Optuna proposes configurations. The study is rebuilt from the stored trials each time, and never kept."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    IntDistribution,
    distribution_to_json,
    json_to_distribution,
)
from optuna.trial import TrialState

from clsweep.experiment.resolver import Contradiction
from clsweep.experiment.space import Dimension, Option, RangeSettings, Search, nested_keys
from clsweep.search.ranges import distribution, rounded
from clsweep.search.trials import Trial, signs
from clsweep.settings import digest

#: After this many repeats or contradictions in a row, draw at random; after that many, the space is used up.
_GUIDED_ATTEMPTS, _ATTEMPTS = 10, 500
#: Of a long search Optuna sees the best and an even sample of the rest, so that a proposal stays quick.
_BEST_SHOWN, _OTHERS_SHOWN, _RUNNING_SHOWN = 25, 75, 24
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}

#: Given Optuna's name for a parameter, its distribution and the key that it sets, a value; or None for no value.
Draw = Callable[[str, BaseDistribution, str], Any]
CanScore = Callable[[dict[str, Any]], bool]
_from_json = cache(json_to_distribution)


class _Drawn(NamedTuple):
    value: Any
    #: The key whose value it must not exceed.
    at_most: str | None = None


def build_study(directions: list[int], trials: list[Trial]) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(directions=["maximize" if s > 0 else "minimize" for s in directions])
    study.add_trials([_frozen(trial) for trial in trials])
    return study


def propose(search: Search, earlier: list[Trial], count: int, can_score: CanScore = lambda _: True) -> list[Trial]:
    """Up to `count` valid configurations that can be scored, and that no trial has had. Trial 0 is the defaults."""
    proposed = [] if earlier else [_defaults(search)]
    study = build_study(signs(search.objectives), [*earlier, *proposed])
    tried = {_identity(search, trial.params) for trial in (*earlier, *proposed)}
    while len(proposed) < count and (trial := _ask(search, study, len(earlier) + len(proposed), tried, can_score)):
        proposed.append(trial)
    return proposed


class Proposer:
    """For an asynchronous search. Optuna is told each trial's place in the ranking, not its scores.

    So it learns from every rung at once, and needs to know nothing of data sets or of several objectives.
    """

    def __init__(self, search: Search, earlier: list[Trial], can_score: CanScore = lambda _: True) -> None:
        self._search, self._can_score, self._count = search, can_score, len(earlier)
        self._tried = {_identity(search, trial.params) for trial in earlier}

    def propose(self, ranked: list[Trial], running: list[Trial], count: int) -> list[Trial]:
        proposed = [] if self._count else self.admit([_defaults(self._search)])
        rest = ranked[_BEST_SHOWN:]
        shown = [*ranked[:_BEST_SHOWN], *rest[:: 1 + len(rest) // _OTHERS_SHOWN]]
        placed = [replace(trial, state="complete", scores=[[-place]]) for place, trial in enumerate(shown)]
        study = build_study(
            [1], [*sorted(placed, key=lambda trial: trial.number), *running[-_RUNNING_SHOWN:], *proposed]
        )
        while len(proposed) < count and (trial := _ask(self._search, study, self._count, self._tried, self._can_score)):
            proposed.append(trial)
            self._count += 1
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


def _ask(
    search: Search, study: optuna.Study, number: int, tried: set[tuple[str, ...]], can_score: CanScore
) -> Trial | None:
    for attempt in range(_ATTEMPTS):
        # A seed for each ask: a rebuilt study with one seed would begin its draws again.
        seed = int(digest([search.settings.sampler_seed, number, attempt]), 16) % 2**32
        study.sampler = _sampler(search, seed) if attempt < _GUIDED_ATTEMPTS else optuna.samplers.RandomSampler(seed)
        asked = study.ask()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of its own workings, which a user cannot change
            drawn = _draw(search, search.space, partial(_suggest, asked), {})
        params = _values(drawn)
        identity = _identity(search, params) if _is_valid(search, drawn) else None
        if identity is not None and identity not in tried and can_score(params):
            tried.add(identity)
            frozen = study.get_trials(deepcopy=False)[-1]
            notes = {key: value for key, value in frozen.system_attrs.items() if key.endswith("generation")}
            return Trial(number, params, _sampled(frozen.params, frozen.distributions, notes))
        study.tell(asked, state=TrialState.FAIL)
    return None


def _sampler(search: Search, seed: int) -> optuna.samplers.BaseSampler:
    if search.sampler == "random":
        return optuna.samplers.RandomSampler(seed)
    if search.sampler == "nsga2":
        return optuna.samplers.NSGAIISampler(population_size=max(2, search.settings.batch), seed=seed)
    return optuna.samplers.TPESampler(n_startup_trials=max(4, search.settings.batch), seed=seed)


def _draw(
    search: Search, space: tuple[Dimension, ...], draw: Draw, outer: dict[str, Any], under: str = ""
) -> dict[str, _Drawn]:
    """A key under a chosen option takes the place of the same key further out."""
    drawn, inner = dict[str, _Drawn](), nested_keys(space)
    for dimension in sorted(space, key=lambda each: each.key in inner and not each.is_name):
        key, name, params = dimension.key, under + dimension.key, outer | _values(drawn)
        if key in drawn or search.section(key, params) is None:  # the chosen learner may have no such key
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
            if (value := draw(own, distribution(limits, search.is_integer(key, params)), key)) is not None:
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
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if isinstance(kind, CategoricalDistribution):
            ranges = [label for label in kind.choices if ".." in str(label)] if is_number else []
            value = next((label for label in (_label(value), *ranges) if label in kind.choices), None)
        elif not (is_number and kind._contains(value)):
            value = None
        if value is not None:
            values[name], distributions[name] = value, kind
        return value

    params = _values(_draw(search, search.space, draw, {}))
    return Trial(0, params, _sampled(values, distributions, {}))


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


def _sampled(params: dict[str, Any], kinds: dict[str, BaseDistribution], notes: dict[str, Any]) -> dict[str, Any]:
    distributions = {name: distribution_to_json(kind) for name, kind in kinds.items()}
    return {"params": params, "distributions": distributions, "notes": notes}


def _frozen(trial: Trial) -> optuna.trial.FrozenTrial:
    is_pruned = trial.state == "pruned"
    return optuna.trial.create_trial(
        state=_STATES.get(trial.state, TrialState.RUNNING),
        values=trial.values if trial.state == "complete" else None,
        params=trial.sampled["params"],
        distributions={name: _from_json(kind) for name, kind in trial.sampled["distributions"].items()},
        system_attrs=trial.sampled["notes"],
        intermediate_values={rung: scores[0] for rung, scores in enumerate(trial.scores)} if is_pruned else {},
    )
