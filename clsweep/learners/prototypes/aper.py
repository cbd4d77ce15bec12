"""APER with an adapter (Zhou et al., 2024): SimpleCIL on the frozen feature and the adapted one, side by side.

N samples, C classes, E twice the width.
"""

import torch
from torch import Tensor, nn

from clsweep.learners.base import Setup
from clsweep.learners.batch import Batch
from clsweep.learners.parts import pairwise_cosine
from clsweep.learners.prototypes.closed_form import FirstTaskAdapted
from clsweep.learners.prototypes.settings import APERSettings


class APER(FirstTaskAdapted):
    settings: APERSettings

    def __init__(self, settings: APERSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.sums_CE = nn.Buffer(torch.zeros(setup.classes, 2 * self.vit.width, dtype=torch.float64))

    def encode(self, batch: Batch) -> Tensor:
        adapted = super().encode(batch)
        return adapted if batch.phase is not None else torch.cat([batch.features_BD, adapted], dim=-1)

    def absorb(self, features_NE: Tensor, targets_NC: Tensor) -> None:
        self.sums_CE.addmm_(targets_NC.T, features_NE)

    def logits(self, encoded: Tensor) -> Tensor:
        return pairwise_cosine(encoded, self.sums_CE.float())
