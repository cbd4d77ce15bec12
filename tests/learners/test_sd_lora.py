from dataclasses import replace

import torch

from tests.kit import TASK_AWARE
from tests.learners.by_hand import Driver, changed

SD_LORA = TASK_AWARE | {"learner.name": "sd_lora"}
ROWS = torch.arange(0, 96, 12)


def in_the_second_task(world, scale):
    driver = Driver(world, SD_LORA)
    up = driver.learner.up_KPDR
    up.data.copy_(scale * torch.randn(up.shape, generator=torch.Generator().manual_seed(0)))
    driver.member.call(driver.learner.begin_task, (1,), driver.task(1))
    return driver


def test_a_finished_update_gives_only_its_direction(world):
    small, large, none = (in_the_second_task(world, scale).logits(ROWS) for scale in (0.01, 30, 0))
    torch.testing.assert_close(small, large)
    assert not torch.allclose(small, none, atol=1e-3)
    torch.testing.assert_close(none, Driver(world, SD_LORA).logits(ROWS))  # one that stayed at zero has none


def test_old_magnitudes_train_and_old_directions_do_not(world):
    driver = in_the_second_task(world, 1)
    before = driver.state()
    for _ in range(2):  # the new A and α have no gradient while B is zero
        driver.step(driver.update(task=1))
    assert changed(before, driver.state()) == {"head.weight", "head.bias", "down_KPRD", "up_KPDR", "magnitudes_T"}
    assert driver.gradients(driver.update(task=1))["magnitudes_T"].ne(0).tolist() == [True, True, False]


def test_it_goes_on_past_twenty_tasks(world):
    driver = Driver(world, SD_LORA)
    setup = replace(driver.stage.setup, tasks=23)
    driver.learner = learner = type(driver.learner)(driver.run.learner, setup)
    for _ in range(22):
        learner.up_KPDR.data.normal_()
        driver.member.call(learner.begin_task, (1,), driver.task(1))
    assert len(learner.notes()["magnitudes"]) == 23
    assert driver.logits(ROWS).isfinite().all()
