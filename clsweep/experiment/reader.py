"""YAML 1.2 becomes plain values that remember where they were written."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode, YAMLError

from clsweep.data.io.tables import decode
from clsweep.errors import InputError, suggest

MAX_BYTES = 256_000
MAX_VALUES = 30_000
MAX_DEPTH = 32
NO_COMMA = "Write a number without a comma: 0.5, 2000."

_TOO_LARGE = f"with its aliases expanded, a file holds at most {MAX_VALUES:,} keys and values, {MAX_DEPTH} levels deep."
_TYPED = {f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float")}
_LONGEST_NUMBER = 100
#: By a piece of the parser's own message.
_CAUSES = {
    "'\\t'": "a tab is used to indent. YAML takes only spaces.",
    "'`'": "a backtick cannot start a value. Remove the Markdown fence, or put the text in quotes.",
    "mapping values are not allowed": "a colon is out of place. Check the indentation, and quote text that holds ': '.",
    "escape": "in double quotes, a backslash starts an escape. Use single quotes.",
    "maximum depth": _TOO_LARGE,
}


@dataclass(frozen=True)
class FilePosition:
    label: str
    #: Relative paths start here.
    folder: Path

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.label}: {cause}")


class YamlMapping(dict[str, Any]):
    """A mapping with a place for itself and for each key."""

    def __init__(
        self, place: FilePosition, entries: Iterable[tuple[str, Any, FilePosition]] = (), is_merged: bool = False
    ) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, FilePosition] = {}
        #: Whether it was put together from several mappings. A key may then be spelt twice, and the later wins.
        self.is_merged = is_merged
        for entry in entries:
            self.add(*entry)

    def put(self, key: str, value: Any, place: FilePosition) -> None:
        self[key], self.places[key] = value, place

    def add(self, key: str, value: Any, place: FilePosition) -> None:
        if key in self and not self.is_merged:
            raise given_twice(key, self.places[key], place)
        self.put(key, value, place)

    def entries(self) -> Iterator[tuple[str, Any, FilePosition]]:
        return ((key, value, self.places[key]) for key, value in self.items())

    def block(self, key: str) -> "YamlMapping":
        """The mapping under a key, which is empty if the key is absent or null."""
        value, place = self.get(key), self.places.get(key, self.place)
        if value is not None and not isinstance(value, YamlMapping):
            raise place.error(f"{key} must hold `key: value` pairs, not {shown(value)}.")
        return YamlMapping(place) if value is None else value

    def lowered(self) -> "YamlMapping":
        return YamlMapping(
            self.place, ((key.lower(), value, place) for key, value, place in self.entries()), self.is_merged
        )

    def only(self, valid: Iterable[str]) -> "YamlMapping":
        """The same with lower-case keys, all of which must be valid."""
        valid, lowered = list(valid), self.lowered()
        for key, _, place in lowered.entries():
            if key not in valid:
                raise place.error(f"unknown key '{key}'. {suggest(key, valid)}")
        return lowered


def given_twice(key: str, first: FilePosition, second: FilePosition) -> InputError:
    return second.error(f"'{key}' is given twice; the first is at {first.label}.")


def shown(value: Any) -> str:
    """A written value, for a message."""
    text = json.dumps(value) if isinstance(value, bool | None) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        nearby = [each.name for each in path.parent.glob("*.y*ml")] if isinstance(error, FileNotFoundError) else []
        raise InputError(f"{path}: {error.strerror}. {suggest(path.name, nearby) if nearby else ''}".strip()) from None
    if len(content) > limit:
        raise InputError(f"{path}: such a file holds at most {limit:,} bytes.")
    return content


def read_file(path: Path) -> YamlMapping:
    text = "\n".join(map(plainly_spaced, decode(read_bytes(path, MAX_BYTES), str(path)).split("\n")))
    document = _Reader(FilePosition(str(path), path.resolve().parent), numbered=True).read(text)
    if not isinstance(document, YamlMapping):
        raise InputError(f"{path}: an experiment file holds `key: value` pairs, such as `learner: {{name: mvp}}`.")
    return document


def read_assignment(text: str) -> YamlMapping:
    """`KEY=VALUE` from the command line."""
    key, _, value = (part.strip() for part in text.partition("="))
    place = FilePosition(f"--set {key}", Path.cwd())
    if not key or not value:
        raise place.error("write KEY=VALUE, as in learner.gamma=1.5. The value null removes a key.")
    # The shell has taken the quotes off, so a path's `#` or `: ` must not be read as YAML.
    is_yaml = re.fullmatch(r"""[-+.]{0,2}\w[\w.+-]*|[\[{"'].*""", value, re.DOTALL)
    quoted = value if is_yaml else "'" + value.replace("'", "''") + "'"
    return YamlMapping(place, [(key, _Reader(place, numbered=False).read(quoted), place)])


def plainly_spaced(line: str) -> str:
    """Pasted no-break spaces, and tabs that do not indent, become spaces. A tab's depth would be a guess."""
    line = re.sub(r"(?<!\w)\xa0|\xa0(?!\w)", " ", line)
    body = line.lstrip(" \t")
    indent = 0 if body[:1] in ("", "#") else len(line) - len(body)
    return line[:indent] + line[indent:].replace("\t", " ")


class _Reader:
    def __init__(self, source: FilePosition, numbered: bool) -> None:
        self.source, self.numbered = source, numbered
        self.yaml = YAML(typ="safe", pure=True)
        self.yaml.max_depth = MAX_DEPTH
        self.values = 0

    def read(self, text: str) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):  # of valid YAML, such as an anchor's name used again
                root = self.yaml.compose(text)
                return None if root is None else self._value(root, 1)
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:
            raise self._syntax_error(error, text) from None

    def _syntax_error(self, error: Any, text: str) -> InputError:
        if hasattr(error, "position"):
            line = text.count("\n", 0, error.position)
            return self._place(line).error("this is not plain text: it holds a control character.")
        if not hasattr(error, "problem_mark"):
            return self.source.error(f"this cannot be read as YAML: {error}")
        line, problem = (error.problem_mark or error.context_mark).line, str(error.problem)
        if cause := next((cause for piece, cause in _CAUSES.items() if piece in problem), None):
            return self._place(line).error(cause)
        context = error.context or ""
        if error.context_mark is not None and error.context_mark.line != line:
            context += f" from line {error.context_mark.line + 1}"
        return self._place(line).error(f"{context}, {problem}.".removeprefix(", "))

    def _place(self, line: int) -> FilePosition:
        return FilePosition(f"{self.source.label}:{line + 1}", self.source.folder) if self.numbered else self.source

    def _value(self, node: Any, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._place(node.start_mark.line).error(_TOO_LARGE)
        if isinstance(node, MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, SequenceNode):
            if _has_a_comma_in_a_number(node.value):
                raise self._place(node.start_mark.line).error(f"{NO_COMMA} In a list, put a space after each comma.")
            return [self._value(item, depth + 1) for item in node.value]
        if node.tag in _TYPED and len(node.value) <= _LONGEST_NUMBER:
            with suppress(ValueError, LookupError):  # such as `0x_`: the key's own check explains it
                return self.yaml.constructor.construct_object(node)
        return _text(node)

    def _mapping(self, node: MappingNode, depth: int) -> YamlMapping:
        own, parents, before = YamlMapping(self._place(node.start_mark.line)), [], None
        for key, item in node.value:
            place, value = self._place(key.start_mark.line), self._value(item, depth + 1)
            self.values += 1
            if not isinstance(key, ScalarNode):
                raise place.error("a key must be a word, not a list or a mapping.")
            if value is None and _split_by_a_comma(before, key):
                raise place.error(NO_COMMA)
            if node.flow_style and item.value == "" and not key.style and re.match(r"[\w.]+[:=]", key.value):
                raise place.error(f"write `key: value`, with a colon and a space, not {shown(key.value)}.")
            if key.tag == "tag:yaml.org,2002:merge":
                parents += value if isinstance(value, list) else [value]
            else:
                own.add(_text(key), value, place)
            before = item
        return _inheriting(own, parents) if parents else own


def _inheriting(own: YamlMapping, parents: list[Any]) -> YamlMapping:
    """`<<`: a mapping's own keys win, then the first parent's. Inherited ones lead, as a table's baseline should."""
    if not all(isinstance(parent, YamlMapping) for parent in parents):
        raise own.place.error("only a mapping can be merged with <<.")
    return YamlMapping(
        own.place, (entry for each in (*reversed(parents), own) for entry in each.entries()), is_merged=True
    )


def _text(node: ScalarNode) -> str:
    """JSON writes a character such as an emoji as two escapes, which the parser leaves apart."""
    return str(node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _has_a_comma_in_a_number(items: list[Any]) -> bool:
    """True of [0,5, 1] and [0,05]; not of [1,2], [1,2,3, 4] or [0.5,1,2]."""
    pairs = list(pairwise(items))
    joined = [_split_by_a_comma(left, right) for left, right in pairs]
    if any(is_joined and re.match(r"0\d", right.value) for is_joined, (_, right) in zip(joined, pairs, strict=True)):
        return True
    is_spaced = any(right.start_mark.index > left.end_mark.index + 1 for left, right in pairs)
    return is_spaced and any(joined) and (True, True) not in pairwise(joined)


def _split_by_a_comma(left: Any, right: Any) -> bool:
    if not all(isinstance(node, ScalarNode) and not node.style for node in (left, right)):
        return False
    is_adjacent = left.end_mark.index + 1 == right.start_mark.index
    return bool(is_adjacent and left.value.removeprefix("-").isdigit() and re.match(r"\d+(?![\d.])", right.value))
