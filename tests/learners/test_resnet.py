"""What the learners on a ResNet have in common."""

from dataclasses import replace

import pytest
import torch

from clsweep.learners.base import Phase
from clsweep.learners.distillation.resnet import ResNet
from tests.kit import resolve
from tests.learners.by_hand import Driver, changed
from tests.learners.exemplar_kit import Traced, tiny


@pytest.mark.parametrize(
    ("network", "stored", "parameters", "last_map"),
    [
        ("auto", 1, 466_256, (64, 2, 2)),
        ("auto", 64, 466_256, (64, 16, 16)),
        ("auto", 224, 11_176_512, (512, 7, 7)),  # as many as torchvision's, less its head
        ("resnet18", 8, 11_176_512, (512, 2, 2)),
    ],
)
def test_the_network_suits_the_images_and_trains_on_a_batch_of_one(world, network, stored, parameters, last_map):
    run = world.run(tiny("bic"), {"learner.network": network})
    side = run.learner.image_size(stored)
    resnet = ResNet(run.learner, replace(world.context(run).setup, image_size=side))
    assert sum(each.numel() for each in resnet.parameters()) == parameters
    assert resnet.train().stage_maps(torch.rand(1, 3, side, side))[-1].shape == (1, *last_map)


@pytest.mark.parametrize(
    ("name", "signed"), [("bic", [False] * 3), ("lucir_pp", [False, False, True]), ("podnet", [True] * 3)]
)
def test_each_method_leaves_out_its_own_relus(world, name, signed):
    driver = Driver(world, tiny(name))
    resnet = driver.learner.network.backbone
    for parameter in resnet.parameters():
        torch.nn.init.normal_(parameter, generator=torch.Generator().manual_seed(0))
    assert [bool(each.min() < 0) for each in resnet.stage_maps(driver.update().batch.images_B3SS)] == signed


@pytest.mark.parametrize(("dataset", "epochs", "decay"), [("cifar100", 160, 0.0005), ("imagenet_r", 90, 0.0001)])
def test_the_defaults_follow_the_size_of_the_images(dataset, epochs, decay):
    train = resolve({"dataset.name": dataset, "scenario.name": "ticl", "learner.name": "podnet"}).train
    assert (train.epochs, train.weight_decay, train.lr, train.logit_mask) == (epochs, decay, 0.1, "seen")


@pytest.mark.parametrize(
    ("network", "epochs", "spans"),
    [("resnet32", 160, [80, 40, 40]), ("resnet32", 8, [4, 2, 2]), ("resnet18", 90, [30, 30, 30])],
)
def test_the_milestones_scale_with_the_epochs(world, network, epochs, spans):
    driver = Driver(world, tiny("bic"), {"learner.network": network, "train.epochs": epochs})
    factors = [driver.learner.lr_factor(driver.task(0), Phase(), epoch) for epoch in range(epochs)]
    assert factors == pytest.approx([1] * spans[0] + [0.1] * spans[1] + [0.01] * spans[2])


@pytest.mark.parametrize(("name", "frozen"), [("podnet", True), ("lucir_pp", True), ("bic", False)])
def test_the_teacher_and_frozen_old_heads_stay_bit_identical(world, name, frozen):
    traced = Traced(world, name, {"scenario.rho": 1, "scenario.tasks": 2})
    moved = changed(traced.begun[1], traced.after[1, "main"])
    assert "network.heads.newest" in moved
    assert not any(each.startswith("teacher.") for each in moved)
    left = [state for (task, _), state in traced.after.items() if task == 0][-1]["network.heads.newest"]
    assert torch.equal(traced.learner.network.heads.weights[:3], left[:3]) == frozen


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bic", "podnet", "eeil_pp", "lucir_pp", "icarl"])
def test_tasks_of_one_image_train_in_bf16(world, name):
    scarce = {"scenario.order": "one_shot", "scenario.tasks": 6, "dataset.test_per_class": 1, "train.precision": "bf16"}
    [outcome] = world.train(world.run(tiny(name), scarce))
    assert len(outcome.evaluations) == 6
    assert {each.dtype for each in outcome.tensors.values() if each.is_floating_point()} == {torch.float32}


def test_sgd_keeps_no_momentum_from_a_first_step_that_fp16_skips(world):
    learner = Driver(world, tiny("bic"), {"train.precision": "fp16", "train.weight_decay": 0}).learner
    weights = torch.nn.Parameter(torch.ones(1000))
    optimizer, scaler = learner.make_optimizer([weights]), torch.amp.GradScaler("cpu")
    for gradient in (torch.inf, 0):
        optimizer.zero_grad()
        scaler.scale((gradient * weights).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert torch.equal(weights, torch.ones(1000))


@pytest.mark.parametrize("zero_init", [True, False])
def test_blocks_start_as_their_shortcuts_unless_told_otherwise(world, zero_init):
    state = Driver(world, tiny("bic"), {"learner.zero_init": zero_init}).learner.network.state_dict()
    scales = torch.cat([tensor for name, tensor in state.items() if name.endswith("bn2.weight")])
    assert scales.unique().tolist() == [0 if zero_init else 1]
