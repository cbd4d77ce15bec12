import pytest
import torch

from tests.kit import ONLINE, TASK_AWARE
from tests.learners.by_hand import Driver, changed, nonzero_rows

FINETUNE = {"learner.name": "finetune"}


def test_a_step_moves_every_weight_of_its_own_backbone_and_none_of_the_cohorts(world):
    driver = Driver(world, ONLINE, FINETUNE)
    before, shared = driver.state(), {name: each.clone() for name, each in driver.loader.vit.model.state_dict().items()}
    driver.step(driver.update(torch.arange(12, 20), task=2))
    assert changed(before, driver.state()) == set(before)
    assert len(before) == len(shared) + 2
    assert not changed(shared, driver.loader.vit.model.state_dict())


@pytest.mark.parametrize(("keys", "old_rows_train"), [({}, True), ({"train.logit_mask": "task"}, False)])
def test_old_head_rows_get_a_gradient_unless_the_task_mask_is_chosen(world, keys, old_rows_train):
    driver = Driver(world, TASK_AWARE, FINETUNE, keys)
    task = driver.task(1)
    expected = task.new_classes.tolist() + old_rows_train * task.old_classes.tolist()
    assert nonzero_rows(driver.gradients(driver.update(task=1))["head.weight"]) == set(expected)


def test_each_task_gets_a_new_sgd_with_less_decay_after_the_first(world):
    driver = Driver(world, TASK_AWARE, FINETUNE)
    optimizers = [driver.member.phases(driver.task(index))[0].optimizer() for index in range(3)]
    assert [each.defaults["weight_decay"] for each in optimizers] == [0.0005, 0.0002, 0.0002]
    assert all(isinstance(each, torch.optim.SGD) for each in optimizers)
