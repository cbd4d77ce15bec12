"""A search in rounds, with a cheap known objective standing in for training."""

import math
import random
from statistics import fmean

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.formats.records import report_record
from clsweep.report.model import Report
from clsweep.report.text import conclusions
from clsweep.search.rules import seed_counts
from clsweep.search.winner import winner_file
from tests.kit import ONLINE, TASK_AWARE
from tests.search.kit import simulate

SPACE = {
    "learner.alpha": {"low": 0, "high": 1},
    "learner.gamma": {"low": 0, "high": 4},
    "learner.margin": {"low": 0.01, "high": 1, "log": True},
}
ACROSS = {"scenario.blurry_ratio": [0.1, 0.3, 0.5]}


def quality(values):
    """At best 0, far from the defaults."""
    alpha, gamma, margin = (values.get(f"learner.{key}", 0.5) for key in ("alpha", "gamma", "margin"))
    return -30 * ((alpha - 0.8) ** 2 + (gamma / 4 - 0.2) ** 2 + (math.log10(margin) / 2 + 0.6) ** 2)


def bowl(run):
    stream = random.Random(f"{run.seed} {run.scenario}").gauss(70, 5)  # what pairing cancels
    score = stream + quality(run.settings()) + random.Random(run.key).gauss(0, 0.1)
    return {"a_auc": score, "a_avg": score, "a_last": score, "forgetting": 20 * run.settings().get("learner.alpha", 0)}


@pytest.fixture
def plan_of(world, tmp_path):
    def make(store=None, base=ONLINE, seeds=(1, 2), **search):
        search = {"space": SPACE, "across": ACROSS, "trials": 16, "final_seeds": 3, "schedule": "rounds", **search}
        file = world.experiment(tmp_path / "search.yaml", base, seeds=list(seeds), search=search)
        return Plan(load_experiment(file), store or world.store())

    return make


def walk(plan, objective=bowl, **options):
    return simulate(plan, objective, **options)


