"""Synthetic inputs: a small random ViT, and images whose classes are colours. It needs only what the engine does."""

import colorsys
import json
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image

CLASSES, TRAIN_PER_CLASS, TEST_PER_CLASS, SIDE = 6, 16, 8, 16
TINY_VIT = {"img_size": SIDE, "patch_size": 8, "embed_dim": 32, "depth": 6, "num_heads": 2}


def write_backbone(folder: Path, depth: int = TINY_VIT["depth"]) -> None:
    folder.mkdir(parents=True)
    torch.manual_seed(0)
    arguments = TINY_VIT | {"depth": depth}
    model = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments)
    with torch.no_grad():  # timm's initial weights are so small that the class token would hardly see the image
        for parameter in model.parameters():
            parameter.add_((0.12 if parameter.ndim == 2 else 0.02) * torch.randn_like(parameter))
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    statistics = {"mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": "vit_tiny_patch16_224", "model_args": arguments, "pretrained_cfg": statistics}
    (folder / "config.json").write_text(json.dumps(config))


def write_domains(folder: Path) -> None:
    """The same classes in three kinds of light."""
    for seed, (name, brightness) in enumerate({"bright": 0.9, "dim": 0.7, "dark": 0.5}.items()):
        write_images(folder / name, TRAIN_PER_CLASS // 4, TEST_PER_CLASS // 4, brightness, seed)


def write_images(
    folder: Path, train: int = TRAIN_PER_CLASS, test: int = TEST_PER_CLASS, brightness: float = 0.8, seed: int = 0
) -> None:
    random = np.random.default_rng(seed)
    for split, count in (("train", train), ("test", test)):
        for label in range(CLASSES):
            (folder / split / f"class{label}").mkdir(parents=True)
            colour = 255 * np.array(colorsys.hsv_to_rgb(label / CLASSES, 0.8, brightness))
            for number in range(count):
                pixels = (colour + random.normal(0, 12, 3) + random.normal(0, 20, (SIDE, SIDE, 3))).clip(0, 255)
                Image.fromarray(pixels.astype("uint8")).save(folder / split / f"class{label}" / f"{number:02}.png")
