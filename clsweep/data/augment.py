"""uint8 images become a network's input, a batch at a time, on the device that holds them.

Random draws come from torch's global CPU generator, which the caller seeds. They never depend on the pixels, or on
which part of a batch a worker holds. B batch, S side.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torchvision.transforms import InterpolationMode, v2

from clsweep.data.autoaugment import AutoAugmentEach
from clsweep.data.images import send
from clsweep.data.settings import DatasetSettings
from clsweep.train_settings import View

_PADDING = 4
_TEST_CROP = 224 / 256


class Transforms:
    def __init__(
        self,
        dataset: DatasetSettings,
        augment: str,
        size: int,
        mean_and_std: Tensor,
        device: torch.device,
        test_view: View | None = None,
    ) -> None:
        self.augment, self.size, self.view = augment, size, dataset.view
        self.test_view = test_view or ("unrounded_crop" if augment == "resized_crop" else "bilinear")
        self.mean_3SS, self.std_3SS = mean_and_std.to(device).view(2, 3, 1, 1)
        self.autoaugment = AutoAugmentEach(v2.AutoAugmentPolicy(dataset.autoaugment_policy))

    def for_testing(self, pixels_B3SS: Tensor) -> Tensor:
        if self.test_view == "whole":
            return self._normalize(_resize_as_pillow(self._in_view(pixels_B3SS), self.size))
        if self.test_view == "crop":
            resized = _resize_as_pillow(pixels_B3SS, int(self.size / _TEST_CROP))
            return self._normalize(v2.functional.center_crop(resized, [self.size]))
        if self.test_view == "unrounded_crop":
            resized = _resize(pixels_B3SS, int(self.size / _TEST_CROP), InterpolationMode.BICUBIC).clamp(0, 1)
            return self._normalize(v2.functional.center_crop(resized, [self.size]))
        return self._normalize(_resize(self._in_view(pixels_B3SS), self.size))

    def for_training(self, pixels_B3SS: Tensor, places_B: Tensor, whole: int) -> Tensor:
        """Augment the samples that stand at `places_B` in a batch of `whole`."""
        if self.augment == "none":
            return self.for_testing(pixels_B3SS)
        if self.augment == "resized_crop":
            return self._normalize(self._sample(pixels_B3SS, _draw_resized_crops(whole)[places_B], "border"))
        pixels_B3SS = self._in_view(pixels_B3SS)
        if self.augment in ("crop_flip", "autoaugment_each"):
            windows_B23 = _draw_shifts(whole, self.size)[places_B]
            shifted = self._sample(_resize(pixels_B3SS, self.size), windows_B23, "zeros")
            if self.augment == "autoaugment_each":
                shifted = self._autoaugment_each(shifted, places_B, whole)
            return self._normalize(shifted)
        with _SentConstants():
            pixels_B3SS = self.autoaugment(pixels_B3SS)  # one draw for the batch, as in Si-Blurry's released program
        padded = F.pad(_resize(pixels_B3SS, self.size), [_PADDING] * 4)
        top, left = torch.randint(2 * _PADDING + 1, (2,)).tolist()
        cropped = padded[..., top : top + self.size, left : left + self.size]
        return self._normalize(cropped.flip(-1) if torch.rand(()) < 0.5 else cropped)

    def _autoaugment_each(self, images_B3SS: Tensor, places_B: Tensor, whole: int) -> Tensor:
        """After the resize, as in SinglePrompt's released program."""
        draws, pixels_B3SS = self.autoaugment.draw(whole, self.size), images_B3SS.mul_(255).round_().byte()
        with _SentConstants():
            pixels_B3SS = self.autoaugment.apply_in_place(pixels_B3SS, [draws[place] for place in places_B.tolist()])
        return v2.functional.to_dtype(pixels_B3SS, scale=True)

    def _in_view(self, pixels_B3SS: Tensor) -> Tensor:
        return v2.functional.center_crop(pixels_B3SS, [round(pixels_B3SS.shape[-1] * self.view)])

    def _sample(self, pixels_B3SS: Tensor, windows_B23: Tensor, outside: str) -> Tensor:
        """Cut each image's own window out, in one call."""
        side = max(self.size, pixels_B3SS.shape[-1])  # shrinking is left to `_resize`, which antialiases
        shape = [len(pixels_B3SS), 3, side, side]
        grid = F.affine_grid(send(windows_B23, pixels_B3SS.device), shape, align_corners=False)
        images = v2.functional.to_dtype(pixels_B3SS, scale=True)
        return _resize(F.grid_sample(images, grid, padding_mode=outside, align_corners=False), self.size)

    def _normalize(self, images_B3SS: Tensor) -> Tensor:
        return ((images_B3SS - self.mean_3SS) / self.std_3SS).contiguous()


