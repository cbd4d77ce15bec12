"""Parquet files with a column of image files and a column of labels, as Hugging Face and others write them."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats import columns
from clsweep.data.formats.columns import Label
from clsweep.data.formats.labels import Labels
from clsweep.data.formats.shards import by_split, note_doubtful_shards
from clsweep.data.formats.split_names import role_of
from clsweep.data.formats.splits import choose_splits, given_names, matches
from clsweep.data.formats.tables import Cell, Part, Table
from clsweep.data.io.files import File
from clsweep.data.notes import Notes, check_no_packed_test_set, note_strays, reachable, some_of
from clsweep.data.own_settings import OwnParquet
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError


def parquet_files(files: Sequence[File]) -> list[File]:
    return [file for file in files if file.is_parquet]


def read_parquet(files: Sequence[File], settings: FromFiles, notes: Notes) -> RawDataset:
    files = reachable(files, settings, notes)
    if not parquet_files(files):
        raise InputError("It holds no Parquet file. For class folders, set dataset.name to folder.")
    note_strays((file for file in files if not file.is_parquet), "a Parquet file", notes)
    keys = OwnParquet.from_values(
        {key: value for key, value in settings.values().items() if key in OwnParquet.fields()}
    )
    tables = by_split(parquet_files(files), given_names(keys), notes)
    splits = {name: list(map(Part, listed)) for name, listed in tables.items()}

    main = max(splits, key=lambda name: (matches(keys.train_split, name), name == "train", _role(name) == "train"))
    labels = Labels(splits[main][0].table, keys)
    labels.note_a_guess(notes)
    if not any(name != main and _role(name) == "held out" and labels.are_in(splits[name]) for name in splits):
        splits = _divided_by_column(splits, main, labels.column, keys, notes)

    chosen = choose_splits(splits, lambda name: labels.are_in(splits[name]), keys, notes)
    train, test = ([part for name in names for part in splits[name]] for names in chosen)
    if not test:
        check_no_packed_test_set(files, keys)
    note_doubtful_shards({part.table.file for part in (*train, *test)}, notes)
    missing = labels.marks_of_none([*train, *test], notes)
    numbers = sorted({label for label in labels.among([*train, *test]) if isinstance(label, int)})
    train_rows, test_rows = (_rows(parts, labels, missing, keys.image_column) for parts in (train, test))
    return RawDataset(train_rows, test_rows if test else None, labels.names or list(map(str, numbers)))


def _role(split: str) -> str | None:
    return role_of(split.rpartition("/")[2])


def _divided_by_column(
    splits: dict[str, list[Part]], main: str, label_column: str, settings: FromFiles, notes: Notes
) -> dict[str, list[Part]]:
    """`splits` with `main` divided as a column such as `split` says, if it has one."""
    tables = [part.table for part in splits[main]]
    shared = {name: kind for name, kind in tables[0].types.items() if all(name in each.types for each in tables)}
    shared.pop(label_column, None)
    column = columns.split_column(shared, lambda name: [v for t in tables for v in _values(t, name)], tables[0].place)
    if column is None:
        return splits
    divided: dict[str, list[Part]] = {}
    for table in tables:
        names = columns.split_names_in(column, table.types[column], _values(table, column))
        for name in dict.fromkeys(names):
            divided.setdefault(name, []).append(Part(table, [each == name for each in names]))
    if not given_names(settings):
        notes.append(
            f"Its splits are the values of the column {some_of([column])}. If they are not, set"
            " dataset.train_split to '*' and dataset.test_split to none."
        )
    others = {name: parts for name, parts in splits.items() if name != main}
    return divided | {parts[0].table.place if name in divided else name: parts for name, parts in others.items()}


def _values(table: Table, column: str) -> list[Any]:
    names = dict(enumerate(table.class_names.get(column, [])))
    return [names.get(value, value) for value in table.column(column).to_pylist()]


def _rows(parts: list[Part], labels: Labels, missing: set[Label], image_column: str | None) -> Rows:
    classes, chosen = list[str](), []
    for part in parts:
        table = part.table
        kept = [is_in and label not in missing for is_in, label in zip(part.rows, labels.of(table), strict=True)]
        classes += (labels.class_of(table, row) for row in compress(range(len(table)), kept))
        if any(kept):
            chosen.append((table, columns.image_column(table.types, image_column, table.place), kept))

    def cells() -> Iterator[Cell]:
        return (cell for table, column, kept in chosen for cell in compress(table.cells(column), kept))

    return Rows(classes, cells)
