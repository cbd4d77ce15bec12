"""An order of classes or of domains, as the user names them, becomes their numbers."""

from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from clsweep.errors import SettingError, suggest

_NAMES_SHOWN = 5


def shuffled(count: int, seed: int) -> list[int]:
    """The field's orders come from NumPy's legacy generator, and from no other."""
    import numpy as np

    return list(map(int, np.random.RandomState(seed).permutation(count)))


def class_numbers(listed: Sequence[int | str], names: Sequence[str], kept: int) -> tuple[int, ...]:
    """Each of the first `kept` classes once. The others are passed over, so that a list serves a subset too."""
    key = "scenario.class_order"
    numbers = _as_numbers_or_names(key, listed, names)
    check_once_each(key, [names[number] for number in numbers])
    if missing := [names[number] for number in sorted(set(range(kept)) - set(numbers))]:
        raise SettingError(key, f"it must name each of the {kept:,} classes, and lacks {some_of(missing)}.")
    return tuple(number for number in numbers if number < kept)


def positions(key: str, listed: Sequence[int | str], names: Sequence[str], noun: str) -> list[int]:
    """Letter case and the form of an accent matter only between names that differ in nothing else."""
    exact = {name: number for number, name in enumerate(names)}
    alike = Counter(map(plain_name, names))
    loose = {plain_name(name): number for name, number in exact.items() if alike[plain_name(name)] == 1}
    found = []
    for entry in map(str, listed):
        if (number := exact.get(entry, loose.get(plain_name(entry)))) is None:
            raise SettingError(key, f"the data has no {noun} '{entry}'. {suggest(entry, names)}")
        found.append(number)
    return found


def check_once_each(key: str, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SettingError(key, f"it names {some_of(repeated)} more than once.")


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(f"'{name}'" for name in names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _as_numbers_or_names(key: str, listed: Sequence[int | str], names: Sequence[str]) -> list[int]:
    numbers = [int(entry) for entry in listed if str(entry).isdecimal()]
    if len(numbers) < len(listed):
        return positions(key, listed, names, "class")
    are_names, are_numbers = set(map(str, listed)) <= set(names), max(numbers, default=0) < len(names)
    if are_numbers and (not are_names or all(isinstance(entry, int) for entry in listed)):
        return numbers
    if not are_names:
        cause = f"the classes are numbered from 0 to {len(names) - 1}, and it holds {max(numbers)}."
        raise SettingError(key, f"{cause} Count from 0, or give their names.")
    named = positions(key, listed, names, "class")
    if are_numbers and named != numbers and sorted(named) == sorted(numbers):
        entry, number = next(pair for pair in zip(listed, named, strict=True) if int(pair[0]) != pair[1])
        cause = f"{entry} is the number of one class, and the name of class number {number}."
        raise SettingError(key, f"{cause} Give the numbers as a list in brackets.")
    return named


def plain_name(name: str) -> str:
    return normalize("NFC", name).casefold().replace("_", " ")
