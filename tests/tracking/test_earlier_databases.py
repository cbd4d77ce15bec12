"""What an earlier clsweep or an earlier MLflow wrote."""

import sqlite3
import tarfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from clsweep.cli.tracking import fill_mlflow
from clsweep.store.files import Store
from clsweep.tracking.location import connect
from clsweep.tracking.notes import NOTE, users_part
from tests.released.stores import unpack
from tests.tracking.kit import drive, rebuilt, runs_in

pytestmark = pytest.mark.slow
NAMES = ["table", "async"]


@pytest.fixture
def old(tmp_path):
    """With two of its sweeps, and the one that was cut short."""
    if tuple(map(int, version("mlflow").split(".")[:2])) < (3, 18):
        pytest.skip("MLflow 3.18 made its database")
    store = Store(unpack("a4b0bcc", tmp_path) / "store")
    for key in store.names("sweeps"):
        if store.read(f"sweeps/{key}/{store.names(f'sweeps/{key}')[0]}")["title"] not in (*NAMES, "unfinished_rounds"):
            store.remove(f"sweeps/{key}")
    return store


def test_its_runs_keep_their_ids_their_numbers_and_their_users_notes(old, tmp_path):
    client = connect(old, None)
    before = {name: runs_in(client, name) for name in NAMES}
    for run in (run for runs in before.values() for run in runs.values()):
        client.set_tag(run.info.run_id, "state", "checked")  # a name that clsweep has since taken
        if run.data.tags["clsweep.id"] != "sweep":
            client.set_tag(run.info.run_id, NOTE, "Mine.")

    fill_mlflow(old, None)
    drive(tmp_path / "async.yaml", old)

    for name in NAMES:
        after = runs_in(client, name)
        for key, run in before[name].items():
            assert (after[key].info.run_id, after[key].info.status) == (run.info.run_id, run.info.status)
            assert after[key].data.metrics == run.data.metrics
            assert after[key].data.tags["state - yours"] == "checked"
            assert users_part(after[key].data.tags[NOTE]) == ("" if key == "sweep" else "Mine.")
    assert [run.data.tags["state"] for run in after.values()].count("winner") == 1


def test_its_store_alone_gives_the_stopped_runs_and_says_which_sweep_was_cut_short(old):
    logged = {name: runs_in(connect(old, None), name) for name in NAMES}
    anew = rebuilt(old)
    for name in NAMES:
        assert {key: run["info"][1] for key, run in anew[name].items()} == {
            key: run.info.status for key, run in logged[name].items()
        }
    assert "KILLED" in {run.info.status for run in logged["async"].values()}
    assert anew["unfinished_rounds"]["sweep"]["info"][1] == "KILLED"
    assert not any("train.epochs" in run["params"] for run in anew["async"].values())


def test_a_database_of_an_older_mlflow_is_upgraded_with_a_copy_kept(store):
    """`mlflow-3.12.tar.xz` holds what MLflow 3.12.0's client made of one run with one tag."""
    with tarfile.open(Path(__file__).with_name("mlflow-3.12.tar.xz")) as archive:
        archive.extractall(store.local_path("mlflow"), filter="data")
    [run] = connect(store, None).search_runs(["0"])
    assert run.data.tags["verdict"] == "good"
    with closing(sqlite3.connect(store.local_path("mlflow/mlflow.db.before-upgrade"))) as kept:
        assert kept.execute("PRAGMA integrity_check").fetchone() == ("ok",)
