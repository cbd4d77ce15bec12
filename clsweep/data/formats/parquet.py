"""Parquet files with a column of image files and a column of labels, as Hugging Face and others write them."""

import json
import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from itertools import filterfalse, groupby
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats import splits
from clsweep.data.formats.columns import LABELS, label_column, labelled_samples, splits_in
from clsweep.data.formats.splits import REST, Sample, is_plain, role_of
from clsweep.data.io.files import File, parts_of, reading
from clsweep.data.io.tables import Place, Table, Unusable, heading_of, text_of
from clsweep.data.notes import Notes, key_line, some_files, some_of
from clsweep.data.own_settings import OwnParquet
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError
from clsweep.store.stamps import IMAGE_SUFFIXES

_EXTENSION = re.compile(r"(\.(snappy|gz|gzip|zstd|lz4))?\.(parquet|parq|pq)$", re.IGNORECASE)
#: How Hugging Face, Spark, Dask and pyarrow number shards.
_SHARD = re.compile(r"[-_. ]?\d+[-_]of[-_]\d+.*|(^|[-_. ])((part|shard|chunk|batch)[-_.]?\d+|0\d+)(?![a-z\d])", re.I)
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_IDS = ("id", "index", "idx", "imageid")


class _Shard:
    """One file's values, with its Hive folders as columns. With the key `a+b`, a file that lacks `a` gives `b`."""

    def __init__(self, file: File, label_key: str) -> None:
        self.file, self.images = file, list[str]()
        keys = [unquote(folder.partition("=")[0]) for folder in file.parts[:-1] if _is_hive(folder)]
        hive = ds.get_partition_keys(ds.HivePartitioning(pa.schema(dict.fromkeys(keys, "string"))).parse(file.place))
        hive |= {key: int(value) for key, value in hive.items() if re.fullmatch(r"0|-?[1-9]\d*", value or "")}
        with _opened(file) as parquet:
            schema, self.count = parquet.schema_arrow, parquet.metadata.num_rows
            values = {key: [hive.get(key)] * self.count for key in keys}
            values |= {field.name: self._values(parquet, field.name, field.type) for field in schema}
            features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        label, *others = label_key.split("+")
        renamed = {} if label in values else dict.fromkeys(others, label)
        self.values = {renamed.get(name, name): own for name, own in values.items()}
        #: What a column's numbers mean, where Hugging Face's metadata says.
        self.names = {renamed.get(name, name): each["names"] for name, each in features.items() if "names" in each}

    def _values(self, parquet: pq.ParquetFile, name: str, kind: pa.DataType) -> list[Any]:
        """An image is known by its path, if it has one."""
        fields = {field.name: field.type for field in kind} if pa.types.is_struct(kind) else {"bytes": kind}
        if fields.get("bytes") in _BINARY and heading_of(name) not in LABELS[0]:
            self.images.append(name)
            cells = parquet.read([f"{name}.path"], use_threads=False)[0].to_pylist() if "path" in fields else None
            return [(cell and cell["path"]) or "<image>" for cell in cells or [None] * self.count]
        if pa.types.is_nested(kind) or pa.types.is_temporal(kind) or isinstance(kind, pa.BaseExtensionType):
            return [Unusable(f"<{kind}>")] * self.count
        return list(parquet.read([name], use_threads=False)[0].to_pylist())

    def cells(self, column: str, names: list[str]) -> list[str]:
        """`names` serve a file that has none of its own."""
        return [_text(value, self.names.get(column, names)) for value in self.values.get(column, [None] * self.count)]


def read_parquet(files: Sequence[File], settings: FromFiles, notes: Notes) -> RawDataset:
    if not (files := splits.data_files(files, "a Parquet file", settings, notes)):
        raise InputError("It holds no Parquet file. For class folders, set dataset.name to folder.")
    keys = OwnParquet.from_values({key: each for key, each in settings.values().items() if key in OwnParquet.fields()})
    shards = [_Shard(file, keys.label_column or "") for file in files]
    split_of = dict(zip(shards, _splits_of_files(files, keys, notes), strict=True))
    # Where files differ in a column's type or in its classes' names, the training set decides.
    main = max(shards, key=lambda each: (each.count > 0, len(splits.pick("train", keys.train_split, [split_of[each]]))))
    names = ChainMap(main.names, *(each.names for each in shards))
    headings = dict.fromkeys(name for each in shards for name in each.values)
    columns = {name: [cell for each in shards for cell in each.cells(name, names.get(name, []))] for name in headings}
    owners = [shard for shard in shards for _ in range(shard.count)]
    places = [Place("row", row, shard.file.place) for shard in shards for row in range(shard.count)]
    table = Table(main.file.place, columns, places)

    images = [name for name in columns if any(name in shard.images for shard in shards)]
    usual = [name for name in table.unused(("image", "img")) if name in images]
    if (image := table.choose("image_column", keys.image_column, usual, images)) not in images:
        raise InputError(f"It has no images in {some_of([image] if image else columns)}.")
    label = label_column(table, keys.label_column, names) or table.choose("label_column", None, is_needed=True)
    labels = [each if is_there else "" for each, is_there in zip(table[label], table[image], strict=True)]
    order = list(map(text_of, names.get(label, ())))
    for other in table.unused() if keys.test_split == "auto" else ():
        values = {cell for each in shards if label not in each.values for cell in each.cells(other, order)} - {""}
        if len(values) > 1 and values <= set(labels) and heading_of(other) not in _IDS:
            cut, cause = key_line("test_split", "none", "or a split"), f"has labels, and another file only {other!r}."
            raise table.ask("label_column", [f"{label}+{other}"], cut, cause=cause)
    row_splits = _splits_of_rows(table, labels, [split_of[shard] for shard in owners], keys, notes)
    table.note_unused("dataset.source", notes)
    samples = list(map(Sample, labels, row_splits, (shard.file for shard in owners), [""] * len(places), places))
    is_text = any(isinstance(value, str | bytes) for value in main.values.get(label, ()))
    train, test, order = labelled_samples(samples, keys, notes, may_be_numbers=not is_text, names=order)
    both = [Rows([sample.label for sample in each], partial(_images, each, image)) for each in (train, test)]
    return RawDataset(both[0], both[1] if test else None, order)


