"""A search as an Optuna study, for Optuna's own plots and its dashboard.

Its parameters are the experiment's dotted keys and its values are validation scores. The study that the sampler sees
has neither: it holds conditional names and places in the ranking.
"""

import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from clsweep.experiment.space import RangeSettings, Search, walk
from clsweep.search.decisions import TrialSummary, summarise
from clsweep.search.sampler import is_number, quiet_optuna
from clsweep.search.state import SearchState
from clsweep.search.trials import Trial

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def as_study(state: SearchState, storage: BaseStorage | None = None) -> optuna.Study:
    search, objectives = state.search, list(map(str, state.search.objectives))
    kinds = {key: _distribution(search, key, state.trials) for key in search.keys}
    with quiet_optuna():
        study = optuna.create_study(
            storage=storage,
            study_name=" / ".join(filter(None, [state.plan.experiment.title, *search.labels.values()])),
            directions=["maximize" if sign > 0 else "minimize" for sign in state.rules.signs],
        )
        study.set_metric_names(objectives)
        about = {**search.labels, "winner": state.finalists[0].number if state.finalists else None}
        for name, value in about.items():
            study.set_user_attr(name, value)
        summaries = summarise(state.scheduler, objectives)
        study.add_trials(_frozen(*each, kinds) for each in zip(state.trials, summaries, strict=True))
    return study


def storage_file(states: Iterable[SearchState], is_sqlite: bool) -> bytes:
    """A study for each search, in an SQLite database or else in Optuna's journal format."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "studies")
        storage = RDBStorage(f"sqlite:///{path}") if is_sqlite else JournalStorage(JournalFileBackend(str(path)))
        for state in states:
            as_study(state, storage)
        return path.read_bytes()


def _distribution(search: Search, key: str, trials: list[Trial]) -> BaseDistribution:
    """Optuna wants one for a key, so it covers every place where the space has that key, and the defaults' value."""
    options = [option.value for each in walk(search.space) if each.key == key for option in each.options]
    ranges = [option for option in options if isinstance(option, RangeSettings)]
    values = [option for option in options if not isinstance(option, RangeSettings)]
    tried = [trial.params[key] for trial in trials if key in trial.params]
    if not (ranges and all(map(is_number, values))):
        return CategoricalDistribution(list(dict.fromkeys(map(_choice, values + tried))))
    values += filter(is_number, tried)
    ends = [*values, *(end for each in ranges for end in (each.low, each.high))]
    low, high, log = min(ends), max(ends), all(each.log for each in ranges) and min(ends) > 0
    if all(isinstance(value, int) for value in values) and not any(end % 1 for end in ends):
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)


def _choice(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _frozen(trial: Trial, summary: TrialSummary, kinds: dict[str, BaseDistribution]) -> FrozenTrial:
    """A step is a rung. The defaults lack a key whose range cannot hold their value, such as `auto`."""
    params = {
        key: _choice(value)
        for key, value in trial.params.items()
        if is_number(value) or isinstance(kinds[key], CategoricalDistribution)
    }
    steps = {rung: own[0] for rung, own in enumerate(trial.scores) if len(own) == 1 and not math.isnan(own[0])}
    about = {"status": summary.status, "progress": summary.progress, "seconds": summary.seconds}
    return optuna.trial.create_trial(
        state=_STATES.get(trial.state, TrialState.RUNNING),
        values=trial.values if trial.state in ("complete", "pruned") else None,
        params=params,
        distributions={key: kinds[key] for key in params},
        intermediate_values=steps,
        user_attrs=about | ({"failure": trial.failure} if trial.failure else {}),
    )
