import pytest

from clsweep.data.prepare import prepare_dataset
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan

QUICK = {"learner.name": "linear_probe", "train.augment": "none", "train.cutmix": 0, "train.epochs": 1}


@pytest.fixture
def plan_of(world, tmp_path):
    """A checked plan on the tiny world, with its data prepared."""
    store = world.store()

    def plan_of(*layers, **outline):
        file = world.experiment(tmp_path / "e.yaml", QUICK, *layers, **{"seeds": [1], **outline})
        plan = Plan(load_experiment(file), store)
        if plan.manifest(dataset := plan.templates()[0].dataset) is None:
            prepare_dataset(store, dataset)
            plan.refresh()
        plan.check()
        return plan

    return plan_of


@pytest.fixture
def trained(world):
    """Train a plan's first run: its result and its history."""
    from clsweep.store.results import Results

    def trained(plan, run=None):
        run = run or plan.table_runs[0]
        world.train(run, store=plan.store)
        result = Results(plan.store).find(run.id)
        return result, Results(plan.store).histories([result])[0]

    return trained
