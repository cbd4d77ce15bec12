"""MLflow and its figures keep out of the way of training and of its tables."""

import io
import shutil
import threading

import pytest

from clsweep.engine.events import Progressed
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.sweep.driver import Driver, Options
from clsweep.tracking import location
from clsweep.tracking.tracker import Tracker, open_tracker
from tests.kit import ONLINE


@pytest.fixture
def plan(world, tmp_path):
    file = world.experiment(tmp_path / "e.yaml", ONLINE, {"train.updates": 1, "train.augment": "none"}, seeds=[1])
    return Plan(load_experiment(file), world.store())


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setattr(Tracker, "_open_sync", lambda _: event.set() or 1 / 0)
    return (event := threading.Event())


def test_mlflow_starts_only_once_a_job_trains(plan, opened):
    tracker = open_tracker(plan, None, print)
    assert not opened.wait(0.2)
    tracker.observe(Progressed(("a",), 0.1))
    assert opened.wait(20)
    tracker.close("stopped")


def test_the_tables_come_before_the_figures_which_come_even_if_nobody_reads_the_tables(plan, opened, monkeypatch):
    def show(report):
        steps.append(("tables", report.is_complete))
        raise BrokenPipeError

    steps = []
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: steps.append("figures"))
    with pytest.raises(BrokenPipeError):
        Driver(plan, Options(in_process=True), plain_console(file=io.StringIO())).run(show)
    assert steps == [("tables", True), "figures"]


@pytest.mark.slow
def test_each_store_gets_an_empty_database_whatever_state_the_cache_is_in(tmp_path, monkeypatch):
    def names_after_use(name):
        client = location._open(location.database_in(tmp_path / name))
        client.create_experiment(name)
        return {each.name for each in client.search_experiments()} - {"Default"}

    monkeypatch.setenv("CLSWEEP_CACHE", str(cache := tmp_path / "cache"))
    assert (names_after_use("first"), names_after_use("copied")) == ({"first"}, {"copied"})
    [copy] = cache.glob("*.db")
    copy.write_bytes(b"damaged")
    assert names_after_use("after damage") == {"after damage"}
    shutil.rmtree(cache)
    cache.touch()
    assert names_after_use("no cache") == {"no cache"}