def _splits_of_rows(table: Table, labels: list[str], given: list[str], keys: OwnParquet, notes: Notes) -> list[str]:
    """A column gives the splits only if the files' names have `given` no labelled test set."""
    labelled = {split for split, label in zip(given, labels, strict=True) if label not in ("", "-1")}
    if not keys.split_column and "test" in map(role_of, labelled):
        return given
    shown = splits_in(table, keys.split_column, notes)
    for cells in () if keys.split_column or any(map(role_of, set(given))) else table.columns.values():
        if not shown and all(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells):
            shown = splits.shown_by_paths(list(map(parts_of, cells)), labels, keys, notes)
    return shown or given


def _splits_of_files(files: Sequence[File], settings: FromFiles, notes: Notes) -> list[str]:
    """A file's split is its path up to the last word of a split, less the shared folders and the shard's number."""
    places, names = {file.place for file in files}, []
    for file, path in zip(files, splits.less_shared_folders([file.parts for file in files]), strict=True):
        *folders, stem = (_EXTENSION.sub("", name) for name in path if not _is_hive(name))
        stem = _SHARD.sub("", stem).strip("-_. ")
        # Shards count from 0. But folds and tasks may too, so the number must follow the split's own word.
        if re.sub(r"\d+(?=\D*$)", "0", file.place) in places and is_plain(re.split(r"[-_. ](?!\d)", stem)[-1]):
            stem = re.sub(r"[-_. ]?\d+$", "", stem)
        # `datasets` calls whatever it saves train, so the folder that it was saved in knows better.
        is_said = folders and (stem.lower() == folders[-1].lower() or (stem == "train" and is_plain(folders[-1])))
        parts = [*folders, stem] if stem and not is_said else folders
        last = max((at for at, part in enumerate(parts) if role_of(part)), default=len(parts))
        names.append("/".join(parts[: last + 1]) or REST)
    series = Counter(found.groups() for place in places if (found := re.search(r"(.*?)\d+[-_]of[-_](\d+)", place)))
    if wrong := [f"{start}*" for (start, total), count in series.items() if int(total) != count]:
        notes.append(f"There are not as many files {some_of(wrong)} as their names say. Fetch them again.")
    is_named = any(map(role_of, names)) or splits.named_splits(names, settings) or len(set(names)) == 1
    if is_named or len({tuple(filterfalse(_is_hive, file.parts[:-1])) for file in files}) > 1:
        return names
    notes.append(f"{some_files(files)} are read as one split. If they are not, set dataset.train_split and test_split.")
    return [REST] * len(files)


def _images(samples: list[Sample], column: str) -> Iterator[File]:
    for (file, _), own in groupby(samples, key=lambda each: (each.image, each.split)):
        with _opened(file) as parquet:
            wanted = {sample.place.number for sample in own}
            batches = parquet.iter_batches(64, columns=[column], use_threads=False)
            for row, value in enumerate(value for batch in batches for value in batch[0].to_pylist()):
                if row in wanted:
                    content = (value["bytes"] if isinstance(value, dict) else value) or b""
                    obstacle = None if content else "the row holds no image bytes"
                    yield File((f"{file.place}, row {row}",), len(content), partial(BytesIO, content), obstacle)


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    # Without a buffer size, pyarrow reads a row group whole, and that can be the whole file.
    with reading(file.place), file.open() as opened:
        yield pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)


def _text(value: Any, names: list[str]) -> str:
    if isinstance(value, str | bytes | bool | None) or value != value:
        return text_of(value.decode(errors="replace") if isinstance(value, bytes) else value)
    if value % 1 != 0 or (names and value >= len(names)):
        return Unusable(f"{value}, which is no class" if names else value)
    return text_of(names[int(value)] if names and value >= 0 else int(value))


def _is_hive(folder: str) -> bool:
    return "=" in folder[1:] and not _EXTENSION.search(folder)
