"""Which columns of a Parquet file hold its images, its labels and its splits, and what their values mean."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from clsweep.data.formats.split_names import has_both_roles, holds_a_pair, role_of, words_of
from clsweep.data.io.files import composed
from clsweep.data.notes import printable, some_of
from clsweep.errors import InputError, suggest

#: None is the lack of a label.
Label = int | str | None
Types = Mapping[str, pa.DataType]

SPLIT_COLUMNS = ("split", "splits", "set", "subset", "partition", "usage")

_USUAL_LABEL_COLUMNS = ("fine_label", "label", "labels")
_LABEL_WORDS = {"label", "labels", "target", "class", "category", "y", "is", "has"}
_MOST_SPLITS = 8


def image_column(types: Types, given: str | None, place: str) -> str:
    possible = [name for name, kind in types.items() if holds_files(kind)]
    return _one_of("image", given, possible, [name for name in possible if not _is_usual(name)], place)


def label_column(types: Types, with_names: Sequence[str], given: str | None, place: str) -> str:
    """`with_names` are the columns whose classes the file's metadata names."""
    scalars = [name for name, kind in types.items() if _is_discrete(kind) or _is_numeric(kind)]
    free = [name for name in scalars if not (name.startswith("__index_level") or _is_of_splits(name, types[name]))]
    guessed = [name for name in free if _is_discrete(types[name]) or _LABEL_WORDS.intersection(words_of(name))]
    likely = named_label_columns(types, with_names) or guessed or free or scalars
    return _one_of("label", given, list(types), likely, place)


def named_label_columns(types: Types, with_names: Sequence[str]) -> list[str]:
    """The columns that say that they are the labels, whatever their type."""
    usual = [name for name in types if _is_usual(name)]
    exact = [name for name in usual if name in ("label", "fine_label")]
    return exact or usual or [name for name in with_names if name in types and _is_discrete(types[name])]


def labels_of(values: pa.ChunkedArray, column: str, place: str) -> list[Label]:
    kind, where = _plain(values.type), f"The column {some_of([column])} of {printable(place)}"
    if _is_bytes(kind):
        values, kind = values.cast(pa.large_string()), pa.large_string()
    if not (_is_discrete(kind) or _is_numeric(kind) or pa.types.is_null(kind)):
        raise InputError(
            f"{where} holds {printable(str(kind))}, so it is no column of labels: each image needs one number or name."
            " Set dataset.label_column to another."
        )
    listed = values.to_pylist()
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        listed = [None if value != value else value for value in listed]  # pandas writes a gap as NaN
        if fraction := next((value for value in listed if value is not None and value % 1 != 0), None):
            raise InputError(
                f"{where} holds {fraction}, but a class is a whole number or a name."
                " Set dataset.label_column to another."
            )
        return [None if value is None else int(value) for value in listed]
    return [(composed(value) if value.strip() else None) if isinstance(value, str) else value for value in listed]


def split_column(types: Types, read: Callable[[str], list[Any]], place: str) -> str | None:
    """The column that divides the rows into splits, if there is one."""

    def divides(name: str) -> bool:
        is_called_so = _is_of_splits(name, types[name])
        if not (is_called_so or _is_text(types[name])):
            return False
        values = set(split_names_in(name, types[name], read(name)))
        if name.strip().lower() == "split":
            return len(values) > 1
        return len(values) <= _MOST_SPLITS and (has_both_roles(values) if is_called_so else holds_a_pair(values))

    found = [name for name, kind in types.items() if (_is_discrete(kind) or _is_numeric(kind)) and divides(name)]
    found = [name for name in found if name.strip().lower() == "split"] or found
    if len(found) > 1:
        raise InputError(f"Any of {some_of(found)} in {printable(place)} could hold the splits. Rename one to split.")
    return found[0] if found else None


def split_names_in(column: str, kind: pa.DataType, values: list[Any]) -> list[str]:
    if (role := flagged_role(column, kind)) and set(values) <= {0, 1}:
        return ["train" if bool(value) == (role == "train") else "test" for value in values]
    return ["(no split)" if value is None else str(value).strip() for value in values]


def holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and "bytes" in kind.names:
        kind = kind.field("bytes").type
    return _is_bytes(kind)


def _is_of_splits(column: str, kind: pa.DataType) -> bool:
    return column.strip().lower() in SPLIT_COLUMNS or flagged_role(column, kind) is not None


def flagged_role(column: str, kind: pa.DataType) -> str | None:
    """Such as fastai's `is_valid`, or CUB's `is_training_image`."""
    is_flag = pa.types.is_boolean(kind) or pa.types.is_integer(kind)
    return role_of(column) if is_flag and re.match("is[-_ A-Z]|(train|test)$", column) else None


def _one_of(role: str, given: str | None, possible: list[str], likely: list[str], place: str) -> str:
    place = printable(place)
    if given is not None and given not in possible:
        hint = printable(suggest(given, possible))
        raise InputError(f"dataset.{role}_column: {place} has no {role}s in {some_of([given])}. {hint}")
    if given is None and not likely:
        raise InputError(f"{place} has no column of {role}s.")
    if given is None and len(likely) > 1:
        raise InputError(f"Any of {some_of(likely)} in {place} could be the {role}. Set dataset.{role}_column.")
    return given or likely[0]


def _is_usual(column: str) -> bool:
    return column.strip().lower() in _USUAL_LABEL_COLUMNS


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_text(kind: pa.DataType) -> bool:
    return _plain(kind) in (pa.string(), pa.large_string(), pa.string_view())


def _is_discrete(kind: pa.DataType) -> bool:
    return pa.types.is_integer(_plain(kind)) or _is_text(kind)


def _is_numeric(kind: pa.DataType) -> bool:
    """Of the types that hold classes only now and then."""
    return any(test(_plain(kind)) for test in (pa.types.is_boolean, pa.types.is_floating, pa.types.is_decimal))
