"""A search's trials outside its report: from the store alone, and in Optuna's own forms."""

import json

import optuna
import pytest
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.search.decisions import read_trials
from clsweep.store.files import Store
from tests.kit import ONLINE
from tests.search.kit import drive, simulate

STATES = {"complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL", "running": "RUNNING", "paused": "RUNNING"}
SPACE = {
    "train.lr": {"low": 0.01, "high": 0.1, "log": True},  # the defaults lie outside
    "learner.head": {"linear": {"learner.margin": {"low": 0.1, "high": 1}}, "cosine": {}},
    "learner.pool_size": [2, 10],
    "learner.top_k": {"low": 1, "high": 8, "at_most": "learner.pool_size"},
    "learner.alpha": [0.05, {"low": 0.5, "high": 0.9}],
}
OBJECTIVES = pytest.mark.parametrize("objective", [["a_auc"], ["forgetting"], ["a_auc", "forgetting"]], ids="+".join)


def score(run):
    rate = run.train.lr
    return None if rate > 0.06 else {"a_auc": 900 * rate, "forgetting": 1 + run.learner.alpha + rate, "a_last": 50}


def opened(plan):
    return clsweep.load_experiment(plan.experiment.path, store=str(plan.store))


def exported(plan, *flags):
    return CliRunner().invoke(app, ["report", str(plan.experiment.path), "--store", str(plan.store), *map(str, flags)])


def described(study):
    return [(t.number, t.state.name, t.params, t.values) for t in study.trials]


@OBJECTIVES
@pytest.mark.parametrize("stop_after", [7, None], ids=["under way", "finished"])
def test_the_study_and_the_store_alone_give_the_reports_trials(planned, objective, stop_after):
    plan = planned(ONLINE, space=SPACE, objective=objective, trials=14, sampler="random")
    simulate(plan, score, slots=3, stop_after=stop_after)
    record, study = json.loads(render(report := Report(plan), "json")), opened(plan).study()
    trials = record["trials"]
    assert {each["state"] for each in trials} >= ({"running"} if stop_after else {"complete", "pruned", "failed"})
    assert described(study) == [
        (t["number"], STATES[t["state"]], t["params"], t["values"] if t["state"] in ("complete", "pruned") else None)
        for t in trials
    ]
    assert (study.metric_names, study.user_attrs["winner"]) == (objective, record["winner"])
    assert stop_after or record["winner"] in {trial.number for trial in study.best_trials}
    kinds = {key: type(kind) for trial in study.trials for key, kind in trial.distributions.items()}
    assert (kinds["learner.top_k"], kinds["learner.alpha"]) == (IntDistribution, FloatDistribution)

    [search_id] = {labels["search_trial"].partition("/")[0] for labels in report.labels.values()}
    stored = read_trials(Store(str(plan.store)), search_id)
    assert [(t.params, [*t.scores.values()] or None, t.failure) for t in stored] == [
        (t["params"], t["values"], t["failure"]) for t in trials
    ]
    assert [t.number for t in stored if t.status == "winner"] == ([] if stop_after else [record["winner"]])
    assert all((t.progress == 1) == (t.status in ("winner", "complete")) for t in stored)
    assert all(t.rungs[-1] == (t.progress, t.scores) for t in stored if t.scores)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["search.db", "search.journal"])
def test_the_exported_file_is_optunas_own_storage_and_exporting_again_replaces_it(planned, tmp_path, name):
    plan = planned(ONLINE, space=SPACE, objective=["a_auc", "forgetting"], trials=5)
    simulate(plan, score)
    path = tmp_path / name
    assert exported(plan, "--out", path).exit_code == 0
    assert exported(plan, "--format", "optuna", "--out", path).exit_code == 0
    is_database = name.endswith(".db")
    storage = f"sqlite:///{path}" if is_database else optuna.storages.JournalStorage(JournalFileBackend(str(path)))
    assert described(optuna.load_study(study_name=None, storage=storage)) == described(opened(plan).study())


@pytest.mark.slow
def test_a_tuned_table_has_a_study_for_each_cell(planned, tmp_path):
    rows = {"Probe": {}, "Cosine": {"learner.head": "cosine"}, "Means": {"learner.name": "simplecil"}}
    plan = planned(tables={"fair": {"rows": rows, "tune": {"trials": 2, "validation": 0.25, "final_seeds": 1}}})
    assert "none has begun" in str(exported(plan, "--format", "optuna").exception)
    report = drive(plan)
    for row, search_state in zip(rows, report.search_states, strict=True):
        assert [t.params for t in opened(plan).study(row=row).trials] == [t.params for t in search_state.trials]
    for labels in ({}, {"row": "Other"}):
        with pytest.raises(clsweep.InputError, match=r"study\(table='fair', row='Cosine'\)"):
            opened(plan).study(**labels)
    (path := tmp_path / "printed").write_text(exported(plan, "--format", "optuna").stdout)
    names = optuna.get_all_study_names(optuna.storages.JournalStorage(JournalFileBackend(str(path))))
    assert names == [f"search / fair / {row}" for row in rows]


def test_a_plain_table_has_no_study(planned):
    with pytest.raises(clsweep.InputError, match="no search and no tuned table"):
        opened(planned(tables={"t": {"grid": {"train.lr": [0.1]}}})).study()
