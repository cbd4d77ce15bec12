from typing import NamedTuple

from torch import Tensor, nn

from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Learner, Setup
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import Head, cosine_distance, uniform_parameter
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting


class TetheredSettings(HeadSettings):
    length: int = setting(10, "tokens in the prompt", ge=1)
    tether: float = setting(0.5, "the weight of the pull towards the frozen feature", ge=0)
    rate: float = setting(0.1, "each update's share of the averaged prompt", gt=0, le=1)


class Features(NamedTuple):
    prompted_BD: Tensor
    frozen_BD: Tensor


class Tethered(Learner[Features]):
    settings: TetheredSettings  # this annotation names the keys of the `learner` section
    training_only = ("prompt_LD",)

    def __init__(self, settings: TetheredSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.prompt_LD = uniform_parameter(settings.length, self.vit.width)
        self.average_LD = nn.Buffer(self.prompt_LD.detach().clone())

    def encode(self, batch: Batch) -> Features:
        prompt_LD = self.prompt_LD if self.training else self.average_LD
        return Features(batch.encode([Tokens(0, prompt_LD)]), batch.features_BD)

    def logits(self, encoded: Features) -> Tensor:
        return self.head(encoded.prompted_BD)

    def loss(self, encoded: Features, targets: Targets) -> Tensor:
        drift = cosine_distance(encoded.prompted_BD, encoded.frozen_BD).mean()
        return targets.cross_entropy(self.logits(encoded)) + self.settings.tether * drift

    def after_update(self, encoded: Features, targets: Targets) -> None:
        self.average_LD.lerp_(self.prompt_LD, self.settings.rate)
