"""What the steps share: the device, the size, and a store of random images and weights at that size."""

import gc
import json
import resource
import sys
import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import timm
import torch

from benchmarks.common import DEVICE
from benchmarks.gpu.ledger import Ledger
from benchmarks.gpu.runner import Figures
from clsweep.backbones.prepare import prepare_backbone
from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.check.synthetic import TINY_VIT
from clsweep.data.manifest import Manifest, Shard
from clsweep.data.notes import Notes
from clsweep.data.settings import Cifar100
from clsweep.engine.provenance import best_precision, hardware_name
from clsweep.engine.workers import Workers
from clsweep.runs.run import Run
from clsweep.settings import digest
from clsweep.store.cache import sha256
from clsweep.store.files import Store
from tests.kit import World, build_run

#: As `clsweep run` sets them by default.
WORKERS = Workers(DEVICE, compiles=DEVICE.type == "cuda")
_ARCHITECTURE, _SIDE = "vit_base_patch16_224", 32


@dataclass(frozen=True)
class Size:
    """The defaults are the papers': ViT-B/16 at 224 on CIFAR-100."""

    classes: int = 100
    train_per_class: int = 500
    test_per_class: int = 100
    vit: dict[str, int] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    timed_updates: int = 30
    cohorts: tuple[int, ...] = (8, 32)
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5)


SIZES = {
    "paper": Size(),
    "toy": Size(
        classes=4,
        train_per_class=8,
        test_per_class=2,
        vit=TINY_VIT,
        settings={"backbone.image_size": TINY_VIT["img_size"], "scenario.tasks": 2}
        | {"train.batch_size": 4, "train.updates": 1, "train.epochs": 1, "train.eval_every": 16},
        timed_updates=1,
        cohorts=(2,),
        seeds=(1,),
    ),
}


@dataclass
class Bench:
    size: Size
    ledger: Ledger
    #: For what is made along the way.
    folder: Path
    deadline: float

    @cached_property
    def world(self) -> Any:
        return World(Path(tempfile.mkdtemp(dir=self.folder)))

    @cached_property
    def random_store(self) -> Store:
        return Store(self.folder / "store")

    def run(self, settings: dict[str, Any], data: Manifest, weights: Weights, seed: int = 1) -> Run:
        scenario = {"scenario.name": "ticl"} if settings["learner.name"] == "dap" else {}
        run: Run = build_run({"train.precision": best_precision(DEVICE)} | scenario | self.size.settings | settings)
        return replace(run, seed=seed, data_fingerprint=data.fingerprint, weights_fingerprint=weights.fingerprint)

    def random_run(self, settings: dict[str, Any]) -> Run:
        """Random images and weights do as well as real ones for speed."""
        return self.run(settings, self._random_images, self._random_weights)

    def begin_step(self) -> None:
        gc.collect()
        if DEVICE.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def end_step(self) -> Figures:
        """On a CPU the peak is the whole process's so far."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        peak = torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else peak
        return {"hardware": hardware_name(DEVICE), "peak_gigabytes": peak / 1e9}

    def works(self) -> bool:
        """After some errors CUDA refuses everything for the rest of the process."""
        try:
            return bool(torch.ones(1, device=DEVICE))
        except RuntimeError:
            return False

    @cached_property
    def _random_images(self) -> Manifest:
        size, settings = self.size, Cifar100(name="cifar100", source="random")
        if found := Manifest.find(self.random_store, settings):
            return found
        counts = {"train": [size.train_per_class] * size.classes, "test": [size.test_per_class] * size.classes}
        random, shards = np.random.default_rng(0), {}
        for split, each in counts.items():
            labels, path = np.arange(size.classes).repeat(each), self.folder / f"{split}.parquet"
            pq.write_table(pa.table({"pixels": [random.bytes(3 * _SIDE**2) for _ in labels], "label": labels}), path)
            shards[split] = [Shard(path.name, len(labels), sha256(path))]
        fingerprint = digest([shard.sha256 for [shard] in shards.values()])
        manifest = Manifest("cifar100", fingerprint, _SIDE, list(map(str, range(size.classes))), counts, shards)
        for [shard] in shards.values():
            self.random_store.upload(self.folder / shard.file, manifest.path_of(shard))
        manifest.publish(self.random_store, settings, Notes())
        return manifest

    @cached_property
    def _random_weights(self) -> Weights:
        folder = self.folder / "vit"
        settings = BackboneSettings(name=str(folder))
        if found := Weights.find(self.random_store, settings):
            return found
        folder.mkdir(exist_ok=True)
        torch.manual_seed(0)
        model = timm.create_model(_ARCHITECTURE, num_classes=0, **self.size.vit)
        safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
        statistics = {"mean": [0.5] * 3, "std": [0.5] * 3}
        config = {"architecture": _ARCHITECTURE, "model_args": self.size.vit, "pretrained_cfg": statistics}
        (folder / "config.json").write_text(json.dumps(config))
        return prepare_backbone(self.random_store, settings)
