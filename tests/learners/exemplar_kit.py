"""For testing the learners with exemplars. The three tasks have two classes each, of 16, 9 and 6 images."""

import torch

from tests.kit import TASK_AWARE, tuning
from tests.learners.by_hand import Driver


def tiny(name):
    return {**TASK_AWARE, "scenario.order": "descending", "learner.name": name, **tuning(name).get("task_aware", {})}


class Traced(Driver):
    """A finished run, with the rows that each (task, phase) trained on and the state that it left."""

    def __init__(self, world, name, *layers):
        super().__init__(world, tiny(name), *layers)
        self.rows, self.after = {}, {}
        self.begun = self.record("begin_task")
        self.record("after_update", self._note)
        self.train()

    def _note(self, encoded, targets):
        self.rows.setdefault((targets.task, targets.phase), []).extend(targets.rows_B.tolist())
        self.after[targets.task, targets.phase] = self.state()


@torch.no_grad()
def at_task(world, name, index, *layers):
    """A learner as it begins a task, having been given the earlier ones but not trained on them."""
    driver = Driver(world, tiny(name), *layers)
    for earlier in map(driver.task, range(index)):
        driver.learner.begin_task(earlier)
        driver.learner.end_task(earlier)
    driver.learner.begin_task(driver.task(index))
    return driver


def mixed_batch(driver, task):
    """The encoding and the targets of a training batch with every seen class in it."""
    update = driver.update(torch.cat(driver.stream.tasks[: task + 1])[::3], task)
    return driver.learner.train().encode(update.batch), update.targets("seen")
