"""The example of the first release's manual, as a user would still run it."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from clsweep.errors import InputError
from tests.kit import ONLINE, TASK_AWARE, outcome

EXAMPLE = Path(__file__).with_name("tethered.py").read_text()

TRAIN_A_PICKLED_RUN = """
import pickle, sys
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.store.files import Store

train_runs([pickle.load(sys.stdin.buffer)], RunWriter(Store(sys.argv[1])))
"""


def saved(path, source=EXAMPLE, name="Tethered"):
    path.write_text(source, encoding="utf-8")
    return {"learner.name": f"{path}:{name}"}


@pytest.fixture
def tethered(tmp_path):
    return saved(tmp_path / "tethered.py")


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [ONLINE, TASK_AWARE], ids=["online", "task_aware"])
def test_it_learns_and_is_the_same_alone_and_in_a_cohort(world, tethered, scenario):
    easy = {**scenario, "scenario.tasks": 1, "train.augment": "none", "train.updates": 8, "train.epochs": 8}
    own, untethered = (world.run(easy, tethered, {"learner.tether": tether}) for tether in (0.5, 0))
    builtin = world.run(easy, {"learner.name": "simplecil"})
    assert own.cohort_key == untethered.cohort_key == builtin.cohort_key
    [alone], (_, other, together) = world.train(own), world.train(builtin, untethered, own)
    assert alone == together != other
    assert alone.metrics["a_last"] >= 75
    assert set(alone.tensors) == {"head.weight", "head.bias", "average_LD"}


def test_editing_the_file_changes_the_id_and_moving_it_does_not(world, tmp_path, tethered):
    original = world.run(ONLINE, tethered).id
    assert world.run(ONLINE, saved(tmp_path / "moved.py")).id == original
    assert world.run(ONLINE, saved(tmp_path / "tethered.py", EXAMPLE.replace("* drift", "* drift**2"))).id != original


@pytest.mark.slow
def test_a_pickled_run_trains_in_a_process_that_lacks_the_file(world, tmp_path, tethered):
    run, store = world.run(ONLINE, tethered, {"learner.length": 3, "train.updates": 1}), world.store()
    (tmp_path / "tethered.py").unlink()
    command = [sys.executable, "-c", TRAIN_A_PICKLED_RUN, str(store.local_path())]
    subprocess.run(command, input=pickle.dumps(run), check=True)
    torch.testing.assert_close(outcome(store, run.id).tensors, world.train(run)[0].tensors)


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("x = 1\nclass Broken(\n", "Broken", r"does not load: SyntaxError: .*own\.py, line 2"),
        ("x = 1\nimport no_such_module\n", "Any", "does not load at line 2: ModuleNotFoundError"),
        (EXAMPLE, "Tetherd", "defines no Tetherd. Did you mean 'Tethered'?"),
        (EXAMPLE, "TetheredSettings", "own.py:TetheredSettings is not a subclass of Learner"),
    ],
    ids=["syntax error", "failed import", "missing class", "wrong base class"],
)
def test_a_mistake_in_the_file_is_named(world, tmp_path, source, name, message):
    with pytest.raises(InputError, match=message):
        world.run(ONLINE, saved(tmp_path / "own.py", source, name))


def test_its_keys_are_checked(world, tethered):
    with pytest.raises(InputError, match=r"learner\.length must be a whole number at least 1"):
        world.run(ONLINE, tethered, {"learner.length": 0})


def test_an_entry_point_gives_the_same_learner(world, tmp_path, monkeypatch):
    by_path, record = saved(tmp_path / "tethered_plugin.py"), tmp_path / "tethered_plugin-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: tethered-plugin\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[clsweep.learners]\ntethered = tethered_plugin:Tethered\n")
    monkeypatch.syspath_prepend(tmp_path)
    runs = [world.run(ONLINE, name, {"train.updates": 1}) for name in ({"learner.name": "tethered"}, by_path)]
    installed, from_file = world.train(*runs)
    assert runs[0].id != runs[1].id
    assert installed == from_file
