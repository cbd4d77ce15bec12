"""What MLflow says of a sweep is what happened to it."""

import fcntl
import shlex
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mlflow.entities import Metric
from sqlalchemy import Engine, event

from clsweep.cli.tracking import fill_mlflow
from clsweep.errors import ClsweepError, InputError
from clsweep.history import Evaluation, History
from clsweep.learners.prompts.mvp import MVP
from clsweep.store.commands import curve_of
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.tracking import location, tracker
from clsweep.tracking.location import connect, tracking_uri
from clsweep.tracking.notes import NOTE, joined, users_part
from clsweep.tracking.sync import StoreSync
from clsweep.tracking.view import Point, _accepted, _points
from clsweep.tracking.writer import MlflowWriter
from tests.store.lab import command
from tests.tracking.kit import at_each_event, drive, experiment, interrupt, killed, rebuilt, runs_in, shown


@pytest.fixture
def file(world, tmp_path):
    return experiment(world, tmp_path / "small.yaml")


@pytest.fixture
def store(world):
    return world.store()


def statuses(store):
    runs = runs_in(connect(store, None), "small")
    return runs.pop("sweep").info.status, sorted(run.info.status for run in runs.values())


def attached_table(store, name="small"):
    client = connect(store, None)
    return Path(client.download_artifacts(runs_in(client, name)["sweep"].info.run_id, "tables.md"))


def test_a_failed_sweep_stays_failed_and_no_longer(world, tmp_path, store):
    drive(experiment(world, tmp_path / "small.yaml", {"tables": {"t": {"grid": {"train.lr": [0.01, 1e37]}}}}), store)
    live = shown(store)
    assert statuses(store) == ("FAILED", ["FAILED", "FINISHED"])
    fill_mlflow(store, None)
    assert shown(store) == live == rebuilt(store)
    assert any("diverged" in run["tags"].get("failure", "") for run in live["small"].values())


def test_another_command_may_be_first_to_any_row_that_the_lock_does_not_cover(file, store):
    def insert_it_first(connection, cursor, statement, parameters, *_):
        if not statement.startswith("INSERT") or cursor.connection.in_transaction:
            return
        with store.local_path("mlflow/mlflow.db.lock").open() as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with closing(sqlite3.connect(store.local_path("mlflow/mlflow.db"), isolation_level=None)) as rival:
                lost.append(rival.execute(statement, parameters).rowcount)

    drive(file, store)
    live, lost = shown(store), []
    event.listen(Engine, "before_cursor_execute", insert_it_first)
    try:
        assert rebuilt(store) == live
    finally:
        event.remove(Engine, "before_cursor_execute", insert_it_first)
    assert lost


def test_a_note_that_is_written_during_a_sync_is_kept(file, store):
    def write_a_note(_):
        client = connect(store, None)
        client.set_experiment_tag(client.get_experiment_by_name("small").experiment_id, NOTE, "mine")
        return True

    drive(file, store)
    store.remove("mlflow")
    list(StoreSync(store, None).update(write_a_note))
    assert users_part(connect(store, None).get_experiment_by_name("small").tags[NOTE]) == "mine"


