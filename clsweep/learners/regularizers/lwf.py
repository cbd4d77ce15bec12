"""Learning without Forgetting (Li and Hoiem, 2017), online: the teacher is the head as the last step left it."""

import copy

import torch
from torch import Tensor, nn

from clsweep.learners.base import Setup, TrainingData
from clsweep.learners.baselines.linear_probe import LinearProbe
from clsweep.learners.batch import Targets
from clsweep.learners.parts import distillation
from clsweep.learners.regularizers.settings import LwFSettings


class LwF(LinearProbe):
    settings: LwFSettings
    training_only = ("teacher.", "has_teacher")

    def __init__(self, settings: LwFSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.teacher = copy.deepcopy(self.head).requires_grad_(False)
        self.has_teacher = nn.Buffer(torch.tensor(False))

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        logits_BC = self.logits(encoded)
        distilled = self.has_teacher * distillation(logits_BC, self.teacher(encoded))
        return targets.cross_entropy(logits_BC) + self.settings.distillation_weight * distilled

    def after_step(self, rows: Tensor, data: TrainingData) -> None:
        self.teacher.load_state_dict(self.head.state_dict())
        self.has_teacher.fill_(True)
