"""Parquet files with a column of image files and a column of labels, as Hugging Face and others write them."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress, filterfalse, groupby, repeat
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.columns import LABELS, Columns, Sample, labelled_samples, note_unused
from clsweep.data.formats.folders import check_no_packed_test_set
from clsweep.data.formats.paths import names_an_image
from clsweep.data.formats.splits import REST, given_names, is_plain, matches, role_of, shared_folders, splits_in_paths
from clsweep.data.io.files import File, parts_of, reading
from clsweep.data.io.tables import TextColumns, heading_of, text_of
from clsweep.data.notes import Notes, ask, key_line, note_strays, reachable, some_files, some_of
from clsweep.data.own_settings import OwnParquet
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError

_EXTENSION = re.compile(r"(\.(snappy|gz|gzip|zstd|lz4))?\.(parquet|parq|pq)$", re.IGNORECASE)
#: How Hugging Face, Spark, Dask and pyarrow number shards.
_SHARD = re.compile(r"[-_. ]?\d+[-_]of[-_]\d+.*|(^|[-_. ])((part|shard|chunk|batch)[-_.]?\d+|0\d+)(?![a-z\d])", re.I)
_IDS = ("id", "index", "idx", "imageid")


@dataclass(frozen=True)
class _Cell:
    place: str
    content: bytes | None

    def read(self) -> bytes:
        if self.content is None:
            raise ValueError("the row holds no image bytes")
        return self.content


class _Rows:
    """All files as one table of text, with their Hive folders as columns."""

    def __init__(self, files: Sequence[File], main: str) -> None:
        """Where files differ in a column's type or its classes' names, the file `main` decides."""
        self._main, self.types = main, dict[str, pa.DataType]()
        #: What a column's numbers mean, where Hugging Face's metadata says: in all, and in each file.
        self.names, self._own_names = dict[str, list[str]](), dict[str, dict[str, list[str]]]()
        self.files, lines, columns = list[str](), list[int](), dict[str, list[str]]()
        for file in files:
            with _opened(file) as parquet:
                count, own = parquet.metadata.num_rows, self._columns_of(file, parquet)
            for name in columns | own:
                columns.setdefault(name, [""] * len(lines)).extend(own.get(name, [""] * count))
            self.files += [file.place] * count
            lines += range(count)
        self.table = TextColumns(files[0].place, columns, lines, "row", order=list(columns))

    def labels(self, column: str, names: list[str]) -> list[str]:
        """`names` serve the files that have none of their own."""
        if not _is_scalar(kind := self.types[column]) or _holds_images(column, kind):
            raise InputError(f"The column {column!r} holds {kind}, so set dataset.label_column to another.")
        labels = list(self.table.columns[column])
        for at, (file, label) in enumerate(zip(self.files, labels, strict=True)):
            if label.isdecimal() and _is_number(kind) and (own := self._own_names[file].get(column, names)):
                if int(label) >= len(own):
                    raise InputError(f"Row {self.table.lines[at]} of {file} has the label {label}, of no class.")
                labels[at] = own[int(label)]
        return labels

    def _columns_of(self, file: File, parquet: pq.ParquetFile) -> dict[str, list[str]]:
        schema, count = parquet.schema_arrow, parquet.metadata.num_rows
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        own = {name: list(map(text_of, feature["names"])) for name, feature in features.items() if "names" in feature}
        self._own_names[file.place], self.names = (
            own,
            self.names | own if file.place == self._main else own | self.names,
        )
        keys = [unquote(folder.partition("=")[0]) for folder in file.parts[:-1] if _is_hive(folder)]
        found = ds.get_partition_keys(ds.HivePartitioning(pa.schema(dict.fromkeys(keys, "string"))).parse(file.place))
        columns = {name: [text_of(found.get(name))] * count for name in keys}
        self.types |= {name: pa.string() for name in keys if not re.fullmatch(r"0|-?[1-9]\d*", found.get(name) or "0")}
        self.types |= {name: pa.int64() for name in keys if name not in self.types}
        for name, kind in zip(schema.names, schema.types, strict=True):
            kind = kind.value_type if pa.types.is_dictionary(kind) else kind
            self.types[name] = kind if file.place == self._main else self.types.get(name, kind)
            if _is_scalar(kind) and not _holds_images(name, kind):
                columns[name] = list(map(_text, parquet.read([name], use_threads=False)[0].to_pylist()))
            elif _holds_images(name, kind) and pa.types.is_struct(kind) and "path" in kind.names:
                cells = parquet.read([f"{name}.path"], use_threads=False)[0].to_pylist()
                columns[name] = [text_of(cell and cell["path"]) or "<image>" for cell in cells]
            else:
                columns[name] = ["<image>" if _holds_images(name, kind) else f"<{kind}>"] * count
        return columns


def read_parquet(files: Sequence[File], settings: FromFiles, notes: Notes) -> RawDataset:
    files = reachable(files, settings, notes)
    if not (by_place := {file.place: file for file in files if file.is_parquet}):
        raise InputError("It holds no Parquet file. For class folders, set dataset.name to folder.")
    note_strays((file for file in files if not file.is_parquet), "a Parquet file", notes)
    keys = OwnParquet.from_values({key: each for key, each in settings.values().items() if key in OwnParquet.fields()})
    split_of = _splits_of_files(list(by_place.values()), keys, notes)
    main = max(by_place, key=lambda at: (matches(keys.train_split, split_of[at]), _role(split_of[at]) == "train"))
    rows = _Rows(list(by_place.values()), main)
    columns, splits = Columns(rows.table), [split_of[file] for file in rows.files]
    image = _image_column(rows, columns, keys)
    has_image = columns.take(image)
    if not (label := columns.label(keys.label_column, rows.names)):
        raise columns.ask("label", columns.unused) if columns.unused else InputError("It has no column of labels.")
    names = rows.names.get(label, [])
    labels = _labels(rows, columns, label, names, splits, keys)
    labels = [each if is_there else "" for each, is_there in zip(labels, has_image, strict=True)]
    tested = {split for split, each in zip(splits, labels, strict=True) if each not in ("", "-1")}
    if keys.split_column or "test" not in map(_role, tested):
        rows.table.columns.update({name: rows.labels(name, []) for name in columns.unused if name in rows.names})
        shown = columns.splits(keys.split_column, notes)
        for cells in () if keys.split_column or any(map(_role, set(splits))) else rows.table.columns.values():
            if not shown and all(map(names_an_image, cells)):
                shown = splits_in_paths(list(map(parts_of, cells)), labels, keys, notes)
        splits = shown or splits
    note_unused(columns.unused, notes)
    samples = list(map(Sample, rows.files, repeat("row"), rows.table.lines, labels, splits))
    train, test, order = labelled_samples(samples, keys, notes, are_numbers=_is_number(rows.types[label]), names=names)
    if not test:
        check_no_packed_test_set(files, keys)
    both = [Rows([sample.label for sample in each], partial(_cells, each, by_place, image)) for each in (train, test)]
    return RawDataset(both[0], both[1] if test else None, order)


def _image_column(rows: _Rows, columns: Columns, settings: OwnParquet) -> str:
    images = [name for name, kind in rows.types.items() if _holds_images(name, kind)]
    image = columns.named("image", settings.image_column) or columns.called("image", ["image", "img"], among=images)
    if image is None and len(images) > 1:
        raise columns.ask("image", images)
    if (image := image or "".join(images)) not in images:
        raise InputError(f"It has no images in {some_of([image] if image else rows.types)}.")
    return image


def _labels(
    rows: _Rows, columns: Columns, label: str, names: list[str], splits: list[str], keys: OwnParquet
) -> list[str]:
    """With the key `a+b`, a file that lacks the column `a` gives `b`."""
    known, labels = set(columns.take(label)), rows.labels(label, names)
    for other in [name for name in columns.unused if name in (keys.label_column or "").split("+")]:
        columns.take(other)
        labels = [own or each for own, each in zip(labels, rows.labels(other, names), strict=True)]
    labelled = set(compress(splits, labels))
    bare = [at for at, split in enumerate(splits) if split not in labelled]
    for other in columns.unused if keys.test_split == "auto" else ():
        values = {rows.table.columns[other][at] for at in bare} - {""}
        if len(values) > 1 and values <= known and heading_of(other) not in _IDS:
            cause = f"{rows.files[bare[0]]} has no labels in {label!r}, but {other!r} could hold them."
            raise ask(cause, key_line("label_column", f"{label}+{other}"), key_line("test_split", "none", "or a split"))
    return labels


def _splits_of_files(files: Sequence[File], settings: FromFiles, notes: Notes) -> dict[str, str]:
    """A file's split is its path up to the last word of a split, less the shared folders and the shard's number."""
    shared, places, splits = shared_folders(file.parts for file in files), {file.place for file in files}, {}
    for file in files:
        *folders, stem = (_EXTENSION.sub("", name) for name in file.parts[shared:] if not _is_hive(name))
        stem = _SHARD.sub("", stem).strip("-_. ")
        # Shards count from 0. But folds and tasks may too, so the number must follow the split's own word.
        if re.sub(r"\d+(?=\D*$)", "0", file.place) in places and is_plain(re.split(r"[-_. ](?!\d)", stem)[-1]):
            stem = re.sub(r"[-_. ]?\d+$", "", stem)
        # `datasets` calls whatever it saves train, so the folder that it was saved in knows better.
        is_said = folders and (stem.lower() == folders[-1].lower() or (stem == "train" and is_plain(folders[-1])))
        parts = [*folders, stem] if stem and not is_said else folders
        last = max((at for at, part in enumerate(parts) if role_of(part)), default=len(parts))
        splits[file.place] = "/".join(parts[: last + 1]) or REST
    series = Counter(found.groups() for place in places if (found := re.search(r"(.*?)\d+[-_]of[-_](\d+)", place)))
    if wrong := [f"{start}*" for (start, total), count in series.items() if int(total) != count]:
        notes.append(f"There are not as many files {some_of(wrong)} as their names say. Fetch them again.")
    names = set(splits.values())
    is_named = any(role_of(name) or any(matches(key, name) for key in given_names(settings)) for name in names)
    if is_named or len(names) == 1 or len({tuple(filterfalse(_is_hive, file.parts[:-1])) for file in files}) > 1:
        return splits
    notes.append(f"{some_files(files)} are read as one split. If they are not, set dataset.train_split and test_split.")
    return dict.fromkeys(splits, REST)


def _cells(samples: list[Sample], files: dict[str, File], column: str) -> Iterator[_Cell]:
    for (place, _), own in groupby(samples, key=lambda each: (each.file, each.split)):
        with _opened(files[place]) as parquet:
            wanted, batches = {each.line for each in own}, parquet.iter_batches(64, columns=[column], use_threads=False)
            for row, value in enumerate(value for batch in batches for value in batch[0].to_pylist()):
                if row in wanted:
                    yield _Cell(f"in row {row} of {place}", value["bytes"] if isinstance(value, dict) else value)


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    # Without a buffer size, pyarrow reads a row group whole, and that can be the whole file.
    with reading(file.place), file.open() as opened:
        yield pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)


def _text(value: Any) -> str:
    is_whole = not isinstance(value, str | bytes | int | None) and value % 1 == 0
    return text_of(value.decode(errors="replace") if isinstance(value, bytes) else int(value) if is_whole else value)


def _holds_images(name: str, kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and "bytes" in kind.names:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) and heading_of(name) not in LABELS[0]


def _is_scalar(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or pa.types.is_temporal(kind) or isinstance(kind, pa.BaseExtensionType))


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _is_hive(folder: str) -> bool:
    return "=" in folder[1:] and not _EXTENSION.search(folder)


def _role(split: str) -> str | None:
    return role_of(split.rpartition("/")[2])