def test_a_url_in_an_error_is_kept_without_its_secrets(file, store, monkeypatch):
    def fail(*_):
        raise ValueError("403 for https://ann:hunter2@example.org/x?signature=hunter2")

    monkeypatch.setattr(MVP, "loss", fail)
    drive(file, store)
    assert "403 for https://example.org/x" in str(shown(store))
    assert not [path for path in store.local_path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize(
    "assignment",
    [
        "dataset.source=https://LOGINh/a.zipQUERY",
        'dataset.source="https://LOGINh/a.zipQUERY"',
        "dataset={source: s3://b/a.csv, root: https://LOGINh/a.zipQUERY, side: 16}",
        "dataset={source: 'https://h/a.csvQUERY', root: 'https://LOGINh/a.zip'}",
        'dataset={"source":"https://h/a.csv","root":"https://LOGINh/a.zipQUERY"}',
    ],
)
def test_a_command_loses_its_secrets_and_nothing_else(assignment):
    given = assignment.replace("LOGIN", "ann:hunter2@").replace("QUERY", "?signature=hunter2")
    assert tracker._redacted(given) == assignment.replace("LOGIN", "").replace("QUERY", "")


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_run_that_was_cut_short_shows_so_until_it_trains_again(file, store, is_killed):
    with interrupt(at=3), killed() if is_killed else interrupt(at=0):
        drive(file, store)
    fill_mlflow(store, None)
    assert statuses(store) == ("KILLED", ["KILLED"] * 2)
    seen = []

    def look_in(_, number):
        if number == 2:
            list(StoreSync(store, None).update())
            seen.append(statuses(store))

    with at_each_event(look_in):
        drive(file, store)
    assert seen == [("RUNNING", ["RUNNING"] * 2)]
    assert statuses(store) == ("FINISHED", ["FINISHED"] * 2)


def test_a_large_sweep_that_is_found_done_shows_its_table_and_draws_nothing(file, store, monkeypatch):
    drive(file, store)
    monkeypatch.setattr(tracker, "_RUNS_QUICK_TO_DRAW", 1)
    drive(file, store, "name=another")
    assert "| MVP" in runs_in(connect(store, None), "another")["sweep"].data.tags[NOTE]
    assert len(store.names("reports")) == 1


def test_a_finished_sweep_run_again_writes_only_its_own_run_and_adds_no_time(file, store, monkeypatch):
    drive(file, store)
    before, written, write = shown(store), set(), MlflowWriter.write
    monkeypatch.setattr(MlflowWriter, "versions", lambda _: pytest.fail("it listed the runs"))
    monkeypatch.setattr(MlflowWriter, "write", lambda own, run, *rest: written.add(run.key) or write(own, run, *rest))
    assert "behind" not in drive(file, store)
    assert written == {"sweep"}
    assert shown(store) == before


@pytest.mark.slow
def test_a_backlog_does_not_hold_up_the_end_of_a_command(file, store, monkeypatch):
    drive(file, store, "seeds=[1, 2]")
    store.remove("mlflow")
    monkeypatch.setattr(
        tracker.Tracker, "_keep_syncing", lambda own: own._is_over.wait() and own._sync_at_the_end(None)
    )
    monkeypatch.setattr(tracker, "_RUNS_AT_THE_END", 2)
    monkeypatch.setattr(tracker, "_SECONDS_AT_THE_END", 0)
    assert "MLflow is behind the store (by 3 runs)" in drive(file, store, "seeds=[1, 2]")
    assert statuses(store) == ("FINISHED", ["FINISHED"])
    fill_mlflow(store, None)
    assert statuses(store) == ("FINISHED", ["FINISHED"] * 4)


@pytest.mark.slow
def test_after_set_the_names_differ_and_the_table_is_the_last_commands(file, store):
    drive(file, store)
    first = attached_table(store).read_text()
    drive(file, store, "train.lr=0.05")
    runs = runs_in(connect(store, None), "small")
    latest = {run.info.run_name: run.data.tags["latest"] for run in runs.values() if run.data.tags.get("row") == "MVP"}
    assert latest == {"MVP · seed 1 (train.lr=0.005)": "false", "MVP · seed 1 (train.lr=0.05)": "true"}
    assert "--set train.lr=0.05" in runs["sweep"].data.tags[NOTE]
    assert attached_table(store).read_text() != first
    drive(file, store)  # which trains nothing
    assert attached_table(store).read_text() == first
    [row] = [line for line in first.splitlines() if line.startswith("| MVP")]
    assert row in runs_in(connect(store, None), "small")["sweep"].data.tags[NOTE]
    assert len(store.names("reports")) == 1


@pytest.mark.slow
def test_files_of_one_name_are_two_sweeps_and_a_file_that_moves_is_one(world, tmp_path, store, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ann")
    drive(experiment(world, tmp_path / "a/config.yaml"), store)
    drive(experiment(world, tmp_path / "b/config.yaml"), store)
    drive(experiment(world, tmp_path / "b/config.yaml", {}, {"train.lr": 0.1}), store)
    drive((tmp_path / "a").rename(tmp_path / "c") / "config.yaml", store)
    assert {name: len(runs) for name, runs in shown(store).items()} == {"config": 3, "config (ann, b)": 4}


@pytest.mark.slow
@pytest.mark.parametrize("change", ["fresh", "moved", "copied"])
def test_what_a_user_wrote_outlasts_a_runs_replacement(file, store, tmp_path, change):
    drive(file, store)
    client = connect(store, None)
    for key, run in (before := runs_in(client, "small")).items():
        client.set_tag(run.info.run_id, NOTE, f"Look at {key}.\r\n{run.data.tags[NOTE]}")
        client.set_tag(run.info.run_id, "verdict", key)
        client.update_run(run.info.run_id, name=f"my {key}")
        client.log_text(run.info.run_id, key, "mine.txt")
    own = client.create_run(before["sweep"].info.experiment_id, run_name="by hand").info.run_id
    former, target = store.local_path(), tmp_path / "my störe 100%"
    if change != "fresh":
        store = Store((shutil.move if change == "moved" else shutil.copytree)(former, target))
    files = sorted(former.rglob("*"))

    drive(file, store, fresh=True)

    client = connect(store, None)
    for key, run in (after := runs_in(client, "small")).items():
        assert (users_part(run.data.tags[NOTE]), run.data.tags["verdict"]) == (f"Look at {key}.", key)
        assert run.info.run_name == f"my {key}"
        assert Path(client.download_artifacts(run.info.run_id, "mine.txt")).read_text() == key
        assert key == "sweep" or run.data.tags["clsweep.outcome"] == Results(store).result(key)["artifacts"]
    assert after.keys() == before.keys()
    assert client.get_run(own).info.lifecycle_stage == "active"
    assert store.exists(f"mlflow/artifacts/{after['sweep'].info.run_id}/artifacts/tables.md")
    assert change == "fresh" or sorted(former.rglob("*")) == files


def test_sync_undoes_deletions_and_drops_what_the_store_has_lost(file, store):
    drive(file, store)
    client, live = connect(store, None), shown(store)
    first, second = (run for key, run in runs_in(client, "small").items() if key != "sweep")
    client.delete_run(first.info.run_id)
    client.set_terminated(second.info.run_id, "FAILED")
    fill_mlflow(store, None)
    assert shown(store) == live
    client.delete_experiment(first.info.experiment_id)
    fill_mlflow(store, None)
    assert shown(store) == live
    store.remove(f"results/{first.data.tags['clsweep.id']}.json")
    fill_mlflow(store, None)
    assert statuses(store)[1].count("FINISHED") == 1


def test_a_runs_page_has_its_data_its_live_settings_and_the_commands_that_repeat_it(file, store, tmp_path, monkeypatch):
    drive(file, store, "learner.gsf=false")
    runs = runs_in(connect(store, None), "small")
    [(key, run)] = [(key, run) for key, run in runs.items() if run.data.tags.get("row") == "MVP"]
    [data] = run.inputs.dataset_inputs
    assert (data.dataset.name, data.dataset.digest) == ("images", run.data.tags["data_fingerprint"])
    assert "train.lr" in run.data.params
    assert not {"learner.gamma", "train.epochs"} & run.data.params.keys()

    assert f"Settings of run {key}" in command("show", run.info.run_id, "--store", store)
    for wrong, cause in [(runs["sweep"].info.run_id, "whole sweep"), ("f" * 32, "has no run")]:
        with pytest.raises(InputError, match=cause):
            command("show", wrong, "--store", store)

    monkeypatch.chdir(tmp_path)
    show, again = (shlex.split(line)[1:] for line in run.data.tags[NOTE].splitlines() if line.startswith("    "))
    command(*show)
    drive(again[1], anew := Store(again[3]))
    assert Results(anew).result(key)["metrics"] == Results(store).result(key)["metrics"]


def test_names_that_mlflow_refuses_are_logged_under_others(file, store, monkeypatch):
    names = ["acc@1", "acc_1", "loss/", "a//b", "../up", ".", "", "x" * 300, "größe [cm]"]
    monkeypatch.setattr(MVP, "notes", lambda _: {name: 1000 + place for place, name in enumerate(names)})
    assert "behind" not in drive(file, store)
    for key, run in runs_in(connect(store, None), "small").items():
        assert key == "sweep" or set(range(1000, 1000 + len(names))) <= set(run.data.metrics.values())


def test_each_domain_has_a_curve_whatever_its_name():
    end = Evaluation(8, 0, True, [1], None, 0, by_domain={"a/b (c)": [1]})
    history = History(True, [0], [2], [[8]], [end], domains=["a/b (c)"], domain_totals={"a/b (c)": [2]})
    assert Point("accuracy.a/b _c_", 50, 0, 8) in _accepted(_points(curve_of(history)))


@pytest.mark.slow
@given(st.lists(st.text("a/. @-_é\n", max_size=6) | st.text(), unique=True, max_size=6))
@example(["a" * 239 + "/b", "a" * 238 + "/.b", "/" * 240, "a" * 240, "a" * 241])
def test_mlflow_takes_any_metric_and_keeps_them_apart(tmp_path_factory, names):
    client = connect(Store(tmp_path_factory.getbasetemp() / "names"), None)
    run_id = client.create_run("0").info.run_id
    client.log_batch(run_id, [Metric(*point) for point in _accepted([Point(name, 1, 0, 0) for name in names])])
    assert len(client.get_run(run_id).data.metrics) == len(names)


@given(st.text(), st.text(), st.text("ab|\n ", max_size=30).map(lambda text: 1000 * text))
def test_a_description_keeps_the_users_part_and_fits(before, after, ours):
    note = f"{before}\n{joined('', ours)}\n{after}"
    users = users_part(note)
    assert users.split() == [*before.split(), *after.split()]
    assert users_part(again := joined(users, ours + "b")).split() == users.split()
    assert len(again) <= 8000


def test_an_edit_inside_our_part_of_a_description_is_kept():
    assert "mine" in users_part(joined("", "one two").replace("one", "one mine"))


def test_a_host_and_port_name_a_server_and_other_words_are_refused(file, store):
    assert tracking_uri("gpu-3.lab:5000") == "http://gpu-3.lab:5000"
    for wrong in ("mlruns", "/a/folder", "gpu-3"):
        with pytest.raises(InputError, match="http://HOST:PORT"):
            drive(file, store, mlflow=wrong)
    assert not store.names("results")


@pytest.mark.slow
def test_a_damaged_database_is_named_and_left_as_it_is(tmp_path):
    (tmp_path / "mlflow.db").write_bytes(content := b"no database" * 500)
    with pytest.raises(ClsweepError, match=r"mlflow\.db is damaged.*move the file away"):
        location.database_in(tmp_path)
    assert (tmp_path / "mlflow.db").read_bytes() == content
