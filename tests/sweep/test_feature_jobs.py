"""Large sets of frozen features are computed before the runs that read them."""

import io

import pytest

from clsweep.backbones.vit import ViT
from clsweep.backends.job import Job
from clsweep.engine.features import Features
from clsweep.estimate.cost import total_operations
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.sweep.driver import Driver, Options
from tests.kit import TASK_AWARE, outcome


@pytest.fixture
def file(world, tmp_path, monkeypatch):
    monkeypatch.setattr("clsweep.sweep.feature_jobs.WORTHWHILE_FLOPS", 1e6)
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)
    keys = TASK_AWARE | {"learner.name": "simplecil", "resources.cpus_per_worker": 1}
    return world.experiment(tmp_path / "means.yaml", keys, seeds=[1, 2])


def drive(file, store, *overrides, **options):
    plan = Plan(load_experiment(file, overrides=overrides), store)
    return Driver(plan, Options(**{"in_process": True} | options), plain_console(file=io.StringIO())).run()


def test_they_come_first_and_once_and_the_plan_knows_of_them(world, file, monkeypatch):
    store, jobs, perform = world.store(), [], Job.perform
    monkeypatch.setattr(Job, "perform", lambda job, *a, **k: jobs.append(bool(job.features)) or perform(job, *a, **k))
    later = Plan(load_experiment(file, overrides=["seeds=[3]"]), store)
    before = total_operations(later, later.table_runs).flops
    report = drive(file, store)
    assert jobs == [True] * 8 + [False] * 2
    assert [outcome(store, run.id) for run in report.runs] == [world.train(run)[0] for run in report.runs]
    later.refresh()
    assert total_operations(later, later.table_runs).flops < before / 100
    monkeypatch.setattr(ViT, "_build", lambda _: pytest.fail("the backbone was loaded"))
    assert drive(file, store, "seeds=[3]").is_complete
    assert jobs[10:] == [False]


def test_an_interrupted_set_goes_on_from_its_shards(world, file, monkeypatch):
    store, computed, compute = world.store(), [], Features._compute

    def interrupted_once(features, rows, kind):
        computed.append(len(rows))
        if len(computed) == 5:
            raise KeyboardInterrupt
        return compute(features, rows, kind)

    monkeypatch.setattr(Features, "_compute", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        drive(file, store)
    assert drive(file, store).is_complete
    assert len(computed) == 12 + 1
