"""Rainbow Memory (Bang et al., 2021), online: replay from a balanced memory, and epochs on it at each task's end."""

from dataclasses import replace

import torch
from torch import Tensor

from clsweep.learners.base import Phase, Setup, Task, TrainingData
from clsweep.learners.baselines.linear_probe import LinearProbe
from clsweep.learners.parts import cosine_decay
from clsweep.learners.replay.memories import BalancedMemory
from clsweep.learners.replay.settings import RainbowMemorySettings

WARM_UP, FLOOR = 0.1, 0.01


class RainbowMemory(LinearProbe):
    settings: RainbowMemorySettings
    training_only = ("memory.",)

    def __init__(self, settings: RainbowMemorySettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.memory = BalancedMemory(setup.train.buffer)

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        return phase if phase.stream else replace(phase, rows=self.memory.rows_M)

    def rehearse(self, rows: Tensor) -> Tensor:
        return torch.cat([rows, self.memory.draw(self.setup.train.batch_size)])

    def after_step(self, rows: Tensor, data: TrainingData) -> None:
        for row in rows:
            self.memory.admit(row, data.labels_N[row], scores_M=torch.rand(len(self.memory)))

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        """On the memory: an epoch of warm-up, then cosines that restart at epochs 1, 2, 4, 8 and so on."""
        if phase.stream:
            return 1.0
        if epoch == 0:
            return WARM_UP
        period = 2 ** (epoch.bit_length() - 1)
        return FLOOR + (1 - FLOOR) * cosine_decay(epoch - period, period)
