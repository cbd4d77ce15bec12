"""An Optuna sampler that learns from every rung: expected improvement at the last, by a Gaussian process.

Optuna's own `GPSampler` reads one value for each trial, and draws conditional parameters at random.
M candidates, A axes, C columns, N observations.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState
from scipy.special import ndtr, ndtri

from clsweep.search.encoding import AxisName, Encoding, axis_name, axis_of
from clsweep.search.gaussian_process import GaussianProcess
from clsweep.search.ranking import ranks

_FEWEST_SCORED, _STRATA = 4, 8
#: So many candidates lie anywhere, and as many near the leaders, by steps of these sizes or with a key drawn anew.
_CANDIDATES, _LEADERS, _STEPS, _DRAWN_ANEW = 300, 5, (0.05, 0.15), 0.15
#: Those that reach a rung differ less than all trials do.
_LATER_SPREAD = 0.8
#: Times the model's own uncertainty. Without it a search stays with what led early, and a stream's start misleads.
_OPTIMISM = 2.0


class RungSampler(BaseSampler):
    """It proposes one batch, from the study as it stands at the first ask.

    A trial's intermediate values are its scores by rung, of which only the order counts. A complete trial that has
    none has failed. What the model cannot choose yet is spread evenly, as in a Latin hypercube.
    """

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._proposals: Iterator[dict[AxisName, Any]] | None = None
        self._proposal: dict[AxisName, Any] = {}
        self._strata: dict[AxisName, Counter[int]] = defaultdict(Counter)

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        if self._proposals is None:
            trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.RUNNING])
            self._proposals = _proposals([each for each in trials if each.number != trial.number], self._rng)
        self._proposal = next(self._proposals, {})

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """None, since a trial's parameters are known only as it asks for them."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        axis, name = axis_of([param_distribution]), axis_name(param_name, param_distribution)
        if name in self._proposal:
            return axis.value(axis.coordinate(self._proposal[name]))
        strata, taken = int(min(axis.size, _STRATA)), self._strata[name]
        stratum = min(self._rng.permutation(strata).tolist(), key=taken.__getitem__)
        taken[stratum] += 1
        return axis.value((stratum + self._rng.random()) / strata)


def _proposals(trials: list[FrozenTrial], rng: np.random.Generator) -> Iterator[dict[AxisName, Any]]:
    """Each allows for the running trials and for the proposals before it, as if they had scored as expected."""
    encoding = Encoding(trials)
    points_TA = encoding.points(trials)
    is_whole_T = encoding.is_whole(points_TA)
    observed = [each for each in _observations(trials) if is_whole_T[each[0]]]
    if not encoding.axes or len({at for at, _, _ in observed}) < _FEWEST_SCORED:
        return
    trials_N, rungs_N, values_N = map(np.array, zip(*observed, strict=True))
    columns_TC, axes_C = encoding.columns(points_TA)
    model = GaussianProcess(columns_TC[trials_N], axes_C, rungs_N, trials_N, values_N)
    leaders = list(dict.fromkeys(trials_N[np.lexsort((-values_N, -rungs_N))].tolist()))[:_LEADERS]
    points_MA = _candidates(encoding, points_TA[leaders], rng)
    columns_MC = encoding.columns(encoding.masked(points_MA))[0]
    new = _first_of_each(columns_MC, known_NC=columns_TC[is_whole_T])
    running_NC = columns_TC[is_whole_T & [trial.state == TrialState.RUNNING for trial in trials]]
    best = model.mean(columns_TC[trials_N]).max()
    for at in _most_promising(model, best, columns_MC[new], running_NC):
        yield {name: axis.value(x) for (name, axis), x in zip(encoding.axes.items(), points_MA[new[at]], strict=True)}


def _observations(trials: Sequence[FrozenTrial]) -> list[tuple[int, int, float]]:
    """A trial's place in the list, a rung, and its rank there as a normal quantile.

    Only the better trials reach a rung, so theirs are centred on what they had at the rung before.
    """
    observed, before = list[tuple[int, int, float]](), dict[int, float]()
    for rung in count():
        scores = {at: t.intermediate_values[rung] for at, t in enumerate(trials) if rung in t.intermediate_values}
        if len(scores) < 2:
            break
        values = ndtri(_quantiles(np.array(list(scores.values()))))
        values = _LATER_SPREAD * values + np.mean([before[at] for at in scores]) if rung else values
        before = dict(zip(scores, values, strict=True))
        observed += [(at, rung, value) for at, value in before.items()]
    if not observed:
        return []
    failed = [at for at, t in enumerate(trials) if t.state == TrialState.COMPLETE and not t.intermediate_values]
    lowest = min(value for _, _, value in observed)
    return observed + [(at, each, lowest) for at in failed for each in sorted({0, observed[-1][1]})]


def _quantiles(scores_N: np.ndarray) -> np.ndarray:
    return (ranks(scores_N[:, None])[:, 0] + 0.5) / len(scores_N)


def _candidates(encoding: Encoding, leaders_LA: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    near_MA = rng.choice(leaders_LA, _CANDIDATES)
    shape, is_ordered_A = near_MA.shape, np.array([axis.is_ordered for axis in encoding.axes.values()])
    near_MA += rng.normal(size=shape) * rng.choice(_STEPS, (_CANDIDATES, 1)) * is_ordered_A
    near_MA = np.where(np.isnan(near_MA) | (rng.random(shape) < _DRAWN_ANEW), rng.random(shape), near_MA.clip(0, 1))
    return encoding.snapped(np.vstack([near_MA, rng.random(shape)]))


def _first_of_each(columns_MC: np.ndarray, known_NC: np.ndarray) -> np.ndarray:
    """The places of the rows that repeat neither a known one nor an earlier one."""
    firsts = np.unique(np.vstack([known_NC, columns_MC]).round(9), axis=0, return_index=True)[1] - len(known_NC)
    return np.sort(firsts[firsts >= 0])


def _most_promising(
    model: GaussianProcess, best: float, candidates_MC: np.ndarray, running_NC: np.ndarray
) -> Iterator[int]:
    """The candidates' places. Each that is taken, like each running trial, makes its neighbours less uncertain."""
    points_MC = np.vstack([running_NC, candidates_MC])
    mean_M, explained_NM = model.mean(points_MC), model.explained(points_MC)
    variance_M = model.covariance(points_MC[:1], points_MC[:1]).ravel() - (explained_NM**2).sum(axis=0)
    is_taken_M = np.zeros(len(points_MC), dtype=bool)
    for at in range(len(points_MC)):
        taken = at
        if at >= len(running_NC):
            gains_M = _expected_improvement(mean_M - best, _OPTIMISM * np.sqrt(np.maximum(variance_M, 1e-9)))
            # In single precision, so that rounding does not decide between equals.
            taken = int(np.where(is_taken_M, -1, gains_M.astype(np.float32)).argmax())
            yield taken - len(running_NC)
        shared_M = model.covariance(points_MC[[taken]], points_MC)[0] - explained_NM[:, taken] @ explained_NM
        shared_M /= np.sqrt(max(variance_M[taken], 0) + model.noise)
        explained_NM, variance_M = np.vstack([explained_NM, shared_M]), variance_M - shared_M**2
        best, is_taken_M[taken] = max(best, mean_M[taken]), True


def _expected_improvement(lead_M: np.ndarray, deviation_M: np.ndarray) -> np.ndarray:
    standard_M = lead_M / deviation_M
    return lead_M * ndtr(standard_M) + deviation_M * np.exp(-(standard_M**2) / 2) / np.sqrt(2 * np.pi)
