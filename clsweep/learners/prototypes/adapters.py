"""An adapter in every block (Chen et al., 2022), trained through a cosine head that is then thrown away.

K blocks, R bottleneck, B batch, N tokens, D width, C classes.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.edits import Adapter
from clsweep.backbones.vit import ViT
from clsweep.data.images import send
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import pairwise_cosine
from clsweep.learners.prototypes.settings import AdapterSettings

_SCALE = 0.1


class Adapters(nn.Module):
    def __init__(self, vit: ViT, settings: AdapterSettings, classes: int) -> None:
        super().__init__()
        self.dropout = settings.dropout
        self.down_KRD = nn.Parameter(torch.empty(vit.depth, settings.bottleneck, vit.width))
        self.down_bias_KR = nn.Parameter(torch.empty(vit.depth, settings.bottleneck))
        self.up_KDR = nn.Parameter(torch.empty(vit.depth, vit.width, settings.bottleneck))
        self.up_bias_KD = nn.Parameter(torch.empty(vit.depth, vit.width))
        self.head_CD, self.head_scale = nn.Parameter(torch.empty(classes, vit.width)), nn.Parameter(torch.empty(()))
        self.reset()

    @property
    def weights(self) -> tuple[Tensor, ...]:
        return self.down_KRD, self.down_bias_KR, self.up_KDR, self.up_bias_KD

    @torch.no_grad()
    def reset(self) -> None:
        """New adapters leave the feature as it is."""
        for each in (self.down_KRD, self.head_CD):
            each.copy_(torch.empty(each.shape).uniform_(-1, 1) / math.sqrt(each.shape[-1]))  # the same on any device
        for each in (self.down_bias_KR, self.up_KDR, self.up_bias_KD):
            each.zero_()
        self.head_scale.fill_(1)

    def edits(self, batch: Batch) -> list[Adapter]:
        is_dropping = self.training and self.dropout > 0
        return adapter_edits(*self.weights, activation=partial(self._dropping, batch) if is_dropping else F.relu)

    def loss(self, features_BD: Tensor, targets: Targets) -> Tensor:
        return targets.cross_entropy(self.head_scale * pairwise_cosine(features_BD, self.head_CD))

    def _dropping(self, batch: Batch, hidden_BNR: Tensor) -> Tensor:
        kept_BNR = batch.uniform(*hidden_BNR.shape[1:]) >= self.dropout
        return F.relu(hidden_BNR) * send(kept_BNR, hidden_BNR.device) / (1 - self.dropout)


def adapter_edits(*weights: Tensor, activation: Callable[[Tensor], Tensor] = F.relu) -> list[Adapter]:
    """From tensors like `Adapters.weights`."""
    return [
        Adapter(block, down, up, _SCALE, down_bias=down_bias, up_bias=up_bias, activation=activation)
        for block, (down, down_bias, up, up_bias) in enumerate(zip(*weights, strict=True))
    ]
