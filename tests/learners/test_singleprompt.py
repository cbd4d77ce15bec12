import torch

from clsweep.check.synthetic import CLASSES
from tests.kit import ONLINE
from tests.learners.by_hand import Driver

SINGLEPROMPT = {**ONLINE, "learner.name": "singleprompt"}


def test_rescaling_a_classs_weight_changes_no_logit(world):
    driver, rows = Driver(world, SINGLEPROMPT), torch.arange(8)
    before = driver.logits(rows)
    driver.learner.head.weight.data *= torch.arange(1, CLASSES + 1)[:, None]
    torch.testing.assert_close(driver.logits(rows), before)


def test_a_step_runs_no_query_pass_and_trains_only_the_batchs_classes(world):
    driver = Driver(world, SINGLEPROMPT)
    update = driver.update(torch.arange(12, 20), task=2)
    gradients = driver.gradients(update)
    assert update.batch.frozen == {}
    assert gradients["prefixes_N2LD"].flatten(2).any(dim=-1).all()
    assert gradients["head.weight"].any(dim=1).tolist() == [True] * 2 + [False] * 4
