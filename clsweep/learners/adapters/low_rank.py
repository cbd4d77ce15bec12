"""Low-rank updates (Hu et al., 2022) on the same layers of every block.

K blocks, P layers of a block, R rank, D width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from clsweep.backbones.edits import Layer, LowRank
from clsweep.backbones.vit import ViT


def fresh_down(vit: ViT, layers: Sequence[Layer], rank: int) -> Tensor:
    """K × P × R × D, drawn as `nn.Linear` draws. It is on the CPU, because a GPU would draw other numbers."""
    return torch.empty(vit.depth, len(layers), rank, vit.width).uniform_(-1, 1) / vit.width**0.5


def zero_up(vit: ViT, layers: Sequence[Layer], rank: int) -> Tensor:
    return torch.zeros(vit.depth, len(layers), vit.width, rank)


def in_every_block(layers: Sequence[Layer], down_KPRD: Tensor, up_KPDR: Tensor) -> list[LowRank]:
    return [
        LowRank(block, layer, down_RD, up_DR)
        for block, (down_PRD, up_PDR) in enumerate(zip(down_KPRD, up_KPDR, strict=True))
        for layer, down_RD, up_DR in zip(layers, down_PRD, up_PDR, strict=True)
    ]


class Folded(nn.Module):
    """The sum of the finished updates. The backbone is shared and may be in 16 bits, so they are kept beside it."""

    def __init__(self, vit: ViT, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = layers
        self.up_KPDR: Tensor = nn.Buffer(zero_up(vit, layers, rank=0))
        self.down_KPRD: Tensor = nn.Buffer(self.up_KPDR.mT.clone())

    def edits(self, down_KPRD: Tensor, up_KPDR: Tensor) -> list[LowRank]:
        """With an update that still trains. Kept apart from that one, the finished ones cost no gradient."""
        finished = in_every_block(self.layers, self.down_KPRD, self.up_KPDR) if self.up_KPDR.numel() else []
        return finished + in_every_block(self.layers, down_KPRD, up_KPDR)

    def add(self, down_KPRD: Tensor, up_KPDR: Tensor) -> None:
        self.down_KPRD = torch.cat([self.down_KPRD, down_KPRD], dim=-2)
        self.up_KPDR = torch.cat([self.up_KPDR, up_KPDR], dim=-1)
        width, rank = self.up_KPDR.shape[-2:]
        if rank > width:  # no sum needs more, however long the stream
            self.up_KPDR = self.up_KPDR @ self.down_KPRD
            self.down_KPRD = torch.eye(width, device=up_KPDR.device).expand_as(self.up_KPDR).contiguous()
