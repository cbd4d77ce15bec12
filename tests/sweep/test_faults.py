"""A private Ray, and real signals."""

import ipaddress
import signal
from collections import Counter

import psutil
import pytest

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.tracking.location import connect
from tests.kit import ONLINE, outcome
from tests.servers import wait_for
from tests.sweep.commands import GATED, Command, Gate, assert_mlflow_holds_each_run_once, outcomes

pytestmark = pytest.mark.servers
SETTINGS = {**ONLINE, "learner.name": GATED, "train.updates": 1, "train.buffer": 10}
RESOURCES = {"cpus_per_worker": 1, "checkpoint_seconds": 0}


def unbroken(world, file, *overrides):
    store = world.store()
    with Command("run", file, "--store", store, "--in-process", "--set", "learner.gate=null", *overrides) as command:
        assert command.wait() == 0
    return outcomes(file, store)


def assert_only_loopback(command):
    for process in command.processes():
        for connection in process.net_connections() if process.is_running() else []:
            if connection.raddr:
                address = ipaddress.ip_address(connection.raddr.ip)
                assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, (process, connection)


def kill_a_worker_a_trial_and_the_driver(command, gate):
    gate.reached(2, command).kill()
    gate.open(2)
    gate.reached(5, command)
    assert_only_loopback(command)
    for trial in command.processes("ray::JobTrial"):
        trial.kill()
    wait_for(lambda: command.output.count("A job stopped") >= 2, "the trial's death to be noticed")
    gate.open(5)
    assert "(raylet)" not in command.output
    worker = gate.reached(7, command)
    command.process.kill()
    assert not psutil.wait_procs([worker], timeout=60)[1], "training went on without its driver"
    wait_for(lambda: not command.processes(), "Ray's processes to end", 30)
    gate.open(7)


def test_a_sweep_survives_kills_and_signals_bit_for_bit(world, tmp_path):
    gate, quick, store = Gate(tmp_path / "gate", 2, 5, 7, 10), Gate(tmp_path / "quick"), world.store()
    rows = {"quick": {"learner.gate": str(quick.folder), "train.batch_size": 48}, "held": {}}
    settings = SETTINGS | {"learner.gate": str(gate.folder)}
    outline = {"seeds": 1, "resources": RESOURCES | {"cohort_size": 1}, "tables": {"both": {"rows": rows}}}
    file = world.experiment(tmp_path / "sweep.yaml", settings, **outline)
    arguments = "run", file, "--store", store

    with Command(*arguments) as command:
        wait_for(lambda: store.names("results") or command.process.poll(), "the quick run")
        finished = quick.log()
        kill_a_worker_a_trial_and_the_driver(command, gate)
    with Command("status", *arguments[1:]) as command:
        assert command.wait() == 0
        assert "1 done, 0 failed, 1 pending" in command.output
        assert "held · seed 1: in task" in command.output
    with Command(*arguments) as command:
        gate.reached(10, command)
        command.process.send_signal(signal.SIGTERM)
        assert command.wait() == 130
        assert command.processes() == []
        assert "Traceback" not in command.output
        gate.open(10)
    with Command(*arguments) as command:
        assert command.wait() == 0
        assert command.processes() == []
        assert "ray" not in command.output.lower()
        table = command.output[command.output.index("\nboth\n") :]
    with Command(*arguments, PYTHONPROFILEIMPORTTIME="1") as command:
        assert command.wait() == 0
        lines = command.output.splitlines(keepends=True)
        assert not [line for line in lines if line.endswith(" ray\n")]
        assert "".join(line for line in lines if not line.startswith("import time")).endswith(table)

    results = outcomes(file, store)
    assert results == unbroken(world, file)
    assert quick.log() == finished
    made = [update for update, _ in gate.log()]
    assert len(made) <= max(made) + 5  # each fault cost the update that it struck, and no more
    assert store.names("checkpoints") == []
    assert_mlflow_holds_each_run_once(connect(store, None), "sweep", results)


def test_an_asynchronous_search_outlives_a_worker_on_two_slots(world, tmp_path):
    gate, store = Gate(tmp_path / "gate", 7), world.store()
    search = {"schedule": "async", "space": {"train.lr": {"low": 1e-3, "high": 0.1}}, "trials": 6, "batch": 3}
    outline = {
        "seeds": [1],
        "resources": RESOURCES,
        "search": search | {"validation": 0.2, "finalists": 1, "final_seeds": 1},
    }
    file = world.experiment(tmp_path / "search.yaml", SETTINGS, {"learner.gate": str(gate.folder)}, **outline)

    with Command("run", file, "--store", store) as command:
        gate.reached(7, command).kill()
        gate.open(7)
        assert command.wait() == 0

    report = Report(Plan(load_experiment(file), store))
    assert Counter(trial.state for trial in report.search_state.trials).keys() == {"complete", "pruned"}
    done = report.with_status("done")
    assert [outcome(store, run.id) for run in done] == world.train(*done)
