"""The one reader of users' tables. A column is used if a key names it, or if no other could be meant."""

import io
import json
import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from clsweep.data.notes import ask, key_line, some_of
from clsweep.errors import InputError, suggest

JSON_OR_YAML = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_CHARACTERS_TRIED = 20_000
_MOST_TITLES = 10
_MOST_CELLS = 100_000_000
_NO_SEPARATOR = "\x1f"
#: pandas writes 3 as 3.0 once a column has a gap, and NumPy as 3.000e+00.
is_number = re.compile(r"[-+]?\d{1,18}(\.\d*|,\d\d?)?([eE][-+]\d\d?)?").fullmatch


class Place(NamedTuple):
    unit: str
    number: int
    file: str

    def __str__(self) -> str:
        return f"{self.unit} {self.number} of {self.file}"


class Unusable(str):
    """Stands for a cell that is no name and no number, as `<list>` does."""


@dataclass
class Table:
    file: str
    #: By heading, or without a header by number from 1. A gap is an empty text.
    columns: dict[str, list[str]]
    places: list[Place]
    has_header: bool = True
    #: Writes a key and its value as the experiment file takes them.
    key_line: Callable[[str, str], str] = key_line
    used: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> list[str]:
        """No cells, where `choose` found no column."""
        return self.columns[name] if name else []

    def unused(self, headings: Container[str] | None = None) -> list[str]:
        """Less a saved index and a spreadsheet's padding. `headings` are spelt as by `heading_of`."""
        names = (name for name in self.columns if name not in self.used and not is_index(name))
        headed = (name for name in names if headings is None or heading_of(name) in headings)
        return [name for name in headed if self.has_header or any(self[name])]

    def choose(self, key: str, named: object, *candidates: Sequence[str], is_needed: bool = False) -> str:
        """The column that `key` has `named`, or else the only one among the first `candidates` that there are."""
        found = next(filter(None, candidates), []) if named is None else []
        if named is not None and str(named).lower() != "none":
            # By heading or by number. Of `a+b`, the one that this table has.
            known = {str(number): name for number, name in enumerate(self.columns, 1)}
            known |= {spelling: name for name in self.columns for spelling in (heading_of(name), name)}
            spellings = (way for each in (str(named), *str(named).split("+")) for way in (each, heading_of(each)))
            if not (found := [known[each] for each in spellings if each in known][:1]):
                raise self.ask(key, self.unused(), cause=f"has no column {named!r}. {suggest(named, self.columns)}")
        if len(found) > 1 or (is_needed and not found):
            raise self.ask(key, found or [name for name in self.columns if name not in self.used])
        self.used.update(found)
        for cell, place in zip(self[name := "".join(found)], self.places, strict=False):
            if isinstance(cell, Unusable):
                raise self.ask(key, self.unused(), cause=f"cannot be used: in {place}, {name!r} holds {cell}.")
        return name

    def ask(self, key: str, names: Sequence[str], *more: str, cause: str = "") -> InputError:
        """Shows the first rows as they were understood, and offers a line for each of the columns, after `more`."""
        columns = [[repr(each[-60:])[1:-1] for each in (name, *cells[:3])] for name, cells in self.columns.items()]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns[:12]]
        rows = "".join(f"\n  {' | '.join(row)}".rstrip() for row in zip(*padded, strict=True))
        cause = cause or f"does not say which column is the {key.removesuffix('column').strip('_') or 'order'}."
        return ask(f"{self.file} {cause} It begins:{rows}", *more, *(self.key_line(key, name) for name in names))

    def note_unused(self, setting: str, notes: list[str]) -> None:
        note = f"Not used: the columns {some_of(self.unused(), 50)} of {setting}. To use one, name it with a key."
        notes += [note] if self.unused() and note not in notes else []


