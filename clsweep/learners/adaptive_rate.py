"""CLIB's learning rate: try a high and a low one in turn, and move both towards the one that does better."""

import torch
from scipy.stats import ttest_ind
from torch import Tensor, nn

from clsweep.learners.memories import HostState

SIGNIFICANCE = 0.05
UNRECORDED_SPANS = 2


class AdaptiveRate(HostState):
    def __init__(self, step: float, span: int, records: int) -> None:
        super().__init__()
        self.step, self.span = step, span
        self.updates = nn.Buffer(torch.tensor(0))
        #: The high rate is `step` to this power, as a factor of the base rate.
        self.power = nn.Buffer(torch.tensor(0))
        #: The latest decreases of the loss, under the high rate and under the low. NaN marks an empty place.
        self.decreases_2R = nn.Buffer(torch.full((2, records), torch.nan, dtype=torch.float64))

    @property
    def factor(self) -> float:
        is_low = self.updates // self.span % 2
        return self.step ** int(self.power + is_low)

    def count_update(self) -> bool:
        """Whether this update ended a span."""
        self.updates.add_(1)
        return bool(self.updates % self.span == 0)

    def record(self, decrease: Tensor) -> None:
        """How far the loss fell in the span that just ended, or NaN if nothing could measure it."""
        spans = int(self.updates) // self.span
        if spans <= UNRECORDED_SPANS or decrease.isnan():
            return
        records_R = self.decreases_2R[(spans - 1) % 2]
        records_R.copy_(records_R.roll(1))
        records_R[0] = decrease
        if self.decreases_2R.isnan().any():
            return
        high_R, low_R = self.decreases_2R.numpy()
        p = ttest_ind(low_R, high_R, equal_var=False, alternative="greater").pvalue
        if p < SIGNIFICANCE or p > 1 - SIGNIFICANCE:
            self.power.add_(1 if p < SIGNIFICANCE else -1)
            self.decreases_2R.fill_(torch.nan)
