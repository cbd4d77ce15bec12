"""YAML 1.2 becomes plain values that remember where they were written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from clsweep.errors import InputError, suggest

MAX_BYTES = 256_000
MAX_VALUES = 200_000
MAX_DEPTH = 32
_TYPED = {f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float")}
DECIMAL_COMMA = "Write decimals with a point, not a comma."


@dataclass(frozen=True)
class Place:
    label: str
    #: Relative paths start here.
    folder: Path

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.label}: {cause}")


class Block(dict[str, Any]):
    """A mapping with a place for itself and for each key."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key], self.places[key] = value, place

    def entries(self) -> Iterator[tuple[str, Any, Place]]:
        return ((key, value, self.places[key]) for key, value in self.items())

    def block(self, key: str) -> "Block":
        """The mapping under a key, which is empty if the key is absent or null."""
        value, place = self.get(key), self.places.get(key, self.place)
        if value is not None and not isinstance(value, Block):
            raise place.error(f"{key} must hold `key: value` pairs, not {value!r}.")
        return Block(place) if value is None else value

    def lowered(self) -> "Block":
        lowered = Block(self.place)
        for key, value, place in self.entries():
            if key.lower() in lowered:
                raise place.error(f"'{key}' is given twice.")
            lowered.put(key.lower(), value, place)
        return lowered

    def only(self, valid: Iterable[str]) -> "Block":
        """The same with lower-case keys, all of which must be valid."""
        valid, lowered = list(valid), self.lowered()
        for key, _, place in lowered.entries():
            if key not in valid:
                raise place.error(f"unknown key '{key}'. {suggest(key, valid)}")
        return lowered


def read_file(path: Path) -> Block:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        nearby = [each.name for each in path.parent.glob("*.y*ml")] if isinstance(error, FileNotFoundError) else []
        raise InputError(f"{path}: {error.strerror}. {suggest(path.name, nearby) if nearby else ''}".strip()) from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: an experiment file holds at most {MAX_BYTES:,} bytes.")
    document = _Reader(str(path), path.resolve().parent, numbered=True).read(content)
    if not isinstance(document, Block):
        raise InputError(f"{path}: an experiment file holds `key: value` pairs, such as `learner: {{name: mvp}}`.")
    return document


def read_assignment(text: str, flag: str = "--set") -> Block:
    """`KEY=VALUE` from the command line."""
    key, equals, value = text.partition("=")
    block = Block(Place(f"{flag} {key}", Path.cwd()))
    if not equals or not key.strip() or not value.strip():
        raise block.place.error("write KEY=VALUE, as in learner.gamma=1.5. The value null removes a key.")
    block.put(key.strip(), _Reader(block.place.label, Path.cwd(), numbered=False).read(value.encode()), block.place)
    return block


class _Reader:
    def __init__(self, name: str, folder: Path, numbered: bool) -> None:
        self.name, self.folder, self.numbered = name, folder, numbered
        self.yaml = YAML(typ="safe", pure=True)
        self.values = 0

    def read(self, content: bytes) -> Any:
        try:
            root = self.yaml.compose(content)
            return None if root is None else self._value(root, 0)
        except ReaderError as error:
            line = content[: error.position].count(b"\n")
            raise self._place(line).error("this is not plain text. Save the file as UTF-8.") from None
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            cause = " ".join(filter(None, [error.context, error.problem]))
            if "'\\t'" in cause:
                cause = "a tab is used for spacing. YAML takes only spaces"
            raise self._place(mark.line).error(f"{cause}.") from None
        except (YAMLError, RecursionError, ValueError, KeyError, AssertionError) as error:
            raise InputError(f"{self.name}: this cannot be read as YAML: {error}") from None

    def _place(self, line: int) -> Place:
        return Place(f"{self.name}:{line + 1}" if self.numbered else self.name, self.folder)

    def _value(self, node: Any, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            cause = f"with its aliases expanded, a file holds at most {MAX_VALUES:,} values, {MAX_DEPTH} levels deep."
            raise self._place(node.start_mark.line).error(cause)
        if isinstance(node, MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, SequenceNode):
            joined = [_split_by_a_comma(left, right) for left, right in pairwise(node.value)]
            # [0,5, 1,5] has decimal commas. [1,2,3] and [1, 2, 3] are lists of integers.
            if len(joined) > 1 and joined == [place % 2 == 0 for place in range(len(joined))] and joined[-1]:
                raise self._place(node.start_mark.line).error(DECIMAL_COMMA)
            return [self._value(item, depth + 1) for item in node.value]
        return self.yaml.constructor.construct_object(node) if node.tag in _TYPED else node.value

    def _mapping(self, node: MappingNode, depth: int) -> Block:
        block, inherited, before = Block(self._place(node.start_mark.line)), [], None
        for key, item in node.value:
            place, value = self._place(key.start_mark.line), self._value(item, depth + 1)
            if not isinstance(key, ScalarNode):
                raise place.error("a key must be a word, not a list or a mapping.")
            if value is None and before is not None and _split_by_a_comma(before, key):
                raise place.error(DECIMAL_COMMA)
            if key.value in block:
                raise place.error(f"'{key.value}' is given twice; the first is at {block.places[key.value].label}.")
            if key.tag == "tag:yaml.org,2002:merge":
                inherited += value if isinstance(value, list) else [value]
            else:
                block.put(key.value, value, place)
            before = item
        for parent in inherited:
            if not isinstance(parent, Block):
                raise block.place.error("only a mapping can be merged with <<.")
            for name, value, place in parent.entries():
                if name not in block:
                    block.put(name, value, place)
        return block


def _split_by_a_comma(left: Any, right: Any) -> bool:
    digits = all(isinstance(node, ScalarNode) and node.value[:1].isdigit() and not node.style for node in (left, right))
    return digits and left.value.isdigit() and left.end_mark.index + 1 == right.start_mark.index
