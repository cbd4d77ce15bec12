"""The Gaussian process, and the sampler that proposes with it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.optimize import approx_fprime

from clsweep.search.encoding import Encoding, axis_of
from clsweep.search.gaussian_process import GaussianProcess
from clsweep.search.sampler import Sampler
from tests.kit import ONLINE

WIDE = {"learner.alpha": {"low": 0, "high": 1}, "learner.gamma": {"low": 0, "high": 4}}


def two_rungs(early, late):
    points = np.random.default_rng(0).random((24, 3))
    values = np.concatenate([(each(points) - each(points).mean()) / each(points).std() for each in (early, late)])
    return GaussianProcess(
        np.tile(points, (2, 1)), np.array([0, 1, 1]), np.repeat([0, 1], 24), np.tile(np.arange(24), 2), values
    )


def scored(trials, *rungs):
    """Best first. Each function scores a rung, and the better half goes on to the next."""
    trials = going = [replace(trial, places=[]) for trial in trials]
    for score in rungs:
        going = sorted(going, key=lambda trial: -score(trial.params))
        for place, trial in enumerate(going):
            trial.places.append(place)
        going = going[: len(going) // 2]
    return sorted(trials, key=lambda trial: (-len(trial.places), trial.places[-1]))


def after(search, count, *rungs):
    """The values of the batch that follows so many scored trials."""
    sampler = Sampler(search, [])
    return [trial.params for trial in sampler.propose(scored(sampler.propose([], [], count), *rungs), [], 4)]


def test_the_fit_follows_the_true_gradient():
    model, logs = two_rungs(lambda x: x[:, 0], lambda x: x[:, 0] * x[:, 2]), np.log([0.4, 0.9, 1.2, 0.2, 0.5])
    assert model._adopt(logs)[1] == pytest.approx(approx_fprime(logs, lambda at: model._adopt(at)[0], 1e-6), abs=1e-3)


def test_an_early_rung_is_trusted_as_far_as_it_has_predicted_the_next():
    def wave(points):
        return np.sin(9 * points[:, 0])

    faithful, misleading = two_rungs(wave, wave), two_rungs(wave, lambda points: -wave(points))
    assert np.exp(-faithful.decay) > 0.9 > 0.3 > np.exp(-misleading.decay)


@pytest.mark.parametrize(
    "kind",
    [
        FloatDistribution(-3, 5),
        FloatDistribution(1e-30, 1e3, log=True),
        FloatDistribution(0.25, 1.75, step=0.5),
        IntDistribution(1, 9, log=True),
        IntDistribution(-4, 8, step=3),
        CategoricalDistribution(["10", "2", "5"]),
        CategoricalDistribution(["b", "2", "a"]),
    ],
    ids=str,
)
def test_every_coordinate_stands_for_a_value_that_optuna_accepts_and_that_leads_back_to_it(kind):
    axis, coordinates = axis_of([kind]), np.linspace(0, 1, 101)
    values = list(map(axis.value, coordinates))
    for value in values:
        optuna.trial.create_trial(value=0, params={"x": value}, distributions={"x": kind})
    assert list(map(axis.coordinate, values)) == pytest.approx(axis.snapped(coordinates))
    assert len(set(values)) == min(axis.size, 101)


def test_a_nested_key_counts_only_under_its_choice_and_defaults_outside_the_space_are_left_out():
    kinds = {"head": CategoricalDistribution(["a", "b"]), "m": FloatDistribution(0, 1), "lr": FloatDistribution(0, 1)}
    rows = [{"head": "b"}, *[{"head": "a", "m": 0.3, "lr": 0.1}, {"head": "b", "lr": 0.2}] * 2]
    trials = [optuna.trial.create_trial(value=0, params=row, distributions={k: kinds[k] for k in row}) for row in rows]
    encoding = Encoding(trials)
    assert encoding.is_whole(encoding.points(trials)).tolist() == [False, True, True, True, True]
    masked = encoding.masked(np.array([[0.25, 0.5, 0.5], [0.75, 0.5, 0.5]]))
    assert np.isnan(masked).tolist() == [[False, False, False], [False, True, False]]


def test_the_first_batch_covers_every_key_evenly(planned):
    search = planned(ONLINE, space=WIDE | {"train.logit_mask": ["seen", "batch"]}).experiment.search
    drawn = [trial.params for trial in Sampler(search, []).propose([], [], 9)[1:]]
    assert sorted(int(8 * each["learner.alpha"]) for each in drawn) == list(range(8))
    assert set(Counter(each["train.logit_mask"] for each in drawn).values()) == {4}


@pytest.mark.parametrize(
    ("space", "key", "best", "tolerance"),
    [
        ({}, "learner.alpha", 0.8, 0.1),
        ({"learner.pool_size": [40, 1, 30, 2, 20, 5, 50, 10]}, "learner.pool_size", 30, 0),
        (
            {"learner.head": {"linear": {"learner.margin": {"low": 0.1, "high": 2}}, "cosine": {}}},
            "learner.margin",
            1.5,
            0.2,
        ),
        (
            {"learner.pool_size": [8, 9, 20], "learner.top_k": {"low": 1, "high": 12, "at_most": "learner.pool_size"}},
            "learner.top_k",
            6,
            1,
        ),
    ],
    ids=["a range", "ordered choices", "a nested key", "a bounded key"],
)
def test_it_finds_the_best_value_of_the_key_that_matters(planned, space, key, best, tolerance):
    proposed = after(planned(ONLINE, space=WIDE | space).experiment.search, 32, lambda p: -abs(p.get(key, -9) - best))
    assert sum(abs(each.get(key, -9) - best) <= tolerance for each in proposed) >= 3


def test_a_later_rung_overrules_an_earlier_one(planned):
    def early(params):
        return params["learner.alpha"]

    search = planned(ONLINE, space=WIDE).experiment.search
    assert all(each["learner.gamma"] > 3 for each in after(search, 24, early, lambda params: params["learner.gamma"]))
    assert all(each["learner.gamma"] < 1 for each in after(search, 24, early, lambda params: -params["learner.gamma"]))


def test_it_keeps_away_from_where_trials_failed_and_from_those_that_are_running(planned):
    search = planned(ONLINE, space=WIDE).experiment.search
    trials = (sampler := Sampler(search, [])).propose([], [], 24)
    failed = [trial for trial in trials if trial.params["learner.alpha"] > 0.6]
    ranked = scored([trial for trial in trials if trial not in failed], lambda params: params["learner.alpha"]) + failed
    [first] = sampler.propose(ranked, [], 1)
    # These two draw the same candidates.
    [second] = Sampler(search, trials).propose(ranked, [first], 1)
    assert max(first.params["learner.alpha"], second.params["learner.alpha"]) < 0.7
    assert max(abs(first.params[key] - second.params[key]) / WIDE[key]["high"] for key in WIDE) > 0.02


def test_a_small_space_is_tried_whole_and_nothing_twice(planned):
    space = {"learner.alpha": [0.1, 0.5, 0.9], "learner.pool_size": [1, 2, 10], "learner.top_k": [1, 2]}
    trials = (sampler := Sampler(planned(ONLINE, space=space).experiment.search, [])).propose([], [], 6)
    trials += sampler.propose(scored(trials, lambda params: params["learner.alpha"]), [], 9)
    assert len({str(sorted(trial.params.items())) for trial in trials}) == 15
