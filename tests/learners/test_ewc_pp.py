import pytest
import torch
from torch.nn.utils import parameters_to_vector

from tests.kit import ONLINE
from tests.learners.by_hand import Driver

EWC = {**ONLINE, "learner.name": "ewc_pp", "train.buffer": 8, "train.updates": 1}
ROWS = torch.arange(12, 20)


def test_the_penalty_is_0_at_a_tasks_end_and_quadratic_around_it(world):
    driver = Driver(world, EWC)
    learner, update = driver.learner, driver.update(ROWS, task=2)
    driver.step(update)
    assert learner.penalty() == 0
    with torch.no_grad():
        learner.end_task(driver.task(0))
        assert learner.penalty() == 0
        learner.head.weight += 1
        next(learner.backbone.parameters()).view(-1)[3] += 0.5
        encoded, targets = learner.encode(update.batch), update.targets("seen")
        added = learner.loss(encoded, targets) - targets.cross_entropy(learner.logits(encoded))
    assert learner.fisher_W[3] > 1e-5
    assert added == pytest.approx(100 * learner.fisher_W[3].item() * 0.5**2, rel=1e-3)


def test_the_fisher_runs_on_while_its_anchor_holds_for_a_task(world):
    driver = Driver(world, EWC)
    learner = driver.learner

    def observe(encoded, targets):
        squares = parameters_to_vector(each.grad for each in learner.backbone.parameters()).square()
        return targets.task, squares, learner.fisher_W.clone(), learner.anchor_fisher_W.clone()

    updates = driver.record("after_update", observe)
    driver.train()
    running, at_task_end = None, {-1: torch.zeros_like(learner.fisher_W)}
    for task, squares, fisher, anchored in updates:
        running = squares if running is None else 0.5 * running + 0.5 * squares
        torch.testing.assert_close(fisher, running, atol=1e-20, rtol=1e-4)
        assert torch.equal(anchored, at_task_end[task - 1])
        at_task_end[task] = fisher


def test_an_overflowed_gradient_leaves_the_fisher_as_it_was(world):
    driver = Driver(world, EWC)
    learner, update = driver.learner, driver.update(ROWS, task=2)
    driver.step(update)
    before = learner.fisher_W.clone()
    driver.gradients(update)
    next(learner.backbone.parameters()).grad.view(-1)[:2] = torch.tensor([torch.inf, torch.nan])
    learner.after_update(None, None)
    assert torch.equal(learner.fisher_W, before)
