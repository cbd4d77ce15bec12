"""Learners that take no gradient: they keep sums over the frozen features of unaugmented images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep.data.images import send
from clsweep.learners.base import Learner, Task, TrainingData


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
