"""Class orders and sample orders in files. What a file holds goes into the settings, and its path does not.

A column is used if a key names it, if its heading is a conventional one, or if no other could be meant.
"""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML, YAMLError

from clsweep.data.io.tables import (
    TextColumns,
    decode,
    heading_of,
    is_index,
    number_in,
    read_table,
    text_of,
    whole_number,
)
from clsweep.errors import InputError
from clsweep.experiment.reader import read_bytes, shown
from clsweep.scenarios.orders import ClassNames, some_of
from clsweep.scenarios.samples import SampleOrder

_MAX_BYTES = 64_000_000
_NAMES = {"classname", "classnames", "labelname", "name", "names"}
_CLASSES = _NAMES | {"class", "classes", "klass", "label", "labels", "classid", "classnumber", "classindex"}
_TASKS = {"task", "tasks", "taskid", "taskidx", "tasknumber", "taskindex", "session", "experience"}
_ROWS = {"row", "rows", "rownumber"}
_SAMPLES = {"sample", "samples", "sampleid", "sampleidx", "sampleindex"}
#: With Rainbow Memory's `file_name`, and CODA-Prompt's `data`.
_IMAGES = {"image", "path", "file", "filename", "data"}
#: Rows, if the only other columns are known to be none. Beside any further one they may just count the lines.
_IDS = {"index", "idx", "id"}
#: Neither rows nor tasks.
_DESCRIPTIONS = _CLASSES | _IMAGES | {"domain", "target", "targets"}
_OF_CLASS_ORDERS = _CLASSES | _IDS | {"number", "order", "classorder"}
_OF_SAMPLE_ORDERS = _DESCRIPTIONS | _TASKS | _ROWS | _SAMPLES | _IDS | {"number", "order"}
#: How R, NumPy and Excel write an empty cell.
_GAPS = {"", "NA", "nan", "NaN", "#N/A"}
#: Many lists of so few entries each may be a table's lines, such as pairs of row and task.
_NARROW = 3


class _OrderFile:
    """A bracketed list as `lists`, or else a `table`. `keys` are those written beside the file's name."""

    def __init__(self, path: Path, keys: Mapping[str, str], headings: set[str] = _OF_SAMPLE_ORDERS) -> None:
        self.path, self.keys, content = path, keys, read_bytes(path, _MAX_BYTES)
        text = _printed_array(content, path) or decode(content, str(path), keys.get("encoding")).strip()
        key = keys.get("column", "class_order") if headings is _OF_CLASS_ORDERS else None
        self.lists, self.used = _lists_in(text, path, key), set[str]()
        if self.lists is None:
            self.table = self._table(content, text, headings)

    def _table(self, content: bytes, text: str, headings: set[str]) -> TextColumns:
        named = {heading_of(value) for key, value in self.keys.items() if key.endswith("column")}
        named |= {heading_of(each) for each in re.findall(r'\A"(x|V1)"\n', text)}  # R's defaults
        # A number marks a row only in a file with no names, which may hold one too: Boeing 737, 707.
        lines = re.findall(r"^(?!# |```).+", text, re.MULTILINE)
        has_no_names = re.fullmatch(r'[-+.\deE\s,;|"]+', "".join(lines[1:] or lines))
        is_value, encoding = _is_a_number if has_no_names else lambda _: False, self.keys.get("encoding")
        table = read_table(content, str(self.path), headings | named, is_value=is_value, encoding=encoding)
        # pandas heads its index with nothing, and a column that has no name with 0.
        first = [cells[0] for cells in table.columns.values()]
        if table.has_header or (first[0] and "0" not in named.intersection(first)):
            return table
        columns = {head or f"Unnamed: {at}": rest for at, (head, *rest) in enumerate(table.columns.values())}
        return replace(table, columns=columns, lines=table.lines[1:], has_header=True)

    def unused(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.used and not is_index(name)]

    def headed(self, headings: set[str]) -> list[str]:
        return [name for name in self.unused() if heading_of(name) in headings]

    def column(self, key: str, candidates: Sequence[str], is_needed: bool = True) -> list[str]:
        """The one that `key` names, or else the only candidate."""
        if (named := self.keys.get(key)) is not None:
            is_needed, names = is_needed or named.lower() != "none", self.table.columns
            candidates = [named] if named in names else [n for n in names if heading_of(n) == heading_of(named)]
        if len(candidates) > 1 or (is_needed and not candidates):
            cause = "does not show which column is meant (if each column or line is a task, save a list of lists)"
            raise self.question(key, f"has no column '{named}'" if named else cause)
        self.used.update(candidates)
        return self.table.cells(candidates[0]) if candidates else []

    def check_sorted(self, key: str, names: Iterable[str]) -> None:
        """The order is that of the lines, which these columns may contradict until `key` confirms it."""
        for name in () if key in self.keys else names:
            ranks: list[Any] = [number for number in map(number_in, self.table.columns[name]) if number is not None]
            if not ranks and heading_of(name) in _TASKS:
                ranks = list(map(self.table.columns[name].index, filter(None, self.table.columns[name])))
            if ranks != sorted(ranks):
                advice = f"{some_of([*self.used])} if the lines are in the right order. If not, sort them"
                raise self.question(key, f"is not sorted by '{name}', which may give the order", advice)

    def counts(self, name: str) -> bool:
        """Whether the column only counts the lines."""
        return any(self.table.columns[name] == [str(at + s) for at in range(len(self.table.lines))] for s in (0, 1))

    def with_indexes(self, candidates: list[str]) -> list[str]:
        """A saved index may hold the order, unless it just counts the lines or repeats one of these columns."""
        columns = self.table.columns
        known = [columns[name] for name in candidates]
        indexes = [name for name in columns if is_index(name) and columns[name] not in known and not self.counts(name)]
        return candidates and [*candidates, *indexes]

    def question(self, key: str, cause: str, advice: str = "") -> InputError:
        keys = {"file": str(self.path), **self.keys, key: "COLUMN"}
        written = ", ".join(f"{name}: {value if value.isidentifier() else repr(value)}" for name, value in keys.items())
        choices = self.with_indexes(self.unused()) or list(self.table.columns)
        return InputError(
            f"{self.path} {cause}. It begins:\n{self.table.preview()}\nIn place of the file's name write {{{written}}},"
            f" where COLUMN is {advice or 'one of ' + some_of(choices)}."
        )

    def notes(self) -> list[str]:
        if self.lists is not None:
            return []
        parts = {"columns": self.unused() if self.used else [], "lines above the rows": self.table.titles}
        return [f"{self.path}: these {part} are not used: {some_of(names)}." for part, names in parts.items() if names]


