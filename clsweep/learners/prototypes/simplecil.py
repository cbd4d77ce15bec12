"""SimpleCIL (Zhou et al., 2023): predict the class whose mean feature has the highest cosine.

N samples, C classes, D width.
"""

import torch
from torch import Tensor, nn

from clsweep.learners.base import Setup
from clsweep.learners.parts import pairwise_cosine
from clsweep.learners.prototypes.closed_form import ClosedForm
from clsweep.learners.prototypes.settings import SimpleCILSettings


class SimpleCIL(ClosedForm):
    settings: SimpleCILSettings

    def __init__(self, settings: SimpleCILSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        # A sum points the same way as the mean, so no counts are needed.
        self.sums_CD = nn.Buffer(torch.zeros(setup.classes, self.vit.width, dtype=torch.float64))

    def absorb(self, features_ND: Tensor, targets_NC: Tensor) -> None:
        self.sums_CD.addmm_(targets_NC.T, features_ND)

    def logits(self, encoded: Tensor) -> Tensor:
        return pairwise_cosine(encoded, self.sums_CD.float())
