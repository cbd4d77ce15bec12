"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009): the official pickles, Parquet files or class folders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clsweep.data.base_settings import Download, FromFiles
from clsweep.data.benchmarks.published import check_no_split_is_named, read_regrouped
from clsweep.data.io.files import File, reading
from clsweep.data.io.locations import files_of
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import Notes
from clsweep.data.raw import Picture, RawDataset, Rows
from clsweep.errors import InputError


@dataclass(frozen=True)
class ArchiveNames:
    """The names of the official archive's files, and of the keys in them."""

    meta: str
    train: tuple[str, ...]
    test: tuple[str, ...]
    names_key: str
    labels_key: str


_CIFAR10 = ArchiveNames(
    "batches.meta", tuple(f"data_batch_{number}" for number in range(1, 6)), ("test_batch",), "label_names", "labels"
)
_CIFAR100 = ArchiveNames("meta", ("train",), ("test",), "fine_label_names", "fine_labels")


class Cifar100(FromFiles):
    """CIFAR-100: 100 classes of 500 training and 100 test images, 32 pixels a side.

    `source` may be the Python archive, split folders or Parquet. It keeps its source's row order, so published streams
    need the official archive, whose pickles cannot run code.
    """

    download = Download("https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85")
    usual_size = (100, 500, 100)
    statistics = ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761))
    autoaugment_policy = "cifar10"

    def stored_side(self) -> int:
        return 32

    def read_source(self, workspace: Workspace) -> RawDataset:
        return _read(files_of(self, workspace), _CIFAR100, self, workspace.notes)


class Cifar10(FromFiles):
    """CIFAR-10: 10 classes of 5,000 training and 1,000 test images, 32 pixels a side.

    `source` may be the Python archive, split folders or Parquet. It keeps its source's row order, so published streams
    need the official archive, whose pickles cannot run code.
    """

    download = Download("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a")
    usual_size = (10, 5000, 1000)
    statistics = ((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))
    autoaugment_policy = "cifar10"

    def stored_side(self) -> int:
        return 32

    def read_source(self, workspace: Workspace) -> RawDataset:
        return _read(files_of(self, workspace), _CIFAR10, self, workspace.notes)


def _read(files: Sequence[File], archive: ArchiveNames, settings: FromFiles, notes: Notes) -> RawDataset:
    meta = next((file for file in files if file.parts[-1] == archive.meta), None)
    if meta is None:
        if any(file.parts[-1] in (*archive.train, *archive.test) for file in files):
            raise InputError(f"It lacks the file {archive.meta}, which names the classes.")
        return read_regrouped(files, settings, notes)
    check_no_split_is_named(settings)
    beside = {file.parts[-1]: file for file in files if file.parts[:-1] == meta.parts[:-1]}
    if missing := [name for name in (*archive.train, *archive.test) if name not in beside]:
        raise InputError(f"It lacks {', '.join(missing)} beside {meta.place}.")
    with reading(meta.place):
        names = [
            name.decode() if isinstance(name, bytes) else str(name) for name in _entries(meta, archive.names_key)[0]
        ]

    def rows(batches: tuple[str, ...]) -> Rows:
        return Rows.of([row for batch in batches for row in _read_batch(beside[batch], archive.labels_key, names)])

    return RawDataset(rows(archive.train), rows(archive.test), names)


def _read_batch(file: File, labels_key: str, names: list[str]) -> list[tuple[str, Picture]]:
    import numpy as np

    with reading(file.place):
        labels, planes = _entries(file, labels_key, "data")
        if not isinstance(planes, np.ndarray) or planes.shape != (len(labels), 3 * 32 * 32):
            raise ValueError(f"its data is not {len(labels)} rows of 3,072 bytes, one for each label")
        if wrong := [label for label in labels if not 0 <= label < len(names)]:
            raise ValueError(f"it has the label {wrong[0]}, which names no class")
        pixels = planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return [(names[label], image) for label, image in zip(labels, pixels, strict=True)]


def _entries(file: File, *keys: str) -> list[Any]:
    from clsweep.data.benchmarks.pickles import read_pickled_dict

    content = read_pickled_dict(file)
    if missing := [key for key in keys if key not in content]:
        raise ValueError(f"it has no entry '{missing[0]}'")
    return [content[key] for key in keys]
