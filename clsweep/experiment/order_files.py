"""The orders that a user gives in a file. What a file holds goes into the settings, and its path does not."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from clsweep.errors import InputError
from clsweep.experiment.reader import shown
from clsweep.experiment.sheets import Row, read_rows, split_at_header
from clsweep.scenarios.samples import SampleOrder

#: Of several in one file, the earliest here counts.
_CLASS_HEADINGS = ("class", "classes", "class name", "class names", "label", "labels", "class id", "class number")
_ORDER_HEADINGS = (*_CLASS_HEADINGS, "name", "names", "class order", "class index", "id", "number", "index")
_ROW_HEADINGS = ("row", "rows", "row number", "sample", "samples", "sample id", "sample index", "index", "idx", "id")
_TASK_HEADINGS = ("task", "tasks", "task id", "task number", "task index", "session", "experience")


def read_class_order(path: Path) -> tuple[str, ...]:
    """Names or numbers, in a column or on lines. Of several columns, a heading picks one."""
    rows = read_rows(path)
    header, below = split_at_header(rows, _ORDER_HEADINGS) if len(rows) > 1 else ([], rows)
    if header:
        entries = _column(header, below, _ORDER_HEADINGS)
    else:
        entries = [_plain(cell) for row in rows for cell in row.cells]
        if re.fullmatch(r"[\d\s,\[\]]+", text := " ".join(entries)):  # also as Python and NumPy print a list
            entries = re.findall(r"\d+", text)
        elif text.startswith("[") and text.endswith("]"):
            entries = [entry.strip("[]").strip("'\"") for entry in entries]
    if not any(entries):
        raise InputError(f"{path} names no class.")
    return tuple(filter(None, entries))


def read_sample_order(path: Path) -> SampleOrder:
    """Row numbers in a column or on a line. Under headings, a `task` and a `class` column may stand beside them."""
    rows = read_rows(path)
    if (lists := _as_lists(rows)) is not None:
        return SampleOrder.of(lists, str(path))
    header, below = split_at_header(rows, _ROW_HEADINGS)
    if not header and len(rows) > 1 and len(rows[0].cells) > 1:
        raise InputError(f"{path} has several columns. Head the samples' numbers `row`, and their tasks `task`.")
    if not header:
        numbers = [_row_number(path, row.line, word) for row in rows for cell in row.cells for word in cell.split()]
        if len(rows) > 1 and len(numbers) > len(rows):
            raise InputError(f"{path} has several numbers on a line. Separate columns by commas, and head them.")
        return SampleOrder.of([numbers], str(path))
    if not below:
        raise InputError(f"{path} has a header and no samples.")
    for row in below if not header[-1] else ():
        if row.cells[-1]:  # such as the rest of 1,234
            raise InputError(f"{path}:{row.line}: '{row.cells[-1]}' stands under no heading.")
    cells, tasks, classes = (_column(header, below, each) for each in (_ROW_HEADINGS, _TASK_HEADINGS, _CLASS_HEADINGS))
    numbers = [_row_number(path, row.line, cell) for row, cell in zip(below, cells, strict=True)]
    cuts = [*_task_starts(path, below, tasks), len(numbers)]
    return SampleOrder.of((numbers[start:stop] for start, stop in pairwise(cuts)), str(path), classes)


def _as_lists(rows: list[Row]) -> list[list[int]] | None:
    """A list of numbers, or a list of such lists, as Python, NumPy and JSON write them."""
    text = " ".join(cell for row in rows for cell in row.cells)
    if not re.fullmatch(r"\[[\d\s,\[\]]*\]", text):
        return None
    lists = [list(map(int, re.findall(r"\d{1,18}", each))) for each in re.findall(r"\[([^\[\]]*)\]", text)]
    return lists if all(lists) and sum(map(len, lists)) == len(re.findall(r"\d+", text)) else None


def _column(header: list[str], rows: list[Row], headings: Sequence[str]) -> list[str]:
    """Under the first of these headings that is there."""
    column = next((header.index(heading) for heading in headings if heading in header), None)
    return [] if column is None else [_plain(row.cells[column]) for row in rows]


def _plain(cell: str) -> str:
    """pandas writes 7.0 for 7 once a column has had a gap. 7.000 may be seven thousand."""
    return re.sub(r"^(\d+)[.,]00?$", r"\1", cell)


def _row_number(path: Path, line: int, cell: str) -> int:
    if re.fullmatch(r"\d{1,18}|[1-9]\d{0,2}([,'\s]\d{3}){1,5}", text := _plain(cell)):
        return int(re.sub(r"\D", "", text))
    raise InputError(
        f"{path}:{line}: {shown(cell)} is not a row's number. Give whole numbers from 0, under the heading `row`."
        " `clsweep data show --samples` lists them."
    )


def _task_starts(path: Path, rows: list[Row], tasks: list[str]) -> list[int]:
    """An empty cell goes on with the task above it."""
    starts, current = dict[str, int](), None
    for at, task in enumerate(tasks):
        if at == 0 and not task:
            raise InputError(f"{path}:{rows[at].line}: the first sample has no task.")
        if task and task != current:
            if task in starts:
                raise InputError(f"{path}:{rows[at].line}: task {task} comes back after task {current}. Sort by task.")
            starts[task], current = at, task
    return list(starts.values()) or [0]
