from itertools import pairwise

import pytest
import torch

from tests.kit import TASK_AWARE
from tests.learners.by_hand import Driver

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


def test_a_tasks_directions_are_orthogonal_to_each_other_and_to_those_taken(states):
    assert states[-1][0]["taken_KDD"].flatten(1).any(dim=1).all()
    for start, end in states:
        down = start["down_KPRD"]
        assert torch.equal(down, end["down_KPRD"])
        torch.testing.assert_close(down @ down.mT, torch.eye(3).expand(6, 2, 3, 3) / 3)
        assert (down @ start["taken_KDD"][:, None].float()).abs().max() < 1e-6


def test_an_input_in_the_taken_directions_keeps_its_key_and_value(states):
    for (_, before), (_, after) in pairwise(states):
        moved = update(after) - update(before)
        assert moved.abs().max() > 1e-3
        assert (moved @ before["taken_KDD"][:, None].float()).abs().max() < 1e-6


@pytest.mark.parametrize(
    "changes",
    [{"scenario.order": "one_shot", "learner.rank": 100}, {"learner.threshold": 1, "learner.rank": 32}],
    ids=["too few tokens", "all is protected"],
)
def test_a_rank_beyond_the_free_directions_is_left_unused(world, changes):
    driver = Driver(world, INFLORA, changes)
    starts = driver.record("begin_task")
    driver.train()
    down, taken = starts[-1]["down_KPRD"], starts[-1]["taken_KDD"]
    assert not down[:, :, -1].any()
    assert (down @ taken[:, None].float()).abs().max() < 1e-5
    torch.testing.assert_close(taken @ taken, taken)  # it is still a projection
