"""An order of classes or of domains, as the user names them, becomes their numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from unicodedata import normalize

from clsweep.errors import SettingError, suggest

_KEY = "scenario.class_order"
_NAMES_SHOWN = 5


class ClassNames(tuple[int | str, ...]):
    """An order that is known to give the classes' names, even where those are numbers."""


class ClassNumbers(tuple[int | str, ...]):
    """One that is known to give their places among the data's classes."""


def shuffled(count: int, seed: int) -> list[int]:
    """The field's orders come from NumPy's legacy generator, and from no other."""
    import numpy as np

    return list(map(int, np.random.RandomState(seed).permutation(count)))


def class_numbers(listed: Sequence[int | str], names: Sequence[str], kept: int) -> ClassNumbers:
    """Each of the first `kept` classes once. The others are passed over, so that a list serves a subset too."""
    could_be_names = not isinstance(listed, ClassNumbers) and any(name.isdecimal() for name in names)
    if not all(str(entry).isdecimal() for entry in listed) or (could_be_names and isinstance(listed, ClassNames)):
        return _complete(positions(_KEY, listed, names, "class"), names, kept)
    named = None
    with suppress(SettingError):
        named = positions(_KEY, listed, names, "class") if could_be_names else None
    try:
        by_number = by_name = _complete(list(map(int, listed)), names, kept)
    except SettingError:
        if named is None:
            raise
        return _complete(named, names, kept)
    with suppress(SettingError):
        by_name = _complete(named, names, kept) if named else by_number
    if by_name != by_number:
        at = next(at for at in range(kept) if by_name[at] != by_number[at])
        one, other = names[int(by_name[at])], names[int(by_number[at])]
        raise SettingError(
            _KEY,
            f"the classes have numbers for names, so '{one}' or '{other}' could be meant"
            f" in place {at + 1}. Write {{names: ORDER}} for their names, or {{numbers: ORDER}} to count from 0 in"
            f" {some_of(names)}, where ORDER is the list or the file.",
        )
    return by_number


def _complete(numbers: list[int], names: Sequence[str], kept: int) -> ClassNumbers:
    if max(numbers, default=0) >= len(names):
        cause = f"the classes are numbered from 0 to {len(names) - 1}, and it holds {max(numbers)}."
        raise SettingError(_KEY, f"{cause} Count from 0, or give their names.")
    check_once_each(_KEY, [names[number] for number in numbers])
    if missing := [names[number] for number in sorted(set(range(kept)) - set(numbers))]:
        raise SettingError(_KEY, f"it must name each of the {kept:,} classes, and lacks {some_of(missing)}.")
    return ClassNumbers(number for number in numbers if number < kept)


def positions(key: str, listed: Sequence[int | str], names: Sequence[str], noun: str) -> list[int]:
    """Letter case, leading zeros and the form of an accent matter only between names that differ in nothing else."""
    exact = {name: number for number, name in enumerate(names)}
    alike = Counter(map(plain_name, names))
    loose = {plain_name(name): number for name, number in exact.items() if alike[plain_name(name)] == 1}
    found: list[int] = []
    for entry in map(str, listed):
        if (number := exact.get(entry, loose.get(plain_name(entry)))) is None:
            may_be_a_heading = key == _KEY and not found and len(listed) > len(names)
            hint = f"If it heads a file, write {{file: FILE, column: '{entry}'}}." if may_be_a_heading else ""
            raise SettingError(key, f"the data has no {noun} '{entry}'. {hint or suggest(entry, names)}")
        found.append(number)
    return found


def check_once_each(key: str, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SettingError(key, f"it names {some_of(repeated)} more than once.")


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(f"'{name}'" for name in names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def plain_name(name: str) -> str:
    return re.sub(r"[_\s]", " ", normalize("NFC", name).casefold()).lstrip("0")  # a spreadsheet turns 007 into 7
