"""InfLoRA (Liang and Li, 2024): a task's low-rank update reads only input directions that old tasks do not use.

K blocks, P layers of a block, R rank, D width.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from clsweep.backbones.edits import Layer, LowRank
from clsweep.learners.adapters.low_rank import Folded, zero_up
from clsweep.learners.adapters.settings import InfLoRASettings
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch
from clsweep.learners.parts import Head, coda_cosine_decay

LAYERS: tuple[Layer, ...] = ("k", "v")
#: The moments are summed in fp32, so a singular value below this share of their norm is only rounding.
_ROUNDING = 1e-6


class InfLoRA(Learner[Tensor]):
    settings: InfLoRASettings
    training_only = ("taken_KDD",)

    def __init__(self, settings: InfLoRASettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        depth, width = self.vit.depth, self.vit.width
        self.rank = min(settings.rank, width)
        self.head = Head(width, setup.classes, settings.head)
        self.folded = Folded(self.vit, LAYERS)
        self.up_KPDR = nn.Parameter(zero_up(self.vit, LAYERS, self.rank))
        self.down_KPRD = nn.Buffer(torch.zeros(depth, len(LAYERS), self.rank, width))
        # MMᵀ, which projects on the directions that old tasks use.
        self.taken_KDD = nn.Buffer(torch.zeros(depth, width, width, dtype=torch.float64))

    def begin_task(self, task: Task) -> None:
        if task.index > 0:
            self.folded.add(self.down_KPRD, self.up_KPDR)
            self.up_KPDR.zero_()
        directions_KDD, _ = self._free_directions(task)
        self.down_KPRD.copy_(directions_KDD.mT[:, None, : self.rank] / math.sqrt(3))

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        return replace(phase, optimizer=self.make_optimizer)

    def edits(self, batch: Batch) -> list[LowRank]:
        return self.folded.edits(self.down_KPRD, self.up_KPDR)

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return coda_cosine_decay(epoch, self.setup.train.epochs)

    def end_task(self, task: Task) -> None:
        if task.index + 1 == self.setup.tasks:
            return
        directions_KDD, shares_KD = self._free_directions(task)
        may_stay_free = (1 - self.settings.threshold) * (1 - task.index / self.setup.tasks)
        # Entry i is the share that stays free if i directions are taken.
        counts_K = (shares_KD.flip(-1).cumsum(dim=-1).flip(-1) > may_stay_free).sum(dim=-1)
        if task.index == 0:
            counts_K = (counts_K - 1).clamp(min=1)
        chosen_KDD = directions_KDD * (torch.arange(self.vit.width) < counts_K[:, None, None])
        self.taken_KDD.copy_(self.taken_KDD.cpu() + chosen_KDD @ chosen_KDD.mT)

    def notes(self) -> dict[str, float | list[float]]:
        return {"taken_directions": self.taken_KDD.diagonal(dim1=1, dim2=2).sum(dim=-1).round().tolist()}

    def _free_directions(self, task: Task) -> tuple[Tensor, Tensor]:
        """The left singular vectors of (I − MMᵀ)C as columns, and each one's share of ‖C‖². Both are on the CPU.

        A column is zero where the task has no free direction left: the decomposition would give any, a taken one too.
        """
        statistics = task.data.input_statistics(self, task.rows, range(self.vit.depth))
        moments_KDD = torch.stack([each.second_moment_DD for each in statistics.values()]).cpu().double()
        directions_KDD, values_KD, _ = torch.linalg.svd(moments_KDD - self.taken_KDD.cpu() @ moments_KDD)
        values_KD = values_KD / torch.linalg.matrix_norm(moments_KDD)[:, None]
        return directions_KDD * (values_KD > _ROUNDING)[:, None], values_KD.square()
