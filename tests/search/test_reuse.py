"""A search whose space has changed takes over the trials that the store has scored."""

import math

import pytest

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.search.reuse import stored_trials
from tests.released.stores import report_of, unpack
from tests.search.kit import simulate

LR = {"train.lr": {"low": 1e-4, "high": 0.1, "log": True}}
WIDER = {"train.lr": {"low": 1e-5, "high": 1, "log": True}}


def score(run):
    return dict.fromkeys(["a_auc", "a_last"], -abs(math.log10(run.train.lr) + 2))


def rates(trials):
    return [trial.params["train.lr"] for trial in trials]


@pytest.mark.parametrize(
    ("space", "least"),
    [(WIDER, 0), ({"train.lr": LR["train.lr"] | {"low": 1e-3}}, 1e-3), (LR | {"train.weight_decay": [0, 0.1]}, 0)],
    ids=["wider", "narrower", "another key"],
)
@pytest.mark.parametrize("has_family", [True, False], ids=["", "from an earlier release"])
def test_the_trials_within_the_new_space_cost_nothing_and_its_budget_goes_to_new_ones(
    planned, space, least, has_family
):
    first, before = simulate(plan := planned(space=LR), score)
    if not has_family:
        plan.store.remove(f"{first.folder}/family.json")
    second, after = simulate(planned(store=plan.store, space=space, trials=3), score)
    kept = [rate for rate in rates(first.trials[1:]) if rate >= least]
    assert rates(second.trials)[1:-2] == kept != []
    assert second.scheduler.reused == len(kept)
    assert len([run for run in after if run.validation]) == 2
    assert {run.key for run in before}.isdisjoint(run.key for run in after)


@pytest.mark.parametrize("apart", [{"sampler_seed": 1}, {"warm_start": False}, {"schedule": "rounds"}], ids=str)
def test_a_search_that_is_meant_to_stand_alone_takes_nothing_over(planned, apart):
    simulate(plan := planned(space=LR, **{key: apart[key] for key in apart.keys() & {"schedule"}}), score)
    second, _ = simulate(planned(store=plan.store, space=WIDER, trials=3, **apart), score)
    assert (second.scheduler.reused, len(second.trials)) == (0, 3)


@pytest.mark.parametrize("name", ["async", "no_schedule"])
def test_the_trials_of_a_released_store_are_taken_over_too(tmp_path, name):
    before = report_of(kept := unpack("a4b0bcc", tmp_path), name)
    wider = load_experiment(kept / f"{name}.yaml", None, ["search.space.train.lr.high=1"])
    found = [each.trial.params for each in stored_trials(Report(Plan(wider, before.plan.store)).search_state)]
    assert [trial.params in found for trial in before.search_state.trials[1:]] == [True] * 5
