"""The operations that `ridge` takes along a stream, for the estimate. Nothing here imports torch."""

from dataclasses import dataclass

from clsweep.learners.phases import TaskOutline
from clsweep.train_settings import TrainSettings

#: A learner's settings do not know the backbone, so this is ViT-B's.
WIDTH = 768
#: What an operation costs, in those of float64.
PRICES = {"fp64": 1.0, "fp32": 0.4}


def most_for_dual(projection_size: int) -> int:
    """Up to so many samples, forming and solving their N × N system costs less than solving the M × M one."""
    return projection_size // 2


def projecting(projection_size: int) -> float:
    """One feature, priced as in float64."""
    return PRICES["fp32"] * 2 * WIDTH * projection_size


def solved_at(task: TaskOutline, train: TrainSettings) -> list[int]:
    """The samples so far, at each of the task's evaluations."""
    before, every = sum(task.old_counts), train.eval_every
    after = before + task.images
    return [after] if task.task_aware else [*range((before // every + 1) * every, after, every), after]


@dataclass(frozen=True)
class RidgeCost:
    size: int
    most_for_dual: int

    def of_task(self, task: TaskOutline, train: TrainSettings) -> float:
        """The solves are counted here and not with the tests, because their cost depends on the samples so far."""
        before = sum(task.old_counts)
        summing = self._summing(before + task.images) - self._summing(before)
        return summing + sum(map(self._solving, solved_at(task, train)))

    def _summing(self, samples: int) -> float:
        return samples * self.size**2 if samples > self.most_for_dual else 0

    def _solving(self, samples: int) -> float:
        return self.size**3 / 3 if samples > self.most_for_dual else samples**2 * self.size + samples**3 / 3
