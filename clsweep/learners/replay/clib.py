"""CLIB (Koh et al., 2022): train on the memory alone, and keep the samples that lower its loss the most.

M slots, D width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.data.images import send
from clsweep.learners.base import Phase, Setup, Task, TrainingData
from clsweep.learners.baselines.linear_probe import LinearProbe
from clsweep.learners.batch import Targets
from clsweep.learners.replay.adaptive_rate import AdaptiveRate
from clsweep.learners.replay.memories import BalancedMemory
from clsweep.learners.replay.settings import CLIBSettings


class CLIB(LinearProbe):
    settings: CLIBSettings
    training_only = ("memory.", "rate.", "features_MD", "importance_M", "losses_2M")

    def __init__(self, settings: CLIBSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        size = setup.train.buffer
        self.memory = BalancedMemory(size)
        self.rate = AdaptiveRate(settings.rate_step, settings.rate_span, settings.rate_records)
        self.features_MD = nn.Buffer(torch.zeros(size, self.vit.width))
        self.importance_M = nn.Buffer(torch.zeros(size))
        # Each slot's loss after the last update, and as the rate's span began. NaN if it was written since.
        self.losses_2M = nn.Buffer(torch.full((2, size), torch.nan))

    def before_step(self, rows: Tensor, data: TrainingData) -> None:
        importance_M = self.importance_M.cpu()
        for row, features_D in zip(rows, data.frozen_features(rows), strict=True):
            label, was_full = data.labels_N[row], len(self.memory) == self.memory.size
            slot = self.memory.admit(row, label, importance_M)
            [classmates] = torch.where(self.memory.labels_M == label)
            if len(classmates) > 1:
                importance_M[slot] = importance_M[classmates[classmates != slot]].mean()
            elif was_full:
                importance_M[slot] = importance_M.mean()
            self.features_MD[slot], self.losses_2M[:, slot] = features_D, torch.nan
        self.importance_M.copy_(send(importance_M, self.importance_M.device))

    def rehearse(self, rows: Tensor) -> Tensor:
        return self.memory.draw(self.setup.train.batch_size)

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return self.rate.factor

    def after_update(self, encoded: Tensor, targets: Targets) -> None:
        held, device = len(self.memory), encoded.device
        logits_MC = self.logits(self.features_MD[:held]).masked_fill(~targets.seen_C, -torch.inf)
        losses_M = F.cross_entropy(logits_MC, send(self.memory.labels_M, device), reduction="none")
        over_update, over_span = (self.losses_2M[:, :held] - losses_M).nanmean(dim=1)
        self.losses_2M[0, :held] = losses_M

        trained = send(torch.isin(self.memory.rows_M, targets.rows_B).nonzero()[:, 0], device)
        credit = over_update.nan_to_num() + self.importance_M[trained].mean() / len(trained)
        self.importance_M[trained] += self.settings.importance_rate * credit

        if self.rate.count_update():
            self.rate.record(over_span.cpu())
            self.losses_2M[1, :held] = losses_M

    def notes(self) -> dict[str, float | list[float]]:
        return {"lr": self.setup.train.lr * self.rate.factor}
