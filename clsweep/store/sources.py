"""What a data set's or a backbone's source became when it entered the store.

A manifest describes content, which several sources may share. A pointer leads from one source to its manifest, and
holds what is true of that source alone: its stamp, the notes on it, and the revision of the readers that read it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from clsweep.settings import digest
from clsweep.store import stamps
from clsweep.store.files import Record, Store

Kind = Literal["datasets", "backbones"]
#: Gives a source's stamp, where more is read than is usual for its kind.
Stamper = Callable[[], str | None]

#: Raise it when a reader comes to read some source differently. Each local source is then read once more.
READERS_REVISION = 2

_IS_READ = {"datasets": stamps.is_data, "backbones": stamps.is_model}


@dataclass(frozen=True)
class Pointer:
    fingerprint: str
    stamp: str | None
    revision: int = 1
    notes: list[str] = field(default_factory=list)
    #: A note on the fingerprint that earlier readers gave this source, if it was another.
    correction: str | None = None
    #: How the source was read, in a sentence.
    summary: str | None = None

    @classmethod
    def read(cls, store: Store, kind: Kind, origin: object) -> Self | None:
        record = store.read(_pointer_path(kind, origin))
        return None if record is None else cls(**record)

    @property
    def is_outdated(self) -> bool:
        """Whether it comes from earlier readers, which may have misread the source."""
        return self.revision < READERS_REVISION

    def holds_for(self, kind: Kind, source: str | None, stamper: Stamper | None = None) -> bool:
        """A source that has since gone counts as unchanged, so a store is enough by itself."""
        now = stamps.first_stamp(source) if self.revision == 1 else _stamp(kind, source, stamper)
        return now in (None, self.stamp)


@dataclass(frozen=True)
class Source:
    """What a store has to say about a source."""

    store: Store
    kind: Kind
    origin: object
    location: str | None

    @property
    def awaits_a_check(self) -> bool:
        """Whether earlier readers prepared it, and it is at hand to be read again. Nothing is downloaded for that."""
        pointer = Pointer.read(self.store, self.kind, self.origin)
        return pointer is not None and pointer.is_outdated and stamps.local_path(self.location) is not None

    def notes(self) -> list[str]:
        pointer = Pointer.read(self.store, self.kind, self.origin)
        if pointer is None:
            return []
        if not pointer.is_outdated:
            return [*filter(None, [pointer.correction]), *pointer.notes]
        if self.location is None or not ("://" in self.location or Path(self.location).is_absolute()):
            return []  # an official download, or a model from a hub
        if self.awaits_a_check:
            advice = "`clsweep run` reads it again to check"
        elif "://" in self.location:
            advice = "It is used as it is stored. `clsweep data prepare` downloads it again to check"
        else:
            advice = "It has gone, so it is used as it is stored. Put it back to have it checked"
        return [f"It was prepared by an earlier clsweep, which misread some sources. {advice}."]


def folder_of(kind: Kind, fingerprint: str) -> str:
    return f"{kind}/{fingerprint}"


def find_manifest(
    store: Store, kind: Kind, origin: object, source: str | None, stamper: Stamper | None = None
) -> Record | None:
    """The manifest of what `origin` was prepared into; None if it never was, or if its local source has changed.

    An outdated pointer counts until its source is read again, so that finished sweeps open as they are.
    """
    pointer = Pointer.read(store, kind, origin)
    if pointer is None or not pointer.holds_for(kind, source, stamper):
        return None
    return read_manifest(store, kind, pointer.fingerprint)


def read_manifest(store: Store, kind: Kind, fingerprint: str) -> Record | None:
    return store.read(f"{folder_of(kind, fingerprint)}/manifest.json")


def publish_manifest(
    store: Store,
    kind: Kind,
    origin: object,
    source: str | None,
    manifest: Record,
    notes: Sequence[str] = (),
    summary: str | None = None,
    stamper: Stamper | None = None,
) -> None:
    """Call this last, once the files that the manifest lists are in the store."""
    fingerprint = manifest["fingerprint"]
    correction = _correction(Pointer.read(store, kind, origin), fingerprint, kind, source)
    stamp = _stamp(kind, source, stamper)
    pointer = Pointer(fingerprint, stamp, READERS_REVISION, list(notes), correction, summary)
    store.write(f"{folder_of(kind, fingerprint)}/manifest.json", manifest)
    store.write(_pointer_path(kind, origin), vars(pointer))


def _stamp(kind: Kind, source: str | None, stamper: Stamper | None) -> str | None:
    return stamper() if stamper else stamps.stamp(source, _IS_READ[kind])


def _correction(before: Pointer | None, fingerprint: str, kind: Kind, source: str | None) -> str | None:
    if before is None:
        return None
    if before.fingerprint == fingerprint:
        return before.correction
    if not before.is_outdated:
        return None
    is_the_same_source = stamps.local_path(source) is not None and before.holds_for(kind, source)
    cause = "misread it" if is_the_same_source else "misread it, or its files have changed since"
    return (
        f"It was prepared anew, as {fingerprint}, because an earlier clsweep {cause}. Runs on the old form,"
        f" {before.fingerprint}, have other ids. They still open by id and in MLflow, but do not quote their results."
    )


def _pointer_path(kind: Kind, origin: object) -> str:
    return f"sources/{kind}-{digest(origin)}.json"


def superseded_fingerprints(store: Store) -> set[str]:
    """Of data and weights that a fix to the readers has replaced, as opposed to an edit of their source."""
    records = store.read_many(f"sources/{name}" for name in store.names("sources"))
    misread = "misread it. Runs on the old form, "
    return {old[:16] for each in records if (old := (each.get("correction") or "").partition(misread)[2])}
