"""Whole commands without Ray."""

import io
import json
import shutil
import signal
import socket
import subprocess
import sys
import threading

import pytest
import torch

from clsweep.cli.arguments import open_plan
from clsweep.cli.tracking import fill_mlflow
from clsweep.engine.events import Ended, Progressed
from clsweep.engine.provenance import best_precision
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.learners.prompts.mvp import MVP
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.store.files import Store
from clsweep.sweep.display import Display
from clsweep.sweep.driver import Driver, Options
from clsweep.tracking.location import connect
from tests.kit import ONLINE
from tests.servers import free_port, wait_for
from tests.sweep.commands import GATED, Command, Gate, assert_mlflow_holds_each_run_once, outcomes

QUICK = {**ONLINE, "train.updates": 1}
OUTLINE = {"seeds": [1, 2], "resources": {"cpus_per_worker": 1}}
TABLES = {"parts": {"rows": {"Baseline": {"learner.mask": False}, "MVP": {}}}}


@pytest.fixture
def file(world, tmp_path):
    return world.experiment(tmp_path / "small.yaml", QUICK, tables=TABLES, **OUTLINE)


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda _, folder: (folder / "a.txt").touch())


def drive(file, store, *overrides, **options):
    console = plain_console(file=io.StringIO(), width=1000)
    driver = Driver(
        Plan(load_experiment(file, overrides=overrides), store), Options(in_process=True, **options), console
    )
    return driver.run(), console.file.getvalue()


@pytest.mark.parametrize("is_deterministic", [True, False])
def test_the_choice_of_kernels_reaches_the_engine(world, file, monkeypatch, is_deterministic):
    modes = set()
    monkeypatch.setattr(MVP, "end_task", lambda *_: modes.add(torch.are_deterministic_algorithms_enabled()))
    drive(file, world.store(), "seeds=[1]", f"resources.deterministic={is_deterministic}")
    assert modes == {is_deterministic}


def test_a_note_that_needs_the_datas_size_is_printed_once_it_is_prepared(file, store):
    _, printed = drive(file, store, "seeds=[1]", "train.eval_every=97")
    assert printed.count("will have no a_auc") == 1


def test_a_stored_search_that_cannot_be_scored_still_opens_but_does_not_train(world, tmp_path):
    search = {"space": {"train.lr": [0.1, 0.2]}}
    path, store = (
        world.experiment(tmp_path / "short.yaml", QUICK, {"train.eval_every": 500}, search=search),
        world.store(),
    )
    assert open_plan(path, None, None, str(store.local_path()), None).experiment.search is not None
    with pytest.raises(InputError, match="a_auc"):
        open_plan(path, None, None, str(store.local_path()), None, will_train=True)
    with pytest.raises(InputError, match="a_auc"):
        drive(path, store)


@pytest.mark.slow
def test_from_an_empty_store_to_mlflow_and_then_from_the_store_alone(world, tmp_path):
    sources = {"dataset.source": tmp_path / "images", "backbone.name": tmp_path / "vit"}
    for copy in sources.values():
        shutil.copytree(world.folder / copy.name, copy)
    settings = {"train.precision": "auto", **{key: str(path) for key, path in sources.items()}}
    file = world.experiment(tmp_path / "small.yaml", QUICK, settings, tables=TABLES, **OUTLINE)
    store = Store(tmp_path / "my störe 100%")
    assert {run.id for run in Plan(load_experiment(file), store).table_runs} == {None}

    report, _ = drive(file, store)

    for copy in sources.values():
        shutil.rmtree(copy)
    assert_mlflow_holds_each_run_once(client := connect(store, None), "small", outcomes(file, store))
    [logged] = client.search_runs(["1"], "tags.row = 'MVP' and tags.seed = '2'")
    assert logged.info.run_name == "MVP · seed 2"
    assert logged.data.params["learner.gamma"] == "2.0"
    assert logged.data.tags["precision"] == report.runs[0].train.precision != "auto"
    assert {"torch", "hardware", "data_fingerprint", "weights_fingerprint"} <= set(logged.data.tags)


@pytest.mark.slow
def test_equal_runs_are_trained_once_unless_fresh(world, file):
    drive(file, store := world.store())
    first, names = outcomes(file, store), store.names("models")
    assert "Training" not in drive(file, store, "name=another", "resources.cohort_size=1")[1]
    assert "Training: 2 runs" in drive(file, store, "seeds=[1, 2, 3]")[1]
    assert "Training: 4 runs" in drive(file, store, fresh=True)[1]
    assert outcomes(file, store) == first
    assert len(store.names("models")) == 6
    assert not set(names) & set(store.names("models"))
    assert len(connect(store, None).search_runs(["1"])) == 1 + 6


@pytest.mark.slow
def test_a_dead_mlflow_costs_no_training_and_sync_fills_it_in_once(world, file):
    report, said = drive(file, store := world.store(), mlflow=f"http://127.0.0.1:{free_port()}")
    assert report.is_complete
    assert "`clsweep sync` fills it in" in said
    for _ in range(2):
        fill_mlflow(store, None)
    assert_mlflow_holds_each_run_once(client := connect(store, None), "small", outcomes(file, store))
    [parent] = client.search_runs(["1"], "tags.`clsweep.id` = 'sweep'")
    assert [artifact.path for artifact in client.list_artifacts(parent.info.run_id)] == ["a.txt"]


def test_a_figure_that_cannot_be_drawn_costs_no_result(world, file, monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: 1 / 0)
    report, said = drive(file, world.store(), "seeds=1")
    assert report.is_complete
    assert "could not be made" in said


