"""Each run's date and code version, and the runs that a fix has superseded."""

import json
import shutil
import warnings
from datetime import UTC, datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.code_version import code_version, source_hash
from clsweep.errors import InputError
from clsweep.learners.prototypes.settings import SimpleCILSettings
from clsweep.maintenance.catalogue import Catalogue
from clsweep.store.results import Results
from tests.store.lab import command


def test_a_run_has_its_date_and_code_version(lab):
    runs = clsweep.load_runs(store=str(lab.store))
    assert set(runs["version"]) == {code_version()}
    for run_id, date in zip(runs["id"], runs["date"], strict=True):
        assert abs(datetime.fromisoformat(date).timestamp() - lab.store.modified(f"results/{run_id}.json")) < 60
    assert code_version() in command("runs", "--store", lab.store)


def test_an_earlier_releases_run_is_dated_by_its_last_evaluation(first_release):
    runs, results = clsweep.load_runs("status=done", store=str(first_release), superseded=True), Results(first_release)
    assert set(runs["version"]) == {"0.1.0"}
    for run_id, date in zip(runs["id"], runs["date"], strict=True):
        [history] = results.histories([results.find(run_id)])
        assert datetime.fromisoformat(date) == datetime.fromtimestamp(history.evaluations[-1].time // 1000, UTC)


def test_runs_are_chosen_and_sorted_by_date(copied):
    ids = sorted(Results(copied).outcomes().done)[:3]
    for day, run_id in enumerate(ids, 1):
        result = copied.read(path := f"results/{run_id}.json")
        result["provenance"]["finished_at"] = f"2001-02-0{day}T12:00:00+00:00"
        copied.write(path, result)

    def listed(*arguments):
        return [row["id"] for row in json.loads(command("runs", *arguments, "--store", copied, "--format=json"))]

    assert listed("date<=2001-02-02", "--sort", "date") == ids[1::-1]
    assert listed("date>2001-02-02", "date=2001") == ids[2:]
    with pytest.raises(InputError, match="write the date"):
        listed("date>yesterday")


def test_superseded_runs_are_left_out_and_counted_unless_asked_for(lab, monkeypatch):
    store, everything = str(lab.store), set(clsweep.load_runs(store=str(lab.store))["id"])
    monkeypatch.setattr(SimpleCILSettings, "revision", 99)
    with pytest.warns(UserWarning, match="Left out 2 runs"):
        assert "simplecil" not in set(clsweep.load_runs(store=store)["learner.name"])
    with warnings.catch_warnings(action="error", category=UserWarning):
        clsweep.load_runs("learner=linear_probe", store=store)
        runs = clsweep.load_runs(store=store, superseded=True)
    assert set(runs["id"]) == everything
    assert set(runs[runs["superseded"].notna()]["learner.name"]) == {"simplecil"}
    done = CliRunner().invoke(app, ["runs", "--store", store, "--format", "json"])
    assert len(json.loads(done.stdout)) == len(everything) - 2
    assert "Left out 2 runs" in done.stderr
    assert "corrects the results" in command("runs", "--superseded", "--store", store, "--format", "csv")


def test_any_edit_to_the_source_gives_another_code_version(tmp_path):
    package = Path(clsweep.__file__).parent
    copy = shutil.copytree(package, tmp_path / "clsweep", ignore=shutil.ignore_patterns("__pycache__"))
    assert source_hash(copy) == source_hash(package)
    (copy / "engine/cohort.py").write_text("")
    assert source_hash(copy) != source_hash(package)


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        *(("learner.T=1", "a"), ("LEARNER.T>1", "bc"), ("learner.K=1", "b"), ("learner.k=1", "c")),
        *(("date=2001-01,2003", "ab"), ("date!=2001-01,2003", "c"), ("date<2002", "a")),
    ],
)
def test_a_condition_finds_keys_in_capitals_and_takes_several_dates(condition, found):
    keys = ["id", "date", "learner.T", "learner.K", "learner.k", "superseded"]
    values = [("a", "2001-01-05T12", 1, 0, 0, None), ("b", "2003-04-05T12", 2, 1, 0, None), ("c", None, 2, 0, 1, None)]
    catalogue = Catalogue([dict(zip(keys, each, strict=True)) for each in values], [], keys[2:5], False)
    assert "".join(row["id"] for row in catalogue.where([condition]).rows) == found
