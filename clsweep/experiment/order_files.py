"""Class orders and sample orders in files. What a file holds goes into the settings, and its path does not."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from clsweep.data.io import tables
from clsweep.data.io.files import parts_of, reading
from clsweep.data.io.tables import Table, heading_of, is_index, is_number, number_in, whole_number
from clsweep.errors import InputError
from clsweep.experiment.reader import read_bytes, shown
from clsweep.scenarios.orders import ClassNames
from clsweep.scenarios.samples import SampleOrder

_MAX_BYTES = 64_000_000
_NAMES = {"classname", "classnames", "labelname", "name", "names"}
_CLASSES = _NAMES | {"class", "classes", "klass", "label", "labels", "classid", "classnumber", "classindex"}
_TASKS = {"task", "tasks", "taskid", "taskidx", "tasknumber", "taskindex", "session", "experience"}
_ROWS = {"row", "rows", "rownumber", "sample", "samples", "sampleid", "sampleidx", "sampleindex"}
#: With Rainbow Memory's `file_name`, and CODA-Prompt's `data`.
_IMAGES = {"image", "path", "file", "filename", "data"}
#: Rows, if the only other columns are known to be none.
_IDS = {"index", "idx", "id"}
#: They may give another order than the lines do.
_RANKS = {"order", "position", "rank", "number"}
#: Neither rows nor tasks.
_DESCRIPTIONS = _CLASSES | _IMAGES | {"domain", "target", "targets"}
_OF_CLASS_ORDERS = _CLASSES | _IDS | {"number", "order", "classorder"}
_OF_SAMPLE_ORDERS = _DESCRIPTIONS | _TASKS | _ROWS | _IDS | _RANKS
#: How R, NumPy, Excel and people write an empty cell.
_GAPS = {"", "NA", "nan", "NaN", "#N/A", "-"}
#: Many lists of so few entries each may be a table's lines, such as pairs of row and task.
_NARROW = 3


def listed_classes(entries: Sequence[Any]) -> tuple[int | str, ...]:
    """Quoted entries are names."""
    listed = tuple(int(each) if isinstance(each, float) and each.is_integer() else each for each in entries)
    return ClassNames(listed) if all(isinstance(each, str) for each in listed) else listed


def read_class_order(path: Path, keys: Mapping[str, str], notes: list[str]) -> tuple[int | str, ...]:
    table, named = _read(path, "class_order", keys, notes), keys.get("column")
    is_lone = len(unused := table.unused()) == 1
    if not table.has_header and named in (None, "all"):
        if not (named or is_lone or len(table.places) == 1):
            cause = "has several columns, and no header. If each column is a task, save a list of lists instead."
            raise table.ask("column", unused, f"{table.key_line('column', 'all')}   # line by line", cause=cause)
        cells = [cell for row in zip(*table.columns.values(), strict=True) for cell in row if cell]
        is_headed_0 = cells[0] == "0" and is_lone and ("0" in cells[1:] or not any(map(is_number, cells[1:] or cells)))
        return tuple(map(_class_in, cells[is_headed_0:]))
    usual = unused if is_lone else table.unused(_CLASSES | {"classorder"})
    # The data confirms names, where any numbers from 0 would pass for an order.
    of_names = [name for name in usual if not all(map(is_number, filter(None, table[name])))]
    ranks = [name for name in unused if heading_of(name) not in _CLASSES | {"id"}]
    name = _order_column(table, "column", named, of_names or usual, ranks)
    table.note_unused("scenario.class_order", notes)
    if not (classes := tuple(map(_class_in, filter(None, table[name])))):
        raise InputError(f"{path} names no class.")
    return ClassNames(classes) if heading_of(name) in _NAMES else classes


def read_sample_order(paths: Sequence[Path], keys: Mapping[str, str], notes: list[str]) -> SampleOrder:
    """Each file begins a task."""
    tasks, classes = list[list[int]](), list[str]()
    for path in paths:
        table = _read(path, "samples", keys, notes)
        rows = _rows_of_images(table, keys) if "sample_list" in keys else _rows(table, keys)
        usual = [] if "sample_list" in keys else sorted(table.unused(_CLASSES - {"name", "names"}), key=heading_of)
        classes += map(_class_in, table[table.choose("class_column", keys.get("class_column"), usual[:1])])
        tasks += (own := _tasks(table, rows, keys.get("task_column")))
        table.note_unused("scenario.samples", notes)
        if len(own) == 1 and table.places[-1].number - table.places[0].number >= len(rows):
            notes.append(f"{path} is one task: a blank line or a comment begins none. A column `task` would.")
        classes += [""] * (sum(map(len, tasks)) - len(classes))
    if not tasks:
        raise InputError("it names no file.")
    order, files = SampleOrder.of(tasks, ", ".join(map(str, paths)), classes), list(map(str, paths))
    order.source = {"file": files, **keys} if keys or len(files) > 1 else order.path
    return order


def _rows(table: Table, keys: Mapping[str, str]) -> list[int]:
    named, unused = keys.get("row_column"), table.unused()
    starts = [table[name][0] for name in unused]
    is_whole = unused and set(table[unused[0]]) == set(map(str, range(len(table.places))))
    if not (named or table.has_header or is_whole) and starts == list(map(str, range(len(starts)))):
        cause = "has a 0 on its first line. Choose 1 if that is a sample, or 0 if it is pandas' heading."
        raise table.ask("row_column", ["1", "0"], cause=cause)
    if not named and table.unused(_IMAGES) and not table.unused(_ROWS | _IDS):
        cause = "names images, and not rows. Run `clsweep data show --samples`, which lists both."
        raise table.ask("sample_list", ["THAT_LIST"], cause=cause)
    known = _TASKS | _DESCRIPTIONS | {heading_of(keys.get("task_column", "task"))}
    others = [name for name in unused if heading_of(name) not in known]
    usual = table.unused(_ROWS) or (others if len(unused) == 1 or others == table.unused(_IDS) else [])
    name = _order_column(table, "row_column", named, usual, table.unused(_RANKS))
    return list(map(_row_number, table[name], table.places))


def _rows_of_images(table: Table, keys: Mapping[str, str]) -> list[int]:
    """An image is known by the end of its path."""
    known, rows = _read(Path(keys["sample_list"]), "samples", {}, []), dict[tuple[str, ...], set[int]]()
    if not {"row", "image"} <= known.columns.keys():
        raise InputError(f"{known.file} is not a list that `clsweep data show --samples` wrote.")
    for row, parts in zip(_rows(known, {}), map(parts_of, known["image"]), strict=True):
        for start in range(len(parts)):
            rows.setdefault(parts[start:], set()).add(row)
    name = table.choose("row_column", keys.get("row_column"), table.unused(_IMAGES), table.unused(), is_needed=True)
    for image, place in zip(table[name], table.places, strict=True):
        if len(own := rows.get(parts_of(image), ())) != 1:
            raise InputError(f"{place}: {len(own)} paths in {known.file} end in {shown(image)}.")
    return [min(rows[parts_of(image)]) for image in table[name]]


def _tasks(table: Table, rows: list[int], named: str | None) -> list[list[int]]:
    """An empty cell goes on with the task above it."""
    cells = table[table.choose("task_column", named, table.unused(_TASKS))]
    varying = [name for name in table.unused() if len(set(table[name])) > 1]
    if not (cells or named) and (others := [n for n in varying if heading_of(n) not in _DESCRIPTIONS | {"index"}]):
        raise table.ask("task_column", ["none", *others])
    tasks, current = dict[object, list[int]](), None
    gaps = _GAPS if any(map(is_number, cells)) else {""}  # among names, NA is one
    for cell, row, place in zip(cells, rows, table.places, strict=False):
        task = current if cell in gaps else number_in(cell) if is_number(cell) else cell
        if task is None or (task != current and task in tasks):
            cause = f"task {cell} comes back after task {current}. Sort by task" if tasks else "the sample has no task"
            raise InputError(f"{place}: {cause}.")
        tasks.setdefault(current := task, []).append(row)
    return list(tasks.values()) or [rows]


def _order_column(table: Table, key: str, named: str | None, candidates: list[str], ranks: list[str]) -> str:
    """The order is that of the lines. Until `key` confirms that, neither the `ranks` nor an index may give another."""
    order = table[name := table.choose(key, named, candidates, is_needed=True)]
    is_certain = not all(map(is_number, order)) or (heading_of(name) in _CLASSES | _ROWS and not _counts(order))
    tasks = set(table.unused(_TASKS)).intersection(ranks)
    for other, cells in () if named else table.columns.items():
        numbers: list[Any] = [number for number in map(number_in, cells) if number is not None]
        numbers = numbers or [cells.index(cell) for cell in cells if cell and other in tasks]
        could_be_it = (is_index(other) or heading_of(other) in _IDS) and numbers and not (is_certain or _counts(cells))
        if cells != order and (could_be_it or (other in ranks and numbers != sorted(numbers))):
            cause = f"may be ordered by {other!r}. Sort it so, or name the column whose lines are in the right order."
            raise table.ask(key, [name, other], cause=cause)
    return name


def _read(path: Path, setting: str, keys: Mapping[str, str], notes: list[str]) -> Table:
    content = read_bytes(path, _MAX_BYTES)
    if path.suffix == ".npy":
        import numpy as np

        with reading(str(path)):
            content = repr(np.load(io.BytesIO(content), allow_pickle=False).tolist()).encode()
    text = tables.decode(content, str(path), keys.get("encoding"))
    named = {heading_of(value) for key, value in keys.items() if key.endswith("column")}
    named |= {heading_of(each) for each in re.findall(r'\A"(x|V1)"\n', text)}  # R's defaults
    # A number marks a row only in a file with no names, which may hold one too: Boeing 737, 707.
    lines = re.findall(r"^(?!# |```).+", text.strip(), re.MULTILINE)
    has_no_names = re.fullmatch(r'[-+.\deE\s,;|"]+', "".join(lines[1:] or lines))
    headings = named | (_OF_SAMPLE_ORDERS if setting == "samples" else _OF_CLASS_ORDERS)
    reader = tables.TableReader(str(path), headings, is_number if has_no_names else lambda _: False)
    if (printed := _as_yaml(text)).startswith(("[", "- ")) or path.suffix.lower() in tables.JSON_OR_YAML:
        table = reader.from_values(_as_columns(tables.load(printed, str(path)), path, setting, keys.get("column")))
    else:
        table = reader.read(text, notes)
    first = [] if table.has_header else [table[name][0] for name in table.unused()]
    # pandas heads its index with nothing, and a column that has no name with 0.
    if len(table.places) > 1 and ("" in first[:1] or "0" in named.intersection(first)):
        columns = {head or f"Unnamed: {at}": rest for at, (head, *rest) in enumerate(table.columns.values())}
        table = Table(table.file, columns, table.places[1:])
    elif setting == "samples" and len(table.places) == 1 and first and not named:
        table = Table(table.file, {"row": first}, table.places * len(first))
    table.key_line = lambda key, value: f"scenario.{setting}: {json.dumps({'file': str(path), **keys, key: value})}"
    return table


def _as_columns(data: Any, path: Path, setting: str, key: str | None) -> Any:
    """Of a list, or a list for each task, which may lie among a program's other settings. Quoted classes are names."""
    data = data[key or setting] if isinstance(data, dict) and isinstance(data.get(key or setting), list) else data
    if not isinstance(data, list) or any(isinstance(each, dict) for each in data):
        return data
    lists = data if all(isinstance(each, list) for each in data) else [data]
    entries, widths = [*chain(*lists)], set(map(len, lists))
    if setting == "class_order":
        return {key or ("name" if all(isinstance(each, str) for each in entries) else "class"): entries}
    # A column of tasks or classes repeats most of its entries, which a task's rows seldom do.
    are_columns = 1 < len(lists) <= _NARROW and any(2 * len(set(map(str, each))) <= len(each) for each in lists)
    if 0 in widths or (len(widths) == 1 and (are_columns or min(widths) < min(len(lists), _NARROW + 1))):
        raise InputError(
            f"{path} holds {len(lists):,} lists like {shown(min(lists, key=len))}, which could be tasks, or the lines"
            " or columns of a table. Save it as one list, or as a table with the columns `row` and `task`."
        )
    return {"row": entries, "task": [task for task, rows in enumerate(lists) for _ in rows]}


