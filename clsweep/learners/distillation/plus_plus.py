"""The "++" stage of Long-Tailed CIL (Liu et al., 2022): on balanced batches, learn a factor for each class's logit.

K classes in the data, R rounds, V samples a visit, C all classes.
"""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.batch import Targets
from clsweep.learners.distillation.exemplars import Compared, by_class, shuffled
from clsweep.learners.distillation.resnet import ResNet, ResNetLearner
from clsweep.learners.distillation.settings import PlusPlusSettings
from clsweep.learners.distillation.task_heads import TaskHeads
from clsweep.learners.parts import cosine_decay

SAMPLES_A_VISIT = 4


class PlusPlusLearner(ResNetLearner):
    """A subclass gives the first stage's loss."""

    settings: PlusPlusSettings

    def __init__(self, settings: PlusPlusSettings, setup: Setup, backbone: ResNet, heads: TaskHeads) -> None:
        super().__init__(settings, setup, backbone, heads)
        self.factors_C = nn.Parameter(torch.ones(setup.classes))

    def first_stage_loss(self, encoded: Compared, targets: Targets) -> Tensor:
        """It reads the heads, not `logits`: the factors play no part in it."""
        raise NotImplementedError

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        self.factors_C.index_fill_(0, self.new_classes, 1)  # weight decay may have reached them before their time

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        if phase.name != "balance":
            return super().complete_phase(phase, task)
        rows = self.with_exemplars(task.rows)
        order = partial(balanced_order, rows, task.data.labels_N)
        return replace(phase, rows=rows, order=order, optimizer=self._balance_optimizer)

    def logits(self, encoded: Compared) -> Tensor:
        return self.factors_C * super().logits(encoded)

    def loss(self, encoded: Compared, targets: Targets) -> Tensor:
        return super().loss(encoded, targets) if targets.phase == "balance" else self.first_stage_loss(encoded, targets)

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        if phase.name == "balance":
            return cosine_decay(epoch, self.settings.balance_epochs)
        return super().lr_factor(task, phase, epoch)

    def _balance_optimizer(self) -> Optimizer:
        rate, heads = self.settings.balance_lr, self.network.heads
        factors = {"params": [self.factors_C], "lr": rate / 10}
        if self.settings.balance_form == "steady":
            return self.make_optimizer([{"params": [heads.newest]}, factors | {"weight_decay": 0.0}], lr=rate)
        newest_and_scale = [each for each in heads.parameters() if each is not heads.old]
        optimizer = self.make_optimizer([{"params": newest_and_scale}, factors], lr=rate)
        optimizer.register_step_pre_hook(_equal_rates_at_first)
        return optimizer


def _equal_rates_at_first(optimizer: Optimizer, *_: object) -> None:
    """As released, the factors' rate drops to a tenth only once the cosine has begun to fall."""
    head, factors = optimizer.param_groups
    if head["lr"] == head["initial_lr"]:
        factors["lr"] = head["lr"]


def balanced_order(rows: Tensor, labels_N: Tensor) -> Tensor:
    """As many rows as given. Each round visits every class once, in a new order; a class cycles through its rows."""
    classes = by_class(rows, labels_N)
    rounds = math.ceil(len(rows) / (len(classes) * SAMPLES_A_VISIT))
    turns_RV = torch.arange(rounds * SAMPLES_A_VISIT).view(rounds, -1)
    visits_RKV = torch.stack([shuffled(each)[turns_RV % len(each)] for each in classes], dim=1)
    return torch.cat([shuffled(visits_KV) for visits_KV in visits_RKV]).flatten()[: len(rows)]
