"""The class-balanced memory of Rainbow Memory and CLIB. M slots."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn


class HostState(nn.Module):
    """Buffers that stay on the CPU wherever the learner goes, so that reading them never waits for the device."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return self


class BalancedMemory(HostState):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.rows_M: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.labels_M: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        # These two break ties: the classes in order of arrival, and the slots from the oldest sample to the newest.
        self.classes: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.by_age_M: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.rows_M)

    def admit(self, row: Tensor, label: Tensor, scores_M: Tensor) -> int:
        """Store a sample and give its slot: a new one or, when full, that of the largest class's lowest score."""
        if label not in self.classes:
            self.classes = torch.cat([self.classes, label[None]])
        if (slot := len(self)) < self.size:
            self.rows_M, self.labels_M = torch.cat([self.rows_M, row[None]]), torch.cat([self.labels_M, label[None]])
        else:
            slot = self._slot_to_evict(label, scores_M)
            self.rows_M[slot], self.labels_M[slot] = row, label
        self.by_age_M = torch.cat([self.by_age_M[self.by_age_M != slot], torch.tensor([slot])])
        return slot

    def _slot_to_evict(self, label: Tensor, scores_M: Tensor) -> int:
        held = self.labels_M.bincount(minlength=int(self.classes.max()) + 1)[self.classes]
        # The newcomer counts, unless its class has nothing to give up.
        largest = self.classes[(held + ((self.classes == label) & (held > 0))).argmax()]
        candidates = self.by_age_M[self.labels_M[self.by_age_M] == largest]
        return int(candidates[scores_M[candidates].argmin()])

    def draw(self, count: int) -> Tensor:
        """Up to `count` distinct rows."""
        return self.rows_M[torch.randperm(len(self))[:count]]