@pytest.mark.slow
def test_it_beats_random_search_at_equal_cost_and_halving_halves_the_runs(plan_of):
    regret = {"tpe": [], "nsga2": [], "random with halving": [], "random": []}
    for seed in range(3):
        rivals = {
            name: walk(plan_of(trials=48, sampler_seed=seed, sampler=name.split()[0], final_seeds=1))[0]
            for name in ("tpe", "nsga2", "random with halving")
        }
        cost = sum(map(rivals["tpe"].reach, rivals["tpe"].trials))
        assert cost <= 48 * 6 / 2
        rivals["random"] = walk(plan_of(trials=int(cost // 6), sampler_seed=seed, sampler="random", halving=1))[0]
        for name, rival in rivals.items():
            regret[name].append(-quality(rival.finalists[0].params))
    means = {name: fmean(own) for name, own in regret.items()}
    assert max(means["tpe"], means["nsga2"]) < min(means["random with halving"], means["random"]), regret


def test_the_defaults_come_first_and_the_final_runs_use_fresh_seeds_on_the_test_set(plan_of):
    plan = plan_of(seeds=[1, 1001])
    search_state, trained = walk(plan)
    assert search_state.trials[0].params == {"learner.alpha": 0.5, "learner.gamma": 2, "learner.margin": 0.5}
    assert {run.seed for run in trained if run.split == "validation"} == {1, 1001}
    assert {run.seed for run in trained if run.split == "test"} == {1002, 1003, 1004}
    assert [run.split for run in trained] == sorted((run.split for run in trained), reverse=True)
    assert "it beats the defaults in a_auc: +" in conclusions(Report(plan))[1]


def test_a_pruned_trial_is_never_trained_again(plan_of):
    search_state, trained = walk(plan := plan_of(trials=8))
    for trial in search_state.trials:
        own = {plan.bind(run, 0).configuration for run in search_state.search.runs(trial.params)}
        count = sum(run.configuration in own and run.split == "validation" for run in trained)
        assert count == search_state.rules.streams(len(trial.scores) - 1)
    assert sum(trial.state == "pruned" for trial in search_state.trials) >= 5
    assert sum(map(search_state.reach, search_state.trials)) <= search_state.most_validation_runs()


def rough(run):
    """With ties, and with trials that fail at once or only at a later seed."""
    alpha = run.learner.alpha
    return None if alpha < 0.1 or (alpha > 0.85 and run.seed == 2) else {k: round(v) for k, v in bowl(run).items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "search",
    [
        {},
        {"sampler": "nsga2", "objective": ["a_auc", "forgetting"]},
        {"space": {"learner.alpha": [0, 0.3, 0.7, 0.8, 0.9], "learner.gamma": [1, 2]}},
    ],
    ids=["tpe", "nsga2", "a space that is used up"],
)
def test_it_repeats_whatever_the_slots_the_order_of_jobs_and_the_interruptions(plan_of, search):
    search |= {"trials": 14, "batch": 4, "final_seeds": 1, "across": {"scenario.blurry_ratio": [0.1, 0.5]}}
    unbroken, needed = walk(plan_of(**search), rough)
    assert {trial.state for trial in unbroken.trials} >= {"complete", "pruned"}
    assert len({str(trial.params) for trial in unbroken.trials}) == len(unbroken.trials) > 8

    @settings(max_examples=4, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(st.integers(1, 64), st.integers(0, 12)), min_size=1, max_size=3), st.integers())
    def repeats(commands, seed):
        plan, timing, trained = plan_of(**search), random.Random(seed), []
        for slots, stop_after in [*commands, (commands[0][0], None)]:
            resumed, added = walk(plan, rough, slots=slots, timing=timing, stop_after=stop_after)
            trained += added
        assert (resumed.trials, resumed.finalists) == (unbroken.trials, unbroken.finalists)
        assert sorted(run.id for run in trained) == sorted(run.id for run in needed)

    repeats()


def test_raising_trials_extends_a_search(plan_of):
    shorter, _ = walk(plan := plan_of(trials=10))
    longer, _ = walk(plan_of(plan.store, trials=15))
    assert len(longer.trials) == 15
    assert [trial.params for trial in longer.trials[:10]] == [trial.params for trial in shorter.trials]


def test_a_time_budget_ends_with_a_winner_and_the_next_command_goes_on(plan_of):
    search_state, _ = walk(plan := plan_of(max_minutes=1e-9))
    assert len(search_state.trials) == 8
    assert Report(plan).is_complete
    assert len(walk(plan_of(plan.store))[0].trials) == 16


def test_a_failed_configuration_is_recorded_and_the_search_goes_on(plan_of):
    walk(plan := plan_of(), lambda run: None if run.learner.alpha > 0.6 else bowl(run))
    record = report_record(Report(plan))
    assert len(record["trials"]) == 16
    assert {(t["state"] == "failed", t["params"]["learner.alpha"] > 0.6) for t in record["trials"]} == {
        (True, True),
        (False, False),
    }
    assert record["winner"] is not None


def test_a_small_space_is_used_up_without_repeats_and_top_k_fits_the_pool(plan_of):
    space = {"learner.pool_size": [2, 10], "learner.top_k": {"low": 1, "high": 4}}
    search_state, _ = walk(plan := plan_of(space=space))
    tried = sorted((trial.params["learner.pool_size"], trial.params["learner.top_k"]) for trial in search_state.trials)
    assert tried == [(2, 1), (2, 2), (10, 1), (10, 2), (10, 3), (10, 4)]
    assert Report(plan).is_complete


def test_lambda_is_dynamic_or_a_number_on_its_grid(plan_of):
    space = {"learner.lambda": ["dynamic", {"low": 0, "high": 1, "step": 0.1}]}
    plan = plan_of(base={**TASK_AWARE, "learner.name": "dap"}, space=space, across={}, trials=8)
    first, *others = (trial.params["learner.lambda"] for trial in walk(plan)[0].trials)
    assert first == "dynamic"
    assert len(set(others) & {tenths / 10 for tenths in range(11)}) == 7


@pytest.mark.parametrize(
    "space",
    [
        {"learner.name": ["mvp", "l2p"], "learner.alpha": {"low": 0, "high": 1}, "learner.top_k": [1, 2, 3]},
        {"learner.name": {"mvp": {"learner.alpha": {"low": 0, "high": 1}}, "l2p": {"learner.top_k": [1, 2, 3]}}},
    ],
)
def test_a_choice_of_learner_brings_its_own_keys(plan_of, space):
    trials = walk(plan_of(space=space))[0].trials
    assert {(t.params["learner.name"], "learner.alpha" in t.params) for t in trials} == {("mvp", True), ("l2p", False)}


def test_the_worst_score_can_stand_for_a_configuration(plan_of):
    search_state, trained = walk(plan_of(trials=1, aggregate="worst"))
    assert search_state.trials[0].values == [min(bowl(run)["a_auc"] for run in trained if run.split == "validation")]


def test_several_objectives_give_a_pareto_front(plan_of):
    walk(plan := plan_of(objective=["a_auc", "forgetting"], trials=24, seeds=[1], across={}, halving=1))
    record = report_record(Report(plan))
    values = {trial["number"]: trial["values"] for trial in record["trials"]}
    beaten = {n for n, (auc, lost) in values.items() if any(a > auc and f <= lost for a, f in values.values())}
    assert set(record["pareto_front"]) == set(values) - beaten
    assert 1 < len(record["pareto_front"]) < 24


def test_the_winner_file_is_the_winners_final_runs(plan_of, tmp_path):
    search_state, _ = walk(plan := plan_of())
    (tmp_path / "winner.yaml").write_text(winner_file(search_state))
    again = Plan(load_experiment(tmp_path / "winner.yaml"), plan.store)
    assert again.experiment.notes == []
    assert [run.id for run in again.table_runs] == [
        r.id for runs in search_state.final_runs(search_state.finalists[0]) for r in runs
    ]


@given(st.integers(1, 100), st.integers(1, 5))
def test_rungs_grow_to_all_the_seeds(streams, halving):
    sizes = seed_counts(streams, halving)
    assert sizes == sorted(set(sizes))
    assert (sizes[0], sizes[-1]) == (1 if halving > 1 else streams, streams)
