"""PODNet (Douillard et al., 2020): distil pooled maps of every stage, and give each class several proxies.

B batch, D width, S side.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep.learners.base import Setup
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.distillation.resnet import ResNet, ResNetLearner, pooled
from clsweep.learners.distillation.settings import PODNetSettings
from clsweep.learners.distillation.task_heads import CosineHeads
from clsweep.learners.parts import cosine_distance


class Drifted(NamedTuple):
    features_BD: Tensor
    #: The distances to the teacher, or zeros where it is not asked.
    flat_B: Tensor
    spatial_B: Tensor


class PODNet(ResNetLearner):
    settings: PODNetSettings

    def __init__(self, settings: PODNetSettings, setup: Setup) -> None:
        backbone = ResNet(settings, setup, relu_after_sums="none", padded_shortcuts=settings.padded_shortcuts)
        super().__init__(settings, setup, backbone, CosineHeads(setup.classes, backbone.width, settings.proxies))
        self.network.heads.old.requires_grad_(False)

    def encode(self, batch: Batch) -> Drifted:
        maps = self.network.backbone.stage_maps(batch.images_B3SS)
        features_BD = pooled(maps[-1])
        if not self.asks_teacher(batch):
            zeros_B = features_BD.new_zeros(len(features_BD))
            return Drifted(features_BD, zeros_B, zeros_B)
        teacher_maps = self.teacher.backbone.stage_maps(batch.images_B3SS)
        spatial_B = torch.stack(list(map(spatial_distance, maps, teacher_maps))).mean(dim=0)
        return Drifted(features_BD, cosine_distance(features_BD, pooled(teacher_maps[-1])), spatial_B)

    def loss(self, encoded: Drifted, targets: Targets) -> Tensor:
        drift = (encoded.flat_B + self.settings.spatial_weight * encoded.spatial_B).mean()
        return super().loss(encoded, targets) + math.sqrt(1 + len(self.old_classes) / len(self.new_classes)) * drift


def spatial_distance(map_BDSS: Tensor, teacher_BDSS: Tensor) -> Tensor:
    # Unlike the root of a sum of squares, `norm` has a finite gradient at 0.
    return (_profile(map_BDSS) - _profile(teacher_BDSS)).norm(dim=-1)


def _profile(map_BDSS: Tensor) -> Tensor:
    energy_BDSS = map_BDSS.square()
    return F.normalize(torch.cat([energy_BDSS.sum(dim=3), energy_BDSS.sum(dim=2)], dim=-1).flatten(1), dim=-1)
