"""Runs another program's main file for `benchmarks.peers`, in that program's own environment, with timm 0.6.

What it would download has stand-ins: timm's ViTs get random weights and the benchmark's width, and torchvision's
CIFAR-100 holds the benchmark's images. The last line of output counts the images that went through a backbone.
"""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm.models.helpers
import timm.models.vision_transformer
import torch
import torchvision.datasets
from PIL import Image


class Cifar100(torch.utils.data.Dataset):
    def __init__(self, root: str, train: bool, download: bool, transform: Callable[..., Any] | None = None) -> None:
        split, self.transform = "train" if train else "test", transform
        with np.load("images.npz") as stored:
            self.data, self.targets = stored[f"{split}_pixels"], stored[f"{split}_labels"].tolist()
        self.classes = list(range(100))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, row: int) -> tuple[Any, int]:
        image = Image.fromarray(self.data[row])
        return self.transform(image) if self.transform else image, self.targets[row]


def main(program: Path, width: int, arguments: list[str]) -> None:
    build, batches = timm.models.helpers.build_model_with_cfg, []

    def build_with_random_weights(model_class: type, variant: str, _pretrained: bool, **options: Any) -> Any:
        model: Any = build(model_class, variant, False, **options | {"embed_dim": width, "num_heads": width // 64})
        model.patch_embed.register_forward_hook(lambda _, __, tokens: batches.append(len(tokens)))
        return model

    def load_here(loader: Any, *given: Any, **options: Any) -> None:
        """On a short stream, starting the workers would count for far more than it does on a real one."""
        make_loader(loader, *given, **options | {"num_workers": 0})

    make_loader: Any = torch.utils.data.DataLoader.__init__
    torch.utils.data.DataLoader.__init__ = load_here  # type: ignore[method-assign, assignment]
    for module in (timm.models.helpers, timm.models.vision_transformer):
        vars(module)["build_model_with_cfg"] = build_with_random_weights
    for module in (torchvision.datasets, torchvision.datasets.cifar):
        vars(module)["CIFAR100"] = Cifar100
    sys.path[0], sys.argv = str(program.parent), [str(program), *arguments]
    runpy.run_path(str(program), run_name="__main__")
    print(sum(batches))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
