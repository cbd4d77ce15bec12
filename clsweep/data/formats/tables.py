"""One Parquet file, with the columns that its hive folders, such as `label=cat/`, add to it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from clsweep.data.io.files import File, composed, reading


@dataclass(frozen=True)
class Cell:
    place: str
    content: bytes | None

    def read(self) -> bytes:
        if self.content is None:
            raise ValueError("the row holds no image bytes")
        return self.content


class Table:
    """The file is opened only when something is asked of it. The first `shared` folders of its path add no column."""

    def __init__(self, file: File, shared: int) -> None:
        self.file, self.place, self._folders = file, file.place, file.parts[shared:-1]

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        in_file = {field.name: field.type for field in self._header[0]}
        return in_file | {key: value.type for key, value in self._partitions.items()}

    @cached_property
    def class_names(self) -> dict[str, list[str]]:
        """What the numbers in a column mean, where Hugging Face's metadata says."""
        with reading(self.place):
            about = json.loads((self._header[0].metadata or {}).get(b"huggingface", "{}"))
            features = about.get("info", {}).get("features", {})
            named = {column: feature["names"] for column, feature in features.items() if "names" in feature}
            return {column: [composed(str(name)) for name in names] for column, names in named.items()}

    def __len__(self) -> int:
        return self._header[1]

    def column(self, name: str) -> pa.ChunkedArray:
        if name in self._partitions:
            return pa.chunked_array([pa.repeat(self._partitions[name], len(self))])
        with self._opened() as parquet:
            return parquet.read([name], use_threads=False)[0]

    def cells(self, column: str) -> Iterator[Cell]:
        with self._opened() as parquet:
            batches = parquet.iter_batches(64, columns=[column], use_threads=False)
            for row, value in enumerate(value for batch in batches for value in batch[0].to_pylist()):
                yield Cell(f"in row {row} of {self.place}", value["bytes"] if isinstance(value, dict) else value)

    @cached_property
    def _header(self) -> tuple[pa.Schema, int]:
        with self._opened() as parquet:
            return parquet.schema_arrow, parquet.metadata.num_rows

    @cached_property
    def _partitions(self) -> dict[str, pa.Scalar]:
        pairs = filter(None, map(partition_of, self._folders))
        return {key: _typed(value) for key, value in pairs if key not in self._header[0].names}

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        # Without a buffer size, pyarrow reads a row group whole, and that can be the whole file.
        with reading(self.place), self.file.open() as opened:
            yield pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)


@dataclass(frozen=True)
class Part:
    """The rows of one file that belong to one split."""

    table: Table
    #: None for all of them.
    only: list[bool] | None = None

    @property
    def rows(self) -> list[bool]:
        return [True] * len(self.table) if self.only is None else self.only


def partition_of(folder: str) -> tuple[str, str] | None:
    key, equals, value = folder.partition("=")
    return (unquote(key), unquote(value)) if key and equals else None


def _typed(value: str) -> pa.Scalar:
    if value == "__HIVE_DEFAULT_PARTITION__":
        return pa.scalar(None, pa.string())
    return pa.scalar(int(value) if re.fullmatch(r"0|-?[1-9]\d{0,17}", value) else value)
