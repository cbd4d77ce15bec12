"""Memory for preparing and streaming random images: as many as CIFAR-100 has, and ten times that."""

import io
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import timm
from PIL import Image

from benchmarks.commands import measure
from benchmarks.common import parser, show

CLASSES, GROUP = 100, 1000
#: The smallest backbone, so that every image is streamed and tested in seconds.
VIT = {"img_size": 16, "patch_size": 16, "embed_dim": 16, "depth": 1, "num_heads": 1}


def write_source(folder: Path, times: int) -> None:
    pictures = []
    for pixels in np.random.default_rng(0).integers(256, size=(GROUP, 32, 32, 3), dtype=np.uint8):
        Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
        pictures.append({"bytes": content.getvalue(), "path": None})
    group = pa.table({"image": pictures, "label": np.arange(GROUP) % CLASSES})
    folder.mkdir()
    for split, rows in (("train", 50_000), ("test", 10_000)):
        with pq.ParquetWriter(folder / f"{split}-00000.parquet", group.schema) as writer:
            for _ in range(times * rows // GROUP):
                writer.write_table(group)


def main() -> None:
    arguments, figures = parser(__doc__).parse_args(), {}
    with tempfile.TemporaryDirectory() as name:
        folder, architecture = Path(name), "vit_tiny_patch16_224"
        os.environ["CLSWEEP_CACHE"] = str(folder / "cache")
        (folder / "vit").mkdir()
        model = timm.create_model(architecture, num_classes=0, **VIT)
        safetensors.torch.save_file(model.state_dict(), folder / "vit" / "model.safetensors")
        config = {"architecture": architecture, "model_args": VIT, "pretrained_cfg": model.pretrained_cfg}
        (folder / "vit" / "config.json").write_text(json.dumps(config))
        for times in (1, 10):
            source, file, store = folder / f"source{times}", folder / "large.yaml", f"--store={folder / 'store'}"
            write_source(source, times)
            experiment = {
                "dataset": {"name": "parquet", "source": str(source), "side": 32},
                "backbone": {"name": str(folder / "vit"), "image_size": VIT["img_size"]},
                "learner": "linear_probe",
                "train": {"batch_size": 256, "updates": 1, "eval_every": 500_000, "augment": "none"},
                "scenario": {"tasks": 1},
                "seeds": 1,
            }
            file.write_text(json.dumps(experiment))
            figures[f"{times}×, prepare"] = measure(
                "data", "prepare", "parquet", "--source", source, "--set=dataset.side=32", store
            )
            figures[f"{times}×, run"] = measure("run", file, "--in-process", store)
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
