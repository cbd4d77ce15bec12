"""Online-LoRA's memory: the whole batches with the highest loss, as they were augmented.

M samples, N tokens, D width, H batches.
"""

import torch
from torch import Tensor, nn

from clsweep.learners.replay.memories import HostState


class HardBuffer(nn.Module):
    """The batches lie end to end, the hardest first. During an update the newest follows them."""

    def __init__(self, capacity: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.capacity = capacity
        # Embedded, the images need not go through the patch projection at every replay.
        self.tokens_MND: Tensor = nn.Buffer(torch.zeros(0, dtype=dtype))
        self.labels_M: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.losses_M: Tensor = nn.Buffer(torch.zeros(0))
        self.host = HostState()
        self.host.sizes_H = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.labels_M)

    @property
    def sizes(self) -> list[int]:
        return self.host.get_buffer("sizes_H").tolist()

    def add(self, tokens_BND: Tensor, labels_B: Tensor) -> None:
        self.tokens_MND, self.labels_M = torch.cat([self.tokens_MND, tokens_BND]), torch.cat([self.labels_M, labels_B])
        self.host.sizes_H = torch.tensor([*self.sizes, len(labels_B)])

    def by_batch(self, values_M: Tensor) -> Tensor:
        """Each batch's mean."""
        return torch.stack([values.mean() for values in values_M.split(self.sizes)])

    def keep_hardest(self, losses_H: Tensor) -> None:
        """The losses are on the CPU."""
        kept, sizes = losses_H.argsort(descending=True, stable=True)[: self.capacity].tolist(), self.sizes
        self.tokens_MND, self.labels_M, self.losses_M = (
            torch.cat([held.split(sizes)[place] for place in kept])
            for held in (self.tokens_MND, self.labels_M, self.losses_M)
        )
        self.host.sizes_H = torch.tensor([sizes[place] for place in kept])
