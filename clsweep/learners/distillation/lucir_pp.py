"""LUCIR (Hou et al., 2019) with the "++" stage: cosine heads, features that keep their direction, and a margin.

B batch, C classes, K hard negatives.
"""

import math

from torch import Tensor

from clsweep.learners.base import Setup
from clsweep.learners.batch import Targets
from clsweep.learners.distillation.exemplars import Compared
from clsweep.learners.distillation.plus_plus import PlusPlusLearner
from clsweep.learners.distillation.resnet import ResNet
from clsweep.learners.distillation.settings import LUCIRSettings
from clsweep.learners.distillation.task_heads import CosineHeads
from clsweep.learners.parts import cosine_distance

HARD_NEGATIVES = 2
BASE_WEIGHTS = {"resnet32": 5.0, "resnet18": 10.0}


class LUCIR(PlusPlusLearner):
    settings: LUCIRSettings

    def __init__(self, settings: LUCIRSettings, setup: Setup) -> None:
        backbone = ResNet(settings, setup, relu_after_sums="not_last")
        super().__init__(settings, setup, backbone, CosineHeads(setup.classes, backbone.width))
        self.network.heads.old.requires_grad_(False)
        self.base_weight = BASE_WEIGHTS[backbone.name] if settings.flat_weight == "auto" else settings.flat_weight

    def first_stage_loss(self, encoded: Compared, targets: Targets) -> Tensor:
        heads = self.network.heads
        cosines_BC = heads.similarities(encoded.features_BD)
        loss = targets.cross_entropy(heads.sigma * cosines_BC)
        if targets.task == 0:
            return loss
        weight = self.base_weight * math.sqrt(len(self.old_classes) / len(self.new_classes))
        flat = cosine_distance(encoded.features_BD, encoded.teacher_BD).mean()
        return loss + weight * flat + self.ranking_loss(cosines_BC, targets)

    def ranking_loss(self, cosines_BC: Tensor, targets: Targets) -> Tensor:
        """An old class's sample should be nearer to its own class than to the nearest new ones, by a margin."""
        negatives_BK = cosines_BC[:, self.new_classes].topk(min(HARD_NEGATIVES, len(self.new_classes))).values
        true_B1 = cosines_BC.gather(1, targets.labels_B[:, None])
        hinge_B = (self.settings.margin - true_B1 + negatives_BK).relu().mean(dim=-1)
        is_old_B = targets.old_C[targets.labels_B]
        return (hinge_B * is_old_B).sum() / is_old_B.sum().clamp(min=1)
