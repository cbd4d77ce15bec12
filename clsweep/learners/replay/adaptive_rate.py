"""CLIB's learning rate: try a high and a low one in turn, and move both towards the one that does better."""

import mpmath
import torch
from torch import Tensor, nn

from clsweep.learners.replay.memories import HostState

SIGNIFICANCE = 0.05
UNRECORDED_SPANS = 2


class AdaptiveRate(HostState):
    def __init__(self, step: float, span: int, records: int) -> None:
        super().__init__()
        self.step, self.span = step, span
        self.updates = nn.Buffer(torch.tensor(0))
        #: The high rate is `step` to this power, as a factor of the base rate.
        self.power = nn.Buffer(torch.tensor(0))
        #: How often the rates have moved. As released, each move also skips a turn.
        self.moves = nn.Buffer(torch.tensor(0))
        #: The latest decreases of the loss, under the high rate and under the low. NaN marks an empty place.
        self.decreases_2R = nn.Buffer(torch.full((2, records), torch.nan, dtype=torch.float64))

    @property
    def factor(self) -> float:
        is_low = (self.updates // self.span + self.moves) % 2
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
        records_R = self.decreases_2R[(spans - 1 + self.moves) % 2]
        records_R.copy_(records_R.roll(1))
        records_R[0] = decrease
        if self.decreases_2R.isnan().any():
            return
        p = welch_p_value(self.decreases_2R)
        if p < SIGNIFICANCE or p > 1 - SIGNIFICANCE:
            self.power.add_(1 if p < SIGNIFICANCE else -1)
            self.moves.add_(1)
            self.decreases_2R.fill_(torch.nan)


def welch_p_value(samples_2R: Tensor) -> float:
    """One-sided, for the second row's mean being the greater. Torch brings mpmath; a GPU machine may lack SciPy."""
    squared_errors_2 = samples_2R.var(dim=1) / samples_2R.shape[1]
    t = samples_2R.mean(dim=1).diff()[0] / squared_errors_2.sum().sqrt()
    if not t.isfinite():  # neither row varies
        return float((1 - t.clamp(-1, 1)) / 2)
    freedom = float((samples_2R.shape[1] - 1) * squared_errors_2.sum() ** 2 / squared_errors_2.square().sum())
    tail = float(mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + float(t) ** 2), regularized=True)) / 2
    return tail if t > 0 else 1 - tail
