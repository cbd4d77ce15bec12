"""A split's images as uint8, mapped from the node's cache so that they need not fit in memory."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.parquet as pq
import torch
from torch import Tensor

from clsweep.data.manifest import Manifest, Split
from clsweep.data.settings import DatasetSettings
from clsweep.store.cache import cached, download_checked
from clsweep.store.files import Store

_SHARE_OF_FREE_GPU_MEMORY = 0.25


@dataclass(frozen=True)
class Images:
    """N images of side S. Rows count from 0 within the subset, and labels and domains stay on the CPU."""

    pixels: np.ndarray | Tensor
    #: Where each row lies in `pixels`.
    index_N: Tensor
    labels_N: Tensor
    device: torch.device
    #: Each row's place in the manifest's `domain_names`. None without domains.
    domains_N: Tensor | None = None

    @classmethod
    def of(cls, pixels_NSS3: np.ndarray, labels_N: Tensor, domains_N: Tensor | None = None) -> Self:
        return cls(pixels_NSS3, torch.arange(len(labels_N)), labels_N, torch.device("cpu"), domains_N)

    @classmethod
    def load(cls, store: Store, manifest: Manifest, settings: DatasetSettings, split: Split) -> Self:
        path = cached(f"{manifest.fingerprint}-{split}.rows", lambda draft: _unpack(store, manifest, split, draft))
        rows = np.memmap(path, dtype=_row_type(manifest), mode="r")
        labels = np.array(rows["label"])
        domains = np.array(rows["domain"]) if manifest.domain_names else np.zeros_like(labels)
        index = _first_rows(domains, labels, manifest.kept_domain_counts(settings, split))
        index_N, labels_N, domains_N = map(torch.from_numpy, (index, labels[index], domains[index]))
        return cls(rows["pixels"], index_N, labels_N, torch.device("cpu"), domains_N if manifest.domain_names else None)

    @property
    def side(self) -> int:
        return int(self.pixels.shape[1])

    def __len__(self) -> int:
        return len(self.labels_N)

    def to(self, device: torch.device) -> "Images":
        """Serve batches on `device`, and keep the images there if they fit."""
        if len(self) * self.side**2 * 3 < room_for_images(device):
            resident = torch.as_tensor(self.pixels[self.index_N.numpy()]).to(device)
            return replace(self, pixels=resident, index_N=torch.arange(len(self)), device=device)
        return replace(self, device=device)

    def take(self, rows_B: Tensor) -> Tensor:
        """These rows as uint8, B × 3 × S × S."""
        index_B = self.index_N[rows_B]
        if isinstance(self.pixels, Tensor):
            taken = self.pixels[send(index_B, self.device)]
        else:
            taken = send(torch.from_numpy(self.pixels[index_B.numpy()]), self.device)
        return taken.permute(0, 3, 1, 2)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy from the CPU without making the host wait for the device."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def room_for_images(device: torch.device) -> float:
    """In bytes. On a CPU they stay in the mapped file."""
    return _SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def _first_rows(domains: np.ndarray, labels: np.ndarray, kept: list[list[int]]) -> np.ndarray:
    """The first `kept[domain][label]` rows of each domain and class, in their stored order."""
    chosen = []
    for domain, counts in enumerate(kept):
        rows = np.flatnonzero(domains == domain)
        own_labels = labels[rows]
        chosen += [rows[own_labels == label][:count] for label, count in enumerate(counts)]
    return np.sort(np.concatenate(chosen))


def _row_type(manifest: Manifest) -> np.dtype:
    numbers = ["label", "domain"] if manifest.domain_names else ["label"]
    return np.dtype([*((name, "<i8") for name in numbers), ("pixels", "u1", (manifest.side, manifest.side, 3))])


def _unpack(store: Store, manifest: Manifest, split: Split, target: Path) -> None:
    side = manifest.side
    with target.open("wb") as unpacked, tempfile.NamedTemporaryFile(dir=target.parent, prefix=".") as fetched:
        for shard in manifest.shards[split]:
            download_checked(store, manifest.path_of(shard), shard.sha256, Path(fetched.name))
            for batch in pq.ParquetFile(fetched.name).iter_batches(256):
                rows = np.empty(batch.num_rows, _row_type(manifest))
                rows["label"] = batch["label"].to_numpy()
                if manifest.domain_names:
                    rows["domain"] = batch["domain"].to_numpy()
                rows["pixels"] = np.frombuffer(b"".join(batch["pixels"].to_pylist()), "u1").reshape(-1, side, side, 3)
                unpacked.write(rows.tobytes())
