"""ResNet-32 and ResNet-18 (He et al., 2016), and the schedule that trains them from scratch. B batch, S side."""

from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from timm.models.resnet import BasicBlock, downsample_conv
from torch import Tensor, nn

from clsweep.backbones.vit import DTYPES
from clsweep.learners.base import Phase, Setup, Task
from clsweep.learners.distillation.exemplars import ExemplarLearner
from clsweep.learners.distillation.settings import RECIPES, ResNetSettings


class ResNet(nn.Module):
    """fp32 weights, computed in the run's precision. Maps and features come back in fp32."""

    def __init__(
        self,
        settings: ResNetSettings,
        setup: Setup,
        relu_after_sums: Literal["all", "not_last", "none"] = "all",
        padded_shortcuts: bool = False,
    ) -> None:
        super().__init__()
        self.name, self.dtype = settings.network_for(setup.image_size), DTYPES[setup.train.precision]
        if self.name == "resnet32":
            widths, depth = [16, 32, 64], 5
            self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU())
        else:
            widths, depth = [64, 128, 256, 512], 2
            convolution = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
            self.stem = nn.Sequential(convolution, nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.width = widths[-1]
        self.stages = nn.ModuleList(_stage(*pair, depth, padded_shortcuts) for pair in pairwise([widths[0], *widths]))
        blocks = [module for module in self.modules() if isinstance(module, BasicBlock)]
        for block in blocks if settings.zero_init else ():
            # Each block starts as its shortcut (Goyal et al., 2017). Otherwise a rate of 0.1 diverges on small tasks.
            block.zero_init_last()
        for block in {"all": [], "not_last": blocks[-1:], "none": blocks}[relu_after_sums]:
            block.act2 = nn.Identity()
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def stage_maps(self, images_B3SS: Tensor) -> list[Tensor]:
        with torch.autocast(images_B3SS.device.type, self.dtype, enabled=self.dtype != torch.float32):
            maps = [self.stem(images_B3SS)]
            for stage in self.stages:
                maps.append(stage(maps[-1]))
        return [each.float() for each in maps[1:]]

    def forward(self, images_B3SS: Tensor) -> Tensor:
        return pooled(self.stage_maps(images_B3SS)[-1])


def pooled(map_BDSS: Tensor) -> Tensor:
    return map_BDSS.mean(dim=(2, 3))  # adaptive pooling has no deterministic backward pass on CUDA


class _PaddedShortcut(nn.Module):
    """He et al.'s option A: every other pixel, and as many channels again of zeros."""

    def forward(self, map_BDSS: Tensor) -> Tensor:
        return F.pad(map_BDSS[..., ::2, ::2], (0, 0, 0, 0, 0, map_BDSS.shape[1]))


def _stage(inputs: int, width: int, depth: int, padded: bool) -> nn.Sequential:
    """A stage that widens also halves the map."""
    if inputs == width:
        first = BasicBlock(width, width)
    else:
        first = BasicBlock(inputs, width, 2, _PaddedShortcut() if padded else downsample_conv(inputs, width, 1, 2))
    return nn.Sequential(first, *(BasicBlock(width, width) for _ in range(depth - 1)))


class ResNetLearner(ExemplarLearner):
    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        return self.milestone_factor(epoch) if phase.name == "main" else 1.0

    def milestone_factor(self, epoch: int) -> float:
        """A tenth at each of the recipe's milestones, which keep their places when `train.epochs` changes."""
        recipe = RECIPES[self.network.backbone.name]
        return 0.1 ** sum(epoch * recipe.epochs >= each * self.setup.train.epochs for each in recipe.milestones)
