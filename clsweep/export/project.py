"""An experiment's own files, with every path made relative to the export.

What lies in the experiment file's folder keeps its place. Anything else goes to `external/N/`, by the folder it was in.
"""

import ast
import codecs
import io
import json
import posixpath
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode

from clsweep.data.io.tables import decode
from clsweep.errors import InputError
from clsweep.experiment.file import ExperimentSpec
from clsweep.experiment.names import builtin_owners, canonical_name
from clsweep.experiment.reader import FilePosition, plainly_spaced, read_assignment
from clsweep.experiment.values import absolute
from clsweep.export.privacy import Privacy, refusal
from clsweep.plugins.code import is_file
from clsweep.plugins.modules import gather, meaning
from clsweep.runs.run import SECTIONS
from clsweep.store.files import DEFAULT_URL
from clsweep.store.redaction import redact, redact_urls

README, TABLES = "README.md", "tables.txt"
_COUNTS = "It counts in the runs' ids, so take it out and train again."
#: The lower-case keys that lead to a value, split at their dots.
_Keys = tuple[str, ...]


class Project:
    def __init__(self, experiment: ExperimentSpec, privacy: Privacy) -> None:
        if not experiment.path.is_file():
            raise InputError(f"{experiment.path} can be read only once. Save it as a file to export it.")
        self._privacy, self._folder = privacy, experiment.path.resolve().parent
        self._path_keys = _path_keys(experiment)
        self._outside: dict[str, int] = {}
        self._attached: dict[str, Path] = {}
        #: By place in the export.
        self.files: dict[str, bytes] = {}
        #: By a value as it was written, what now stands there. A search's log holds such values.
        self.rewritten: dict[str, str] = {}
        #: For the user, on the text that has changed.
        self.notes: list[str] = []
        self.file = privacy.without_names(experiment.path.name)
        self._add_yaml(experiment.path, self.file)
        self.overrides = list(map(self._override, experiment.overrides))
        for place, path in self._attached.items():  # last, since an order may name images within a source
            self.files[place] = self._attachment(path)

    def _add_yaml(self, path: Path, place: str) -> None:
        if place not in self.files:
            self.files[place] = b""
            text = "\n".join(map(plainly_spaced, decode(path.read_bytes(), str(path)).split("\n")))
            position = FilePosition(str(path), path.resolve().parent)
            self.files[place] = f"{self._yaml(text, (), position, posixpath.dirname(place))}\n".encode()

    def _override(self, text: str) -> str:
        [(key, value, position)] = read_assignment(text).entries()
        keys, written = tuple(key.lower().split(".")), text.partition("=")[2].strip()
        if not isinstance(value, str):
            written = self._yaml(written, keys, position, "")
        elif (new := self._value(value, keys, position, "")) != value:
            written = json.dumps(new, ensure_ascii=False)
        return f"{self._privacy.prose(key)}={written}"

    def _yaml(self, text: str, keys: _Keys, position: FilePosition, folder: str) -> str:
        """As it was typed, less its comments, which may say anything."""
        changes: dict[int, str] = {}
        for node, own_keys in _scalars(YAML(typ="safe", pure=True).compose(text), keys):
            end = node.end_mark.index  # an anchor counts towards its start
            if end not in changes and (new := self._value(node.value, own_keys, position, folder)) != node.value:
                changes[end] = json.dumps(new, ensure_ascii=False)
        pieces, at = list[str](), 0
        for token in YAML(typ="safe", pure=True).scan(text):
            start, end = token.start_mark.index, token.end_mark.index
            if end > start:
                own = text[start:end]
                if token.id == "<scalar>" and end in changes:
                    own = changes[end] + own[len(own.rstrip()) :]
                elif getattr(token, "style", None) in ("|", ">"):
                    own = re.sub(r"\A(\S+) +#.*", r"\1", own)
                elif token.id in ("<anchor>", "<alias>"):
                    own = self._privacy.without_names(own)
                gap = text[at:start]
                if pieces and pieces[-1].endswith("\n"):
                    gap = _without_comments(f"\n{gap}")[1:]
                pieces += [_without_comments(gap), own]
                at = end
        return "".join(pieces).lstrip("\n").rstrip()

    def _value(self, written: str, keys: _Keys, position: FilePosition, folder: str) -> str:
        new = self._relocated(written.strip(), keys, position, folder)
        if new is None:
            new = self._privacy.prose(written)
            self.notes += [f"In {position.label}, {redact_urls(written)!r} becomes {new!r}."] * (new != written)
        if new != written and "space" in keys:
            self.rewritten[written] = new
        return new

    def _relocated(self, text: str, keys: _Keys, position: FilePosition, folder: str) -> str | None:
        """A value that names a file or a source, as seen from `folder`. None for any other."""
        sections = [at for at, key in enumerate(keys) if key in SECTIONS]
        of_a_run = keys[sections[-1] :] if sections else ()
        if not text or "\n" in text or text.lower() in ("none", "null", "~"):
            return None
        if "://" in text and self._privacy.is_public(text):
            return text
        if is_file(text) and (file := Path(absolute(text.rpartition(":")[0], position))).is_file():
            place = self._add_code(file)
            return f"{_relative(place, folder, text.rpartition(':')[0])}:{text.rpartition(':')[2]}"
        if of_a_run in (("backbone",), ("backbone", "name")):
            is_local = Path(name := canonical_name("backbone", text, position)).is_absolute() or "://" in name
            place = _relative(self._place(name), folder, text) if is_local else ""
            return (place if place.startswith(".") else f"./{place}") if is_local else None
        is_winners = "from" in keys[-2:] and text.lower().endswith((".yaml", ".yml", ".json"))
        is_source = of_a_run[:1] in (("dataset",), ("backbone",))
        is_path = of_a_run[:2] in self._path_keys and of_a_run[2:] in ((), ("file",), ("sample_list",))
        if not (is_winners or is_path or (is_source and re.match(r"[/~]|\w+://", text))):
            return None
        location = absolute(text, position)
        is_plain = not is_source and is_path and self._path_keys[of_a_run[:2]].isdisjoint(("attached", "file"))
        if is_plain and self._privacy.is_public(location):  # this very text is in the runs' ids
            return location
        if is_winners and Path(location).is_file():
            self._add_yaml(Path(location), self._place(location))
        elif not is_source and Path(location).is_file():
            self._attached[self._place(location)] = Path(location)
        elif not is_source and "/" not in text:  # a seed, or one of the key's words
            return None
        return _relative(self._place(location), folder, text)

    def _place(self, location: str) -> str:
        if (location := redact(location)) not in self._privacy.places:
            is_inside = "://" not in location and Path(location).is_relative_to(self._folder)
            place = Path(location).relative_to(self._folder).as_posix() if is_inside else None
            is_taken = place and place.partition("/")[0] in (README, TABLES, DEFAULT_URL, "external")
            if place is None or is_taken or self._privacy.without_names(place) != place:
                parent, _, name = location.rstrip("/").rpartition("/")
                name = "data" if parent.endswith(":/") else self._privacy.without_names(name)  # a host or a bucket
                group = location if name != location.rstrip("/").rpartition("/")[2] else parent
                place = f"external/{self._outside.setdefault(group, len(self._outside) + 1)}/{name}"
            self._privacy.places[location] = place
        return self._privacy.places[location]

    def _add_code(self, file: Path) -> str:
        if (first := self._place(str(file))) not in self.files:
            with suppress(SyntaxError):  # in a profile that is not used
                for path, text in gather(file.parent, file.name):
                    place = first if path == file.name else posixpath.join(posixpath.dirname(first), path)
                    with (file.parent / path).open("rb") as raw:
                        encoding = tokenize.detect_encoding(raw.readline)[0]
                    self.files[place] = self._module(text, file.parent / path).encode(encoding)
        return first

    def _module(self, text: str, path: Path) -> str:
        """Only comments and docstrings can change, since the rest is a part of the runs' ids."""
        lines = text.split("\n")
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        comments = {each.start[0]: each.string for each in tokens if each.type == tokenize.COMMENT}
        texts = (each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Expr) and _is_constant(each.value))
        docstrings = {number for each in texts for number in range(each.lineno, (each.end_lineno or 0) + 1)}
        for number, line in enumerate(lines, 1):
            comment = comments.get(number, "")
            code = line.removesuffix(comment)
            if number in docstrings:
                code = self._privacy.prose(code)
            elif found := self._privacy.found_in_code(code):
                raise refusal(f"{path}:{number}", found, _COUNTS)
            is_harmless = self._privacy.prose(comment) == comment
            lines[number - 1] = code + comment if is_harmless else code.rstrip()
        if (new := "\n".join(lines)) != text:
            self.notes.append(f"{path} loses the comments, and the words in docstrings, that may tell whose it is.")
        with suppress(SyntaxError):
            if meaning(new) == meaning(text):
                return new
        raise InputError(f"{path} has a private text on the line of a docstring. Give the docstring a line of its own.")

    def _attachment(self, path: Path) -> bytes:
        content = path.read_bytes()
        encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
        if encoding == "utf-8" and b"\0" in content:
            if found := self._privacy.found_in_bytes(content):
                raise refusal(str(path), found, _COUNTS)
            return content
        text = content.decode(encoding, "surrogateescape")
        if (new := self._privacy.prose(text)) == text:
            return content
        self.notes.append(f"{path} loses its paths and names.")
        return new.encode(encoding, "surrogateescape")


