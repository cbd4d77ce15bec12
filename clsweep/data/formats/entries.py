"""Which columns of a list hold its paths, labels, splits and domains."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import pyarrow as pa

from clsweep.data.formats import columns
from clsweep.data.formats.sheets import Sheet, heading_of, names_an_image, read_sheet
from clsweep.data.formats.splits import REST
from clsweep.data.io.files import File, parts_of
from clsweep.data.notes import Notes, some_of
from clsweep.data.own_settings import OwnList
from clsweep.errors import InputError

_PATHS = ("path", "paths", "filepath", "filepaths", "imagepath", "imgpath", "file", "filename", "fname", "image", "img")
_IDS = ("imagename", "imageid", "id")
#: In order of preference.
_LABELS = (("label", "labels"), ("class", "classname", "category", "target"), ("classid", "categoryid", "y"))
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Entry(NamedTuple):
    #: Its line and its list, in words.
    place: str
    path: str
    label: str
    split: str
    #: None if the list has no domains.
    domain: str | None


def read_entries(file: File, settings: OwnList, notes: Notes, has_splits: bool = True) -> list[Entry]:
    keys = [settings.path_column, settings.label_column, settings.split_column, settings.domain_column]
    headings = {*_PATHS, *_IDS, *(name for names in _LABELS for name in names), *columns.SPLIT_COLUMNS, "domain"}
    sheet = read_sheet(
        file, headings | {heading_of(key) for key in keys if isinstance(key, str) and not key.isdecimal()}, notes
    )
    free = {name: values for name, values in sheet.columns.items() if any(values)}

    def take(name: str | None) -> list[str] | None:
        free.pop(name or "", None)
        return None if name is None else sheet.columns[name]

    paths = take(_given(sheet, "path", settings.path_column) or _path_column(sheet)) or []
    labels = take(_given(sheet, "label", settings.label_column) or _called(free, _LABELS, "label", sheet))
    domains = None
    if settings.domain_column != "none":
        domains = take(_given(sheet, "domain", settings.domain_column) or _called(free, [["domain"]], "domain", sheet))
    split_column = _given(sheet, "split", settings.split_column if has_splits else None) or _split_column(free, sheet)
    splits = _split_names(split_column, values) if split_column and (values := take(split_column)) else None
    if labels is None:
        labels = take(_only_label_column(free, sheet)) or _folders_of(paths, sheet, notes)
    if unused := [name for name in free if not _counts_rows(name)]:
        notes.append(
            f"The columns {some_of(unused)} of {sheet.place} are not used. To use one, set dataset.label_column,"
            " split_column or domain_column."
        )
    entries = []
    for row, line in enumerate(sheet.lines):
        place, domain = f"line {line} of {sheet.place}", domains[row] if domains else None
        if not paths[row] or domain == "":
            raise InputError(f"There is no {'domain' if paths[row] else 'path'} in {place}.")
        label = " ".join(labels[row].split())  # a no-break space looks like any other
        entries.append(Entry(place, paths[row], label, splits[row] if splits else REST, domain))
    return entries


def _given(sheet: Sheet, role: str, key: str | int | None) -> str | None:
    if key is None:
        return None
    by_number = {str(number): name for number, name in enumerate(sheet.columns, 1)}
    known = by_number | {heading_of(name): name for name in sheet.columns} | {name: name for name in sheet.columns}
    if found := known.get(str(key)) or known.get(heading_of(str(key))):
        return found
    raise InputError(f"dataset.{role}_column is {some_of([str(key)])}, but {sheet.place} has {some_of(sheet.columns)}.")


def _path_column(sheet: Sheet) -> str:
    likely = {
        name: values for name, values in sheet.columns.items() if 2 * sum(map(names_an_image, values)) >= len(values)
    }
    if len(likely) == 1:
        return next(iter(likely))
    if found := _called(likely or sheet.columns, [_PATHS, _IDS], "path", sheet):
        return found
    raise _either(list(likely or sheet.columns), "path", sheet)


def _called(among: Iterable[str], preferred: Iterable[Container[str]], role: str, sheet: Sheet) -> str | None:
    for names in preferred:
        if found := [name for name in among if heading_of(name) in names]:
            if len(found) > 1:
                raise _either(found, role, sheet)
            return found[0]
    return None


def _only_label_column(free: dict[str, list[str]], sheet: Sheet) -> str | None:
    found = [name for name in free if not _counts_rows(name) and heading_of(name) not in columns.SPLIT_COLUMNS]
    if len(found) > 1:
        raise _either(found, "label", sheet)
    return found[0] if found else None


def _folders_of(paths: list[str], sheet: Sheet, notes: Notes) -> list[str]:
    folders = ["".join(parts_of(path)[-2:-1]) for path in paths]
    if len(set(folders)) < 2:
        raise InputError(f"{sheet.place} gives no labels, and its paths have no class folders.")
    notes.append(f"{sheet.place} gives no labels, so an image's class is its folder. For others, add a column of them.")
    return folders


def _split_column(free: dict[str, list[str]], sheet: Sheet) -> str | None:
    typed = {name: _typed(name, values) for name, values in free.items()}
    return columns.split_column(
        {name: kind for name, (kind, _) in typed.items()}, lambda name: typed[name][1], sheet.place
    )


def _split_names(column: str, values: list[str]) -> list[str]:
    return columns.split_names_in(column, *_typed(column, values))


def _typed(column: str, values: list[str]) -> tuple[pa.DataType, list[Any]]:
    """As a Parquet file would hold it, so that a column such as `is_valid` is read in the same way."""
    lowered = [value.lower() for value in values]
    if columns.flagged_role(column, pa.bool_()) and set(lowered) <= _FLAGS.keys():
        return pa.bool_(), [_FLAGS[value] for value in lowered]
    return pa.string(), [value or None for value in lowered]


def _counts_rows(column: str) -> bool:
    return column.startswith("Unnamed: ") or heading_of(column) in ("", "id", "index", "idx")


def _either(names: list[str], role: str, sheet: Sheet) -> InputError:
    return InputError(
        f"Any of the columns {some_of(names)} in {sheet.place} could be the {role}. Set dataset.{role}_column."
    )
