"""A user's learner that hangs, or ends the process, holds up neither the command nor the other runs."""

import pytest

import clsweep
from clsweep.backends import stop, watchdog
from clsweep.store.results import Results
from tests.kit import ONLINE
from tests.sweep.commands import Command

pytestmark = pytest.mark.slow
LEARNER = """
import os, pathlib, sys, threading, time
from clsweep.learners.baselines.linear_probe import LinearProbe

class Mine(LinearProbe):
    def {hook}(self, *arguments):
        (marks := pathlib.Path(__file__).with_name("marks")).mkdir(exist_ok=True)
        {body}
        return super().{hook}(*arguments)
"""
HANGS = {
    "loss": "while True: pass",
    "begin_task": "threading.Event().wait()",
    "after_update": "time.sleep(1e6)",
    "parameters": "time.sleep(1e6)",
}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)


def experiment(world, folder, hook, body):
    (folder / "mine.py").write_text(LEARNER.format(hook=hook, body=body))
    rows = {"Mine": {"learner": "mine.py:Mine"}, "Mate": {"learner": "linear_probe"}}
    brief = {"train.updates": 1, "train.augment": "none", "dataset.train_per_class": 8, "resources.cpus_per_worker": 2}
    return world.experiment(folder / "sweep.yaml", ONLINE, brief, seeds=[1], tables={"both": {"rows": rows}})


def statuses(results):
    return {name.split()[0]: status for name, status in zip(results["name"], results["status"], strict=True)}


@pytest.mark.parametrize("hook", HANGS)
def test_the_budget_ends_a_hang_and_the_next_command_finishes_the_others(world, tmp_path, monkeypatch, capsys, hook):
    store = world.store()
    monkeypatch.setattr(watchdog, "SECONDS_BETWEEN_LOOKS", 0.05)
    monkeypatch.setattr(stop, "_MOST_GRACE", 1)
    monkeypatch.setattr(stop.Stop, "is_due", lambda _: (tmp_path / "marks").exists())  # as soon as it hangs
    sweep = clsweep.load_experiment(experiment(world, tmp_path, hook, HANGS[hook]), store=store.local_path())
    assert set(sweep.run(in_process=True)["status"]) == {"pending"}
    said = " ".join(capsys.readouterr().out.split())
    assert "(Mine, seed 1) is stuck" in said and f"in {hook}: {HANGS[hook]}" in said
    assert store.names("drivers") == []
    (tmp_path / "marks").rmdir()
    assert statuses(sweep.run(in_process=True, quiet=True)) == {"Mine": "pending", "Mate": "done"}


def test_with_no_budget_a_stuck_step_gives_way_once_and_is_then_waited_for(world, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(watchdog, "SECONDS_BETWEEN_LOOKS", 0.05)
    monkeypatch.setattr(watchdog, "SECONDS_UNTIL_STUCK", 1)
    store = world.store().local_path()
    until_the_mate_is_done = f"while not os.path.exists('{store}/results'): time.sleep(0.01)"
    file = experiment(world, tmp_path, "loss", until_the_mate_is_done)
    assert set(clsweep.load_experiment(file, store=store).run(in_process=True)["status"]) == {"done"}
    assert "trains alone after them" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("body", ["os._exit(0)", "sys.exit(0)", "raise SystemExit"])
def test_a_learner_that_exits_fails_alone(world, tmp_path, body):
    sweep = clsweep.load_experiment(experiment(world, tmp_path, "loss", body), store=world.store().local_path())
    assert statuses(sweep.run(in_process=True, quiet=True)) == {"Mine": "failed", "Mate": "done"}


def test_a_file_that_exits_as_it_is_imported_is_an_error(world, tmp_path):
    file = experiment(world, tmp_path, "loss", "pass")
    (tmp_path / "mine.py").write_text("import os\nos._exit(0)\n")
    with Command("run", file, "--in-process", "--store", tmp_path / "store") as command:
        assert command.wait() == 2
        assert "os._exit(0)" in command.output


def test_a_thread_that_never_ends_does_not_hold_the_command(world, tmp_path):
    file = experiment(world, tmp_path, "loss", "pass")
    with (tmp_path / "mine.py").open("a") as text:
        text.write("from clsweep.plugins import failures as exits\nexits.SECONDS_FOR_THREADS = 0.1\n")
        text.write("threading.Thread(target=threading.Event().wait).start()\nraise ValueError('wrong')\n")
    with Command("run", file, "--in-process", "--store", tmp_path / "store") as command:
        assert command.wait() == 2
        assert "ValueError: wrong" in command.output


@pytest.mark.servers
def test_on_ray_a_hang_is_named_and_the_command_stops(world, tmp_path):
    store = world.store()
    file = experiment(world, tmp_path, "loss", "threading.Event().wait()")
    spent = f"stop.Stop.is_due = lambda _: os.path.exists('{tmp_path}/marks'); stop._MOST_GRACE = 1"
    with (tmp_path / "mine.py").open("a") as text:  # the driver imports it too, and so learns when to stop
        text.write(f"from clsweep.backends import stop\n{spent}\n")
    with Command("run", file, "--store", store, "--max-hours", 1) as command:
        assert command.wait() == 3
        assert "(Mine, seed 1) is stuck" in command.output
    assert store.names("drivers") == []
    assert not Results(store).outcomes().failed
