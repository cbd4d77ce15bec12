"""InfLoRA and SD-LoRA, the task-aware low-rank learners."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from tests.kit import TASK_AWARE
from tests.learners.by_hand import Driver, changed
from tests.learners.vectors import logits_of, stage_of, train_recording
from tests.parity import inputs
from tests.parity.kit import tiny_vit

INFLORA = TASK_AWARE | {"learner.name": "inflora", "learner.rank": 3, "train.lr": 0.01, "train.epochs": 1}


@pytest.fixture(scope="module")
def states(world):
    """At each task's start and end."""
    driver = Driver(world, INFLORA, {"scenario.order": "balanced"})
    starts, ends = driver.record("begin_task"), driver.record("end_task")
    driver.train()
    return list(zip(starts, ends, strict=True))


def update(state):
    return state["folded.up_KPDR"] @ state["folded.down_KPRD"] + state["up_KPDR"] @ state["down_KPRD"]


def test_inflora_a_tasks_directions_are_orthogonal_to_each_other_and_to_those_taken(states):
    assert states[-1][0]["taken_KDD"].flatten(1).any(dim=1).all()
    for start, end in states:
        down = start["down_KPRD"]
        assert torch.equal(down, end["down_KPRD"])
        torch.testing.assert_close(down @ down.mT, torch.eye(3).expand(6, 2, 3, 3) / 3)
        assert (down @ start["taken_KDD"][:, None].float()).abs().max() < 1e-6


def test_inflora_an_input_in_the_taken_directions_keeps_its_key_and_value(states):
    for (_, before), (_, after) in pairwise(states):
        moved = update(after) - update(before)
        assert moved.abs().max() > 1e-3
        assert (moved @ before["taken_KDD"][:, None].float()).abs().max() < 1e-6


@pytest.mark.parametrize(
    "changes",
    [{"scenario.order": "one_shot", "learner.rank": 100}, {"learner.threshold": 1, "learner.rank": 32}],
    ids=["too few tokens", "all is protected"],
)
def test_inflora_a_rank_beyond_the_free_directions_is_left_unused(world, changes):
    driver = Driver(world, INFLORA, changes)
    starts = driver.record("begin_task")
    driver.train()
    down, taken = starts[-1]["down_KPRD"], starts[-1]["taken_KDD"]
    assert not down[:, :, -1].any()
    assert (down @ taken[:, None].float()).abs().max() < 1e-5
    torch.testing.assert_close(taken @ taken, taken)  # it is still a projection


SD_LORA = TASK_AWARE | {"learner.name": "sd_lora"}
ROWS = torch.arange(0, 96, 12)


def in_the_second_task(world, scale):
    driver = Driver(world, SD_LORA)
    up = driver.learner.up_KPDR
    up.data.copy_(scale * torch.randn(up.shape, generator=torch.Generator().manual_seed(0)))
    driver.member.call(driver.learner.begin_task, (1,), driver.task(1))
    return driver


def test_sd_lora_a_finished_update_gives_only_its_direction(world):
    small, large, none = (in_the_second_task(world, scale).logits(ROWS) for scale in (0.01, 30, 0))
    torch.testing.assert_close(small, large)
    assert not torch.allclose(small, none, atol=1e-3)
    torch.testing.assert_close(none, Driver(world, SD_LORA).logits(ROWS))  # one that stayed at zero has none


def test_sd_lora_old_magnitudes_train_and_old_directions_do_not(world):
    driver = in_the_second_task(world, 1)
    before = driver.state()
    for _ in range(2):  # the new A and α have no gradient while B is zero
        driver.step(driver.update(task=1))
    assert changed(before, driver.state()) == {"head.weight", "head.bias", "down_KPRD", "up_KPDR", "magnitudes_T"}
    assert driver.gradients(driver.update(task=1))["magnitudes_T"].ne(0).tolist() == [True, True, False]


def test_sd_lora_goes_on_past_twenty_tasks(world):
    driver = Driver(world, SD_LORA)
    setup = replace(driver.context.setup, tasks=23)
    driver.learner = learner = type(driver.learner)(driver.run.learner, setup)
    for _ in range(22):
        learner.up_KPDR.data.normal_()
        driver.member.call(learner.begin_task, (1,), driver.task(1))
    assert len(learner.notes()["magnitudes"]) == 23
    assert driver.logits(ROWS).isfinite().all()


@pytest.mark.parametrize(("learner", "lr"), [("inflora", 0.01), ("sd_lora", 0.01)])
def test_a_later_domain_trains_the_old_classes_further(world, learner, lr):
    labels = inputs.task_labels("domain", range(3), 12)
    first = inputs.images("train", labels)
    run = world.run(TASK_AWARE, {"learner.name": learner, "train.lr": lr, "train.epochs": 12, "train.batch_size": 12})
    context = stage_of(tiny_vit(), run, torch.cat([first, -first]), labels.repeat(2), [12, 12], classes=3)
    member = context.member(run)
    losses, _ = train_recording(context, member, world.store())
    assert losses[-1] < losses[12] / 2
    assert (logits_of(context, member.learner, -first).argmax(dim=-1) == labels).sum() >= 10  # chance is 4
