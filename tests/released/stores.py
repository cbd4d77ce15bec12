"""The committed stores of earlier releases. The `make_*.py` beside each made it, and noted what it then read."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.store.files import Store

_MADE_IN = {"format1": "/tmp/clsweep-format-1/kept", "a4b0bcc": "/tmp/clsweep-a4b0bcc/kept"}
#: Its wording may change.
_PROSE = ("notes", "caption", "footnotes", "conclusions", "definitions", "description")


def unpack(name, folder):
    """Gives the folder, with `store/`, the experiment files and `expected.json`."""
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    # MLflow keeps its artifacts' absolute paths. A user's store has not moved, and this one has.
    with closing(sqlite3.connect(folder / "store/mlflow/mlflow.db")) as database, database:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            moved = (f"file://{_MADE_IN[name]}", folder.as_uri())
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", moved)
    return folder


def report_of(folder, name):
    return Report(Plan(load_experiment(folder / f"{name}.yaml"), Store(folder / "store")))


def assert_still_says(now, then, path=()):
    """Later releases may add fields. They give no interval from two seeds, which is a corrected result."""
    if isinstance(then, dict):
        for key in then.keys() - {"interval", *_PROSE}:
            assert_still_says(now[key], then[key], (*path, key))
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for place, (new, old) in enumerate(zip(now, then, strict=True)):
            assert_still_says(new, old, (*path, place))
    elif path[-1] != "learner.name":  # a user's learner is named by where its file now lies
        assert now == (pytest.approx(then) if isinstance(then, float) else then), path
