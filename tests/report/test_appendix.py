"""The hyperparameters of every row, the statement of compute, and where each run stands."""

import json
from collections import Counter

import pandas as pd
import pytest

from clsweep.experiment.effects import has_effect
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.compute import Compute
from clsweep.report.formats.latex import as_latex_appendix
from clsweep.report.hyperparameters import hyperparameter_grid
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.report.phrases import joined
from clsweep.report.places import placed_runs
from clsweep.report.words import key_words, value_words
from clsweep.store.results import Results
from tests.kit import ONLINE, TASK_AWARE
from tests.report.pdf import TWO_COLUMNS, typeset
from tests.report.sweeps import finish, planned, trained
from tests.search.kit import BASE, SEARCH, drive

ROWS = {
    "Probe": {"learner.name": "linear_probe", "train.optimizer": "sgd"},
    "Means": {"learner.name": "simplecil"},
    "L2P": {"learner.name": "l2p", "learner.pool_size": 7, "train.clip_norm": 2},
    "Ours": {"learner.name": "mvp", "learner.gamma": 0.123456},
    "DAP": {"learner.name": "dap"},
}
COLUMNS = {"A": ONLINE, "B": TASK_AWARE, "C": ONLINE | {"train.buffer": 9}}


def settings_by_line(table):
    rows = hyperparameter_grid(table).rows
    return {label.text: dict(each.split(" = ") for each in text.text.split(", ")) for label, text in rows}


def test_the_appendix_gives_each_setting_of_each_cell_once_and_rightly(world, tmp_path):
    [table] = Report(planned(world, tmp_path, tables={"t": {"rows": ROWS, "columns": COLUMNS}})).tables
    lines = settings_by_line(table)
    for r, c in table.places():
        row, column, run = table.rows[r].label, table.columns[c].label, table.runs[r][c][0]
        own = [each for name in ("Shared", column, row, joined(row, column)) for each in lines.get(name, {}).items()]
        assert set(Counter(key for key, _ in own).values()) == {1}
        keys = [*(f"learner.{key}" for key in run.learner.fields() if key != "name"), "scenario.name", "scenario.tasks"]
        told = dict(each for name in (row, joined(row, column)) for each in lines.get(name, {}).items())
        assert [key for key in keys if not has_effect(run, key) and key_words(key) in told] == []
        keys += ["train.lr", "train.optimizer", "train.momentum", "train.batch_size", "train.buffer", "train.epochs"]
        for key in (key for key in keys if has_effect(run, key)):
            assert dict(own)[key_words(key)] == value_words(key, run.settings()[key]), (row, column, key)
    assert lines["Ours"]["γ"] == "0.123456"
    assert "learning rate" not in lines["Means"] | lines["Shared"]
    assert [name for name, own in lines.items() if own.get("gradient clipping") == "2"] == ["L2P"]


def test_the_appendix_leaves_out_what_a_name_tells_and_what_is_not_used(world, tmp_path):
    rows = {"DualPrompt": {"learner.name": "dualprompt"}, "Ours": {"learner.name": "l2p"}}
    columns = {"Si-Blurry": ONLINE, "B": {"scenario.name": "cil", "scenario.tasks": 3}}
    [table] = Report(planned(world, tmp_path, tables={"t": {"rows": rows, "columns": columns}})).tables
    lines = settings_by_line(table)
    assert [name for name, own in lines.items() if {"method", "scenario"} & own.keys()] == ["B", "Ours"]
    assert [key for own in lines.values() for key in own if "prompts" in key or "first task" in key] == []


def test_the_appendix_names_no_folder(world, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from clsweep.learners.baselines.linear_probe import LinearProbe\nclass Mine(LinearProbe): pass"
    )
    appendix = as_latex_appendix(Report(planned(world, tmp_path, ONLINE, {"learner.name": "mine.py:Mine"})))
    assert "method~=~Mine" in appendix
    assert "/" not in appendix


