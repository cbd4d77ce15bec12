"""`--fresh` replaces a result only with its successor, and goes on where it stopped."""

import io

import pytest

from clsweep.engine.member import Diverged
from clsweep.errors import InputError
from clsweep.maintenance.gc import garbage
from clsweep.maintenance.inventory import Inventory
from clsweep.report.model import Report
from clsweep.sweep.rerun import Rerun
from tests.search.kit import BASE, drive

pytestmark = pytest.mark.slow

ONE_BY_ONE = BASE | {"resources.cohort_size": 1, "resources.checkpoint_seconds": 0}
TABLE = {"t": {"grid": {"train.lr": [0.01, 0.02, 0.03]}}}
SMALL = {"space": {"train.lr": [1e-4, 2e-4, 0.03]}, "trials": 3}
OUTLINES = pytest.mark.parametrize(
    "outline", [{"tables": TABLE}, SMALL, SMALL | {"schedule": "rounds"}], ids=["table", "async", "rounds"]
)


def stored(plan):
    """By run, the name of its history and model, which must both open."""
    report = Report(plan)
    assert report.is_complete
    for result in report.results.values():
        assert report.store.histories([result]) and report.store.model(result)
    return {key: result["artifacts"] for key, result in report.results.items()}


@OUTLINES
def test_one_that_is_interrupted_again_and_again_loses_nothing_and_repeats_nothing(planned, updates, trouble, outline):
    drive(plan := planned(ONE_BY_ONE, **outline))
    before, work = stored(plan), dict(updates)
    updates.clear()
    with pytest.raises(InputError):
        drive(planned(ONE_BY_ONE, plan.store, overrides=["resources.cpus_per_worker=9999"], **outline), fresh=True)
    assert stored(plan) == before
    for share in (0.1, 0.5, 0.9):
        trouble(lambda _, share=share: KeyboardInterrupt() if updates.total() > share * len(work) else None)
        with pytest.raises(KeyboardInterrupt):
            drive(plan, fresh=True)
        assert (midway := stored(plan)).keys() == before.keys()
    assert midway != before
    drive(plan, said := io.StringIO())
    assert "With --fresh it goes on" in said.getvalue()
    trouble(lambda _: None)
    assert drive(plan, fresh=True).is_complete
    assert (after := stored(plan)).keys() == before.keys()
    assert not set(after.values()) & set(before.values())
    assert updates == work
    assert (plan.store.names("reruns"), len(plan.store.names("models"))) == ([], len(after))


def test_gc_frees_the_checkpoints_of_its_search_at_once(planned):
    drive(plan := planned(), fresh=True)
    assert Report(plan).with_status("paused")
    inventory = Inventory(plan.store)
    assert garbage(inventory, checkpoints=True) == {"checkpoints of finished searches": inventory.within("checkpoints")}


def test_the_one_after_a_finished_one_begins_anew(planned, updates):
    drive(plan := planned(tables=TABLE), fresh=True)
    drive(plan, fresh=True)
    drive(plan)
    assert set(updates.values()) == {2}


@pytest.mark.parametrize(("error", "trained_next"), [(OSError("away"), 1), (Diverged("diverged"), 3)])
def test_a_run_that_fails_keeps_its_old_result_and_the_command_says_so(planned, trouble, error, trained_next):
    drive(plan := planned(tables=TABLE))
    before = stored(plan)
    trouble(lambda member: error if member.run.train.lr == 0.02 else None)
    report = drive(plan, said := io.StringIO(), fresh=True)
    assert (report.is_complete, len(report.failures)) == (False, 1)
    assert "keeps the earlier results of 1 run" in said.getvalue()
    assert len((midway := stored(plan)).items() & before.items()) == 1
    trouble(lambda _: None)
    drive(plan, fresh=True)
    assert len(stored(plan).items() - midway.items()) == trained_next


def test_a_result_that_a_kill_left_unpublished_is_published_by_the_next(planned, monkeypatch, updates):
    drive(plan := planned(tables=TABLE))
    before = stored(plan)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Rerun, "publish", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        drive(plan, fresh=True)
    assert stored(plan) == before
    drive(plan, fresh=True)
    assert not stored(plan).items() & before.items()


def test_it_never_puts_back_a_result_that_another_experiment_has_replaced_meanwhile(planned, trouble):
    trouble(lambda member: KeyboardInterrupt() if member.run.train.lr == 0.03 else None)
    with pytest.raises(KeyboardInterrupt):
        drive(plan := planned(ONE_BY_ONE, tables=TABLE), fresh=True)
    trouble(lambda _: None)
    drive(other := planned(ONE_BY_ONE, plan.store, tables=TABLE, overrides=["name=other"]), fresh=True)
    newer = stored(other)
    drive(plan, fresh=True)
    assert len(stored(plan).items() & newer.items()) == 2
