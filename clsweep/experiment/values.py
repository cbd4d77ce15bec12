"""One written value becomes a checked setting."""

import functools
import math
import re
import types
import typing
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import Field, TypeAdapter

from clsweep.errors import InputError, suggest
from clsweep.experiment.order_files import listed_classes, read_class_order, read_sample_order
from clsweep.experiment.reader import NO_COMMA, FilePosition, YamlMapping, shown
from clsweep.scenarios.orders import ClassNames, ClassNumbers
from clsweep.settings import Settings, digest
from clsweep.store.origins import WrittenPath

S = TypeVar("S", bound=Settings)
SWEEP_HINT = "To sweep a key, put it in a table's `grid` or a search's `space`."
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
#: The keys that say how the file of an order is read.
_OF_CLASS_FILES = ("column", "encoding")
_OF_SAMPLE_FILES = ("row_column", "task_column", "class_column", "sample_list", "encoding")
_MOST_LISTED = 6
_LARGEST_INTEGER = 2**31 - 1
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def alternatives(owner: type[Settings], key: str) -> list[Any]:
    """The members of a key's union type, or the type alone."""
    annotation = _annotations(cast(Hashable, owner))[owner.fields()[key].name]
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return list(typing.get_args(annotation)) if is_union else [annotation]


def words(owner: type[Settings], key: str) -> list[str]:
    """The fixed words that a key accepts."""
    literals = (each for each in alternatives(owner, key) if typing.get_origin(each) is Literal)
    return [word for literal in literals for word in typing.get_args(literal)]


def takes_a_list(owner: type[Settings], key: str) -> bool:
    return any(typing.get_origin(each) is tuple for each in alternatives(owner, key))


def bounds(owner: type[Settings], key: str) -> dict[str, float]:
    return {name: limit for name, limit in owner.fields()[key].metadata.items() if name in _BOUNDS}


def expectation(owner: type[Settings], key: str) -> str:
    limits = " and ".join(f"{_BOUNDS[name]} {limit:,}" for name, limit in bounds(owner, key).items())
    kinds = [f"{_KINDS[kind]} {limits}".strip() for kind in alternatives(owner, key) if kind in _KINDS]
    if "file" in owner.fields()[key].metadata and str in alternatives(owner, key):
        return "a file"
    kinds += ["a list"] * takes_a_list(owner, key) + ["a file"] * ("file" in owner.fields()[key].metadata)
    return " or ".join([*kinds, *map(str, words(owner, key))]) or str(alternatives(owner, key)[0])


@functools.cache
def _adapter(owner: Any, key: str) -> TypeAdapter[Any]:
    def limited(kind: Any) -> Any:
        limits: dict[str, Any] = {"le": _LARGEST_INTEGER} if kind is int else {"allow_inf_nan": False}
        for name, limit in bounds(owner, key).items():
            rounded = math.ceil if name in ("ge", "lt") else math.floor  # pydantic bounds integers only by integers
            if kind is not int:
                limits[name] = limit
            elif math.isfinite(limit):
                limits[name] = rounded(limit)
        return Annotated[kind, Field(**limits)] if kind in (int, float) else kind

    union: Any = typing.Union[tuple(map(limited, alternatives(owner, key)))]  # noqa: UP007
    return TypeAdapter(union)


def checked(owner: type[Settings], dotted: str, value: Any, place: FilePosition, notes: list[str] | None = None) -> Any:
    """`notes` gets what the user should know of a file that the value names."""
    key = dotted.rpartition(".")[2]
    if "file" in owner.fields()[key].metadata and _is_an_order(owner, key, value):
        return _order(owner, dotted, value, place, [] if notes is None else notes)
    try:
        result = _adapter(cast(Hashable, owner), key).validate_python(_meant(owner, key, value))
    except ValueError:  # pydantic's ValidationError is one
        cause = f"{dotted} must be {expectation(owner, key)}, not {shown(value)}. {_hint(owner, key, value)}"
        raise place.error(cause.strip()) from None
    if isinstance(result, str) and owner.fields()[key].metadata.get("path"):
        return absolute(result, place)
    return tuple(result) if isinstance(result, list) else result


def absolute(path: str, place: FilePosition, needs_beside: str | None = None) -> str:
    """Links are followed, unless that leads away from the files that go with this one, as it does in a hub cache."""
    if "://" in path and not path.startswith("file://"):
        return path
    try:
        written = place.folder / Path(path.removeprefix("file://")).expanduser()
        has_neighbours = path.endswith(".index.json") or (needs_beside and (written.parent / needs_beside).exists())
        resolved = written.resolve()
        if has_neighbours and resolved.is_file() and resolved.parent != written.parent.resolve():
            resolved = written.parent.resolve() / written.name
        resolved.exists()  # it need not, but asking raises for a name too long or a folder that is closed
    except (RuntimeError, ValueError, OSError) as error:
        cause = str(getattr(error, "strerror", error)).removesuffix(".")
        raise place.error(f"{shown(path)} is not a usable path: {cause}.") from None
    return WrittenPath.of(str(resolved), path.removeprefix("file://"))


def read_settings(owner: type[S], section: str, block: YamlMapping, **defaults: Any) -> S:
    """Keys that no row or column can override. The block may hold others too."""
    own = ((key, value, place) for key, value, place in block.entries() if key in owner.fields() and value is not None)
    return owner.from_values(defaults | {key: checked(owner, f"{section}.{key}", value, at) for key, value, at in own})


