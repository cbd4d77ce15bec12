"""torchvision's AutoAugment with a draw for each image. The images that drew the same operation share one call.

B batch, S side. torchvision has no public way to apply a chosen operation, so this reads its private tables.
"""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.transforms import v2

from clsweep.data.images import send

_STAGES, _STRENGTHS = 2, 10


class Operation(NamedTuple):
    name: str
    magnitude: float


#: What happens to an image in each stage of its policy, if anything.
Draw = list[Operation | None]


class AutoAugmentEach(v2.AutoAugment):
    def draw(self, count: int, side: int) -> list[Draw]:
        policies, chances = (
            torch.randint(len(self._policies), (count,)).tolist(),
            torch.rand(count, _STAGES, 2).tolist(),
        )
        return [
            [self._operation(stage, own, side) for stage, own in zip(self._policies[policy], pairs, strict=False)]
            for policy, pairs in zip(policies, chances, strict=True)
        ]

    def apply_in_place(self, pixels_B3SS: Tensor, draws: list[Draw]) -> Tensor:
        for stage in zip(*draws, strict=True):
            groups: dict[Operation, list[int]] = defaultdict(list)
            for place, operation in enumerate(stage):
                if operation is not None:
                    groups[operation].append(place)
            for operation, group in groups.items():
                places = send(torch.tensor(group), pixels_B3SS.device)
                pixels_B3SS[places] = self._apply_image_or_video_transform(
                    pixels_B3SS[places], *operation, interpolation=self.interpolation, fill=self._fill
                )
        return pixels_B3SS

    def _operation(self, stage: tuple[str, float, int | None], uniforms: list[float], side: int) -> Operation | None:
        (name, probability, strength), (chance, sign) = stage, uniforms
        if chance >= probability:
            return None
        table, is_signed = self._AUGMENTATION_SPACE[name]
        magnitudes = table(_STRENGTHS, side, side)
        magnitude = 0.0 if magnitudes is None else float(magnitudes[strength])
        return Operation(name, -magnitude if is_signed and sign < 0.5 else magnitude)
