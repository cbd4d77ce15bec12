"""Parquet files as Hugging Face writes them: a column of image files and a column of labels."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clsweep.data.sources.collection import TEST_NAMES, Collection, Rows, some_of
from clsweep.data.sources.files import File, composed, reading
from clsweep.errors import InputError, suggest

_USUAL_LABEL_COLUMNS = ("fine_label", "label", "labels")
#: Hugging Face gives -1 to the rows of a test set whose labels are secret.
_UNLABELLED = (None, -1)


@dataclass(frozen=True)
class _Cell:
    place: str
    content: bytes | None

    def read(self) -> bytes:
        if self.content is None:
            raise ValueError("the row holds no image bytes")
        return self.content


@dataclass(frozen=True)
class _Table:
    file: File
    image_column: str
    #: Numbers or names.
    labels: list[Any]
    #: What the numbers mean, if the file says.
    names: list[str]

    def classes(self) -> Iterator[str]:
        for row, label in enumerate(self.labels):
            is_index = isinstance(label, int) and bool(self.names)
            if label is None or (is_index and not 0 <= label < len(self.names)):
                raise InputError(f"Row {row} of {self.file.place} has the label {label}, which names no class.")
            yield self.names[label] if is_index else composed(str(label))

    def cells(self) -> Iterator[_Cell]:
        with _opened(self.file) as parquet:
            batches = parquet.iter_batches(64, columns=[self.image_column], use_threads=False)
            for row, value in enumerate(value for batch in batches for value in batch[0].to_pylist()):
                content = value["bytes"] if isinstance(value, dict) else value
                yield _Cell(f"in row {row} of {self.file.place}", content)


def parquet_files(files: Sequence[File]) -> list[File]:
    return [file for file in files if file.suffix == ".parquet"]


def read_parquet(files: Sequence[File], image_column: str | None = None, label_column: str | None = None) -> Collection:
    by_split: dict[str | None, list[File]] = {}
    for file in parquet_files(files):
        by_split.setdefault(_split_of(file), []).append(file)
    if not by_split:
        raise InputError("It holds no Parquet file. For class folders, set dataset.name to folder.")
    if len(by_split) == 1:
        by_split = {"train": next(iter(by_split.values()))}
    if "train" not in by_split:
        raise InputError("None of its Parquet files has 'train' in its name, or in the name of its folder.")

    def tables(split: str) -> list[_Table]:
        chosen = by_split.get(split, [])
        if len(folders := {"/".join(file.parts[:-1]) or "." for file in chosen}) > 1:
            raise InputError(f"Its {split} files lie in several folders: {some_of(folders)}. Name one as the source.")
        return [_read_labels(file, image_column, label_column) for file in chosen]

    train = tables("train")
    test = next(filter(_has_labels, map(tables, TEST_NAMES)), [])
    numbers = {label for table in (*train, *test) for label in table.labels if isinstance(label, int)}
    order = train[0].names or [str(number) for number in sorted(numbers)]
    return Collection(_rows(train), _rows(test) if test else None, order)


def _split_of(file: File) -> str | None:
    words = (word for part in reversed(file.parts) for word in re.findall("[a-z]+", part.lower()))
    return next((word for word in words if word in ("train", *TEST_NAMES)), None)


def _has_labels(tables: list[_Table]) -> bool:
    return any(label not in _UNLABELLED for table in tables for label in table.labels)


def _rows(tables: list[_Table]) -> Rows:
    classes = [name for table in tables for name in table.classes()]
    return Rows(classes, lambda: (cell for table in tables for cell in table.cells()))


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    # Without a buffer size, pyarrow reads a row group whole, and that can be the whole file.
    with reading(file.place), file.open() as opened:
        yield pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)


def _read_labels(file: File, image_column: str | None, label_column: str | None) -> _Table:
    with _opened(file) as parquet:
        schema = parquet.schema_arrow
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        named = {column: feature["names"] for column, feature in features.items() if "names" in feature}
        images = [field.name for field in schema if _holds_files(field.type)]
        labels = [field.name for field in schema if _holds_labels(field.type)]
        likely = [name for name in _USUAL_LABEL_COLUMNS if name in labels][:1] or [n for n in labels if n in named]
        image_column = _choose(file, "image", image_column, images, images)
        label_column = _choose(file, "label", label_column, labels, likely or labels)
        values = parquet.read([label_column], use_threads=False)[0].to_pylist()
        return _Table(file, image_column, values, [composed(name) for name in named.get(label_column, [])])


def _choose(file: File, role: str, given: str | None, possible: list[str], likely: list[str]) -> str:
    if not possible:
        raise InputError(f"{file.place} has no column of {role}s.")
    if given is None and len(likely) > 1:
        raise InputError(f"Any of {some_of(likely)} in {file.place} could be the {role}. Set dataset.{role}_column.")
    if given is not None and given not in possible:
        raise InputError(f"dataset.{role}_column: {file.place} has no {role}s in '{given}'. {suggest(given, possible)}")
    return given or likely[0]


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and "bytes" in kind.names:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _holds_labels(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view())
