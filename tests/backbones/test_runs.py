"""What a kind of backbone means for an experiment: its learners, its pixel statistics and its cost."""

import pytest
import torch

from clsweep.backbones.prepare import prepare_backbone
from clsweep.backbones.settings import BackboneSettings
from clsweep.engine.cost import flop_counter
from clsweep.engine.train import ModelContext
from clsweep.errors import InputError
from clsweep.estimate.cost import estimate
from clsweep.experiment.file import load_experiment
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.planning.plan import Plan
from tests.backbones import kinds
from tests.kit import ONLINE, TASK_AWARE, tuning

LEARNERS = [name for name in builtin_names() if LearnerCode(name).settings_class().uses_vit]
NEED_ONLY_FEATURES = {"linear_probe", "simplecil", "ranpac", "er", "clib", "rainbow_memory", "lwf"}
SHORT = {"scenario.tasks": 2, "dataset.train_per_class": 4, "dataset.test_per_class": 2, "train.augment": "none"}


@pytest.fixture(scope="module")
def store(world):
    return world.store()


@pytest.fixture(scope="module")
def plan_on(world, store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")

    def plan_on(kind, *layers, **outline):
        if not (folder / kind).exists():
            kinds.folder(folder / kind, kind, **{"depth": 6} if kind in kinds.VITS else {})
            prepare_backbone(store, BackboneSettings(name=str(folder / kind)))
        file = world.experiment(folder / "e.yaml", {"backbone.name": str(folder / kind)}, *layers, seeds=[1], **outline)
        return Plan(load_experiment(file, None, ()), store)

    return plan_on


def short_run_of(learner):
    protocol = LearnerCode(learner).settings_class().protocols[0]
    scenario = ONLINE | {"train.updates": 1} if protocol == "online" else TASK_AWARE | {"train.epochs": 1}
    return scenario | tuning(learner).get(protocol, {}) | SHORT | {"learner.name": learner}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["siglip", "dinov3", "resnet"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_runs_or_is_refused_before_it_trains(world, store, plan_on, learner, kind):
    try:
        [run] = plan_on(kind, short_run_of(learner)).table_runs
    except InputError as error:
        assert kind == "resnet" and learner not in NEED_ONLY_FEATURES
        assert f"{learner} edits or trains a ViT, and test_resnet only gives features: it is a ResNet" in str(error)
    else:
        [outcome] = world.train(run, store=store)
        assert all(tensor.isfinite().all() for tensor in outcome.tensors.values())


@pytest.mark.parametrize("kind", ["siglip", "dinov3", "resnet"])
def test_features_of_each_kind_can_be_learned_from(world, store, plan_on, kind):
    [run] = plan_on(kind, TASK_AWARE, {"learner.name": "simplecil"}).table_runs
    assert world.train(run, store=store)[0].metrics["a_last"] >= 75  # chance is 17


@pytest.mark.parametrize(("scenario", "usual"), [(ONLINE, "dataset"), (TASK_AWARE, "none")])
@pytest.mark.parametrize("kind", ["registers", "clip", "siglip", "dinov3", "resnet"])
def test_every_kind_defaults_to_its_own_pixel_statistics(store, plan_on, kind, scenario, usual):
    table = {"rows": {"unset": {}, "set": {"train.normalize": usual}}}
    plan = plan_on(kind, scenario, {"learner.name": "linear_probe"}, tables={"both": table})
    unset, chosen = (plan.bind(template, 1) for template in plan.templates())
    assert chosen.train.normalize == usual
    assert unset.train.normalize == "backbone"
    assert unset.id != chosen.id


def test_a_networks_estimate_follows_its_counted_operations(store, plan_on):
    plan = plan_on("resnet", TASK_AWARE, {"learner.name": "simplecil", "backbone.image_size": 64})
    [run] = plan.table_runs
    vit = ModelContext.load(store, run, torch.device("cpu")).setup.vit
    with flop_counter() as counter:
        vit.embed(torch.zeros(1, 3, 64, 64))
    shared = estimate(plan, run).shared
    assert shared.frozen == 0
    assert shared.convolutions == pytest.approx(shared.pixels / 64**2 * counter.get_total_flops(), rel=0.05)


def test_a_swin_is_not_estimated_as_a_vit_of_its_patch_size(plan_on):
    plan = plan_on("resnet", {"learner.name": "simplecil", "backbone.name": "swin_tiny_patch4_window7_224.ms_in1k"})
    assert estimate(plan, plan.table_runs[0]) is None
