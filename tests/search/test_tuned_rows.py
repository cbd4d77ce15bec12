"""A tuned row is a search: it has the same keys, and gives the same trials."""

import json

import pytest

from clsweep.errors import InputError
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.search.sampler import Sampler
from tests.kit import ONLINE, TASK_AWARE
from tests.report.sweeps import finish
from tests.search.kit import SEARCH, drive, simulate

LR, SMALL = SEARCH["space"], {"trials": 2, "validation": 0.25, "final_seeds": 1}
RATIOS, ORDERS = {"scenario.blurry_ratio": [0.1, 0.5]}, {"scenario.order": ["ascending", "descending"]}
IN_TASKS = {key: value for key, value in TASK_AWARE.items() if key.startswith("scenario.")}


def simulated(plan, score=lambda run: (run.train.lr not in (1e-4, 0.005, 0.01)) + run.train.lr):
    """All the file's searches, with no training. By default any other rate beats the usual ones."""

    def store(run, metrics):
        finish(plan, run, **metrics)

    for search in plan.experiment.searches:
        simulate(plan, lambda run: dict.fromkeys(["a_auc", "a_avg", "a_last"], score(run)), finish=store, search=search)
    return Report(plan)


def described(search):
    trials = Sampler(search, []).propose([], [], 4)
    return search.objectives, [[run.configuration for run in search.runs(trial.params)] for trial in trials]


@pytest.mark.parametrize(
    "keys",
    [
        {"space": LR, "across": RATIOS, "objective": "a_last"},
        {"space": {"learner.name": {"mvp": {"learner.gamma": [1, 3]}, "l2p": {}}}, "sampler": "random"},
        {"space": None, "on": {"dataset.train_per_class": 8}, "across": RATIOS},
    ],
    ids=["own space", "names", "the learner's space"],
)
def test_a_search_section_and_a_rows_tune_are_the_same_search(planned, keys):
    keys = {"batch": 3} | keys
    [of_row] = planned(ONLINE, tables={"t": {"rows": {"Row": {"tune": keys}}}}).experiment.searches
    assert described(of_row) == described(planned(ONLINE, **keys).experiment.search)


def test_a_rows_keys_take_the_place_of_its_tables_and_its_space_that_of_its_learner(planned):
    rows = {
        "Usual": {},
        "Own": {"train.lr": 0.01, "tune": {"space": LR, "max_runs": 9, "final_seeds": 2}},
        "Fixed": {"tune": False},
    }
    tune = {"space": {"train.weight_decay": [0, 0.1]}, "validation": 0.25}
    usual, own, fixed = planned(tables={"t": {"rows": rows, "tune": tune}}).experiment.searches
    assert usual.keys == ["train.lr", "train.logit_mask", "learner.head", "train.weight_decay"]
    assert (own.keys, fixed.keys) == (["train.weight_decay", "train.lr"], [])
    assert (usual.settings.budget, own.settings.budget) == ("32 trials", "9 runs' worth of training")
    assert {(each.settings.validation, *each.final_seeds) for each in (usual, own, fixed)} == {(0.25, 1001, 1002)}


def test_rows_that_differ_only_in_their_budget_are_searched_apart(planned):
    rows = {f"{trials} trials": {"tune": {"trials": trials}} for trials in (2, 4)}
    report = simulated(planned(tables={"t": {"rows": rows, "tune": SMALL}}))
    assert [len(state.trials) for state in report.search_states] == [2, 4]


