"""The one reader of users' tables: delimited text, JSON and YAML become columns of text."""

import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from clsweep.errors import InputError

#: A line's number, and its cells.
Line = tuple[int, list[str]]

#: The first that fits is taken. Excel's plain CSV is cp1252 in the Americas and western Europe.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CHARACTERS_TRIED = 20_000
_MOST_TITLES = 10
_NO_SEPARATOR = "\x1f"
_MOST_CELLS = 100_000_000
#: pandas writes 3 as 3.0 once a column has a gap, and NumPy as 3.000e+00. But 3.000 may be three thousand.
_NUMBER = re.compile(r"[-+]?\d{1,18}(([.,]\d*)?[eE][-+]\d\d|[.,](?!\d{3}$)\d*)?")


@dataclass(frozen=True)
class Table:
    place: str
    #: By heading, or without a header by number from 1. A gap is an empty text.
    columns: dict[str, list[str]]
    #: Each row's number in the file, counted in `unit`s.
    lines: Sequence[int]
    unit: str = "line"
    has_header: bool = True
    #: What stood above the header or the first row.
    titles: list[str] = field(default_factory=list)
    #: Whether the format tells a gap from a text, so that `NA` is a name.
    marks_gaps: bool = True
    encoding: str = "utf_8"

    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]} of {self.place}"

    def preview(self) -> str:
        """The first rows as they were understood, on indented lines."""
        columns = [[repr(each[-60:])[1:-1] for each in (name, *cells[:3])] for name, cells in self.columns.items()]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns[:12]]
        return "\n".join(f"  {' | '.join(row)}".rstrip() for row in zip(*padded, strict=True))


