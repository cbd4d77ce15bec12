"""Class orders and sample orders in files. What a file holds goes into the settings, and its path does not.

A column is used if a key names it, if its heading is a conventional one, or if no other could be meant.
"""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML, YAMLError

from clsweep.data.io.tables import decode, heading_of, is_index, number_in, read_table, text_of, whole_number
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
#: These may only count the lines, so they are used only if nothing else is there.
_VAGUE = {"index", "idx", "id", "number", "order"}
_OF_CLASS_ORDERS = _CLASSES | _VAGUE | {"classorder"}
_OF_SAMPLE_ORDERS = _CLASSES | _TASKS | _ROWS | _SAMPLES | _IMAGES | _VAGUE


class _OrderFile:
    """A bracketed list as `lists`, or else a `table`. `keys` are those written beside the file's name."""

    def __init__(self, path: Path, keys: Mapping[str, str], headings: set[str] = _OF_SAMPLE_ORDERS) -> None:
        self.path, self.keys, content = path, keys, read_bytes(path, _MAX_BYTES)
        text = _printed_array(content, path) or decode(content, str(path), keys.get("encoding")).strip()
        self.lists, self.used = _lists_in(text, path, keys.get("column")), set[str]()
        if self.lists is None:
            named = {heading_of(value) for key, value in keys.items() if key.endswith("column")}
            named |= {heading_of(each) for each in re.findall(r'\A"(x|V1)"\n', text)}  # R's defaults
            has_no_names = re.search(r"(\A|\n)[-+.\deE\s,;|\"]+\Z", text)  # a name may hold a number: Boeing 737
            is_value = (lambda cell: number_in(cell) is not None) if has_no_names else (lambda _: False)
            self.table = read_table(
                content, str(path), headings | named, is_value=is_value, encoding=keys.get("encoding")
            )
            first = self.table.rows()[0]
            if not self.table.has_header and ((len(first) > 1 and not first[0]) or ("0" in named and "0" in first)):
                self.take_first_row_as_header()

    def take_first_row_as_header(self) -> None:
        """pandas heads its index with nothing, and a column that has no name with 0."""
        cells = enumerate(self.table.columns.values())
        columns = {head or f"Unnamed: {at}": rest for at, (head, *rest) in cells}
        self.table = replace(self.table, columns=columns, lines=self.table.lines[1:], has_header=True)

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
            raise self.question(key, f"has no column '{named}'" if named else "does not show which column is meant")
        self.used.update(candidates)
        return self.table.columns[candidates[0]] if candidates else []

    def question(self, key: str, cause: str, advice: str = "") -> InputError:
        keys = {"file": str(self.path), **self.keys, key: "COLUMN"}
        written = ", ".join(f"{name}: {value if value.isidentifier() else repr(value)}" for name, value in keys.items())
        return InputError(
            f"{self.path} {cause}. It begins:\n{self.table.preview()}\nIn place of the file's name write {{{written}}},"
            f" where COLUMN is {advice or 'one of ' + some_of(self.unused() or list(self.table.columns))}."
        )

    def notes(self) -> list[str]:
        if self.lists is not None:
            return []
        parts = {"columns": self.unused() if self.used else [], "lines above the rows": self.table.titles}
        return [f"{self.path}: these {part} are not used: {some_of(names)}." for part, names in parts.items() if names]


def read_class_order(path: Path, keys: Mapping[str, str], notes: list[str]) -> tuple[int | str, ...]:
    file = _OrderFile(path, keys, _OF_CLASS_ORDERS)
    entries = list(chain(*file.lists)) if file.lists is not None else _class_column(file)
    notes += file.notes()
    are_quoted = file.lists is not None and all(isinstance(each, str) for each in entries)
    are_names = are_quoted or any(heading_of(name) in _NAMES for name in file.used)
    texts = [str(whole_number(each)) if _is_a_float(each) else each for each in map(text_of, entries) if each]
    if not texts:
        raise InputError(f"{path} names no class.")
    return ClassNames(texts) if are_names else tuple(texts)


def _class_column(file: _OrderFile) -> list[str]:
    if not file.table.has_header and "column" not in file.keys:
        cells = [cell for row in file.table.rows() for cell in row if cell]
        is_headed_0 = len(file.unused()) == 1 and cells[0] == "0" and ("0" in cells[1:] or not _has_numbers(cells[1:]))
        is_one_list = len(set(cells)) == len(cells) and len(set(map(_has_numbers, file.table.columns.values()))) == 1
        if len(file.table.lines) > 1 and len(file.unused()) > 1 and not is_one_list:
            raise file.question("column", "has several columns, and no header")
        return cells[is_headed_0:]
    columns, usual = file.table.columns, file.headed(_CLASSES | {"classorder"})
    # The data confirms names, where any numbers from 0 would pass for an order.
    of_names = [name for name in usual if not _has_numbers(columns[name])]
    entries = file.column("column", file.unused() if len(file.unused()) == 1 else of_names or usual)
    for name in () if "column" in file.keys else file.unused():
        ranks = [number for number in map(number_in, columns[name]) if number is not None]
        if ranks != sorted(ranks) and heading_of(name) not in _CLASSES | {"id"}:
            advice = f"{some_of([*file.used])} if the lines are in the right order. If not, sort them"
            raise file.question("column", f"is not sorted by '{name}', which may give the order", advice)
    return entries


