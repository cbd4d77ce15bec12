"""EEIL (Castro et al., 2018) with the "++" stage: distil each old head apart, then fine-tune on balanced data.

B batch, T old tasks, C classes.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.batch import Targets
from clsweep.learners.distillation.exemplars import Compared, shuffled
from clsweep.learners.distillation.plus_plus import PlusPlusLearner
from clsweep.learners.distillation.resnet import ResNet
from clsweep.learners.distillation.settings import EEILSettings
from clsweep.learners.distillation.task_heads import LinearHeads

TEMPERATURE = 2


class EEIL(PlusPlusLearner):
    settings: EEILSettings
    training_only = (*PlusPlusLearner.training_only, "in_head_TC")

    def __init__(self, settings: EEILSettings, setup: Setup) -> None:
        backbone = ResNet(settings, setup)
        super().__init__(settings, setup, backbone, LinearHeads(setup.classes, backbone.width))
        self.in_head_TC = nn.Buffer(torch.zeros(setup.tasks, setup.classes, dtype=torch.bool))

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        self.in_head_TC[task.index, self.new_classes] = True

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        if phase.name != "finetune":
            return super().complete_phase(phase, task)
        rows = self.with_exemplars(shuffled(task.rows)[: len(self.exemplar_rows)])
        return replace(phase, rows=rows, optimizer=lambda: self.task_optimizer(task, lr=self.settings.finetune_lr))

    def first_stage_loss(self, encoded: Compared, targets: Targets) -> Tensor:
        logits_BC, teacher_BC = self.network.heads(encoded.features_BD), self.teacher.heads(encoded.teacher_BD)
        skips_latest = self.settings.first_stage_form == "released" and targets.phase == "main"
        distilled_TC = self.in_head_TC[: max(0, targets.task - skips_latest)]
        return targets.cross_entropy(logits_BC) + head_distillation(logits_BC, teacher_BC, distilled_TC)

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        if phase.name == "finetune" and self.settings.first_stage_form == "released":
            return self.milestone_factor(epoch)
        return super().lr_factor(task, phase, epoch)


def head_distillation(logits_BC: Tensor, teacher_BC: Tensor, in_head_TC: Tensor) -> Tensor:
    """The sum over heads of the mean binary cross-entropy between two softmaxes, each taken within the head."""
    own_BTC, teacher_BTC = (
        (each[:, None] / TEMPERATURE).masked_fill(~in_head_TC, -torch.inf).softmax(dim=-1)
        for each in (logits_BC, teacher_BC)
    )
    # torch's own function raises on NaN, on a GPU fatally, where a diverged run should only report that it diverged.
    log_yes_BTC, log_no_BTC = (each.clamp(min=1e-12).log() for each in (own_BTC, 1 - own_BTC))
    losses_BTC = -teacher_BTC * log_yes_BTC - (1 - teacher_BTC) * log_no_BTC
    return (losses_BTC.sum(dim=-1) / in_head_TC.sum(dim=-1)).sum(dim=-1).mean()
