"""CODA-Prompt (Smith et al., 2023): a block's prefix is a sum of components, weighted by the query.

B batch, N prompted blocks, M components, D width, F a flattened prefix.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.edits import Prefix
from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import coda_cosine_decay
from clsweep.learners.prompts.common import Prompted
from clsweep.learners.prompts.settings import CODAPromptSettings

BLOCKS = 5


class CODAPrompt(Prompted[Tensor]):
    settings: CODAPromptSettings
    overridable = ("make_query", "weigh_components", "classification_loss", "orthogonality_loss")

    def __init__(self, settings: CODAPromptSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        groups, width = setup.tasks if setup.task_aware else 1, self.vit.width

        def by_group(size: int) -> nn.ParameterList:
            return nn.ParameterList(torch.zeros(BLOCKS, settings.components // groups, size) for _ in range(groups))

        self.keys, self.attention = by_group(width), by_group(width)
        self.prompts = by_group(2 * settings.prefix_rows * width)
        self._initialize(0)

    def begin_task(self, task: Task) -> None:
        if self.setup.task_aware and task.index > 0:
            self._initialize(task.index)

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        phase, rows, size = super().complete_phase(phase, task), task.rows, self.setup.train.batch_size
        if phase.stream or not self.settings.drop_short_batch or len(rows) < size:
            return phase
        # An epoch ends after as many of the shuffled rows as `rows` has.
        return replace(phase, rows=rows[: len(rows) // size * size], order=lambda: rows[torch.randperm(len(rows))])

    def edits(self, batch: Batch) -> list[Prefix]:
        keys_NMD, attention_NMD, prompts_NMF = self.active(batch.task)
        weights_NBM = self.weigh_components(self.make_query(batch), keys_NMD, attention_NMD)
        prefixes = (weights_NBM @ prompts_NMF).unflatten(-1, (2, -1, self.vit.width))
        return [Prefix(block, prefix) for block, prefix in enumerate(prefixes)]

    def make_query(self, batch: Batch) -> Tensor:
        """B × D, which the keys are compared with: the frozen feature."""
        return batch.features_BD

    def weigh_components(self, query_BD: Tensor, keys_NMD: Tensor, attention_NMD: Tensor) -> Tensor:
        """N × B × M, for N blocks and the M components so far: cos(query ⊙ attention, key)."""
        # Two matrix products, in place of a B × M × D tensor.
        products_NBM = query_BD @ (attention_NMD * F.normalize(keys_NMD, dim=-1)).mT
        lengths_NBM = (query_BD.square() @ attention_NMD.square().mT).clamp(min=1e-24).sqrt()
        return products_NBM / lengths_NBM

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)

    def loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        loss = self.classification_loss(encoded, targets)
        if self.settings.orthogonality_weight == 0:
            return loss
        return loss + self.settings.orthogonality_weight * self.orthogonality_loss(encoded, targets)

    def orthogonality_loss(self, encoded: Tensor, targets: Targets) -> Tensor:
        """Of the keys, the attention vectors and the prompts. `orthogonality_weight` multiplies it."""
        keys, attention, prompts = map(_orthogonality_penalty, self.active(targets.task))
        return keys + attention + prompts

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return coda_cosine_decay(epoch, self.setup.train.epochs)

    def active(self, task: int) -> list[Tensor]:
        """The keys, attention vectors and prompts so far. Only the current task's take a gradient."""
        current = task if self.setup.task_aware else 0
        return [
            torch.cat([*(kind[past].detach() for past in range(current)), kind[current]], dim=1)
            for kind in (self.keys, self.attention, self.prompts)
        ]

    @torch.no_grad()
    def _initialize(self, group: int) -> None:
        for kind in (self.keys, self.attention, self.prompts):
            fresh = kind[group].copy_(torch.randn(kind[group].shape))  # a GPU would draw other numbers
            fresh.copy_(_gram_schmidt(torch.cat(list(kind)[: group + 1], dim=1), fresh.shape[1]))


def _gram_schmidt(rows_NMD: Tensor, fresh: int) -> Tensor:
    """The last `fresh` rows, less their projection on each earlier row, at unit length.

    As released, trained rows are treated as if they were still orthogonal to one another. No more than D rows can be,
    so it starts afresh after every D.
    """
    rows_NMD, (count, size) = F.normalize(rows_NMD.double(), dim=-1), rows_NMD.shape[1:]
    for row in range(count - fresh, count):
        own_N1D, earlier_NMD = rows_NMD[:, row : row + 1], rows_NMD[:, row - row % size : row]
        own_N1D.copy_(F.normalize(own_N1D - own_N1D @ earlier_NMD.mT @ earlier_NMD, dim=-1))
    return rows_NMD[:, -fresh:]


def _orthogonality_penalty(rows_NMD: Tensor) -> Tensor:
    identity_MM = torch.eye(rows_NMD.shape[1], device=rows_NMD.device)
    return (rows_NMD @ rows_NMD.mT - identity_MM).square().mean(dim=(1, 2)).sum()
