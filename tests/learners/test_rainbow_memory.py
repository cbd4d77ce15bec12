import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clsweep.learners.base import Phase
from clsweep.learners.replay.memories import BalancedMemory
from tests.kit import ONLINE
from tests.learners.by_hand import Driver

RAINBOW = {**ONLINE, "learner.name": "rainbow_memory", "train.buffer": 12, "train.updates": 1}


@given(size=st.integers(1, 12), surpluses=st.lists(st.integers(0, 30), min_size=2, max_size=5), data=st.data())
def test_classes_that_supplied_their_share_differ_by_at_most_1(size, surpluses, data):
    share = -(-size // len(surpluses))
    stream = [label for label, surplus in enumerate(surpluses) for _ in range(share + surplus)]
    labels, memory = torch.tensor(data.draw(st.permutations(stream))), BalancedMemory(size)
    for row in torch.arange(len(labels)):
        slot = memory.admit(row, labels[row], -memory.rows_M)
        assert memory.rows_M[slot] == row
    counts = labels[memory.rows_M].bincount(minlength=len(surpluses))
    assert counts.sum() == size
    assert counts.max() - counts.min() <= 1


def test_the_memory_stays_on_the_cpu_when_its_learner_moves(world):
    learner = Driver(world, RAINBOW).learner.to("meta")
    assert (learner.head.weight.device.type, learner.memory.rows_M.device.type) == ("meta", "cpu")


def test_each_task_ends_with_epochs_over_the_memory_alone(world):
    driver = Driver(world, RAINBOW, {"learner.memory_epochs": 2, "learner.memory_batch_size": 5})
    updates = driver.record("after_update", lambda encoded, targets: targets)
    memories = driver.record("end_task", lambda task: driver.learner.memory.rows_M.tolist())
    driver.train()
    for task, memory in enumerate(memories):
        trained = [each.rows_B for each in updates if (each.task, each.phase) == (task, "memory")]
        assert sorted(torch.cat(trained).tolist()) == sorted(2 * memory)
        assert len(trained[0]) == 5
    assert driver.loader.labels_N[memories[-1]].bincount().tolist() == [2] * 6


def test_the_memory_epochs_follow_torchs_warm_restarts(world):
    learner, optimizer = Driver(world, RAINBOW).learner, torch.optim.SGD([torch.zeros(1)], lr=1)
    restarts, expected = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 1, 2, eta_min=0.01), [0.1]
    for _ in range(255):
        expected += restarts.get_last_lr()
        optimizer.step()
        restarts.step()
    assert [learner.lr_factor(None, Phase("memory"), epoch) for epoch in range(256)] == pytest.approx(expected)
    assert learner.lr_factor(None, Phase(stream=True), 0) == 1


def test_among_equals_the_earliest_class_gives_up_its_oldest_sample():
    memory = BalancedMemory(4)
    for row, label in enumerate([7, 7, 7, 3, 3, 5]):  # a 3 takes the first slot, so 7 no longer comes first there
        memory.admit(torch.tensor(row), torch.tensor(label), torch.zeros(4))
    assert memory.rows_M.tolist() == [4, 5, 2, 3]
    for row in (6, 7):
        memory.admit(torch.tensor(row), torch.tensor(3), torch.zeros(4))
    assert memory.rows_M.tolist() == [7, 5, 2, 6]
