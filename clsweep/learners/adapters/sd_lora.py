"""SD-LoRA (Wu et al., 2025): each task's low-rank update keeps its direction, and its magnitude goes on training.

K blocks, P layers of a block, T tasks, R rank, D width.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.edits import Layer, LowRank
from clsweep.learners.adapters.low_rank import fresh_down, in_every_block, zero_up
from clsweep.learners.adapters.settings import SDLoRASettings
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch
from clsweep.learners.parts import Head

LAYERS: tuple[Layer, ...] = ("q", "v")


class SDLoRA(Learner[Tensor]):
    settings: SDLoRASettings

    def __init__(self, settings: SDLoRASettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.down_KPRD = nn.Parameter(fresh_down(self.vit, LAYERS, settings.rank))
        self.up_KPDR = nn.Parameter(zero_up(self.vit, LAYERS, settings.rank))
        self.magnitudes_T = nn.Parameter(torch.full((setup.tasks,), settings.magnitude))
        self.old_down_KPTRD: Tensor = nn.Buffer(torch.zeros(self.vit.depth, len(LAYERS), 0, *self.down_KPRD.shape[2:]))
        self.old_up_KPTDR: Tensor = nn.Buffer(self.old_down_KPTRD.mT.clone())

    def begin_task(self, task: Task) -> None:
        if task.index > 0:
            self.old_down_KPTRD = _appended(self.old_down_KPTRD, _direction(self.down_KPRD))
            self.old_up_KPTDR = _appended(self.old_up_KPTDR, _direction(self.up_KPDR))
            self.down_KPRD.copy_(fresh_down(self.vit, LAYERS, self.settings.rank))
            self.up_KPDR.zero_()
            self.magnitudes_T.fill_(self.settings.magnitude)

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        return replace(phase, optimizer=self.make_optimizer)

    def edits(self, batch: Batch) -> list[LowRank]:
        """All tasks' updates as one product."""
        down_KPTRD = _appended(self.old_down_KPTRD, self.down_KPRD)
        up_KPTDR = _appended(self.old_up_KPTDR, self.up_KPDR)
        down_KPTRD = down_KPTRD * self._magnitudes_so_far[:, None, None]
        return in_every_block(LAYERS, down_KPTRD.flatten(2, 3), up_KPTDR.transpose(2, 3).flatten(3))

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)

    def notes(self) -> dict[str, float | list[float]]:
        return {"magnitudes": self._magnitudes_so_far.tolist()}

    @property
    def _magnitudes_so_far(self) -> Tensor:
        return self.magnitudes_T[: self.old_up_KPTDR.shape[2] + 1]


def _direction(matrices: Tensor) -> Tensor:
    """Each at a Frobenius norm of 1. One that is still zero stays so."""
    return F.normalize(matrices.flatten(-2), dim=-1).view_as(matrices)


def _appended(by_task: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([by_task, newest.unsqueeze(2)], dim=2)