def test_a_long_appendix_loses_no_row(world, tmp_path):
    table = {"grid": {"learner.name": ["mvp", "l2p"], "train.lr": [number / 1000 for number in range(1, 31)]}}
    report = Report(planned(world, tmp_path, ONLINE, seeds=[1], tables={"t": table}))
    assert typeset(as_latex_appendix(report), tmp_path, TWO_COLUMNS).count("method=") == 60


@pytest.mark.parametrize(
    ("provenance", "expected"),
    [
        ({"gpus": 0.25, "workers": 1}, "1.0 GPU-hours on Card"),
        ({"gpus": 4, "workers": 4}, "16.0 GPU-hours on Card"),
        ({"gpus": 0, "workers": 2, "threads": 3}, "24.0 core-hours on Card"),
        ({"workers": 2}, "8.0 hours on Card"),
    ],
)
def test_compute_counts_each_run_once_on_what_it_had(world, tmp_path, provenance, expected):
    plan = planned(world, tmp_path, ONLINE, seeds=[1, 2, 3, 4, 5], tables={"t": {}, "again": {}})
    *done, timed, untimed, _ = plan.table_runs
    for run in done:
        finish(plan, run, {"seconds": 5400, "provenance": provenance | {"hardware": "Card"}})
    Results(plan.store).fail(timed.to_record() | {"seconds": 3600}, "diverged", permanent=True)
    Results(plan.store).fail(untimed.to_record(), "diverged", permanent=True)
    statement = Compute(Report(plan)).statement()
    assert f"4 runs, which took {expected}." in statement
    assert statement.endswith("1 failed run that recorded no time. The experiment is not finished: it lacks 1 run.")


def test_compute_counts_a_run_that_diverged(world, tmp_path):
    report = trained(planned(world, tmp_path, BASE, {"train.optimizer": "sgd", "train.lr": 1e38}, seeds=[1]))
    [failure], [total] = report.failures.values(), Compute(report).record()["total"]
    assert 3600 * total["hours"] == pytest.approx(failure["seconds"])
    assert failure["seconds"] > 0


@pytest.fixture(scope="module")
def tuned(world, tmp_path_factory):
    """A tuned table, and two plain ones that share a row."""
    tune = {key: value for key, value in SEARCH.items() if key != "finalists"}
    tables = {
        "tuned": {"tune": tune},
        "a": {"rows": {"Base": {}}},
        "b": {"rows": {"Same": {}, "Fast": {"train.lr": 0.1}}},
    }
    path = world.experiment(tmp_path_factory.mktemp("tuned") / "e.yaml", BASE, seeds=[1], tables=tables)
    return drive(Plan(load_experiment(path), world.store()))


@pytest.mark.slow
def test_compute_counts_stopped_trials(tuned):
    records = [*tuned.results.values(), *(tuned.store.paused(run.key) for run in tuned.with_status("paused"))]
    compute = json.loads(render(tuned, "json"))["compute"]
    [total], [stopped] = compute["total"], compute["stopped"]
    assert tuned.with_status("paused") and total["unit"] == "core"
    assert 3600 * total["hours"] == pytest.approx(sum(record["seconds"] for record in records))
    assert 0 < stopped["hours"] < compute["tuning"][0]["hours"] < total["hours"]
    assert f"{compute['trials']['pruned']} stopped early" in compute["statement"]


@pytest.mark.slow
def test_the_appendix_has_the_winners_values_marked_as_tuned(tuned):
    [table, *_], [state] = tuned.tables, tuned.search_states
    assert settings_by_line(table)["Shared"]["learning rate"] == f"{state.finalists[0].params['train.lr']:.4g}*"
    assert "what tuning gave" in as_latex_appendix(tuned)


@pytest.mark.slow
def test_the_runs_of_a_place_are_just_those_behind_its_score(tuned):
    frame = pd.DataFrame([place | tuned.metrics(run) for run, place in placed_runs(tuned)])
    means = frame.groupby(["table", "row", "column"])["a_auc"].mean()
    for table in tuned.tables:
        for r, c in table.places():
            assert means[table.name, table.rows[r].label, ""] == table.scores[r][c]["a_auc"].summary.mean
    assert set(frame["table"]) == {"tuned", "a", "b", "trials", "untuned"}
