"""Learners that take no gradient: they keep sums over the frozen features of unaugmented images."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep.backbones.edits import Adapter
from clsweep.data.images import send
from clsweep.learners.base import Learner, Phase, Setup, Task, TrainingData
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import cosine_decay
from clsweep.learners.prototypes.adapters import Adapters
from clsweep.learners.prototypes.settings import FirstTaskSettings


class ClosedForm(Learner[Tensor]):
    """It keeps the default phases, whose updates pass it by, so that it can join any cohort."""

    def absorb(self, features_ND: Tensor, targets_NC: Tensor) -> None:
        """Called once for each sample: online with a step's, task-aware with a whole task's. Both are in float64."""
        raise NotImplementedError

    def features(self, rows: Tensor, data: TrainingData) -> Tensor:
        return data.frozen_features(rows)

    def before_step(self, rows: Tensor, data: TrainingData) -> None:
        self._absorb_rows(rows, data)

    def end_task(self, task: Task) -> None:
        if self.setup.task_aware:
            self._absorb_rows(task.rows, task.data)

    def _absorb_rows(self, rows: Tensor, data: TrainingData) -> None:
        features_ND = self.features(rows, data).to(torch.float64)
        targets_NC = F.one_hot(send(data.labels_N[rows], features_ND.device), self.setup.classes)
        self.absorb(features_ND, targets_NC.to(torch.float64))


class FirstTaskAdapted(ClosedForm):
    """First-task adaptation (Zhou et al., 2023): adapters train on the first task, and are then frozen for good.

    If its settings do not adapt, it has no parameters and reads only frozen features.
    """

    settings: FirstTaskSettings
    training_only: ClassVar[tuple[str, ...]] = ("adapters.head_",)

    def __init__(self, settings: FirstTaskSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.adapters = Adapters(self.vit, settings, setup.classes) if settings.adapts else None

    def edits(self, batch: Batch) -> list[Adapter]:
        return [] if self.adapters is None else self.adapters.edits(batch)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        assert self.adapters is not None
        return self.adapters.loss(encoded, targets)

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return cosine_decay(epoch, self.setup.train.epochs)

    def features(self, rows: Tensor, data: TrainingData) -> Tensor:
        return super().features(rows, data) if self.adapters is None else data.encode(self, rows)
