"""Whole searches and tuned tables, really trained, in this process."""

import csv
import io
import json
import subprocess
import sys
from collections import Counter

import pytest

from clsweep.errors import ClsweepError, InputError
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.report.figures.gallery import charts
from clsweep.report.formats.latex import as_latex_appendix
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.search.sampler import Sampler
from clsweep.search.source import SearchSource
from clsweep.search.state import SearchState
from tests.examples import saved
from tests.kit import ONLINE, TASK_AWARE, outcome
from tests.search.kit import BASE, PROBE, SEARCH, drive


@pytest.mark.parametrize(
    ("base", "across"),
    [
        (BASE, {"scenario.blurry_ratio": [0.1, 0.5]}),
        (TASK_AWARE | PROBE | {"train.lr": 1e-4}, {"scenario.order": ["ascending", "descending"]}),
    ],
    ids=["online", "task_aware"],
)
def test_losers_stop_inside_the_first_scenarios_stream_and_the_rest_end_as_if_never_paused(
    world, planned, updates, base, across
):
    report = drive(plan := planned(base, seeds=[1, 2], across=across))
    assert report.is_complete
    assert set(updates.values()) == {1}
    search_state, done = report.search_state, report.with_status("done")
    assert search_state.finalists[0].params["train.lr"] > 1e-3
    assert search_state.reach(search_state.trials[0]) == 4
    assert sum(map(search_state.reach, search_state.trials)) < 9 * 4 * 0.65
    assert {run.scenario for run in report.with_status("paused")} == {search_state.search.runs({})[0].scenario}
    assert [outcome(plan.store, run.id) for run in done] == world.train(*done)
    assert json.loads(render(report, "json"))["winner"] == search_state.finalists[0].number
    assert charts(report)["search-history"].render("png")


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["async", "rounds"])
def test_a_search_killed_ten_times_loses_no_decision_and_trains_no_run_twice(planned, schedule):
    plan = planned(BASE | {"resources.checkpoint_seconds": 0}, trials=24, schedule=schedule)
    file = plan.experiment.path
    subprocess.run([sys.executable, "-m", "tests.search.killed", file, str(plan.store), "10"], check=True)
    log = list(map(json.loads, file.with_suffix(".log").read_text().splitlines()))
    lives = [(status, decisions) for kind, status, decisions in log if kind == "ended"]
    assert [status for status, _ in lives] == [-9] * 10 + [0]
    assert all(decisions == lives[-1][1][: len(decisions)] for _, decisions in lives)
    assert len({len(decisions) for _, decisions in lives}) > 5
    made = Counter(str(entry) for entry in log if entry[0] == "update")
    assert made.total() - len(made) <= 10 * SEARCH["batch"]  # a kill costs a cohort the update that it struck
    report = Report(plan)
    assert report.is_complete
    assert len({str(trial.params) for trial in report.search_state.trials}) == 24
    if schedule == "rounds":
        unbroken = drive(planned(BASE | {"resources.cohort_size": 1}, trials=24, schedule=schedule)).search_state
        assert (report.search_state.trials, report.search_state.finalists) == (unbroken.trials, unbroken.finalists)


def test_a_search_and_a_tuned_table_are_asynchronous_unless_they_ask_for_rounds(planned):
    for asked, has_barrier in (({}, False), ({"schedule": "rounds"}, True)):
        for plan in (planned(**asked), planned(tables={"t": {"tune": asked}})):
            assert [search_state.rules.barrier for search_state in Report(plan).search_states] == [has_barrier]


@pytest.mark.slow
def test_a_finished_search_is_only_read_and_a_larger_budget_extends_it(planned, updates):
    first = drive(plan := planned()).search_state.trials
    records, made = plan.store.names(f"{Report(plan).search_state.folder}/decisions"), updates.total()
    search_state = drive(planned(store=plan.store)).search_state
    assert (search_state.trials, plan.store.names(f"{search_state.folder}/decisions"), updates.total()) == (
        first,
        records,
        made,
    )
    longer = drive(planned(store=plan.store, trials=12)).search_state.trials
    assert [trial.params for trial in longer[:9]] == [trial.params for trial in first]
    assert (len(longer), set(updates.values())) == (12, {1})


@pytest.mark.slow
def test_a_time_budget_ends_with_a_winner_and_the_next_command_goes_on(planned):
    report = drive(plan := planned(max_minutes=1e-9))
    assert (report.is_complete, len(report.search_state.trials)) == (True, 3)
    assert len(drive(planned(store=plan.store)).search_state.trials) == 9


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["async", "rounds"])
def test_a_configuration_that_diverges_is_a_bad_trial_and_no_failed_command(planned, schedule):
    report = drive(planned(space={"train.lr": [1e-4, 0.01, 1e37]}, schedule=schedule))
    [failed] = [trial for trial in report.search_state.trials if trial.state == "failed"]
    assert (failed.params, report.is_complete) == ({"train.lr": 1e37}, True)
    assert "diverged" in failed.failure


