"""A small store with a finished table and search, and the commands that a user would give it."""

import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.maintenance.inventory import Inventory
from clsweep.maintenance.verify import verify
from clsweep.store.files import Store
from tests.kit import ONLINE

PROBE = ONLINE | {"learner.name": "linear_probe", "train.augment": "none", "train.cutmix": 0, "train.updates": 1}
ROWS = {"slow": {"train.lr": 1e-4}, "=fast": {"train.lr": 0.01}, "means": {"learner": "simplecil"}}
SEARCH = {"schedule": "async", "trials": 3, "finalists": 1, "final_seeds": 1, "space": {"train.lr": [0.1, 0.01, 0.02]}}


class Lab(NamedTuple):
    store: Store
    table: Path
    search: Path


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def follow(advice):
    """Give the first command that a message quotes."""
    return command(*shlex.split(advice.split("`")[1])[1:])


def train(file, store, **overrides):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)
        return clsweep.load_experiment(file, store=str(store), overrides=overrides).run(in_process=True, quiet=True)


def faults(store):
    return verify(Inventory(store)).faults


def files(store):
    return {path: store.read_bytes(path) for path in Inventory(store).sizes if not path.startswith("mlflow")}
