"""What the first release stored opens whole. `make_format1.py` made the archive, and noted what it then read."""

import json
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.cli.tracking import fill_mlflow
from clsweep.engine.checkpoints import Position
from clsweep.experiment.file import load_experiment
from clsweep.report.output import render
from clsweep.store.files import Store
from clsweep.store.sweeps import sweep_key, unpack_attachments
from tests.released.stores import assert_still_says, report_of, unpack

FINISHED = ["table", "search", "auto"]


@pytest.fixture
def untouched(tmp_path):
    return unpack("format1", tmp_path)


@pytest.fixture
def kept(untouched):
    """After the changelog's step for keeping runs: the files state the normalisation that was the default."""
    for path in (untouched / f"{name}.yaml" for name in [*FINISHED, "unfinished"]):
        experiment = json.loads(path.read_text())
        experiment["train"]["normalize"] = "dataset"
        if "tables" in experiment:
            experiment["tables"]["all"]["rows"]["DAP"]["train.normalize"] = "none"
        path.write_text(json.dumps(experiment))
    return untouched


@pytest.fixture
def expected(kept):
    return json.loads((kept / "expected.json").read_text())


@pytest.mark.parametrize("name", [*FINISHED, "unfinished"])
def test_its_runs_tables_trials_and_curves_read_as_they_did(kept, expected, name):
    assert_still_says(json.loads(render(report_of(kept, name), "json")), expected["reports"][name])
    experiment = clsweep.load_experiment(kept / f"{name}.yaml", store=kept / "store")
    assert experiment.curves().to_csv() == expected["curves"][name]


def test_where_a_default_has_changed_plan_says_so_and_the_old_runs_are_still_listed(untouched):
    store = untouched / "store"
    said = CliRunner().invoke(app, ["plan", str(untouched / "table.yaml"), "--store", str(store)]).output
    for old in ("dataset", "none"):
        assert f"train.normalize was {old} and is backbone" in " ".join(said.split())
    finished = json.loads((untouched / "expected.json").read_text())["logits"]
    assert set(clsweep.load_runs("status=done", store=store)["id"]) == set(finished)


@pytest.mark.slow
@pytest.mark.parametrize("format_name", ["table", "md", "csv", "latex", "html"])
def test_it_is_reported_in_every_format(kept, format_name):
    assert "Diverges" in render(report_of(kept, "table"), format_name)


def test_its_models_predict_as_they_did(kept, expected):
    own = {run["id"] for run in expected["reports"]["table"]["runs"] if run["name"].startswith("Own")}
    assert len(expected["logits"]) > len(own) > 0
    for run_id, logits in expected["logits"].items():
        learner = f"{kept}/own.py:Own" if run_id in own else None
        model = clsweep.load_model(run_id, store=kept / "store", learner=learner)
        assert model.logits([kept / "image.png"])[0].tolist() == pytest.approx(logits, abs=1e-4)


@pytest.mark.slow
def test_running_its_experiments_again_trains_nothing(kept, starts, no_figures):
    for name in FINISHED:
        results = clsweep.load_experiment(kept / f"{name}.yaml", store=kept / "store").run(in_process=True, quiet=True)
        assert "pending" not in set(results.status)
    assert starts == []


@pytest.mark.slow
def test_its_unfinished_run_goes_on_from_its_checkpoint(kept, expected, starts, no_figures):
    experiment = clsweep.load_experiment(kept / "unfinished.yaml", store=kept / "store")
    [result] = experiment.run(in_process=True, quiet=True).to_dict("records")
    assert starts == [Position(task=1)]
    assert {name: result[name] for name in expected["unfinished"]} == pytest.approx(expected["unfinished"])


def points_in_mlflow(store, run_ids):
    query = "SELECT t.value, m.key, m.step, m.value FROM metrics m JOIN tags t USING (run_uuid) WHERE t.key = ?"
    with closing(sqlite3.connect(store.local_path("mlflow/mlflow.db"))) as database:
        return sorted(point for point in database.execute(query, ["clsweep.id"]) if point[0] in run_ids)


@pytest.mark.slow
@pytest.mark.parametrize("is_lost", [False, True], ids=["kept", "rebuilt"])
def test_mlflow_ends_with_each_of_its_points_once(kept, expected, is_lost):
    store = Store(kept / "store")
    before = points_in_mlflow(store, expected["logits"])
    assert {run_id for run_id, *_ in before} == set(expected["logits"])
    if is_lost:
        store.remove("mlflow")
    fill_mlflow(store, None)
    assert points_in_mlflow(store, expected["logits"]) == before


def test_its_attached_reports_unpack(kept):
    unpack_attachments(Store(kept / "store"), sweep_key("search"), kept / "attached")
    assert load_experiment(kept / "attached/winner.yaml").tables


@pytest.mark.slow
def test_once_run_again_its_own_learner_is_found_after_a_new_comment_and_predicts_without_its_file(
    kept, expected, starts, no_figures
):
    own = [run["id"] for run in expected["reports"]["table"]["runs"] if run["name"].startswith("Own")]
    clsweep.load_experiment(kept / "table.yaml", store=kept / "store").run(in_process=True, quiet=True)
    text = (kept / "own.py").read_text()
    (kept / "own.py").write_text(f"# a remark\n{text}")
    assert set(own) < {run.id for run in report_of(kept, "table").runs}
    (kept / "own.py").write_text(f"{text}\nCHANGED = True\n")
    assert set(own).isdisjoint(run.id for run in report_of(kept, "table").runs)
    (kept / "own.py").unlink()
    logits = clsweep.load_model(own[0], store=kept / "store").logits([kept / "image.png"])
    assert logits[0].tolist() == pytest.approx(expected["logits"][own[0]], abs=1e-4)
    assert starts == []
