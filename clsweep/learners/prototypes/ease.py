"""EASE (Zhou et al., 2024): each task's adapters give a feature space, and a class has a prototype in every space.

B batch, N samples, C classes, T finished tasks, D width, P all the numbers in a task's adapters.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.edits import Adapter
from clsweep.data.images import send
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import cosine_decay, pairwise_cosine
from clsweep.learners.prototypes.adapters import Adapters, adapter_edits
from clsweep.learners.prototypes.settings import EASESettings


class EASE(Learner[Tensor]):
    settings: EASESettings
    training_only = ("adapters.",)

    def __init__(self, settings: EASESettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.adapters = Adapters(self.vit, settings, setup.classes)
        self.finished_TP: Tensor = nn.Buffer(torch.zeros(0, sum(each.numel() for each in self.adapters.weights)))
        self.prototypes_CTD: Tensor = nn.Buffer(torch.zeros(setup.classes, 0, self.vit.width))
        self.task_of_C = nn.Buffer(torch.full((setup.classes,), -1))

    def begin_task(self, task: Task) -> None:
        self.adapters.reset()

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        return replace(phase, optimizer=self.make_optimizer)

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return cosine_decay(epoch, self.setup.train.epochs)

    def encode(self, batch: Batch) -> Tensor:
        """In training, the feature in the new space. Otherwise those of all finished tasks, side by side."""
        if batch.phase is not None:
            return batch.encode(self.adapters.edits(batch))
        return torch.cat([batch.encode(self._edits_of(each)) for each in self.finished_TP], dim=-1)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        return self.adapters.loss(encoded, targets)

    def logits(self, encoded: Tensor) -> Tensor:
        spaces = len(self.finished_TP)
        is_own_CT = self.task_of_C[:, None] == torch.arange(spaces, device=encoded.device)
        shares_CT = torch.where(is_own_CT, 1.0, self.settings.alpha / max(1, spaces - 1))
        weights_CTD = shares_CT[..., None] * F.normalize(self.prototypes_CTD, dim=-1)
        return F.normalize(encoded.unflatten(-1, (spaces, -1)), dim=-1).flatten(1) @ weights_CTD.flatten(1).T

    def end_task(self, task: Task) -> None:
        self.finished_TP = torch.cat([self.finished_TP, nn.utils.parameters_to_vector(self.adapters.weights)[None]])
        self.prototypes_CTD = F.pad(self.prototypes_CTD, (0, 0, 0, 1))
        features_NTD = task.data.encode(self, task.rows).unflatten(-1, (task.index + 1, -1))
        labels_N = task.data.labels_N[task.rows]
        for label in task.new_classes.tolist():
            self.prototypes_CTD[label] = features_NTD[send(labels_N == label, features_NTD.device)].mean(dim=0)
            self.task_of_C[label] = task.index
        self._estimate_old_prototypes(task.index)

    def _estimate_old_prototypes(self, last: int) -> None:
        """In a later space, an old class is a mix of the classes that have true prototypes in both."""
        for later in range(1, last + 1):
            references = self.prototypes_CTD[self.task_of_C >= later]
            for own in range(later):
                is_old_C = self.task_of_C == own
                similarity = pairwise_cosine(self.prototypes_CTD[is_old_C, own], references[:, own]).softmax(dim=-1)
                self.prototypes_CTD[is_old_C, later] = similarity @ references[:, later]

    def _edits_of(self, finished_P: Tensor) -> list[Adapter]:
        like = self.adapters.weights
        parts = finished_P.split([each.numel() for each in like])
        return adapter_edits(*(part.view_as(each) for part, each in zip(parts, like, strict=True)))
