"""Files for benchmarks of whole experiments: noisy copies of a picture for each class, and a random ViT."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import timm
import torch
from PIL import Image

_ARCHITECTURE = "vit_tiny_patch16_224"

Splits = dict[str, tuple[np.ndarray, np.ndarray]]


def random_images(classes: int, train_per_class: int, test_per_class: int, side: int) -> Splits:
    """By split, the pixels and the labels."""
    random, splits = np.random.default_rng(0), {}
    pictures = random.normal(128, 15, (classes, side, side, 3))
    for split, count in (("train", train_per_class), ("test", test_per_class)):
        labels = np.tile(np.arange(classes), count)
        splits[split] = random.normal(pictures[labels], 50).clip(0, 255).astype(np.uint8), labels
    return splits


def write_dataset(folder: Path, splits: Splits) -> dict[str, Any]:
    """Gives the `dataset` section."""
    folder.mkdir()
    for split, (images, labels) in splits.items():
        files = [{"bytes": _png(pixels), "path": None} for pixels in images]
        pq.write_table(pa.table({"image": files, "label": labels}), folder / f"{split}-00000.parquet")
    return {"name": "parquet", "source": str(folder), "side": images.shape[1]}


def write_backbone(folder: Path, **arguments: int) -> dict[str, Any]:
    """Gives the `backbone` section."""
    folder.mkdir()
    torch.manual_seed(0)
    model = timm.create_model(_ARCHITECTURE, num_classes=0, **arguments)
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": _ARCHITECTURE, "model_args": arguments, "pretrained_cfg": model.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return {"name": str(folder), "image_size": arguments["img_size"]}


def write_experiment(path: Path, *layers: dict[str, Any]) -> Path:
    """For one seed on one thread. JSON is YAML."""
    sections = {key: value for layer in layers for key, value in layer.items()}
    path.write_text(json.dumps({"seeds": [1], "resources": {"cpus_per_worker": 1}} | sections))
    return path


def _png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()
