"""A print, a breakpoint and a traceback, as the manual describes them."""

import io
import os
import pty
import re
import select
import subprocess
import sys
from bdb import BdbQuit
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from clsweep.backends.ray.session import mute
from clsweep.cli import app
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.errors import InputError
from clsweep.store.results import Results
from tests.examples import example, saved
from tests.kit import ONLINE

QUICK = ONLINE | {"train.updates": 1, "train.augment": "none"}


def with_line(folder, line):
    text = example("spread.py").replace("        self.log(", f"        {line}\n        self.log(")
    return {"learner.name": saved(folder, "spread.py", text)}


def failed(world, keys, *seeds):
    train_runs(runs := [world.run(QUICK, keys, seed=seed) for seed in seeds], RunWriter(store := world.store()))
    return store, runs


def show(store, run_id):
    return CliRunner().invoke(app, ["show", run_id, "--store", str(store)], catch_exceptions=False).output


def test_show_prints_the_whole_traceback_as_text(world, tmp_path):
    store, [run] = failed(world, with_line(tmp_path, r"raise ValueError('[bold]one\ntwo\x1b[2J') from KeyError(7)"), 1)
    shown = show(store, run.id[:6])
    assert re.search(r'(?s)KeyError: 7\n.*\nTraceback.*spread\.py", line \d+, in loss\n +raise ValueError', shown)
    assert shown.endswith("ValueError: [bold]one\ntwo\\x1b[2J\n")
    Results(store).fail(run.to_record() | {"id": run.id[:6] + "x"}, "diverged", permanent=True)
    with pytest.raises(InputError, match="2 runs' ids begin with"):
        show(store, run.id[:6])


@pytest.mark.parametrize("line", ["breakpoint()", "import pdb; pdb.Pdb(readrc=False).set_trace()"])
def test_in_a_ray_worker_a_breakpoint_fails_its_run_and_says_what_to_do(world, tmp_path, monkeypatch, line):
    for name in ("stdin", "stdout", "stderr", "breakpointhook"):
        monkeypatch.setattr(sys, name, getattr(sys, name))
    mute()
    with sys.stdout:
        store, [run] = failed(world, with_line(tmp_path, line), 1)
    assert re.search(r"`--in-process` \(spread\.py, line", Results(store).failure(run.id)["reason"])


def test_only_at_a_terminal_does_quitting_the_debugger_end_the_command(world, monkeypatch):
    run, store, terminal = world.run(QUICK), world.store(), io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    with pytest.raises(KeyboardInterrupt):
        RunWriter(store).fail(run, BdbQuit())
    assert Results(store).failure(run.id) is None


@pytest.mark.slow
def test_at_a_terminal_the_progress_bar_gives_way_to_a_print_and_to_the_debugger(world, tmp_path):
    def until(text):
        heard = ""
        while not heard.endswith(text):
            assert select.select([ours], [], [], 120)[0], heard
            heard += os.read(ours, 1 << 16).decode(errors="replace")
        return heard

    file = world.experiment(tmp_path / "e.yaml", QUICK, with_line(tmp_path, "print('[red]', 6 * 7); breakpoint()"))
    (ours, theirs), store = pty.openpty(), world.store()
    command = [sys.executable, "-m", "clsweep", "run", file, "--in-process", "--store", str(store)]
    environment = os.environ | {"TERM": "xterm", "PYTHONBREAKPOINT": ""}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        try:
            os.close(theirs)
            before, _, after = until("(Pdb) ").partition("[red] 42\r\n")
            assert "━" in before and "━" not in after
            assert re.search(r"spread\.py\(\d+\)loss\(\)", after)
            assert not select.select([ours], [], [], 0.5)[0]
            os.write(ours, b"p targets.labels_B.shape\n")
            assert "torch.Size([8])" in until("(Pdb) ")
            os.write(ours, b"c\n")
            assert "[red] 42" in until("(Pdb) ")
            os.write(ours, b"q\n")
            with suppress(OSError):  # the terminal closes with the command
                until("never")
            assert process.wait(120) == 130
        finally:
            process.kill()
            os.close(ours)
    assert Results(store).outcomes().failed == set()
