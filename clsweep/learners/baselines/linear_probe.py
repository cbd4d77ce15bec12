"""Linear probing: only a head trains, on the frozen features that the cohort computes once."""

from torch import Tensor

from clsweep.learners.base import Learner, Setup
from clsweep.learners.baselines.settings import LinearProbeSettings
from clsweep.learners.parts import Head


class LinearProbe(Learner[Tensor]):
    settings: LinearProbeSettings

    def __init__(self, settings: LinearProbeSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)

    def logits(self, encoded: Tensor) -> Tensor:
        return self.head(encoded)