def test_scenarios_become_columns_and_rows_with_other_scenarios_a_table_of_their_own(planned):
    rows = {
        "Probe": {},
        "Means": {"learner.name": "simplecil"},
        "DAP": {"learner.name": "dap", "tune": {"across": {"Up": IN_TASKS}, "objective": "forgetting"}},
    }
    table = {"rows": rows, "columns": {"dataset.train_per_class": [10, 12]}, "reference": "Means"}
    experiment = planned(tables={"t": table | {"tune": {"across": RATIOS}}}).experiment
    online, in_tasks = experiment.tables
    assert [[row.label for row in each.rows] for each in experiment.tables] == [["Probe", "Means"], ["DAP"]]
    assert (online.reference, online.metrics, in_tasks.metrics) == (
        *(1, ["a_auc", "a_last"]),
        ["a_avg", "a_last", "forgetting"],
    )
    assert [tuple(column.swept.values()) for column in online.columns] == [(10, 0.1), (10, 0.5), (12, 0.1), (12, 0.5)]
    assert [search.has_rivals for search in experiment.searches] == [True] * 4 + [False] * 2
    for table in experiment.tables:
        for cells, tuned in zip(table.cells, experiment.tunings[table.name], strict=True):
            assert [cell.run for cell in cells] == [own.search.runs({}, is_final=True)[own.scenario] for own in tuned]


def test_a_learner_is_tuned_on_the_scenarios_that_it_can_run_in(planned):
    table = {
        "rows": {"Probe": {}, "MVP": {"learner.name": "mvp"}},
        "tune": {"across": {"Online": {}, "Tasks": IN_TASKS}},
    }
    plan = planned(tables={"t": table})
    assert [(len(each.across), each.objectives) for each in plan.experiment.searches] == [
        (2, ["a_last"]),
        (1, ["a_last"]),
    ]
    assert "what tuning gave" in render(Report(plan), "md")


@pytest.mark.slow
def test_two_methods_are_tuned_on_their_own_scenarios_within_their_budgets(planned):
    space = {"train.lr": {"low": 0.02, "high": 0.1}}
    rows = {
        "Online": {"tune": {"space": space, "across": RATIOS, "max_runs": 6}},
        "Tasks": IN_TASKS | {"tune": {"space": space, "across": ORDERS, "max_runs": 7, "objective": "a_last"}},
    }
    tune = {"validation": 0.25, "final_seeds": 1}
    report = drive(planned(tables={"t": {"rows": rows, "tune": tune}}))
    record = json.loads(render(report, "json"))
    assert report.is_complete
    for table, search, budget in zip(record["tables"], record["searches"], (6, 7), strict=True):
        [objective] = search["objectives"]
        gains = [cell["tuning"]["gains"][objective]["mean"] for cell in table["cells"]]
        assert search["against_defaults"][objective]["mean"] == pytest.approx(sum(gains) / 2)
        assert 4 <= sum(trial["streams"] for trial in search["trials"]) <= budget + 1e-9
    assert render(report, "md").count("The winner on the validation split") == 2


def test_a_row_that_is_compared_pays_for_the_first_trials_of_an_earlier_space_and_gets_no_more(planned):
    def outline(low):
        rows = {"A": {"tune": {"space": {"train.lr": LR["train.lr"] | {"low": low}}}}, "B": {"learner.head": "cosine"}}
        return {"t": {"rows": rows, "tune": SMALL | {"trials": 6}}}

    first = simulated(plan := planned(tables=outline(1e-4))).search_states[0]
    second = simulated(planned(store=plan.store, tables=outline(1e-5))).search_states[0]
    assert (len(second.trials), second.scheduler.reused) == (6, 3)
    assert [trial.params for trial in second.trials[:4]] == [trial.params for trial in first.trials[:4]]


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"trails": 3}, "Did you mean 'trials'"),
        (3, "tune must hold `key: value` pairs"),
        ({"space": {"learner.gama": [1, 2]}}, "unknown key 'learner.gama'"),
        ({"space": RATIOS, "across": RATIOS}, "in both `space` and `across`"),
        ({"across": RATIOS, "max_runs": 3}, "defaults and one other trial on every seed and scenario: 4 runs"),
        ({"max_gpu_hours": 0}, "max_gpu_hours must be a number above 0"),
        ({"max_runs": 1e9}, "a plan holds at most"),
    ],
)
def test_a_rows_mistakes_are_named(planned, tune, message):
    with pytest.raises(InputError, match=message):
        planned(tables={"t": {"rows": {"Row": {"tune": tune}}}})