def listed_classes(entries: Sequence[Any]) -> tuple[int | str, ...]:
    """Quoted entries are names."""
    listed = tuple(int(each) if isinstance(each, float) and each.is_integer() else each for each in entries)
    return ClassNames(listed) if all(isinstance(each, str) for each in listed) else listed


def read_class_order(path: Path, keys: Mapping[str, str], notes: list[str]) -> tuple[int | str, ...]:
    file = _OrderFile(path, keys, _OF_CLASS_ORDERS)
    entries = _class_column(file) if file.lists is None else listed_classes([*chain(*file.lists)])
    notes += file.notes()
    are_names = isinstance(entries, ClassNames) or any(heading_of(name) in _NAMES for name in file.used)
    if not (texts := [_class_in(each) for each in map(text_of, entries) if each]):
        raise InputError(f"{path} names no class.")
    return ClassNames(texts) if are_names else tuple(texts)


def _class_column(file: _OrderFile) -> list[str]:
    columns, is_lone = file.table.columns, len(file.unused()) == 1
    if "column" in file.keys:
        return file.column("column", [])
    if not file.table.has_header:
        cells = [cell for row in file.table.rows() for cell in row if cell]
        is_headed_0 = is_lone and cells[0] == "0" and ("0" in cells[1:] or not _has_numbers(cells[1:]))
        is_one_list = len(set(cells)) == len(cells) and len(set(map(_has_numbers, columns.values()))) == 1
        if len(file.table.lines) > 1 and not is_lone and not is_one_list:
            raise file.question("column", "has several columns, and no header")
        return cells[is_headed_0:]
    usual = file.unused() if is_lone else file.headed(_CLASSES | {"classorder"})
    # The data confirms names, where any numbers from 0 would pass for an order.
    of_names = [name for name in usual if not all(map(_is_a_number, filter(None, columns[name])))]
    entries = file.column("column", of_names or (usual if file.headed(_CLASSES) else file.with_indexes(usual)))
    file.check_sorted("column", (name for name in file.unused() if heading_of(name) not in _CLASSES | {"id"}))
    return entries


