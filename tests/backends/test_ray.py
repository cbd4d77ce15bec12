"""Ray Tune and Ray Train, in the private Ray of a real command."""

import re

import pytest
import torch

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from tests.kit import ONLINE, outcome
from tests.servers import wait_for
from tests.sweep.commands import GATED, Command, Gate

pytestmark = pytest.mark.servers
BRIEF = {"train.updates": 1, "train.augment": "none", "dataset.train_per_class": 8}
TWO_WORKERS = {"workers": 2, "cpus_per_worker": 1, "checkpoint_seconds": 0}
LEARNER = """
import os
import torch
from clsweep.learners.baselines.linear_probe import LinearProbe

class Mine(LinearProbe):
    def begin_task(self, *arguments):
        {body}
        return super().begin_task(*arguments)
"""
#: A worker imports the learner's file before its first collective.
BROKEN_NETWORK = """
def fail(*_):
    raise RuntimeError("NCCL error: no socket interface found")

torch.distributed.all_reduce = fail
"""


def own_learner(folder, body, more=""):
    (folder / "mine.py").write_text(LEARNER.format(body=body) + more)
    return {"learner.name": "mine.py:Mine"}


def kill_the_trial(command):
    [trial] = command.processes("ray::JobTrial")
    trial.kill()


def report_of(file, store):
    return Report(Plan(load_experiment(file), store))


@pytest.mark.smoke
def test_jobs_share_an_actor_print_to_the_user_and_train_as_the_engine_does(world, tmp_path):
    learner, store = own_learner(tmp_path, "print('in process', os.getpid())"), world.store()
    resources = {"cpus_per_worker": 1, "cohort_size": 1}
    file = world.experiment(tmp_path / "table.yaml", ONLINE, BRIEF, learner, seeds=[1, 2, 3, 4], resources=resources)
    with Command("run", file, "--store", store) as command:
        assert command.wait() == 0
        slots = int(re.search(r"Jobs run (\d+) at a time", command.output)[1])
        assert 0 < len(set(re.findall(r"in process (\d+)", command.output))) <= slots
        assert "Traceback" not in command.output and "Warning" not in command.output
        assert command.processes() == []
    runs = report_of(file, store).runs
    assert [outcome(store, run.id) for run in runs] == world.train(*runs)


def test_a_search_on_two_workers_outlives_trials_that_are_killed_as_they_start_and_as_they_train(world, tmp_path):
    """Were the workers' placement group left behind, the next attempt would wait for its CPUs for ever."""
    gate, store = Gate(tmp_path / "gate", 2), world.store()
    search = {"space": {"train.lr": [0.01, 0.1]}, "trials": 2, "halving": 1, "finalists": 1, "final_seeds": 1}
    settings = {"learner.name": GATED, "learner.gate": str(gate.folder), "train.updates": 1}
    outline = {"seeds": [1], "resources": TWO_WORKERS, "search": search | {"validation": 0.2}}
    file = world.experiment(tmp_path / "search.yaml", ONLINE, settings, **outline)

    with Command("run", file, "--store", store) as command:
        wait_for(lambda: command.processes("ray::RayTrainWorker") or command.process.poll(), "Ray Train's workers")
        kill_the_trial(command)
        worker = gate.reached(2, command)
        kill_the_trial(command)
        wait_for(lambda: not worker.is_running(), "the trial's workers to end", 120)
        gate.open(2)
        assert command.wait() == 0

    report = report_of(file, store)
    assert report.is_complete
    for run, alone in zip(done := report.with_status("done"), world.train(*done), strict=True):
        assert report.results[run.id]["provenance"]["workers"] == 2
        weights = outcome(store, run.id).tensors["head.weight"]
        torch.testing.assert_close(weights, alone.tensors["head.weight"], atol=1e-3, rtol=0)


def test_a_collective_that_cannot_connect_is_told_with_its_own_error(world, tmp_path):
    learner, store = own_learner(tmp_path, "pass", BROKEN_NETWORK), world.store()
    file = world.experiment(tmp_path / "e.yaml", ONLINE, BRIEF, learner, seeds=[1], resources=TWO_WORKERS)
    with Command("run", file, "--store", store) as command:
        wait_for(lambda: "did not start" in command.output or command.process.poll() is not None, "the first failure")
        assert "A worker did not start: WorkerLost: NCCL error: no socket interface found" in command.output
    assert store.names("failures") == []
