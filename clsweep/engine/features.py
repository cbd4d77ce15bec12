"""Unprompted features of unaugmented images, computed once and kept in the store. N images, B batch, D width.

Matrix products round by the batch that a row is in. So a shard is a fixed slice of one class, and is always computed
whole, in the same batches: a run's numbers do not depend on who computed it, or on whether it was there.
"""

import math
from functools import partial

import torch
from torch import Tensor

from clsweep import torch_flags
from clsweep.backbones.vit import ViT
from clsweep.data.augment import Transforms
from clsweep.data.images import Images, send
from clsweep.data.manifest import Split
from clsweep.learners.batch import Batch
from clsweep.learners.phases import Kind
from clsweep.runs.feature_sets import FeatureSet
from clsweep.runs.run import Run
from clsweep.settings import digest
from clsweep.store.feature_files import pack_shard, unpack_shard
from clsweep.store.files import Store

SHARD_ROWS = 512
#: With more, ViT-B's largest tensor is past what malloc reuses, and clearing fresh pages takes a seventh of a pass.
_MOST_PIXELS_ON_A_CPU = 8 * 224**2


def inference_batch_size(device: torch.device) -> int:
    """Fixed for a kind of device: matrix products round by their shape, and results must repeat."""
    return 256 if device.type == "cuda" else 32


def shards_of(labels_N: Tensor) -> list[Tensor]:
    """Each shard's rows."""
    by_class = labels_N.argsort(stable=True).split(labels_N.bincount().tolist())
    return [rows for own in by_class if len(own) for rows in own.split(SHARD_ROWS)]


def shard_name(split: Split, index_N: Tensor) -> str:
    return f"{split}-{digest(index_N.tolist())}.safetensors"


class Features:
    """Those of one split."""

    def __init__(
        self,
        store: Store,
        run: Run,
        split: Split,
        images: Images,
        transforms: Transforms,
        vit: ViT,
        device: torch.device,
    ) -> None:
        """`images` must not have been moved yet, as their indices in the whole data set name the shards."""
        self.store, self._set, self._transforms, self._vit = store, partial(FeatureSet, run, split), transforms, vit
        self._index_N, self.images, self._flags = images.index_N, images.to(device), torch_flags.current()
        self.shards = shards_of(images.labels_N)
        self._shard_N = torch.empty(len(images), dtype=torch.long)
        for number, rows in enumerate(self.shards):
            self._shard_N[rows] = number
        self._side = run.backbone.image_size
        self._loaded: dict[Kind, tuple[Tensor, set[int]]] = {}

    def take(self, rows_B: Tensor, kind: Kind) -> Tensor:
        # A learner may be asking, inside an autocast or the like that must not reach the store.
        with torch.inference_mode(False), torch_flags.scoped_flags(self._flags), torch.no_grad():
            device = self.images.device
            if kind not in self._loaded:
                self._loaded[kind] = torch.empty(len(self.images), self._vit.width, device=device), set()
            features_ND, loaded = self._loaded[kind]
            for number in sorted(set(self._shard_N[rows_B].tolist()) - loaded):
                features_ND[send(self.shards[number], device)] = send(self.shard(number, kind), device)
                loaded.add(number)
            return features_ND[send(rows_B, device)]

    def shard(self, number: int, kind: Kind) -> Tensor:
        """On the CPU. One that the store lacks, or holds damaged, is computed and written."""
        path = self.path(number, kind)
        if (features_ND := unpack_shard(self.store.read_bytes(path))) is None:
            features_ND = self._compute(self.shards[number], kind).numpy()
            if not self.store.exists(about := f"{self._set(kind).folder}/about.json"):
                self.store.write(about, self._set(kind).about)
            self.store.write_bytes(path, pack_shard(features_ND))
        return torch.from_numpy(features_ND)

    def path(self, number: int, kind: Kind) -> str:
        whole = self._set(kind)
        return f"{whole.folder}/{shard_name(whole.split, self._index_N[self.shards[number]])}"

    @torch.no_grad()
    def _compute(self, rows: Tensor, kind: Kind) -> Tensor:
        size = inference_batch_size(self.images.device)
        if self.images.device.type == "cpu":
            size = min(size, math.ceil(_MOST_PIXELS_ON_A_CPU / self._side**2))
        batches = (
            Batch(partial(self._transforms.for_testing, self.images.take(rows_B)), self._vit, task=0)
            for rows_B in rows.split(size)
        )
        return torch.cat([batch.unprompted(kind) for batch in batches]).cpu()
