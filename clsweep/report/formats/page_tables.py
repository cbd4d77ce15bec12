"""A table for screens of every width: whole where it fits, and otherwise in parts that each repeat the labels.

The page has no script, so it holds each distinct layout and its style sheet shows one. Widths are in CSS's `ch`.
"""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from clsweep.report.grid import TextTable
from clsweep.report.typeset import plain


class Screen(NamedTuple):
    #: The least that it has for a table.
    room: int
    #: Beyond these, a row's label and any other cell wrap.
    label: int
    cell: int
    #: On each side of a cell.
    padding: float


#: A small phone, a phone, a tablet and a laptop.
SCREENS = (Screen(34, 12, 15, 0.6), Screen(43, 13, 15, 0.6), Screen(76, 20, 24, 0.8), Screen(112, 28, 26, 1.1))


@dataclass
class Layout:
    #: The places in `SCREENS` of those that show it.
    screens: list[int]
    parts: list[TextTable]


def layouts(grid: TextTable) -> list[Layout]:
    found: list[Layout] = []
    for number, screen in reversed(list(enumerate(SCREENS))):
        parts = grid.split(partial(_width, screen), screen.room)
        if found and _headings(parts) == _headings(found[-1].parts):
            found[-1].screens.append(number)
        else:
            found.append(Layout([number], list(map(_narrowed, parts)) if found else parts))
    return found


def _width(screen: Screen, grid: TextTable) -> float:
    def of(text: str) -> float:
        return sum(0.6 if each in " .,:;[]()-ijlt" else 1.1 for each in plain(text, grid.formulas))

    longest = (
        max([heading, *(row[at].text for row in grid.rows)], key=len) for at, heading in enumerate(grid.headings)
    )
    return sum(
        2 * screen.padding + min(screen.cell if at else screen.label, of(text)) for at, text in enumerate(longest)
    )


def _headings(parts: list[TextTable]) -> list[list[str]]:
    return [part.headings for part in parts]


def _narrowed(part: TextTable) -> TextTable:
    """Without the details that it leaves empty. A cell breaks before its interval, and not within it."""
    unbroken = partial(re.sub, r"(?<=\d,) (?=[-+][\d.]+\]$)", "\N{NO-BREAK SPACE}")
    kept = [at for at, row in enumerate(part.rows) if at not in part.details or any(cell.text for cell in row[1:])]
    rows = [[replace(cell, text=unbroken(cell.text)) for cell in part.rows[at]] for at in kept]
    return replace(part, rows=rows, details=frozenset(place for place, at in enumerate(kept) if at in part.details))
