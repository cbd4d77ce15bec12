"""A sweep that stops early: its checkpoints, whether its job comes back, and what MLflow shows meanwhile."""

import io
from itertools import count
from types import SimpleNamespace

import pytest

from clsweep import ClsweepError, InputError
from clsweep.backends import stop
from clsweep.backends.stop import Reason
from clsweep.engine.checkpoints import Position, latest_checkpoint
from clsweep.engine.run_writer import RunWriter
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.report.model import Report
from clsweep.slurm import controller
from clsweep.slurm.submissions import Submissions
from clsweep.store.files import Store
from clsweep.sweep.driver import Driver, Options
from clsweep.sweep.requeue import Allocation
from clsweep.tracking.location import connect, local_folder
from clsweep.tracking.sync import StoreSync
from tests.kit import ONLINE, outcome


@pytest.fixture
def plan(world, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    tables = {"t": {"grid": {"learner.alpha": [0.1, 0.9]}}}
    return Plan(load_experiment(world.experiment(tmp_path / "e.yaml", ONLINE, seeds=[1], tables=tables)), world.store())


@pytest.fixture
def run(plan, monkeypatch):
    """On a clock by which a step takes an hour."""
    steps, is_due = [], RunWriter.checkpoint_is_due
    monkeypatch.setattr(RunWriter, "checkpoint_is_due", lambda *arguments: steps.append(1) or is_due(*arguments))
    monkeypatch.setattr(stop, "time", SimpleNamespace(monotonic=lambda: 3600 * len(steps)))

    def for_hours(hours):
        driver = Driver(plan, Options(in_process=True, max_hours=hours), plain_console(file=(said := io.StringIO())))
        driver.run()
        assert "A job stopped" not in said.getvalue()
        return driver.stopped_by

    return for_hours


@pytest.mark.slow
def test_a_budget_stops_a_sweep_at_a_checkpoint_from_which_it_ends_as_if_unbroken(world, plan, run, monkeypatch):
    assert run(3.5) is Reason.budget
    [position] = {latest_checkpoint(plan.store, each.key).position for each in plan.table_runs}
    assert Position() < position < Position(task=1)
    assert plan.store.names("failures") == plan.store.names("drivers") == []
    assert run(4.5) is Reason.budget
    assert not plan.store.exists("mlflow")

    with monkeypatch.context() as on_the_login_node:
        on_the_login_node.delenv("SLURM_JOB_ID")
        list((ui := StoreSync(plan.store, None)).update())
        client = connect(plan.store, None)

    def in_mlflow():
        runs = client.search_runs(["1"], "tags.learner = 'mvp'")
        return [
            (each.info.status, len(client.get_metric_history(each.info.run_id, "anytime_accuracy"))) for each in runs
        ]

    assert [(status, 0 < points < 4) for status, points in in_mlflow()] == [("KILLED", True)] * 2
    assert run(None) is None
    assert [outcome(plan.store, each.id) for each in plan.table_runs] == world.train(*plan.table_runs)
    monkeypatch.delenv("SLURM_JOB_ID")
    list(ui.update())
    assert in_mlflow() == [("FINISHED", 4)] * 2


@pytest.mark.parametrize("hours", [0, -1, float("nan")])
def test_a_budget_must_be_some_time(hours):
    with pytest.raises(InputError, match="above 0"):
        Options(max_hours=hours)


@pytest.mark.parametrize(
    ("reason", "trains", "state", "ending"),
    [
        (Reason.time_limit, True, "RUNNING", None),
        (Reason.time_limit, False, "RUNNING", "no progress"),
        (Reason.signal, False, "RUNNING", None),
        (Reason.signal, False, "COMPLETING", "Slurm has stopped it"),
        (Reason.budget, False, "RUNNING", "hours are spent"),
        (None, False, "RUNNING", "failed"),
    ],
)
def test_a_job_comes_back_only_when_that_helps(plan, run, monkeypatch, reason, trains, state, ending):
    requeued = []
    monkeypatch.setattr(controller, "job_state", lambda _: SimpleNamespace(state=state))
    monkeypatch.setattr(controller, "was_preempted", lambda _: False)
    monkeypatch.setattr(controller, "requeue", requeued.append)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    if reason is Reason.time_limit:
        run(1.5)  # an earlier allocation's checkpoint is no progress
    allocation = Allocation("7", plan, Options(), print)
    if trains:
        run(1.5)
    allocation.end(Report(plan), reason)
    [submission] = Submissions(plan.store, plan.experiment.title).all()
    assert requeued == ([] if ending else ["7"])
    assert ending in submission.ending if ending else submission.ending is None


def test_after_an_error_a_job_comes_back_if_it_had_got_anywhere(plan, run, monkeypatch):
    requeued, allocation = [], Allocation("7", plan, Options(), print)
    monkeypatch.setattr(controller, "job_state", lambda _: SimpleNamespace(state="RUNNING"))
    monkeypatch.setattr(controller, "requeue", requeued.append)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    allocation.fail(plan, ClsweepError("Ray has gone."))
    run(1.5)
    allocation.fail(plan, InputError("The file is wrong."))
    assert requeued == []
    allocation.fail(plan, ClsweepError("Ray has gone."))
    assert requeued == ["7"]


def test_fresh_and_the_budget_speak_of_the_whole_job(plan, monkeypatch):
    monkeypatch.setattr("clsweep.sweep.requeue.time", SimpleNamespace(monotonic=count(0, 3600).__next__))
    options = Options(fresh=True, max_hours=3)
    (first := Allocation("7", plan, options, print)).record(None)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert (first.options, Allocation("7", plan, options, print).options) == (options, Options(fresh=True, max_hours=2))


@pytest.mark.parametrize(
    ("mounts", "expected"),
    [
        ({}, "store"),
        ({"store-b": "nfs4", "cache": "nfs"}, "store"),
        ({"store": "lustre"}, "cache"),
        ({"store": "nfs4", "cache": "gpfs"}, "tmp"),
    ],
)
def test_sqlite_lies_on_a_disk_of_this_machine(tmp_path, monkeypatch, mounts, expected):
    table = [("/", "ext4"), *((str(tmp_path / name), kind) for name, own in mounts.items() for kind in ("autofs", own))]
    monkeypatch.setattr(
        "psutil.disk_partitions", lambda all: [SimpleNamespace(mountpoint=m, fstype=f) for m, f in table]
    )
    monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    (tmp_path / "tmp").mkdir()
    assert local_folder(Store(tmp_path / "store")).is_relative_to(tmp_path / expected)
