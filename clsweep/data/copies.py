"""The images of a prepared data set that have the same stored pixels, whatever their files, classes or domains.

datasets/FINGERPRINT/copies.json   their groups. It needs no shard beside it, so any copy of a store can count them
"""

import hashlib
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings
from clsweep.store.cache import cached, download_checked
from clsweep.store.files import Store
from clsweep.store.sources import folder_of

if TYPE_CHECKING:
    import pyarrow as pa
    from torch import Tensor


class Image(NamedTuple):
    """Where one lies, in terms that hold in every subset that has it."""

    split: str
    domain: int
    label: int
    #: Its place among the split's images of that domain and class.
    rank: int


@dataclass(frozen=True)
class Copies:
    #: Each has two images or more, and those of the training split come first.
    groups: list[list[Image]]

    @classmethod
    def find(cls, store: Store, manifest: Manifest) -> "Copies | None":
        """None for data that an earlier clsweep prepared, if its shards are absent or would have to be downloaded."""
        record = store.read(_path(manifest))
        if record is not None:
            return cls._of_lists(record["groups"])
        return cls._of_shards(store, manifest) if store.is_local and manifest.has_shards(store) else None

    @classmethod
    def of(cls, store: Store, manifest: Manifest) -> "Copies":
        return cls.find(store, manifest) or cls._of_shards(store, manifest)

    def write(self, store: Store, manifest: Manifest) -> None:
        store.write(_path(manifest), {"groups": self.groups})

    def within(self, manifest: Manifest, settings: DatasetSettings) -> "Copies":
        """Those of the subset that the settings take."""
        if not self.groups:
            return self
        kept = {"train": manifest.kept_domain_counts(settings, "train")}
        kept["test"] = manifest.kept_domain_counts(settings, "test")

        def is_kept(image: Image) -> bool:
            counts = kept[image.split][image.domain]
            return image.label < len(counts) and image.rank < counts[image.label]

        return Copies([own for group in self.groups if len(own := list(filter(is_kept, group))) > 1])

    @cached_property
    def tested_after_training(self) -> int:
        """The number of test images that have a copy in the training split."""
        return sum(image.split == "test" for group in self.groups if group[0].split == "train" for image in group)

    @cached_property
    def are_in_training(self) -> bool:
        """Whether a validation set could part any."""
        return any(group[1].split == "train" for group in self.groups)

    def training_rows(self, labels_N: "Tensor", domains_N: "Tensor | None") -> list[list[int]]:
        """The groups among these training images, which are of the same subset."""
        finder = RowFinder(labels_N, domains_N)
        groups = (group for group in self.groups if group[1].split == "train")
        return [[finder.row(image) for image in group if image.split == "train"] for group in groups]

    @classmethod
    def _of_lists(cls, groups: list[list[list[str | int]]]) -> "Copies":
        return cls([list(map(Image._make, group)) for group in groups])

    @classmethod
    def _of_shards(cls, store: Store, manifest: Manifest) -> "Copies":
        """The node's cache keeps the answer, since a command that only reads writes nothing to the store."""

        def count(target: Path) -> None:
            import pyarrow.parquet as pq

            copy_finder = CopyFinder()
            with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".") as fetched:
                for split in ("train", "test"):
                    for shard in manifest.shards[split]:
                        download_checked(store, manifest.path_of(shard), shard.sha256, Path(fetched.name))
                        for batch in pq.ParquetFile(fetched.name).iter_batches(256):
                            copy_finder.add(split, batch)
            target.write_text(json.dumps(copy_finder.copies().groups))

        return cls._of_lists(json.loads(cached(f"{manifest.fingerprint}.copies", count).read_bytes()))


class CopyFinder:
    """Finds the copies among the rows of shards: those of the training split, and then those of the test split."""

    def __init__(self) -> None:
        self._images: list[Image] = []
        self._ranks = Counter[tuple[str, int, int]]()
        self._first_with: dict[bytes, int] = {}
        self._later: dict[int, list[int]] = defaultdict(list)

    def add(self, split: str, rows: "pa.Table | pa.RecordBatch") -> None:
        columns = rows.to_pydict()
        domains = columns.get("domain") or [0] * rows.num_rows
        for pixels, domain, label in zip(columns["pixels"], domains, columns["label"], strict=True):
            row = len(self._images)
            if (first := self._first_with.setdefault(hashlib.sha256(pixels).digest(), row)) != row:
                self._later[first].append(row)
            self._images.append(Image(split, domain, label, self._ranks[split, domain, label]))
            self._ranks[split, domain, label] += 1

    def watch(self, split: str, tables: Iterable["pa.Table"]) -> Iterator["pa.Table"]:
        for table in tables:
            self.add(split, table)
            yield table

    def equal_rows(self) -> list[list[int]]:
        """Counted through both splits."""
        return [[first, *later] for first, later in self._later.items()]

    def copies(self) -> Copies:
        return Copies([[self._images[row] for row in group] for group in self.equal_rows()])


class RowFinder:
    """Finds an image among the loaded rows of its split."""

    def __init__(self, labels_N: "Tensor", domains_N: "Tensor | None") -> None:
        domains = [0] * len(labels_N) if domains_N is None else domains_N.tolist()
        self._rows: dict[tuple[int, int], list[int]] = defaultdict(list)
        for row, stratum in enumerate(zip(domains, labels_N.tolist(), strict=True)):
            self._rows[stratum].append(row)

    def row(self, image: Image) -> int:
        return self._rows[image.domain, image.label][image.rank]


def record_copies(store: Store, manifest: Manifest) -> bool:
    """Add them to data that an earlier clsweep prepared. Says whether it did."""
    if store.read(_path(manifest)) is not None or not manifest.has_shards(store):
        return False
    Copies.of(store, manifest).write(store, manifest)
    return True


def copies_within(store: Store, manifest: Manifest | None, settings: DatasetSettings) -> Copies | None:
    """Those of the subset that the settings take. None while they are unknown."""
    if manifest is None or (copies := Copies.find(store, manifest)) is None:
        return None
    return copies.within(manifest, settings)


def _path(manifest: Manifest) -> str:
    return f"{folder_of('datasets', manifest.fingerprint)}/copies.json"
