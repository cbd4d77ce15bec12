"""Where a data set or a backbone comes from, and what lies there now."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from clsweep.errors import InputError
from clsweep.settings import digest
from clsweep.store import stamps, urls
from clsweep.store.cache import sha256
from clsweep.store.redaction import redact

SourceKind = Literal["datasets", "backbones"]

_LARGEST_TEXT = 256 << 20


class MissingSource(InputError):
    """A reader found none of the files that it was to read."""


class WrittenPath(str):
    """An absolute path that knows how the experiment file wrote it, which stays the same when the project moves."""

    written: str

    @classmethod
    def of(cls, path: str, written: str) -> Self:
        made = cls(path)
        made.written = posixpath.normpath(written)
        return made


class SourcePart(NamedTuple):
    """A file, a folder or a repository that a source consists of."""

    location: str
    #: Which of a folder's files count.
    is_read: stamps.Filter = stamps.is_data
    #: A text, such as a list or a configuration, is stamped by its content, so a copy has the same stamp.
    form: Literal["bulk", "text", "hub"] = "bulk"

    def stamp(self) -> str:
        """Raises `Unreachable` if it is not at hand."""
        location = self.location.removeprefix("file://")
        if self.form == "hub":
            return urls.hub_stamp(location)
        if "://" in location:
            return urls.stamp(location, self.is_read)
        if (path := stamps.local_path(location)) is None:
            raise urls.Unreachable("it does not exist")
        try:
            is_text = self.form == "text" and path.is_file() and path.stat().st_size <= _LARGEST_TEXT
            stamp = sha256(path) if is_text else stamps.stamp(path, self.is_read)
        except OSError as error:
            raise urls.Unreachable(error.strerror) from None
        if stamp is None and self.form == "bulk":
            raise urls.Unreachable("it holds none of its files")
        return stamp or ""


class SourceState(NamedTuple):
    """A source at one moment."""

    #: Of the parts that are at hand, by name.
    stamps: dict[str, str]
    #: Why it cannot be read, if any part is not at hand.
    absence: str | None = None


@dataclass(frozen=True)
class Reading:
    """What a reader learnt of a source, beyond its content."""

    #: From before anything was read, so that an edit made meanwhile shows.
    stamps: dict[str, str] = field(default_factory=dict)
    #: The local files that only reading revealed, such as a list's images, and their stamp.
    inputs: list[str] = field(default_factory=list)
    inputs_stamp: str | None = None


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    #: The keys that decide what is prepared.
    origin: Mapping[str, Any]
    #: Empty for what is published once and for all, such as an official download.
    parts: Mapping[str, SourcePart] = field(default_factory=dict)
    #: Those of the keys that are local paths.
    paths: Mapping[str, str] = field(default_factory=dict)
    #: Whether reading it takes a download.
    is_remote: bool = False
    #: The file of a user's code that reads it. Which other files that opens may depend on where it lies.
    code: str | None = None

    @property
    def recipe(self) -> str:
        """A hash of how it is read, wherever it lies."""
        return digest({**self.origin, **dict.fromkeys(self.paths, "")})

    @property
    def written(self) -> dict[str, str]:
        return {key: getattr(path, "written", path) for key, path in self.paths.items()}

    def look(self) -> SourceState:
        found, absence = {}, None
        for name, part in self.parts.items():
            try:
                found[name] = part.stamp()
            except urls.Unreachable as cause:
                absence = absence or f"{redact(part.location)} cannot be read ({cause})"
        return SourceState(found, absence)

    def stamp_of(self, inputs: list[str]) -> str | None:
        return digest([self.code, stamps.stamp_of_inputs(inputs)]) if inputs else None


def is_local(location: object) -> bool:
    return isinstance(location, str) and Path(location).is_absolute()
