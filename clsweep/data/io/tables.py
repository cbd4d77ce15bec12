"""The one reader of users' tables: delimited text, JSON and YAML become columns of text."""

import codecs
import io
import json
import logging
import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal

from clsweep.errors import InputError

#: A line's number, and its cells.
Line = tuple[int, list[str]]

_CHARACTERS_TRIED = 20_000
_MOST_TITLES = 10
_NO_SEPARATOR = "\x1f"
_MOST_CELLS = 100_000_000
_AS_CSV = "Save it as a CSV file with a header, and one value in each cell."
#: pandas writes 3 as 3.0 once a column has a gap, and NumPy as 3.000e+00.
_NUMBER = re.compile(r"[-+]?\d{1,18}(\.\d*|,\d\d?)?([eE][-+]\d\d?)?")


@dataclass(frozen=True)
class TextColumns:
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
    encoding: str = "utf-8"
    #: Every heading, with those of the empty columns that `columns` lacks.
    order: Sequence[str] = ()

    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def cells(self, name: str) -> list[str]:
        """Of a column that is to be used."""
        for row, cell in enumerate(self.columns[name]):
            if cell in ("<list>", "<dict>"):
                raise InputError(f"In {self.where(row)}, {name!r} holds a {cell[1:-1]}, and not one value. {_AS_CSV}")
        return self.columns[name]

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]} of {self.place}"

    def preview(self) -> str:
        """The first rows as they were understood, on indented lines."""
        columns = [[repr(each[-60:])[1:-1] for each in (name, *cells[:3])] for name, cells in self.columns.items()]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns[:12]]
        return "\n".join(f"  {' | '.join(row)}".rstrip() for row in zip(*padded, strict=True))


# It would say on the standard error that an empty file cannot be decoded.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def heading_of(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def is_index(column: str) -> bool:
    """Whether it is an index that pandas or R saved without a name."""
    return bool(re.fullmatch(r"Unnamed: [\d.]+|__index_level_\d+__|\.\.\.\d+", column))


def number_in(cell: str) -> Decimal | None:
    return Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def whole_number(cell: str) -> int | None:
    number = None if re.search(r"\.\d{3}$", cell) else number_in(cell)  # 3.000 may be three thousand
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
) -> TextColumns:
    """JSON or YAML if `place`, the file's name, ends so; and else delimited text.

    `headings`, as `heading_of` spells them, tell a header from a title, and `is_value` knows a cell that only a row can
    hold. `quote` puts quotes around the cells that hold spaces, in a text that only spaces separate.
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
    columns = {name: cells for name, cells in table.columns.items() if name not in empty}
    return replace(table, columns=columns, encoding=encoding, order=list(table.columns))


def _decoded(content: bytes, place: str, encoding: str | None) -> tuple[str, str]:
    from bs4 import UnicodeDammit

    # A byte-order mark decides, if there is one. Excel's plain CSV is cp1252 in the Americas and western Europe.
    expected = [encoding.lower()] if encoding else ["utf-8", "cp1252"]
    is_blank = content in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # it would take a lone mark for two letters
    read = UnicodeDammit(b"" if is_blank else content, user_encodings=expected)
    text, used = read.unicode_markup or "", read.original_encoding or "utf-8"
    if "\0" in text or not (used in expected or used.startswith("utf-")):
        raise InputError(
            f"{place} is not text in {encoding or 'UTF-8, cp1252, or UTF-16 with its byte-order mark'}. If it is a"
            " workbook, or has another encoding, save it as CSV UTF-8."
        )
    return re.sub(r"\r+\n|\r", "\n", text), used


@dataclass(frozen=True)
class _Delimited:
    place: str
    headings: Container[str]
    is_value: Callable[[str], bool]
    quote: Callable[[str], str]

    def read(self, text: str) -> TextColumns:
        declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's own hint
        text = text[declared.end() - 1 :] if declared else text
        # R writes a gap as a bare NA among quoted names. The added space hides a quoted one from pandas.
        marks_gaps = all('"' in line or line == "NA" for line in text.split("\n") if line.strip())
        text = re.sub(r'(?<!")"NA"(?!")', '"NA "', text)
        separator = declared[1] if declared else self._separator(text[:_CHARACTERS_TRIED].rstrip())
        lines = self._lines(text, separator, ["NA"] if marks_gaps else [])
        at, header = self._header(lines)
        rows = [(number, cells) for number, cells in lines[at:] if cells != header]
        names = {cells[0] for _, cells in rows if cells[0].isdecimal() and (marks_gaps or separator != ",")}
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
        return TextColumns(
            self.place, columns, [number for number, _ in rows], "line", bool(header), titles, marks_gaps
        )

    def _separator(self, start: str) -> str:
        """The one that sets most headings apart, or else most values. Spaces need such evidence, or R's quotes."""
        is_one_heading = heading_of(start.lstrip().partition("\n")[0]) in self.headings
        scores: dict[str, tuple[int, int, int]] = {}
        for separator in filter(start.__contains__, "\t;,| "):
            with suppress(InputError):
                lines = [cells for _, cells in self._lines(start + '"' * (start.count('"') % 2), separator, [])]
                divided = [cells for cells in lines if len(cells) > 1]
                known = max(map(self._known, divided[:_MOST_TITLES]), default=0)
                values = sum(any(map(self.is_value, cells)) for cells in divided)
                if separator == " ":
                    is_divided = any(score[0] > 1 for score in scores.values())  # "id, class name" has two headings
                    known = 0 if is_one_heading or is_divided or known < 2 else known
                    if not (known or values or re.search(r'^"[^"\n]*" +[^\s,;|]', start, re.MULTILINE)):
                        continue
                if known > 1 or 2 * len(divided) > len(lines) - bool(values):
                    scores[separator] = known, values, len(divided) if separator != " " else 0
        if len(best := sorted(each for each in scores if scores[each] == max(scores.values()))) > 1:
            raise InputError(f"{self.place} could be separated by any of {str(best)[1:-1]}. Give it a header.")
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
            lines += [(number, cells)] if "".join(cells).strip(",;") else []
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


def _structured(text: str, suffix: str, place: str) -> TextColumns:
    """A list of records, of rows or of values, or a mapping of columns."""
    import pandas as pd
    from ruamel.yaml import YAML, YAMLError

    try:
        if re.match(r"\s*\{.*\}\s*\n\s*\{", text):  # a record on each line
            text = f"[{','.join(filter(str.strip, text.splitlines()))}]"
        data = YAML(typ="safe").load(text) if suffix in ("yaml", "yml") else json.loads(text)
        is_split = isinstance(data, dict) and {"columns", "data"} <= data.keys()  # an `orient` of pandas
        frame = pd.DataFrame(**data if is_split else {"data": data}, dtype=object)
    except (ValueError, TypeError, AttributeError, YAMLError, RecursionError) as error:
        cause = f"in {suffix}: {' '.join(str(error).split()).rstrip('.')}"
        raise InputError(f"{place} is no list of records, and no mapping of columns, {cause}. {_AS_CSV}") from None
    header = [] if isinstance(frame.columns, pd.RangeIndex) else list(map(str, frame.columns))
    rows = [[text_of(value).strip() for value in row] for row in frame.to_numpy().tolist()]
    return TextColumns(place, _columns(header, rows, place), range(1, len(rows) + 1), "entry", bool(header))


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
