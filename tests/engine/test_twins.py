"""RanPAC's runs that differ only in λ."""

from itertools import count

import pytest

from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.experiment.file import load_experiment
from clsweep.learners.prototypes import ranpac, ridge, triangles
from clsweep.planning.requests import Request
from clsweep.search.rules import rules_of
from clsweep.store.results import Results
from clsweep.sweep.queue import RequestQueue
from tests.kit import ONLINE, TASK_AWARE, outcome

RANPAC = {"learner.name": "ranpac", "learner.projection_size": 40}
#: Enough features for a series, which needs many more of them than there are classes.
WIDE = {"learner.projection_size": 300, "learner.algebra": "fp32"}
CASES = {
    "online": ONLINE | RANPAC | {"train.eval_every": 20},
    "tasks": TASK_AWARE | RANPAC | WIDE | {"scenario.rho": 1},
    "adapted": TASK_AWARE | RANPAC | {"learner.adapt": True, "learner.bottleneck": 4, "train.epochs": 1},
}


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def folding_early(monkeypatch):
    for module in (ranpac, ridge):
        monkeypatch.setattr(module, "PROJECTED_AT_ONCE", 7)
    monkeypatch.setattr("clsweep.learners.prototypes.settings.most_for_dual", lambda size: 25)


def twins(world, settings, penalties=(30, 100, 170)):
    return [world.run(settings, {"learner.lambda": penalty}) for penalty in penalties]


def checkpoint_bytes(store):
    return {path: size for path, size in store.sizes("checkpoints").items() if path.endswith(".safetensors")}


@pytest.mark.parametrize("case", CASES)
def test_they_end_as_they_do_alone_however_they_are_paused_killed_and_regrouped(world, case):
    runs, store, steps = twins(world, CASES[case]), world.store(), count(1)

    def save_then_die():
        if next(steps) == 3:
            raise Killed
        return True

    train_runs(runs, RunWriter(store), until=0.3)
    assert not any("rebuildable" in path for path in checkpoint_bytes(store))
    if case != "adapted":  # whose later tasks have no steps
        with pytest.raises(Killed):
            train_runs(runs[1:], RunWriter(store, preempted=save_then_die))
        assert [path.split("/")[1] for path in checkpoint_bytes(store) if "rebuildable" in path] == [runs[1].id]
    train_runs(runs[2:], RunWriter(store), until=0.6)
    together = world.train(*runs, store=store)
    assert together == world.train(*reversed(runs))[::-1]
    assert together[::2] == [world.train(run)[0] for run in runs[::2]]
    assert together[0].model != together[2].model


def test_they_sum_factorise_and_project_as_often_as_one_run(world, monkeypatch):
    calls = []
    for owner, name in ((ridge.Sums, "add"), (triangles, "factorise"), (ranpac.RanPAC, "project")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))
    world.train(*twins(world, CASES["tasks"], [100]))
    alone, calls[:] = list(calls), []
    world.train(*twins(world, CASES["tasks"], [50, 70, 100, 130, 170]))
    assert calls == alone


def test_runs_that_differ_in_anything_else_share_nothing(world):
    changes = {"learner.projection_size": 41}, {"learner.algebra": "fp32"}, {"learner.lambda": "auto"}, {}
    runs = [world.run(CASES["online"], {"learner.lambda": 3}, change) for change in changes]
    assert world.train(*runs) == [world.train(run)[0] for run in runs]


def test_a_paused_one_keeps_nothing_the_size_of_its_projection(world):
    store = world.store()
    train_runs(twins(world, CASES["tasks"]), RunWriter(store), until=0.6)
    assert max(checkpoint_bytes(store).values()) < 3000


def test_an_error_within_the_shared_sums_fails_all_and_spoils_none(world, monkeypatch):
    runs, store, folds, add_square = twins(world, CASES["online"]), world.store(), count(1), triangles.add_square

    def failing_once(panels, rows, sign=1):
        add_square(panels, rows, sign)
        if sign == 1 and next(folds) == 8:
            raise RuntimeError("can't allocate memory")

    with monkeypatch.context() as patch:
        patch.setattr(triangles, "add_square", failing_once)
        train_runs(runs, RunWriter(store))
    assert Results(store).outcomes().failed == {run.id for run in runs}
    Results(store).clear_failures(run.id for run in runs)
    train_runs(runs, RunWriter(store))
    assert [outcome(store, run.id) for run in runs] == world.train(*runs)


@pytest.mark.parametrize(
    ("case", "cohort_size", "sizes"), [("tasks", None, [40]), ("tasks", 16, [16, 16, 8]), ("adapted", None, [10] * 4)]
)
def test_cheap_ones_stay_in_one_job_unless_the_file_limits_cohorts(world, case, cohort_size, sizes):
    queue = RequestQueue(lambda run: 1, cohort_size)
    queue.add([Request(run, 1.0) for run in twins(world, CASES[case], range(1, 41))])
    assert list(map(len, queue.cut(free=4, slots=4, running=[]))) == sizes


@pytest.mark.parametrize(
    ("case", "search", "batch"),
    [
        ("tasks", {}, 128),
        ("tasks", {"batch": 5}, 5),
        ("tasks", {"space": {"learner.lambda": [1, 2], "learner.algebra": ["fp32", "fp64"]}}, 8),
        ("adapted", {}, 8),
    ],
)
def test_a_search_of_cheap_ones_asks_for_them_together(world, tmp_path, case, search, batch):
    search = {"trials": 100, "space": {"learner.lambda": {"low": 1, "high": 1e8, "log": True}}} | search
    experiment = load_experiment(world.experiment(tmp_path / "search.yaml", CASES[case], search=search))
    assert rules_of(experiment.search, seeds=1).batch == batch
