"""What a learner declares about its training. The cohort's schedule, the cost estimate and the progress count all
follow from it. Planning reads it, so nothing here imports torch.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from clsweep.train_settings import TrainSettings

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

#: A backward pass, in forward passes: through frozen weights, and through weights that train.
BACKWARD, BACKWARD_WITH_WEIGHTS = 1.1, 2.0
#: What an unprompted pass gives: `Batch.features_BD` or `Batch.early_features_BD`.
Kind = Literal["features", "early features"]


@dataclass(frozen=True)
class TaskOutline:
    """A task's sizes. In training they are exact; in planning, those that the scenario is expected to give."""

    index: int
    task_aware: bool
    images: int
    new_classes: int
    #: The training images that each earlier class has had.
    old_counts: tuple[int, ...] = ()
    is_last: bool = False


@dataclass(frozen=True, kw_only=True)
class Passes:
    """What an image costs."""

    #: Passes of the learner's own through its network, in forward passes.
    own: float = 0.0
    #: In testing, so many more for each task before the one just learned.
    own_per_earlier_task: float = 0.0
    #: Unprompted passes, which a cohort pays once.
    unprompted: float = 0.0
    #: Prompt tokens that the own passes carry through every block.
    tokens: int = 0
    #: Whether the network is a copy whose weights train.
    trains_weights: bool = False
    #: With that, how many optimiser steps the work on all the weights is worth, for each update.
    sweeps: float = 1.0
    float64_flops: float = 0.0


class Network(NamedTuple):
    """The size of a network that a learner brings, in place of the ViT."""

    flops: float
    layers: int
    weights: float


@dataclass(frozen=True)
class Phase:
    """A stretch of training within a task. The settings declare it, and `Learner.complete_phase` adds any tensors."""

    name: str = "main"
    #: One pass over the task in its own order, with `train.updates` updates a step and replay. Otherwise, epochs.
    stream: bool = False
    #: None means the task's rows, `train.epochs` and `train.batch_size`.
    rows: "Tensor | None" = None
    epochs: int | None = None
    batch_size: int | None = None
    #: Draws one epoch's order, as long as `rows`. None shuffles them.
    order: "Callable[[], Tensor] | None" = None
    #: Makes an optimiser, or several, to last for this phase. None uses those that last for the run.
    optimizer: "Callable[[], Optimizer | Sequence[Optimizer]] | None" = None
    #: Parameters whose state in the run's optimiser is dropped as the phase begins.
    restart: "Sequence[nn.Parameter]" = ()
    #: Run `encode` in evaluation mode, with no gradient.
    frozen_encoder: bool = False
    #: A built-in learner's promise that runs of it with an equal key and equal `train` settings get equal gradients in
    #: this phase. One of them computes the gradients for all.
    twin_key: Hashable | None = None
    #: About how many `rows` the learner will give. None means the task's.
    images: int | None = None
    #: What an image costs in an update, and what each of the task's images costs once more, in the hooks.
    passes: Passes = Passes(own=1 + BACKWARD, unprompted=1)
    once: Passes = Passes()

    @property
    def batches(self) -> Hashable:
        """Equal for phases that draw the same batches from a task's rows."""
        return self.name, self.stream, self.epochs, self.batch_size

    def steps(self, task_images: int, train: TrainSettings) -> int:
        return self.epoch_count(train) * math.ceil(self._images(task_images) / (self.batch_size or train.batch_size))

    def trained_images(self, task_images: int, train: TrainSettings) -> float:
        """Over all updates, replayed ones too."""
        if not self.stream:
            return self.epoch_count(train) * self._images(task_images)
        return train.updates * self._images(task_images) * (1 + min(1, train.buffer / train.batch_size))

    def _images(self, task_images: int) -> int:
        return len(self.rows) if self.rows is not None else task_images if self.images is None else self.images

    def epoch_count(self, train: TrainSettings) -> int:
        return 1 if self.stream else train.epochs if self.epochs is None else self.epochs