def read_sample_order(paths: Sequence[Path], keys: Mapping[str, str], notes: list[str]) -> SampleOrder:
    """Each file begins a task."""
    tasks, classes = list[list[int]](), list[str]()
    for file in (_OrderFile(path, keys) for path in paths):
        if file.lists is not None:
            own = [[_row_number(text_of(each), str(file.path)) for each in task] for task in file.lists]
        else:
            own = _tasks(file, _rows(file), classes)
        if not own or not all(own):
            raise InputError(f"{file.path} has a task with no samples.")
        tasks += own
        classes += [""] * (sum(map(len, tasks)) - len(classes))
        notes += file.notes()
    if not tasks:
        raise InputError("it names no file.")
    return SampleOrder.of(tasks, ", ".join(map(str, paths)), classes)


def _rows(file: _OrderFile) -> list[int]:
    if "sample_list" in file.keys:
        return _rows_of_images(file)
    if not file.table.has_header and "row_column" not in file.keys:
        if len(file.table.lines) == 1:
            return [_row_number(cell, file.table.where(0)) for cell in file.table.rows()[0]]
        first, *rest = next(iter(file.table.columns.values()))
        if first == "0" and len(file.unused()) == 1 and {*rest} != set(map(str, range(1, len(rest) + 1))):
            raise file.question(
                "row_column", "has a lone 0 on its first line", "1 if that is a sample, or 0 if it is pandas' heading"
            )
    usual = file.headed(_ROWS) or file.headed(_SAMPLES)
    if not usual and "row_column" not in file.keys and file.headed(_IMAGES) and not file.headed(_VAGUE):
        raise InputError(
            f"{file.path} names images, and not rows. Run `clsweep data show --samples`, which lists both, and in place"
            f" of the file's name write {{file: '{file.path}', sample_list: THAT_LIST}}."
        )
    others = [name for name in file.unused() if name not in file.headed(_TASKS | _CLASSES | _IMAGES | {"domain"})]
    cells = file.column("row_column", usual or [name for name in others if name != file.keys.get("task_column")])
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
    classes += (str(whole_number(c)) if _is_a_float(c) else c for c in file.column("class_column", usual[:1], False))
    others = set(file.unused()) - set(file.headed(_CLASSES | _IMAGES | {"domain", "index", "targets"}))
    if not cells and "task_column" not in file.keys and any(len({*file.table.columns[name]}) > 1 for name in others):
        raise file.question("task_column", "has no column `task`", f"one of {some_of(sorted(others))}, or none")
    tasks, current = dict[object, list[int]](), None
    for at, cell in enumerate(cells):
        task = current if not cell else cell if number_in(cell) is None else number_in(cell)
        if task is None or (task != current and task in tasks):
            cause = f"task {cell} comes back after task {current}. Sort by task" if cell else "the sample has no task"
            raise InputError(f"{file.table.where(at)}: {cause}.")
        tasks.setdefault(current := task, []).append(rows[at])
    return list(tasks.values()) or [rows]


def _lists_in(text: str, path: Path, key: str | None) -> list[list[Any]] | None:
    """A list or a list of lists, as JSON, YAML, Python and NumPy write them, alone or under a key."""
    if re.fullmatch(r"\[[-+.\deE\s,\[\]]*\]", text):
        words = [re.findall(r"[^\s,]+", each) for each in re.findall(r"\[([^\[\]]*)\]", text)]
        if sum(map(len, words)) != len(re.findall(r"[^\s,\[\]]+", text)):
            raise InputError(f"{path} has numbers beside lists, or a bracket that is not closed.")
        return [[word if whole_number(word) is None else whole_number(word) for word in each] for each in words]
    is_mapping = path.suffix.lower() in (".json", ".yaml", ".yml") and (key or "class_order") in text
    if not (is_mapping or (re.match(r"\[|- ", text) and not re.match(r"\[\s*\{|- .*: ", text))):
        return None
    try:
        data = YAML(typ="safe").load(text)
    except (YAMLError, ValueError, RecursionError):
        raise InputError(f"{path} begins as a list, and is none. Put commas between its entries.") from None
    data = data.get(key or "class_order") if isinstance(data, dict) else data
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


def _is_a_float(cell: str) -> bool:
    return not cell.isdecimal() and whole_number(cell) is not None


def _has_numbers(cells: Sequence[str]) -> bool:
    return any(number_in(cell) is not None for cell in cells)


def _parts(image: str) -> tuple[str, ...]:
    return PurePosixPath(image.replace("\\", "/")).parts