def read_sample_order(paths: Sequence[Path], keys: Mapping[str, str], notes: list[str]) -> SampleOrder:
    """Each file begins a task."""
    tasks, classes = list[list[int]](), list[str]()
    for file in (_OrderFile(path, keys) for path in paths):
        own = _tasks(file, _rows(file), classes) if file.lists is None else _listed_tasks(file.path, file.lists)
        if not own or not all(own):
            raise InputError(f"{file.path} has a task with no samples.")
        tasks += own
        classes += [""] * (sum(map(len, tasks)) - len(classes))
        notes += file.notes()
        if file.lists is None and len(own) == 1 and (lines := file.table.lines)[-1] - lines[0] >= len(lines):
            notes.append(f"{file.path} is one task: a blank line or a comment begins none. A column `task` would.")
    if not tasks:
        raise InputError("it names no file.")
    order, files = SampleOrder.of(tasks, ", ".join(map(str, paths)), classes), list(map(str, paths))
    order.source = {"file": files, **keys} if keys or len(files) > 1 else order.path
    return order


def _listed_tasks(path: Path, lists: list[list[Any]]) -> list[list[int]]:
    widths = set(map(len, lists))
    are_lines = len(widths) == 1 and 0 < min(widths) < min(len(lists), _NARROW + 1)
    # A column of tasks or classes repeats most of its entries, which a task's rows seldom do.
    repeats = any(2 * len(set(map(text_of, each))) <= len(each) for each in lists if each)
    if are_lines or (len(widths) == 1 and 1 < len(lists) <= _NARROW and repeats):
        raise InputError(
            f"{path} holds {len(lists):,} lists like {shown(lists[0])}, which could be tasks or the"
            f" {'lines' if are_lines else 'columns'} of a table."
            " Save it as one list, or as a table with the columns `row` and `task`."
        )
    return [[_row_number(text_of(each), str(path)) for each in task] for task in lists]


def _rows(file: _OrderFile) -> list[int]:
    if "sample_list" in file.keys:
        return _rows_of_images(file)
    if not file.table.has_header and "row_column" not in file.keys:
        first, *rest = file.table.rows()
        if not rest:
            return [_row_number(cell, file.table.where(0)) for cell in first]
        has_every_row = {row[0] for row in rest} == set(map(str, range(1, len(rest) + 1)))
        if first == tuple(map(str, range(len(first)))) and not has_every_row:
            advice = "1 if that is a sample, or 0 if it is pandas' heading"
            raise file.question("row_column", f"has {', '.join(first)} on its first line", advice)
    usual = file.headed(_ROWS) or file.headed(_SAMPLES)
    if usual and file.counts(usual[0]):  # the rows may then be in another column
        usual += [name for name in file.headed(_SAMPLES | _IDS) if name not in usual and not file.counts(name)]
    if not usual and "row_column" not in file.keys and file.headed(_IMAGES) and not file.headed(_IDS):
        raise InputError(
            f"{file.path} names images, and not rows. Run `clsweep data show --samples`, which lists both, and in place"
            f" of the file's name write {{file: '{file.path}', sample_list: THAT_LIST}}."
        )
    known = _TASKS | _DESCRIPTIONS | {heading_of(file.keys.get("task_column", "task"))}
    others = [name for name in file.unused() if heading_of(name) not in known]
    is_possible = len(file.unused()) == 1 or others == file.headed(_IDS)
    cells = file.column("row_column", usual or file.with_indexes(others if is_possible else []))
    file.check_sorted("row_column", file.headed({"order", "position", "rank"}))
    return [_row_number(cell, file.table.where(at)) for at, cell in enumerate(cells)]


def _rows_of_images(file: _OrderFile) -> list[int]:
    """An image is known by the end of its path."""
    known, rows = _OrderFile(Path(file.keys["sample_list"]), {}), dict[tuple[str, ...], set[int]]()
    if known.lists is not None or not {"row", "image"} <= known.table.columns.keys():
        raise InputError(f"{known.path} is not a list that `clsweep data show --samples` wrote.")
    for row, image in zip(_rows(known), known.table.columns["image"], strict=True):
        for start in range(len(parts := _parts(image))):
            rows.setdefault(parts[start:], set()).add(row)
    found: list[int] = []
    for at, image in enumerate(file.column("row_column", file.headed(_IMAGES) or file.unused())):
        if len(own := rows.get(_parts(image), set())) != 1:
            raise InputError(f"{file.table.where(at)}: {len(own)} paths in {known.path} end in {shown(image)}.")
        found += own
    return found


