"""A list file or a CSV file becomes columns of text, however it was saved."""

import csv
import io
import json
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from clsweep.data.io.files import File, composed
from clsweep.data.notes import Notes, some_of
from clsweep.errors import InputError
from clsweep.store.stamps import IMAGE_SUFFIXES

#: A line's number, and its cells.
Line = tuple[int, list[str]]

_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_PATH_FIRST = re.compile(rf"""["']?(.+?(?:{_SUFFIX}))["']?(?:\s+(.*))?""", re.IGNORECASE)
_ANY_IMAGE = re.compile(_SUFFIX, re.IGNORECASE)
_LINES_TRIED = 200
_NUMBER_FIRST = re.compile(r"(-?\d+)\s+(.+)")


@dataclass(frozen=True)
class Sheet:
    place: str
    #: The number of each row's line in the file.
    lines: list[int]
    #: Without a header, the columns are called 1, 2 and so on.
    columns: dict[str, list[str]]


def read_sheet(file: File, headings: Container[str], notes: Notes) -> Sheet:
    """`headings` are names of columns, as `heading_of` spells them, by which a header is told from a title."""
    lines = _divided(_text_of(file), headings, file.place)
    start = next((at for at, (_, cells) in enumerate(lines) if any(map(names_an_image, cells))), None)
    # A title may be a heading's word too, but has fewer of them.
    headers = [line for line in lines[:start] if _is_a_header(line[1], headings)]
    above = sorted(headers, key=lambda line: -sum(heading_of(cell) in headings for cell in line[1]))[:1]
    if start is None and not above:
        raise InputError(
            f"No line of {file.place} names an image file. If its paths have no extension, give it a header and set"
            " dataset.path_column."
        )
    if not above and start and sum(map(bool, lines[start - 1][1])) == sum(map(bool, lines[start][1])):
        above = [lines[start - 1]]
        notes.append(f"Line {above[0][0]} of {file.place} is taken for a header. If it is a row, mend its path.")
    header, first = (above[0][1], lines.index(above[0])) if above else ([], start or 0)
    if titles := [" ".join(cells).strip() for _, cells in lines[:first] if not cells[0].startswith(("#", "sep="))]:
        notes.append(f"Left out: {some_of(titles, 3)}, above the rows of {file.place}. It can be removed.")
    rows = [(number, cells) for number, cells in lines[first:] if cells != header and not _is_a_comment(cells)]
    if not rows:
        raise InputError(f"{file.place} has a header, but no rows.")
    return Sheet(file.place, [number for number, _ in rows], _columns(header, rows, file.place))


def heading_of(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def names_an_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _text_of(file: File) -> str:
    content = file.read()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")):
        raise InputError(f"{file.place} is a workbook, an archive or a Parquet file. A list is a text or CSV file.")
    try:
        return composed(content.decode(json.detect_encoding(content)))  # UTF-8, 16 or 32, by the first bytes
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} of {file.place} is not UTF-8. Save the file as UTF-8 (Excel: CSV UTF-8)."
        ) from None


def _divided(text: str, headings: Container[str], place: str) -> list[Line]:
    start = "".join(text.splitlines(keepends=True)[:_LINES_TRIED])
    merits = {each: _merit(_lines(start, each, place), headings) for each in "\t;,| "}
    by_spaces, highest = merits.pop(" "), max(merits.values())
    is_separated = any(highest[:2]) and highest[:2] >= by_spaces[:2]
    best = [each for each in merits if merits[each] == highest and is_separated]
    if len(best) > 1:
        raise InputError(f"The cells of {place} could be separated by any of {some_of(best)}. Give it a header.")
    lines = _lines(text, best[0] if best else " ", place)
    for number, cells in lines:
        if any("\n" in cell and _ANY_IMAGE.search(cell) for cell in cells):
            raise InputError(f"Line {number} of {place} opens a quote that is not closed there.")
    return lines


def _merit(lines: list[Line], headings: Container[str]) -> tuple[int, bool, bool]:
    """The right separator leaves most paths in cells of their own, divides the header, and gives even lines."""
    divided = [cells for _, cells in lines if len(cells) > 1]
    paths = sum(any(map(names_an_image, cells)) for cells in divided)
    is_usual = 2 * paths > sum(bool(_ANY_IMAGE.search(" ".join(cells))) for _, cells in lines)
    has_a_header = any(_is_a_header(cells, headings) for cells in divided)
    return paths * is_usual, has_a_header, len({len(cells) for _, cells in lines}) == 1


def _lines(text: str, separator: str, place: str) -> list[Line]:
    found = _spaced(text) if separator == " " else _separated(text, separator, place)
    return [(number, cells) for number, raw in found if any(cells := [cell.strip() for cell in raw])]


def _separated(text: str, separator: str, place: str) -> Iterator[Line]:
    reader, number = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(f"Line {number} of {place} is too long, or opens a quote that is never closed.") from None


def _spaced(text: str) -> list[Line]:
    """A path may hold spaces, so it ends at its extension. What follows is one label, unless it falls into columns."""
    lines = list(enumerate(map(str.strip, text.splitlines()), 1))
    found = {number: match for number, line in lines if (match := _PATH_FIRST.fullmatch(line))}
    if all(not match[2] and _NUMBER_FIRST.fullmatch(match[0]) for match in found.values()):
        return [(number, _words(line, most=2 if found else 0)) for number, line in lines]
    rest = {number: _words(match[2] or "") for number, match in found.items()}
    are_columns = len({len(words) for words in rest.values()}) == 1
    cells = {
        number: [found[number][1], *(words if are_columns else [" ".join(words)])] for number, words in rest.items()
    }
    return [(number, cells.get(number) or _words(line)) for number, line in lines]


def _words(line: str, most: int = 0) -> list[str]:
    return [word.strip('"') for word in (line.split(maxsplit=most - 1) if most else re.findall(r'"[^"]*"|\S+', line))]


def _is_a_header(cells: list[str], headings: Container[str]) -> bool:
    return any(heading_of(cell) in headings for cell in cells) and not any(map(names_an_image, cells))


def _is_a_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(map(names_an_image, cells))


def _columns(header: list[str], rows: list[Line], place: str) -> dict[str, list[str]]:
    """A spreadsheet pads its lines with empty cells, and an editor may take them off."""
    width = len(header) or len(rows[0][1])
    for number, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"Line {number} of {place} has {len(cells)} cells, where the first has {width}. Put quotes around a"
                " cell that holds the separator."
            )
    columns: dict[str, list[str]] = {}
    for at, name in enumerate(header or [str(number + 1) for number in range(width)]):
        if name in columns:
            raise InputError(f"{place} has two columns called {some_of([name])}. Rename one.")
        columns[name or f"Unnamed: {at}"] = [cells[at] if at < len(cells) else "" for _, cells in rows]
    return columns