def _path_keys(experiment: ExperimentSpec) -> dict[_Keys, set[str]]:
    """Each with the names of its declaration."""
    owners = [(section, owner) for section in SECTIONS for owner in builtin_owners(section).values()]
    owners += {(section, type(getattr(run, section))) for run in experiment.templates for section in SECTIONS}
    fields = ((section, *each) for section, owner in owners for each in owner.fields().items())
    declared = (((section, key), set(field.metadata)) for section, key, field in fields)
    return {keys: names for keys, names in declared if names & {"path", "file"}}


def _scalars(node: Any, keys: _Keys) -> Iterator[tuple[ScalarNode, _Keys]]:
    """Keys too, since in a `space` a key may be a choice."""
    if isinstance(node, MappingNode):
        for key, value in node.value:
            is_a_choice = "space" in keys and keys[-1:] == ("name",)
            yield key, keys if is_a_choice else ()
            yield from _scalars(value, keys if key.value == "<<" else (*keys, *key.value.lower().split(".")))
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _scalars(item, keys)
    elif node is not None:
        yield node, keys


def _relative(place: str, folder: str, written: str) -> str:
    """As it was written, if that still leads there."""
    relative = posixpath.relpath(f"/{place}", f"/{folder}")
    return written if written.removeprefix("./").rstrip("/") == relative else relative


def _without_comments(between_tokens: str) -> str:
    return re.sub(r"(\n *)?[ \t]*#.*", "", between_tokens)


def _is_constant(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant)