def _tasks(file: _OrderFile, rows: list[int], classes: list[str]) -> list[list[int]]:
    """An empty cell goes on with the task above it."""
    if not file.used:
        return [rows]
    cells = file.column("task_column", file.headed(_TASKS), is_needed=False)
    usual = [] if "sample_list" in file.keys else sorted(file.headed(_CLASSES - {"name", "names"}), key=heading_of)
    classes += map(_class_in, file.column("class_column", usual[:1], is_needed=False))
    others = set(file.unused()) - set(file.headed(_DESCRIPTIONS | {"index"}))
    if not cells and "task_column" not in file.keys and any(len({*file.table.columns[name]}) > 1 for name in others):
        raise file.question("task_column", "has no column `task`", f"one of {some_of(sorted(others))}, or none")
    tasks, current = dict[object, list[int]](), None
    gaps = _GAPS if _has_numbers(cells) else {""}  # among names, NA is one
    for at, cell in enumerate(cells):
        task = current if cell in gaps else number_in(cell) if _is_a_number(cell) else cell
        if task is None or (task != current and task in tasks):
            cause = f"task {cell} comes back after task {current}. Sort by task" if at else "the sample has no task"
            raise InputError(f"{file.table.where(at)}: {cause}.")
        tasks.setdefault(current := task, []).append(rows[at])
    return list(tasks.values()) or [rows]


def _lists_in(text: str, path: Path, key: str | None) -> list[list[Any]] | None:
    """A list or a list of lists, as JSON, YAML, Python and NumPy write them, alone or under a key."""
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text)  # NumPy 2 prints a list's 3 as np.int64(3)
    text = re.sub(r"\A((#.*|---)?\n)*", "", text)
    text = re.sub(r"(?s)\A(?:array|tensor)\((\[.*\])[^\]]*\)\Z", r"\1", text)  # as a notebook shows it
    if re.fullmatch(r"\[[-+.\deE\s,\[\]]*\]", text):
        words = [re.findall(r"[^\s,]+", each) for each in re.findall(r"\[([^\[\]]*)\]", text)]
        if sum(map(len, words)) != len(re.findall(r"[^\s,\[\]]+", text)):
            raise InputError(f"{path} has numbers beside lists, or a bracket that is not closed.")
        return [[word if whole_number(word) is None else whole_number(word) for word in each] for each in words]
    is_mapping = path.suffix.lower() in (".json", ".yaml", ".yml") and key and key in text
    if not (is_mapping or (re.match(r"\[|- ", text) and not re.match(r"\[\s*\{|- .*: ", text))):
        return None
    try:
        data = YAML(typ="safe").load(text)
    except (YAMLError, ValueError, RecursionError):
        raise InputError(f"{path} begins as a list, and is none. Put commas between its entries.") from None
    data = data.get(key) if isinstance(data, dict) else data
    if not isinstance(data, list) or any(isinstance(each, dict) for each in data):
        return None
    return data if all(isinstance(each, list) for each in data) else [data]


def _printed_array(content: bytes, path: Path) -> str | None:
    import numpy as np

    try:
        return repr(np.load(io.BytesIO(content), allow_pickle=False).tolist()) if path.suffix == ".npy" else None
    except (ValueError, EOFError, MemoryError, AttributeError):
        raise InputError(f"{path} is not an array of numbers or names that `numpy.save` wrote.") from None


def _row_number(cell: str, where: str) -> int:
    number = whole_number(re.sub(r"\D", "", cell) if re.fullmatch(r"[1-9]\d{0,2}([,'\s]\d{3})+", cell) else cell)
    if number is None or number < 0:
        raise InputError(f"{where}: {shown(cell)} is not a row's number. `clsweep data show --samples` lists them.")
    return number


def _class_in(cell: str) -> str:
    """3.0 is 3, and 007 may be a name."""
    return cell if cell.isdecimal() or whole_number(cell) is None else str(whole_number(cell))


def _is_a_number(cell: str) -> bool:
    return number_in(cell) is not None


def _has_numbers(cells: Sequence[str]) -> bool:
    return any(map(_is_a_number, cells))


def _parts(image: str) -> tuple[str, ...]:
    return PurePosixPath(image.replace("\\", "/")).parts