def read_text(block: YamlMapping, key: str) -> str:
    """A name or a title; empty if there is none."""
    value = block.get(key)
    if isinstance(value, YamlMapping | list):
        raise block.places[key].error(f"{key} must be text, not {shown(value)}. Put it in quotes.")
    return "" if value is None else str(value).strip()


def as_text(value: Any) -> str:
    """A setting's value in a label or a note. A long list keeps its beginning, and a hash that tells it from others."""
    if isinstance(value, tuple):
        rest = f" and {len(value) - _MOST_LISTED} more ({digest(value)[:4]})" if len(value) > _MOST_LISTED else ""
        return f"[{' '.join(map(str, value[:_MOST_LISTED]))}{rest}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_an_order(owner: type[Settings], key: str, value: Any) -> bool:
    """And not a seed or one of the key's words."""
    if not isinstance(value, str | int | float):
        return isinstance(value, YamlMapping | list)
    text = str(value).strip()
    is_other = isinstance(value, bool) or text.lower() in words(owner, key) or _NUMBER.fullmatch(text)
    return bool(text) and (str in alternatives(owner, key) or not is_other)


def _order(owner: type[Settings], dotted: str, value: Any, place: FilePosition, notes: list[str]) -> Any:
    """From a list, a file, or a mapping that holds one with the keys that say how it is read."""
    key = dotted.rpartition(".")[2]
    of_classes = owner.fields()[key].metadata["file"] == "classes"
    ways, options = (("file", "names", "numbers"), _OF_CLASS_FILES) if of_classes else (("file",), _OF_SAMPLE_FILES)
    written = dict(value.only((*ways, *options))) if isinstance(value, YamlMapping) else {"file": value}
    if len(given := [way for way in ways if way in written]) != 1:
        raise place.error(f"{dotted} needs one key that gives the order: {' or '.join(ways)}.")
    source = written.pop(given[0])
    if not all(isinstance(each, str | int | float) for each in as_list(source)):
        raise place.error(f"{dotted} must be {expectation(owner, key)}, not {shown(source)}.")
    if isinstance(value, list) and not of_classes:
        raise place.error(f"{dotted} must be a file. For a file of each task, write {{file: [...]}}. {SWEEP_HINT}")
    keys = {name: str(each) for name, each in written.items() if each is not None}
    if "sample_list" in keys:
        keys["sample_list"] = str(_existing_file(owner, dotted, keys["sample_list"], place))
    is_listed = of_classes and isinstance(source, list)
    paths = [] if is_listed else [_existing_file(owner, dotted, str(each).strip(), place) for each in as_list(source)]
    try:
        if not of_classes:
            return read_sample_order(paths, keys, notes)
        order = listed_classes(source) if is_listed else read_class_order(paths[0], keys, notes)
    except InputError as error:
        raise place.error(f"{dotted}: {error}") from None
    if given == ["numbers"]:
        return ClassNumbers(int(each) if str(each).isdecimal() else each for each in order)
    return ClassNames(map(str, order)) if given == ["names"] else order


def _existing_file(owner: type[Settings], dotted: str, written: str, place: FilePosition) -> Path:
    key, path = dotted.rpartition(".")[2], absolute(written, place)
    if "://" in path:
        raise place.error(f"{dotted} reads only a local file. Download this one.")
    if not Path(path).exists():
        hint = _hint(owner, key, written)
        raise place.error(f"{dotted} must be {expectation(owner, key)}, and {path} does not exist. {hint}".strip())
    return Path(path)


@functools.cache
def _annotations(owner: Any) -> dict[str, Any]:
    return typing.get_type_hints(owner)


def _meant(owner: type[Settings], key: str, value: Any) -> Any:
    """Quotes and letter case make no difference."""
    kinds = alternatives(owner, key)
    if isinstance(value, bool):
        if bool not in kinds:
            raise ValueError("true is not a number")
        return value
    if not isinstance(value, str):
        return str(value) if str in kinds and isinstance(value, int | float) else value
    text = value.strip()
    if not text:
        raise ValueError("a blank path would be the file's own folder")
    # null restores a default, so switching off an optional key that has one takes another word.
    known = ({"none": None} if type(None) in kinds else {}) | {str(word).lower(): word for word in words(owner, key)}
    if text.lower() in known:
        return known[text.lower()]
    return float(text) if str not in kinds and _NUMBER.fullmatch(text) else text


def _hint(owner: type[Settings], key: str, value: Any) -> str:
    limits, text = bounds(owner, key), str(value).strip()
    percent = re.fullmatch(r"(\d{1,3}(?:\.\d+)?)\s*(%?)", text)
    if isinstance(value, str) and "," in value and takes_a_list(owner, key):
        return "Write a list in brackets."
    if isinstance(value, list):
        is_of_words = any(str(each).strip().lower() in words(owner, key) for each in value)
        return SWEEP_HINT if is_of_words or not takes_a_list(owner, key) else ""
    if re.fullmatch(r"-?\d*(,\d+)+(e-?\d+)?", text):
        return NO_COMMA
    if limits.get("le", limits.get("lt", 2)) <= 1 and percent and (percent[2] or 2 <= float(percent[1]) <= 100):
        return f"It is a ratio, not a percentage: write {float(percent[1]) / 100:g}."
    if int in alternatives(owner, key) and isinstance(value, int | float) and value > _LARGEST_INTEGER:
        return f"The largest is {min(limits.get('le', _LARGEST_INTEGER), _LARGEST_INTEGER):,}."
    hint = suggest(text, map(str, words(owner, key)))
    return hint if hint.startswith("Did") else ""
