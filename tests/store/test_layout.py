"""One list says which folders a store has, and what each command does with them."""

import os
import re
import shutil

import pytest
from typer.testing import CliRunner

from clsweep.cli import app
from clsweep.store.files import Store
from clsweep.store.layout import FOLDERS, NAMES, RETIRED
from tests.released.stores import report_of, unpack
from tests.store.lab import command, files, train


def test_it_has_every_folder_that_a_sweep_or_an_earlier_release_wrote(lab, tmp_path):
    old = (unpack(name, tmp_path / name) / "store" for name in ("format1", "a4b0bcc"))
    for store in (lab.store.local_path(), *old):
        assert {path.name for path in store.iterdir()} <= set(NAMES)


def test_the_help_is_the_list():
    rows = re.findall(r"(?m)^ +(\w+)/ +(\S.*?)  +(.*)", CliRunner().invoke(app, ["store", "--help"]).output)
    assert rows == sorted((name, each.copied, each.holds) for name, each in FOLDERS.items())


def test_a_copy_without_data_keeps_paused_runs_curves(tmp_path):
    old, target = Store(unpack("a4b0bcc", tmp_path) / "store"), Store(tmp_path / "copy")
    command("store", "copy", old, target)
    paused = {path for path in files(old) if path.startswith("checkpoints/") and path.endswith("/paused.json")}
    assert {path for path in files(target) if path.startswith("checkpoints/")} == paused != set()


@pytest.mark.slow
def test_a_paused_run_that_has_only_its_curve_goes_on_from_its_start(tmp_path):
    whole = unpack("a4b0bcc", tmp_path / "whole")
    copy = shutil.copytree(whole, tmp_path / "copy")
    for checkpoint in copy.glob("store/checkpoints/*/*.safetensors"):
        checkpoint.unlink()
    done = len(report_of(copy, "tuned").results)
    resumed, restarted = (train(each / "tuned.yaml", each / "store") for each in (whole, copy))
    assert (restarted.status == "done").sum() > done
    assert list(restarted.status) == list(resumed.status)


def test_gc_empties_a_retired_folder(copied):
    for name in RETIRED:
        copied.write(path := f"{name}/a/b.json", {})
        os.utime(copied.local_path(path), (0, 0))
        command("store", "gc", "--delete", "--store", copied)
        assert not copied.exists(path)