@pytest.mark.slow
def test_several_objectives_prune_too_even_with_a_metric_of_ones_own_and_one_that_starts_undefined(planned, tmp_path):
    report = drive(planned(objective=["forgetting", saved(tmp_path, "weakest.py")], first_rung=0.1))
    record = json.loads(render(report, "json"), parse_constant=pytest.fail)
    assert "pruned" in {trial["state"] for trial in record["trials"]}
    assert record["winner"] in record["pareto_front"]
    assert "weakest.py:WeakestClass" in render(report, "winner")


@pytest.mark.slow
def test_a_warm_start_takes_the_stored_trials_of_its_space_for_nothing(planned, updates):
    first = drive(plan := planned()).search_state.trials
    narrower = {"train.lr": {"low": 1e-3, "high": 0.1, "log": True}}
    trials = drive(planned(store=plan.store, space=narrower, warm_start=True, trials=2)).search_state.trials
    known = [trial.params for trial in first if trial.params["train.lr"] >= 1e-3]
    assert len(trials) == len(known) + 2
    assert all(params in [trial.params for trial in trials] for params in known)
    assert set(updates.values()) == {1}


def test_a_second_writer_cannot_fork_the_record(planned):
    plan = planned()
    first, second = (SearchSource(SearchState(plan, plan.experiment.search)) for _ in range(2))
    first.ask(1, 1)
    with pytest.raises(ClsweepError, match="taken this search over"):
        second.ask(1, 9)


def test_a_bounded_key_never_exceeds_its_bound_and_a_nested_one_comes_only_with_its_choice(planned):
    space = {
        "learner.top_k": {"low": 1, "high": 8, "at_most": "learner.pool_size"},
        "learner.pool_size": [1, 3, 10],
        "learner.head": {"linear": {"learner.margin": {"low": 0.1, "high": 1}}, "cosine": {}},
    }
    search = planned(ONLINE, space=space).experiment.search
    every = [trial.params for trial in Sampler(search, []).propose([], [], 25)]
    assert all(each["learner.top_k"] <= each["learner.pool_size"] for each in every)
    assert max(each["learner.top_k"] for each in every) > 3
    assert {(each["learner.head"], "learner.margin" in each) for each in every} == {("linear", True), ("cosine", False)}


@pytest.mark.slow
def test_a_tuned_table_gives_each_row_an_equal_search_and_tests_its_winner_on_fresh_seeds(planned):
    rows = {"Probe": {}, "Cosine": {"learner.head": "cosine"}, "Means": {"learner.name": "simplecil"}}
    tune = {"trials": 4, "validation": 0.25, "final_seeds": 3, "on": {"dataset.train_per_class": 12}}
    plan = planned(tables={"fair": {"rows": rows, "tune": tune}})
    assert "pending" in render(Report(plan), "md")
    report = drive(plan)
    assert report.is_complete
    assert [len(search_state.trials) for search_state in report.search_states] == [4, 4, 1]
    assert ["learner.head" in search_state.search.keys for search_state in report.search_states] == [True, False, False]
    assert {(run.split, run.dataset.train_per_class, run.seed > 1000) for run in report.runs} == {
        ("validation", 12, False),
        ("test", None, True),
    }
    probe, _, means = (line for line in csv.DictReader(io.StringIO(render(report, "csv"))) if line["metric"] == "a_auc")
    assert float(probe["gain"]) == pytest.approx(float(probe["mean"]) - float(probe["untuned_mean"]))
    assert float(probe["gain"]) > 10
    assert float(probe["tuning_runs"]) > float(means["tuning_runs"]) == 0
    assert all(
        "what tuning gave" in text
        for text in (render(report, "table"), render(report, "md"), as_latex_appendix(report))
    )


@pytest.mark.parametrize("name", builtin_names())
def test_every_learners_default_space_gives_valid_trials(planned, name):
    for protocol in LearnerCode(name).settings_class().protocols:
        base = (ONLINE if protocol == "online" else TASK_AWARE) | {"learner.name": name}
        [search] = planned(base, tables={"t": {"tune": {}}}).experiment.searches
        assert bool(search.space) == (name != "simplecil")
        assert not search.space or len(Sampler(search, []).propose([], [], 4)) == 4


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ({"tables": {"t": {"tune": {"trails": 3}}}}, "Did you mean 'trials'"),
        ({"tables": {"t": {"tune": 32}}}, "tune must hold `key: value` pairs"),
        ({"tables": {"t": {"tune": {"space": {"learner.gama": [1, 2]}}}}}, "no row can tune learner.gama"),
        ({"space": {"train.lr": {"low": 0.1, "high": 1, "at_most": "train.augment"}}}, "a key that holds a number"),
    ],
)
def test_mistakes_are_named(planned, outline, message):
    with pytest.raises(InputError, match=message):
        planned(**outline)


@pytest.mark.slow
def test_cells_that_are_tuned_alike_are_each_tested_on_their_own_settings(planned):
    tune = {"trials": 2, "validation": 0.25, "final_seeds": 1, "on": {"dataset.train_per_class": 8}}
    report = drive(planned(tables={"t": {"columns": {"dataset.train_per_class": [10, 12]}, "tune": tune}}))
    assert report.is_complete
    assert {run.dataset.train_per_class for run in report.runs if run.split == "test"} == {10, 12}