def heading_of(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def is_index(column: str) -> bool:
    """Whether it is an index that pandas or R saved without a name."""
    return bool(re.fullmatch(r"Unnamed: [\d.]+|__index_level_\d+__|\.\.\.\d+", column))


def number_in(cell: str) -> Decimal | None:
    return Decimal(cell.replace(",", ".")) if is_number(cell) else None


def whole_number(cell: str) -> int | None:
    return int(number) if (number := number_in(cell)) is not None and number == int(number) else None


def text_of(value: object) -> str:
    """A typed value as a cell."""
    if isinstance(value, list | dict):
        return Unusable(f"<{type(value).__name__}>")
    text = "" if value is None or value != value else unicodedata.normalize("NFC", str(value))
    return value if isinstance(value, Unusable) else text


def decode(content: bytes, file: str, encoding: str | None = None, notes: list[str] | None = None) -> str:
    from bs4 import UnicodeDammit

    # A byte-order mark decides, if there is one. Excel's plain CSV is cp1252 in the Americas and western Europe.
    expected = [encoding.lower()] if encoding else ["utf-8", "cp1252"]
    read = UnicodeDammit(content or b"\n", user_encodings=expected)  # of nothing, it logs that it cannot be decoded
    text, used = (content and read.unicode_markup) or "", read.original_encoding or "utf-8"
    if "\0" in text or not (used in expected or used.startswith("utf-")):
        raise InputError(
            f"{file} is not text in {encoding or 'UTF-8, cp1252, or UTF-16 with its byte-order mark'}. If it is a"
            " workbook, or has another encoding, save it as CSV UTF-8."
        )
    if notes is not None and used == "cp1252" and not encoding:
        notes.append(f"{file} is read as cp1252. If the classes' names look wrong, set dataset.encoding.")
    return re.sub(r"\r+\n|\r", "\n", text)


def load(text: str, file: str) -> Any:
    """JSON, JSON with a record on each line, or YAML."""
    from ruamel.yaml import YAML, YAMLError

    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        text = f"[{','.join(filter(str.strip, text.split(chr(10))))}]"
    with suppress(ValueError, RecursionError):
        return json.loads(text)  # YAML reads it too, but slowly
    try:
        return YAML(typ="safe").load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is neither JSON nor YAML: {' '.join(str(error).split())}") from None


@dataclass(frozen=True)
class TableReader:
    file: str
    #: These tell a header from a title. They are spelt as by `heading_of`.
    headings: Container[str]
    #: Knows a cell that only a row can hold.
    is_value: Callable[[str], object]
    #: Puts quotes around the cells that hold spaces, in a text that only spaces separate.
    quote: Callable[[str], str] = str

    def read(self, text: str, notes: list[str]) -> Table:
        """JSON or YAML if the file's name ends so, and else delimited text."""
        if self.file.lower().endswith(JSON_OR_YAML):
            return self.from_values(load(text, self.file))
        declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's own hint
        text = unicodedata.normalize("NFC", text[declared.end() - 1 :] if declared else text)
        if is_from_r := all('"' in line or line == "NA" for line in text.split("\n") if line.strip()):
            text = re.sub(r'("[^"]*")|(?<![^\s,;])NA(?![^\s,;])', lambda found: found[1] or '""', text)  # its gaps
        separator = declared[1] if declared else self._separator(text[:_CHARACTERS_TRIED].rstrip())
        lines = self._lines(text, separator)
        titles, header = self._header(list(lines.values()))
        if titles:
            notes.append(f"Left out: {some_of(map(' '.join, titles), 3)}, above the rows of {self.file}.")
        rows = {place: cells for place, cells in list(lines.items())[len(titles) :] if cells != header}
        names = [cells[0] for cells in rows.values() if len(cells) > len(header) and (is_from_r or separator != ",")]
        if header and names[:2] == ["1", "2"]:  # R gives its rows' names no heading
            header = ["", *header]
        for place, cells in rows.items():
            if any(map(self.is_value, re.split(r"[\n,;|\t]", "\n".join(cell.partition("\n")[2] for cell in cells)))):
                raise InputError(f"In {place}, a quote is opened and not closed.")
            if header and len(cells) > len(header):
                advice = "Head every column, and put quotes around a cell that holds the separator"
                raise InputError(f"In {place}, {cells[-1]!r} stands under no heading. {advice}.")
        return self._table(header, rows)

    def from_values(self, data: Any) -> Table:
        """A list of records, of rows or of values, or a mapping of columns, in any `orient` of pandas."""
        import pandas as pd

        keys = list(map(str, data)) if isinstance(data, dict) else []
        is_split = {"columns", "data"} <= set(keys)
        if keys[1:] and not (is_split or self._known(keys)):
            if not all(isinstance(each, dict) for each in data.values()):
                raise InputError(
                    f"The keys {some_of(keys, 3)} of {self.file} are no usual headings. If they are columns, name one"
                    " with its key. If they are classes, splits or paths, save a record for each image instead, such"
                    ' as [{"path": "1.jpg", "label": "cat", "split": "train"}].'
                )
            if not any("0" in each for each in data.values()):  # the index is outside, and not in each column
                data = [{"": index} | record for index, record in data.items()]
        try:
            frame = pd.DataFrame(**data if is_split else {"data": data}, dtype=object)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{self.file} is no list of records, and no mapping of columns: {error}") from None
        header = [] if isinstance(frame.columns, pd.RangeIndex) else list(map(str, frame.columns))
        rows = ([text_of(each.strip() if isinstance(each, str) else each) for each in row] for row in frame.to_numpy())
        return self._table(header, {Place("entry", number, self.file): row for number, row in enumerate(rows, 1)})

    def _table(self, header: list[str], rows: dict[Place, list[str]]) -> Table:
        if not any(map(any, rows.values())):
            raise InputError(f"{self.file} has a header, but no rows." if header else f"{self.file} is empty.")
        columns: dict[str, list[str]] = {}
        for at, name in enumerate(header or [str(at + 1) for at in range(max(map(len, rows.values())))]):
            name = name or f"Unnamed: {at}"
            while name in columns and is_index(name):  # pandas' index, saved twice
                name += ".1"
            if name in columns:
                raise InputError(f"{self.file} has two columns called {name!r}. Rename one.")
            columns[name] = [cells[at] if at < len(cells) else "" for cells in rows.values()]
        return Table(self.file, columns, list(rows), bool(header))

    def _separator(self, start: str) -> str:
        """The one that most lines have outside quotes. Or else spaces, if they set values, quotes or headings apart."""
        lines = re.findall(r"(?m)^(?!# |```).*[^\s,;].*", re.sub(r'"[^"\n]*"', '""', start)) or [""]
        counts = {each: count for each in "\t;,|" if 2 * (count := sum(each in line for line in lines)) > len(lines)}
        scores = {each: (counts[each], any(map(self.is_value, lines[len(lines) // 2].split(each)))) for each in counts}
        if len(best := [each for each in scores if scores[each] == max(scores.values())]) > 1:
            raise InputError(f"{self.file} could be separated by any of {some_of(best)}. Give it a header.")
        for words in () if best else (line.split() for line in lines if line.split()[1:]):
            are_headings = self._known(words) > 1 and not self._known(["".join(words)])  # as "class name" are not
            if are_headings or words[0] == '""' or any(map(self.is_value, words)):
                return " "
        return "".join(best) or _NO_SEPARATOR

    def _lines(self, text: str, separator: str) -> dict[Place, list[str]]:
        """Without blank lines, comments, and the empty cells with which a spreadsheet pads a line."""
        lines, number, is_spaced = {}, 1, separator == " "
        for raw in self._parse(self.quote(text).replace("\t", " ") if is_spaced else text, separator):
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if " ".join([*cells, ""]).startswith(("# ", "```")) and (is_spaced or cells[0] != "#"):
                cells = cells[1:] if is_spaced else [cells[0][2:], *cells[1:]]
                cells = cells if self._known(cells) > max(1, is_spaced * len(cells) - 2) else []  # NumPy's header
            if "".join(cells).strip(",;"):
                lines[Place("line", number, self.file)] = cells
            number += 1 + "".join(raw).count("\n")
        return lines

    def _parse(self, text: str, separator: str) -> Any:
        import pandas as pd  # slow to import

        lines = [line.strip(" ") for line in text.split("\n")]
        # Only a row with a line break in a cell can be wider than a line.
        width = 1 + max(line.count(separator) for line in lines) * (1 + any(line.count('"') % 2 for line in lines))
        if width * len(lines) > _MOST_CELLS:
            raise InputError(f"{self.file} has {len(lines):,} lines of up to {width:,} cells, which is too many.")
        options: Any = {"dtype": object, "na_filter": False, "skipinitialspace": True, "skip_blank_lines": False}
        try:
            frame = pd.read_csv(io.StringIO("\n".join(lines) + "\n"), sep=separator, names=range(width), **options)
        except ValueError as error:
            line = f"line {int(found[1]) + 1}" if (found := re.search(r"at row (\d+)", str(error))) else "a line"
            raise InputError(f"In {line} of {self.file}, a quote is opened and not closed.") from None
        return frame.to_numpy().tolist()

    def _header(self, lines: list[list[str]]) -> tuple[list[list[str]], list[str]]:
        """The titles, and the headings if there are any: the line that has most usual ones, or is above the rows."""
        first = next((at for at, cells in enumerate(lines) if any(map(self.is_value, cells))), None)
        if known := list(filter(self._known, lines[:first][:_MOST_TITLES])):
            header = max(known, key=lambda cells: (self._known(cells), len(cells)))
            return lines[: lines.index(header)], header
        if first and len(lines[first - 1]) >= min(2, len(lines[first])):
            return lines[: first - 1], lines[first - 1]
        return lines[: first or 0], []

    def _known(self, cells: list[str]) -> int:
        return 0 if any(map(self.is_value, cells)) else sum(heading_of(cell) in self.headings for cell in cells)