def heading_of(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def is_index(column: str) -> bool:
    """Whether it is an index that pandas or R saved without a name."""
    return bool(re.fullmatch(r"Unnamed: [\d.]+|__index_level_\d+__|\.\.\.\d+", column))


def number_in(cell: str) -> Decimal | None:
    return Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def whole_number(cell: str) -> int | None:
    number = number_in(cell)
    return int(number) if number is not None and number == int(number) else None


def decode(content: bytes, place: str, encoding: str | None = None) -> str:
    return _decoded(content, place, encoding)[0]


def read_table(
    content: bytes,
    place: str,
    headings: Container[str],
    *,
    is_value: Callable[[str], bool] = lambda _: False,
    encoding: str | None = None,
    quote: Callable[[str], str] = str,
) -> Table:
    """
    Args:
        content: JSON or YAML if `place` ends so, and else delimited text.
        place: The file's name, for messages.
        headings: Names of columns, as `heading_of` spells them, by which a header is told from a title.
        is_value: Knows a cell that only a row can hold, and no header or title.
        encoding: Of the text, if it is not a usual one.
        quote: Puts quotes around the cells that hold spaces, in a text that only spaces separate.
    """
    text, encoding = _decoded(content, place, encoding)
    if (suffix := place.lower().rpartition(".")[2]) in ("json", "jsonl", "ndjson", "yaml", "yml"):
        table = _structured(text, suffix, place)
    else:
        table = _Delimited(place, headings, is_value, quote).read(unicodedata.normalize("NFC", text))
    if not any(map(any, table.columns.values())):
        raise InputError(f"{place} has a header, but no rows." if table.has_header else f"{place} is empty.")
    padding = [name for name in table.columns if is_index(name) or not table.has_header]
    empty = {name for name in padding if not any(table.columns[name])}
    return replace(table, columns={k: v for k, v in table.columns.items() if k not in empty}, encoding=encoding)


def _decoded(content: bytes, place: str, encoding: str | None) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    # Its own ranking goes by how a text looks, and would take some UTF-8 for cp1252.
    matches = from_bytes(content, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise InputError(
            f"{place} is not text in {encoding or 'UTF-8, UTF-16 or cp1252'}. If it is a workbook, or has another"
            " encoding, save it as CSV UTF-8."
        )
    return re.sub(r"\r+\n|\r", "\n", str(match)), match.encoding


@dataclass(frozen=True)
class _Delimited:
    place: str
    headings: Container[str]
    is_value: Callable[[str], bool]
    quote: Callable[[str], str]

    def read(self, text: str) -> Table:
        declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's own hint
        text = text[declared.end() - 1 :] if declared else text
        # R writes a gap as a bare NA among quoted names. The added space hides a quoted one from pandas.
        marks_gaps = all('"' in line or line == "NA" for line in text.split("\n") if line.strip())
        text = re.sub(r'(?<!")"NA"(?!")', '"NA "', text)
        separator = declared[1] if declared else self._separator(text[:_CHARACTERS_TRIED].rstrip())
        lines = self._lines(text, separator, ["NA"] if marks_gaps else [])
        at, header = self._header(lines)
        rows = [(number, cells) for number, cells in lines[at:] if cells != header]
        names = {cells[0] for _, cells in rows if cells[0].isdecimal()}
        if header and len(names) == len(rows) > 1 and max(len(cells) for _, cells in rows) == len(header) + 1:
            header = ["", *header] if len(rows[0][1]) > len(header) else header  # R gives row names no heading
        for number, cells in rows:
            below = (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:])
            if any(self.is_value(cell) for line in below for cell in line.split(separator)):
                raise InputError(f"Line {number} of {self.place} opens a quote that is not closed there.")
            if header and len(cells) > len(header):
                raise InputError(
                    f"Line {number} of {self.place} has {len(cells)} cells, and {cells[-1]!r} stands under no heading."
                    " Head every column, and put quotes around a cell that holds the separator."
                )
        columns = _columns(header, [cells for _, cells in rows], self.place)
        titles = [" ".join(cells).strip() for _, cells in lines[:at]]
        return Table(self.place, columns, [number for number, _ in rows], "line", bool(header), titles, marks_gaps)

    def _separator(self, start: str) -> str:
        """The one that sets most headings apart, or else most values. Spaces need such evidence, or R's quotes."""
        is_one_heading = heading_of(start.lstrip().partition("\n")[0]) in self.headings
        scores = {}
        for separator in filter(start.__contains__, "\t;,| "):
            with suppress(InputError):
                lines = [cells for _, cells in self._lines(start + '"' * (start.count('"') % 2), separator, [])]
                divided = [cells for cells in lines if len(cells) > 1]
                known = max(map(self._known, divided[:_MOST_TITLES]), default=0)
                values = sum(any(map(self.is_value, cells)) for cells in divided)
                if separator == " ":
                    known = 0 if is_one_heading or known < 2 else known
                    if not (known or values or re.search(r'^"[^"\n]*" +[^\s,;|]', start, re.MULTILINE)):
                        continue
                if known > 1 or 2 * len(divided) > len(lines) - bool(values):
                    scores[separator] = known, values, len(divided) if separator != " " else 0
        best = [each for each in scores if scores[each] == max(scores.values())]
        if len(best) > 1:
            raise InputError(f"The cells of {self.place} could be separated by any of {best}. Give it a header.")
        return best[0] if best else _NO_SEPARATOR

    def _lines(self, text: str, separator: str, gaps: list[str]) -> list[Line]:
        """Without blank lines, comments, and the empty cells with which a spreadsheet pads a line."""
        lines, number, is_spaced = [], 1, separator == " "
        for raw in _parse(self.quote(text) if is_spaced else text, separator, gaps, self.place):
            cells = [cell.strip() for cell in raw]
            if cells[0].startswith(("# ", "```")) or (is_spaced and cells[0] == "#"):
                cells = cells[1:] if is_spaced else [cells[0][2:], *cells[1:]]
                is_header = self._known(cells) > max(1, is_spaced * sum(map(bool, cells)) - 2)  # as NumPy writes it
                cells = cells if is_header else []
            while cells and not cells[-1]:
                cells.pop()
            lines += [(number, cells)] if cells else []
            number += 1 + "".join(raw).count("\n")
        return lines

    def _header(self, lines: list[Line]) -> tuple[int, list[str]]:
        """How many lines are titles, and the headings if there are any."""
        first = next((at for at, (_, cells) in enumerate(lines) if any(map(self.is_value, cells))), None)
        above = [cells for _, cells in lines[:first][:_MOST_TITLES]]
        if known := [cells for cells in above if self._known(cells)]:
            header = max(known, key=lambda cells: (self._known(cells), len(cells)))
            return above.index(header), header
        if first and len(lines[first - 1][1]) >= min(2, len(lines[first][1])):
            return first - 1, lines[first - 1][1]
        return first or 0, []

    def _known(self, cells: list[str]) -> int:
        return 0 if any(map(self.is_value, cells)) else sum(heading_of(cell) in self.headings for cell in cells)


def _parse(text: str, separator: str, gaps: list[str], place: str) -> list[list[str]]:
    import pandas as pd  # slow to import

    lines = text.replace("\t", " ").split("\n") if separator == " " else text.split("\n")
    # Only a row with a line break in a cell can be wider than a line.
    width = 1 + max(line.count(separator) for line in lines) * (1 + any(line.count('"') % 2 for line in lines))
    if width * len(lines) > _MOST_CELLS:
        raise InputError(f"{place} has {len(lines):,} lines of up to {width:,} cells, which is too many.")
    try:
        frame = pd.read_csv(
            io.StringIO("\n".join(line.strip(" ") for line in lines) + "\n"),
            sep=separator,
            names=range(width),
            index_col=False,
            dtype=object,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=gaps,
        )
    except ValueError as error:
        line = f"Line {int(found[1]) + 1}" if (found := re.search(r"starting at row (\d+)", str(error))) else "A line"
        raise InputError(f"{line} of {place} opens a quote that is never closed.") from None
    return [[cell if isinstance(cell, str) else "" for cell in row] for row in frame.to_numpy().tolist()]


def _structured(text: str, suffix: str, place: str) -> Table:
    """A list of records or of rows, a mapping of columns, or any other `orient` of pandas."""
    from ruamel.yaml import YAML, YAMLError

    try:
        if suffix in ("yaml", "yml"):
            data = YAML(typ="safe").load(text)
        else:
            is_by_line = re.match(r"\s*\{.*\}\s*\n\s*\{", text)
            data = [json.loads(line) for line in text.split("\n") if line.strip()] if is_by_line else json.loads(text)
    except (ValueError, YAMLError, RecursionError) as error:
        raise InputError(f"{place} is not valid {suffix.upper()}: {' '.join(str(error).split())}.") from None
    header: list[Any] = []
    match data:
        case {"columns": list(header), "data": list(rows)}:
            data = rows
        case {"schema": dict(), "data": list(rows)}:
            data = rows
        case dict() if all(isinstance(each, list) for each in data.values()):
            if len(lengths := {len(each) for each in data.values()}) > 1:
                raise InputError(
                    f"The lists {list(data)[:10]} in {place} are no columns: they have {sorted(lengths)} entries."
                )
            header, data = list(data), list(map(list, zip(*data.values(), strict=True)))
        case dict() if all(isinstance(each, dict) for each in data.values()):
            if all(str(key).isdecimal() for key in data):
                data = list(data.values())
            else:
                index = dict.fromkeys(row for column in data.values() for row in column)
                data = [{name: column.get(row) for name, column in data.items()} for row in index]
        case dict():
            data = list(map(list, data.items()))
    if not isinstance(data, list):
        raise InputError(f"{place} holds no list.")
    if all(isinstance(each, dict) for each in data):
        header = list(dict.fromkeys(key for record in data for key in record))
        data = [[record.get(key) for key in header] for record in data]
    cells = [[text_of(each).strip() for each in (row if isinstance(row, list) else [row])] for row in data]
    return Table(place, _columns(list(map(str, header)), cells, place), range(1, len(cells) + 1), "entry", bool(header))


def text_of(value: object) -> str:
    """A typed value as a cell."""
    if isinstance(value, list | dict):
        return f"<{type(value).__name__}>"
    return "" if value is None or value != value else unicodedata.normalize("NFC", str(value))


def _columns(header: list[str], rows: list[list[str]], place: str) -> dict[str, list[str]]:
    width = len(header) or max(map(len, rows), default=0)
    names = [name or f"Unnamed: {at}" for at, name in enumerate(header)] or [str(at + 1) for at in range(width)]
    columns: dict[str, list[str]] = {}
    for at, name in enumerate(names):
        while name in columns and is_index(name):  # pandas' index, saved twice
            name += ".1"
        if name in columns:
            raise InputError(f"{place} has two columns called {name!r}. Rename one.")
        columns[name] = [cells[at] if at < len(cells) else "" for cells in rows]
    return columns
