"""A small table in a text file, as an editor or a spreadsheet saves it."""

import csv
import io
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from clsweep.errors import InputError

_MAX_BYTES = 64_000_000
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path) -> list[Row]:
    """Without blank lines, comments and empty columns."""
    text = re.sub(r"\A(#.*\n|\s*\n)*", lambda found: "\n" * found[0].count("\n"), _read_text(path))
    if declared := re.match(r'"?sep=(.)"?\n', text):  # Excel's own hint
        text = text[declared.end() - 1 :]
    # The one that most lines have. A comma loses a tie, since names and numbers often hold one.
    lines = re.sub(r'"[^"]*"', "", text).split("\n")
    delimiter = declared[1] if declared else max("\t;|,", key=lambda each: sum(each in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}. Is a quotation mark left open?") from None
    rows = [row for row in rows if any(row.cells) and not row.cells[0].startswith(("# ", "```"))]
    if not rows:
        raise InputError(f"{path} is empty.")
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [Row(line, [cells[column] if column < len(cells) else "" for column in used]) for line, cells in rows]


def split_at_header(rows: list[Row], headings: Collection[str]) -> tuple[list[str], list[Row]]:
    """The first row that holds one of these headings, if any, and the rows below it. Those above are a title."""
    for at, row in enumerate(rows[:5]):
        header = [re.sub(r"[\s_-]+", " ", cell.lower()) for cell in row.cells]
        if any(cell in headings for cell in header):
            return header, rows[at + 1 :]
    return [], rows


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(content) > _MAX_BYTES:
        raise InputError(f"{path}: such a file holds at most {_MAX_BYTES:,} bytes.")
    if content.startswith(_SPREADSHEETS):
        raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV UTF-8.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8. Save it as that.")
    return re.sub(r"\r+\n?", "\n", text)
