"""Errors that reach the user as a message, with no traceback."""

import difflib
from collections.abc import Iterable

_CHOICES_LISTED = 30


class ClsweepError(Exception):
    """Something that the user can act on."""

    exit_code = 1


class InputError(ClsweepError):
    """A wrong file, key, value or path."""

    exit_code = 2


class SettingError(InputError):
    """A wrong value for a dotted key. Whoever knows where the key was written adds the place."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(key, cause)
        self.key, self.cause = key, cause

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}"


class ScenarioMismatch(SettingError):
    """A learner cannot run in a scenario. A table leaves a dash for it, where it has other cells to show."""

    def __init__(self, key: str, cause: str, need: str = "a task-aware scenario") -> None:
        super().__init__(key, cause)
        self.need = need


class StoreError(ClsweepError):
    """The store cannot be read or written, or holds something damaged."""


def suggest(word: object, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid word, or all of them when none is near."""
    by_lower = {choice.lower(): choice for choice in sorted(valid)}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    listed = [*list(by_lower.values())[:_CHOICES_LISTED], *["and more"] * (len(by_lower) > _CHOICES_LISTED)]
    return f"Choose from: {', '.join(listed)}." if listed else "There are none."


def first_line(error: BaseException) -> str:
    """A library's error as a clause, for one of our own messages."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