def test_an_mlflow_that_never_answers_delays_no_training(world, file, monkeypatch):
    monkeypatch.setattr("clsweep.tracking.tracker._SECONDS_FOR_A_SERVER", 0)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "10000")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        report, said = drive(file, world.store(), mlflow=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "mlflow" in [thread.name for thread in threading.enumerate()]
    assert report.is_complete
    assert "slow to answer" in said


@pytest.mark.slow
def test_a_failed_run_exits_1_and_shows_as_failed(world, tmp_path):
    tables = {"rates": {"grid": {"train.lr": [0.005, 1e37]}}}
    arguments = world.experiment(tmp_path / "wild.yaml", QUICK, tables=tables, seeds=1), "--store", world.store()
    with Command("run", *arguments, "--in-process") as command:
        assert command.wait() == 1
        assert "lr=1e+37 · seed 1: diverged" in command.output
    with Command("report", *arguments, "--format", "json") as command:
        assert command.wait() == 0
        assert [run["status"] for run in json.loads(command.output)["runs"]] == ["done", "failed"]


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_without_a_gpu_or_a_profile_the_first_line_names_the_profiles(world, tmp_path):
    file = world.experiment(tmp_path / "large.yaml", QUICK, seeds=1, profiles={"demo": {}, "cpu": {}})
    with Command("run", file, "--store", world.store(), "--in-process") as command:
        first = wait_for(lambda: command.output.partition("\n")[0], "the first line")
    assert "no GPU here" in first
    assert "--profile demo or --profile cpu" in first


@pytest.mark.slow
def test_ctrl_c_exits_130_and_two_commands_then_share_the_sweep_with_no_run_trained_twice(world, tmp_path):
    gate, store = Gate(tmp_path / "gate", 2, 6), world.store()
    outline = {
        "seeds": 1,
        "resources": {"cpus_per_worker": 1, "checkpoint_seconds": 0, "cohort_size": 1},
        "tables": TABLES,
    }
    file = world.experiment(tmp_path / "small.yaml", QUICK, {"learner.name": GATED}, **outline)
    arguments = "run", file, "--store", store, "--in-process", "--set", f"learner.gate={gate.folder}"
    with Command(*arguments) as command:
        gate.reached(2, command)
        command.process.send_signal(signal.SIGINT)
        assert command.wait() == 130
        assert "Traceback" not in command.output
        gate.open(2)
    with Command(*arguments) as first, Command(*arguments) as second:
        while len({pid for update, pid in gate.log() if update == 6}) < 2:
            gate.reached(6, first), gate.reached(6, second)
        gate.open(6)
        assert (first.wait(), second.wait()) == (0, 0)
    results = outcomes(file, store)
    made = [update for update, _ in gate.log()]
    assert len(made) == 2 * max(made) + 1  # Ctrl-C cost the update that it struck
    assert list(results.values()) == world.train(*Plan(load_experiment(file), store).table_runs)
    assert len(store.names("models")) == len(store.names("histories")) == 2
    fill_mlflow(store, None)
    assert_mlflow_holds_each_run_once(connect(store, None), "small", results)


@pytest.mark.slow
def test_an_s3_outage_is_a_clear_error(file):
    options = f"endpoint_url=http://127.0.0.1:{free_port()}", "secret=hunter2", "key=a"
    arguments = [f"--storage-option={option}" for option in options]
    with Command("run", file, "--store", "s3://bucket/sweeps", *arguments, AWS_MAX_ATTEMPTS="1") as command:
        assert command.wait() == 1
        assert command.output.startswith("Error: Cannot read s3://bucket/sweeps/")
        assert len(command.output.splitlines()) == 1
        assert "hunter2" not in command.output


def test_a_log_gets_plain_lines_with_an_eta_that_ignores_resumed_work(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr("clsweep.sweep.display.time", type("Clock", (), {"monotonic": staticmethod(lambda: now[0])}))
    display = Display(plain_console(file=io.StringIO(), width=1000))
    display.begin("Training", {"a": 1.0, "b": 1.0})
    for seconds, event in [(1, Progressed(("a", "b"), 0.5)), (60, Progressed(("a", "b"), 0.6)), (1, Ended("a", "[x]"))]:
        now[0] += seconds
        display.observe(event, str.upper)
    assert display.console.file.getvalue().splitlines() == [
        "Training: 2 runs, starting",
        "Training: 60%, 0 of 2 runs done, ETA 0:04:00",
        "A failed: [x]",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["plan", "status", "report"])
def test_a_log_that_can_hold_only_ascii_is_no_error(world, file, command):
    with Command(command, file, "--store", world.store(), PYTHONIOENCODING="ascii") as process:
        assert process.wait() == 0
        assert "pending" in process.output


@pytest.mark.parametrize("key", ["dataset.source", "backbone.name"])
def test_a_source_that_cannot_be_prepared_leaves_nothing_in_mlflow(file, store, tmp_path, key):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty"):
        drive(file, store, f"{key}={tmp_path / 'empty'}")
    assert not store.names("mlflow")


def test_rays_driver_finds_the_cpus_precision_as_the_engine_does_but_without_torch():
    asking = (
        "from clsweep.backends.ray.backend import _best_precision as best; print(best(False), 'torch' in sys.modules)"
    )
    answer = subprocess.run([sys.executable, "-c", f"import sys; {asking}"], capture_output=True, text=True, check=True)
    assert answer.stdout.split() == [best_precision(torch.device("cpu")), "False"]
