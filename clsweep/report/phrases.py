"""Lists and ranges in words, kept short however large the sweep is."""

from collections.abc import Iterable
from typing import NamedTuple

_MOST_LISTED = 8


class CountRange(NamedTuple):
    least: int
    most: int


def range_of(numbers: Iterable[int]) -> CountRange | None:
    distinct = set(numbers)
    return CountRange(min(distinct), max(distinct)) if distinct else None


def amount(span: CountRange, noun: str = "") -> str:
    number = f"{span.most:,}" if span.least == span.most else f"{span.least:,} to {span.most:,}"
    return f"{number} {noun}{'' if span.most == 1 else 's'}" if noun else number


def listed(names: list[str], conjunction: str = "and") -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def named(labels: Iterable[str]) -> str:
    return listed(list(map(quoted, labels)))


def joined(*labels: str) -> str:
    return " · ".join(filter(None, labels))


def quoted(label: str) -> str:
    return f"“{one_line(label)}”"


def one_line(text: str) -> str:
    """A quoted name can hold line breaks and control characters."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
