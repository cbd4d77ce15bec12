"""A table as text, which each format then escapes and draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class TextCell:
    text: str
    is_best: bool = False
    #: Whether it tells of failed or pending runs.
    has_gaps: bool = False


@dataclass(frozen=True)
class TextTable:
    title: str
    headings: list[str]
    #: Each begins with its label.
    rows: list[list[TextCell]]
    caption: str = ""
    #: What the numbers rest on: the run's size, replay, and help at test time.
    footnotes: list[str] = field(default_factory=list)
    #: Lines of headings above `headings`, from the top. Neighbours with the same heading form a group.
    groups: list[list[str]] = field(default_factory=list)
    #: The rows that add to the one above them, such as its Δ.
    details: frozenset[int] = frozenset()
    #: What to typeset as mathematics, wherever it stands in the table's text.
    formulas: frozenset[str] = frozenset()
    #: Whether its one column holds running text, which may wrap.
    is_prose: bool = False
    #: For LaTeX: what `\ref` calls it, and what only the paper's author should read.
    label: str = ""
    comments: list[str] = field(default_factory=list)

    def spans(self, level: int) -> Iterator[tuple[str, range]]:
        """The headings of a line of `groups`, each with the columns under it."""
        for path, run in groupby(range(1, len(self.headings)), lambda at: [g[at] for g in self.groups[: level + 1]]):
            columns = list(run)
            yield path[-1], range(columns[0], columns[-1] + 1)

    def split(self, width: Callable[["TextTable"], float], room: float) -> list["TextTable"]:
        """Parts of about equal width that each fit and begin with the labels. A group is cut only if it must be."""
        if self.is_prose or width(self) <= room:
            return [self]
        units = [range(at, at + 1) for at in range(1, len(self.headings))]
        for level in reversed(range(len(self.groups))):
            wider = [columns for _, columns in self.spans(level)]
            units = wider if all(width(self._with(columns)) <= room for columns in wider) else units

        def packed(most: int) -> list[list[int]]:
            parts: list[list[int]] = []
            for unit in units:
                if parts and len(parts[-1]) < most and width(self._with([*parts[-1], *unit])) <= room:
                    parts[-1] += unit
                else:
                    parts.append([*unit])
            return parts

        full = packed(len(self.headings))
        even = packed(-((1 - len(self.headings)) // len(full)))
        return list(map(self._with, even if len(even) == len(full) else full))

    def _with(self, columns: Sequence[int]) -> "TextTable":
        def kept(line: list[T]) -> list[T]:
            return [line[0], *(line[at] for at in columns)]

        return replace(
            self, headings=kept(self.headings), rows=list(map(kept, self.rows)), groups=list(map(kept, self.groups))
        )