def _as_yaml(text: str) -> str:
    text = re.sub(r"\A((#.*|---)?\n)*", "", text.strip())
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text)  # NumPy 2 prints a list's 3 as np.int64(3)
    text = re.sub(r"(?s)\A(?:array|tensor)\((\[.*\])[^\]]*\)\Z", r"\1", text)  # as a notebook shows it
    is_of_numbers = re.fullmatch(r"\[[-+.\deE\s,\[\]]*", text)
    return re.sub(r"(?<=[\d.\]])\s+(?=[-\d\[])", ",", text) if is_of_numbers else text  # NumPy prints no commas


def _row_number(cell: str, place: object) -> int:
    number = whole_number(re.sub(r"\D", "", cell) if re.fullmatch(r"[1-9]\d{0,2}([,'\s]\d{3})+", cell) else cell)
    if number is None or number < 0 or re.search(r"\.\d{3}$", cell):  # 3.000 may be three thousand
        raise InputError(f"{place}: {shown(cell)} is not a row's number. `clsweep data show --samples` lists them.")
    return number


def _class_in(cell: str) -> str:
    """3.0 is 3, and 007 may be a name."""
    return cell if cell.isdecimal() or whole_number(cell) is None else str(whole_number(cell))


def _counts(cells: list[str]) -> bool:
    """Whether the column only counts the lines."""
    return any(cells == [str(start + at) for at in range(len(cells))] for start in (0, 1))