@dataclass(frozen=True)
class CutMix:
    """A box that is pasted into each image from its partner (Yun et al., 2019)."""

    partners_B: Tensor
    rows: slice
    columns: slice
    #: The share of each image that stays its own.
    kept: float

    @classmethod
    def draw(cls, whole: int, size: int) -> "CutMix":
        half = int(size * math.sqrt(1 - torch.rand(()).item())) // 2
        rows, columns = (slice(max(0, c - half), min(size, c + half)) for c in torch.randint(size, (2,)).tolist())
        area = (rows.stop - rows.start) * (columns.stop - columns.start)
        return cls(torch.randperm(whole), rows, columns, 1 - area / size**2)

    def paste(self, images_B3SS: Tensor, partners_B3SS: Tensor) -> Tensor:
        images_B3SS[..., self.rows, self.columns] = partners_B3SS[..., self.rows, self.columns]
        return images_B3SS


class _SentConstants(TorchFunctionMode):
    """torchvision writes its matrices and kernels straight onto the device, and each such copy makes the host wait."""

    def __torch_function__(
        self, function: Callable[..., Any], types: object, arguments: Any = (), named: dict[str, Any] | None = None
    ) -> Any:
        if function is torch.tensor and named and "device" in named:
            return send(function(*arguments, **named | {"device": None}), named["device"])
        return function(*arguments, **named or {})


def _resize(pixels: Tensor, size: int, mode: InterpolationMode = InterpolationMode.BILINEAR) -> Tensor:
    return v2.functional.resize(v2.functional.to_dtype(pixels, scale=True), [size, size], mode)


def _resize_as_pillow(pixels: Tensor, size: int) -> Tensor:
    """Bicubic, rounded to 8 bits after the rows and again after the columns. A ViT's features notice that noise."""
    levels = pixels.float()
    for shape in ([pixels.shape[-2], size], [size, size]):
        levels = v2.functional.resize(levels, shape, InterpolationMode.BICUBIC).add(0.5).floor_().clamp_(0, 255)
    return levels.div_(255)


def _draw_resized_crops(count: int, attempts: int = 10) -> Tensor:
    """Windows of 5% to 100% of the area and ratio 3/4 to 4/3: the first attempt that fits, else the whole image."""
    area = torch.empty(count, attempts).uniform_(0.05, 1)
    ratio = torch.empty(count, attempts).uniform_(math.log(3 / 4), math.log(4 / 3)).exp()
    tried = torch.stack([area * ratio, area / ratio], dim=-1).sqrt()
    tried = torch.cat([tried, torch.ones(count, 1, 2)], dim=1)
    sides_B2 = tried[torch.arange(count), (tried <= 1).all(dim=-1).int().argmax(dim=1)]
    return _windows(sides_B2, (2 * torch.rand(count, 2) - 1) * (1 - sides_B2))


def _draw_shifts(count: int, size: int) -> Tensor:
    return _windows(torch.ones(count, 2), torch.randint(-_PADDING, _PADDING + 1, (count, 2)) * 2 / size)


def _windows(sides_B2: Tensor, centres_B2: Tensor) -> Tensor:
    """Affine maps in `affine_grid`'s coordinates, half of them mirrored."""
    windows_B23 = torch.cat([torch.diag_embed(sides_B2), centres_B2[..., None]], dim=-1)
    windows_B23[:, 0, 0] *= torch.where(torch.rand(len(sides_B2)) < 0.5, -1, 1)
    return windows_B23
