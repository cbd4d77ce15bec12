"""One written value becomes a checked setting."""

import functools
import math
import re
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from clsweep.errors import SettingError, suggest
from clsweep.experiment.reader import DECIMAL_COMMA, Block, Place
from clsweep.settings import Settings

S = TypeVar("S", bound=Settings)
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_LARGEST_INTEGER = 2**31 - 1


def alternatives(owner: type[Settings], key: str) -> list[Any]:
    """The members of a key's union type, or the type alone."""
    annotation = _annotations(owner)[owner.fields()[key].name]
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return list(typing.get_args(annotation)) if is_union else [annotation]


def words(owner: type[Settings], key: str) -> list[str]:
    """The fixed words that a key accepts."""
    literals = (each for each in alternatives(owner, key) if typing.get_origin(each) is Literal)
    return [word for literal in literals for word in typing.get_args(literal)]


def bounds(owner: type[Settings], key: str) -> dict[str, float]:
    return {name: limit for name, limit in owner.fields()[key].metadata.items() if name in _BOUNDS}


def expectation(owner: type[Settings], key: str) -> str:
    limits = " and ".join(f"{_BOUNDS[name]} {limit:,}" for name, limit in bounds(owner, key).items())
    kinds = [f"{_KINDS[kind]} {limits}".strip() for kind in alternatives(owner, key) if kind in _KINDS]
    return " or ".join([*kinds, *map(str, words(owner, key))]) or str(alternatives(owner, key)[0])


@functools.cache
def adapter(owner: type[Settings], key: str) -> TypeAdapter[Any]:
    def limited(kind: Any) -> Any:
        limits: dict[str, Any] = {"le": _LARGEST_INTEGER} if kind is int else {"allow_inf_nan": False}
        return Annotated[kind, Field(**limits | bounds(owner, key))] if kind in (int, float) else kind

    return TypeAdapter(typing.Union[tuple(map(limited, alternatives(owner, key)))])  # noqa: UP007


def checked(owner: type[Settings], dotted: str, value: Any, place: Place) -> Any:
    key = dotted.rpartition(".")[2]
    kinds, given = alternatives(owner, key), value
    if isinstance(value, str):
        by_lower = {str(word).lower(): word for word in words(owner, key)}
        # null restores a default, so switching off an optional key that has one takes another word.
        value = (by_lower | ({"none": None} if type(None) in kinds else {})).get(value.strip().lower(), value)
    elif str in kinds and isinstance(value, int | float) and not isinstance(value, bool):
        value = str(value)
    try:
        if isinstance(value, bool) and bool not in kinds:
            raise ValueError(value)
        value = adapter(owner, key).validate_python(value)
    except (ValidationError, ValueError):
        hint = " ".join(_hints(owner, key, given))
        raise place.error(f"{dotted} must be {expectation(owner, key)}, not {_shown(given)}. {hint}".strip()) from None
    if isinstance(value, str) and owner.fields()[key].metadata.get("path"):
        return absolute(value, place)
    return tuple(value) if isinstance(value, list) else value


def absolute(path: str, place: Place) -> str:
    if "://" in path and not path.startswith("file://"):
        return path
    try:
        return str((place.folder / Path(path.removeprefix("file://")).expanduser()).resolve())
    except (RuntimeError, ValueError, OSError) as error:
        raise place.error(f"{path!r} is not a usable path: {error}") from None


def read_settings(owner: type[S], section: str, block: Block) -> S:
    """A section that no row or column can override."""
    block = block.only(owner.fields())
    given = {key: checked(owner, f"{section}.{key}", v, place) for key, v, place in block.entries() if v is not None}
    settings = owner.from_values(given)
    try:
        settings.check()
    except SettingError as error:
        raise block.places.get(error.key.rpartition(".")[2], block.place).error(error) from None
    return settings


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@functools.cache
def _annotations(owner: type[Settings]) -> dict[str, Any]:
    return typing.get_type_hints(owner)


def _shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)[:60]


def _hints(owner: type[Settings], key: str, value: Any) -> Iterator[str]:
    is_ratio = 1 in (bounds(owner, key).get("le"), bounds(owner, key).get("lt"))
    percent = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(%?)", str(value).strip())
    if isinstance(value, str) and re.fullmatch(r"-?\d*,\d+(e-?\d+)?", value.strip()):
        yield DECIMAL_COMMA
    elif is_ratio and percent and (percent[2] or 2 <= math.floor(float(percent[1])) <= 100):
        yield f"It is a ratio, not a percentage: write {float(percent[1]) / 100:g}."
    elif isinstance(value, list):
        yield "To sweep a key, put it in a table's `grid` or a search's `space`."
    elif isinstance(value, str) and (hint := suggest(value, map(str, words(owner, key)))).startswith("Did"):
        yield hint
