"""BiC (Wu et al., 2019): after each task, two numbers fitted on held-out images correct the newest head's bias.

B batch, C classes.
"""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.batch import Targets
from clsweep.learners.distillation.exemplars import Compared, appended, by_class, shuffled
from clsweep.learners.distillation.resnet import ResNet, ResNetLearner
from clsweep.learners.distillation.settings import BiCSettings
from clsweep.learners.distillation.task_heads import LinearHeads
from clsweep.learners.parts import distillation

BETA_PENALTY = 0.05


class BiC(ResNetLearner):
    settings: BiCSettings
    training_only = (*ResNetLearner.training_only, "held_out_rows")

    def __init__(self, settings: BiCSettings, setup: Setup) -> None:
        backbone = ResNet(settings, setup)
        super().__init__(settings, setup, backbone, LinearHeads(setup.classes, backbone.width))
        # The newest head's α and β, and those that the old heads were left with.
        self.alpha, self.beta = nn.Parameter(torch.ones(())), nn.Parameter(torch.zeros(()))
        self.old_alpha_C, self.old_beta_C = nn.Buffer(torch.ones(setup.classes)), nn.Buffer(torch.zeros(setup.classes))
        self.held_out_rows: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def begin_task(self, task: Task) -> None:
        self.old_alpha_C[self.new_classes], self.old_beta_C[self.new_classes] = self.alpha, self.beta
        self.alpha.fill_(1)
        self.beta.zero_()
        super().begin_task(task)
        for rows in by_class(task.rows, task.data.labels_N):
            spare = shuffled(rows)[1:]  # one is always left to train on
            self.held_out_rows = appended(self.held_out_rows, spare[: self.settings.held_out])

    def training_rows(self, task: Task) -> Tensor:
        return task.rows[~torch.isin(task.rows, self.held_out_rows.cpu())]

    @property
    def herded_per_class(self) -> int:
        return self.settings.exemplars - self.settings.held_out

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        if phase.name != "bias":
            return super().complete_phase(phase, task)
        optimizer = partial(self.make_optimizer, [self.alpha, self.beta], lr=self.settings.bias_lr, weight_decay=0)
        return replace(phase, rows=self.held_out_rows.cpu(), optimizer=optimizer)

    def logits(self, encoded: Compared) -> Tensor:
        return self._corrected(super().logits(encoded))

    def loss(self, encoded: Compared, targets: Targets) -> Tensor:
        logits_BC, old = self.logits(encoded), self.old_classes
        loss = targets.cross_entropy(logits_BC)
        if targets.phase == "bias":
            return loss + BETA_PENALTY * self.beta.square()
        if targets.task == 0:
            return loss
        teacher_BC = self._corrected(self.teacher.heads(encoded.teacher_BD)).detach()
        old_share = len(old) / (len(old) + len(self.new_classes))
        return (1 - old_share) * loss + old_share * distillation(logits_BC[:, old], teacher_BC[:, old])

    def notes(self) -> dict[str, float | list[float]]:
        return {"alpha": self.alpha.item(), "beta": self.beta.item()}

    def _corrected(self, logits_BC: Tensor) -> Tensor:
        is_old_C = self.network.heads.is_old_C
        return self.old_alpha_C.where(is_old_C, self.alpha) * logits_BC + self.old_beta_C.where(is_old_C, self.beta)
