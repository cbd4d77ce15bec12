"""What a data set's or a backbone's source became when it entered the store.

A manifest describes content, which several sources may share. A pointer leads from one source to its manifest, and
holds what is true of that source alone: its stamps, the notes on it, and the revision of the readers that read it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple, Self

from clsweep.settings import digest
from clsweep.store import urls
from clsweep.store.files import Record, Store
from clsweep.store.migrations.pointers import corrected, upgraded_pointer
from clsweep.store.origins import Reading, Source, SourceKind, SourceState

#: Raise it when a reader comes to read some source differently. Each source at hand is then read once more.
READERS_REVISION = 4


@dataclass(frozen=True)
class SourceRecord:
    fingerprint: str
    revision: int
    notes: list[str] = field(default_factory=list)
    #: How the source was read, in a sentence.
    summary: str | None = None
    #: The fingerprint that earlier readers gave these very files, if it was another; and a note on that.
    supersedes: str | None = None
    correction: str | None = None
    #: As in `Reading`. Before the third revision there was one weaker `stamp`.
    stamps: dict[str, str] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    inputs_stamp: str | None = None
    stamp: str | None = None
    #: As in `Source`, to find it from another place. `written` has each way in which a file has written the paths.
    recipe: str | None = None
    paths: dict[str, str] = field(default_factory=dict)
    written: list[dict[str, str]] = field(default_factory=list)
    #: Every fingerprint that this source has had and a fix has replaced.
    superseded: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        fingerprint: str,
        reading: Reading,
        notes: Sequence[str] = (),
        summary: str | None = None,
        supersedes: str | None = None,
    ) -> Self:
        return cls(fingerprint, READERS_REVISION, list(notes), summary, supersedes, **vars(reading))

    @classmethod
    def read(cls, store: Store, kind: SourceKind, origin: object) -> Self | None:
        record = store.read(_path(kind, origin))
        return None if record is None else cls._from_record(record)

    @classmethod
    def read_all(cls, store: Store, kind: SourceKind) -> list[Self]:
        paths = (f"sources/{name}" for name in store.names("sources") if name.startswith(kind))
        return list(map(cls._from_record, store.read_valid(paths).values()))

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        record = upgraded_pointer(record)
        return cls(**{each.name: record[each.name] for each in fields(cls) if each.name in record})

    @property
    def is_outdated(self) -> bool:
        """Whether it comes from earlier readers, which may have misread the source or missed a change to it."""
        return self.revision < READERS_REVISION

    @property
    def is_versionless(self) -> bool:
        return any(map(urls.is_versionless, self.stamps.values()))

    def holds_for(self, source: Source, state: SourceState) -> bool:
        """Whether these are surely the files that were read."""
        is_same = not self.is_outdated and self.stamps == state.stamps and not self.is_versionless
        return is_same and self.inputs_stamp == source.stamp_of(self.inputs)

    def agrees_with(self, state: SourceState) -> bool:
        """Whether nothing that is at hand speaks against it."""
        return all(self.stamps.get(name, stamp) == stamp for name, stamp in state.stamps.items())

    def succeeding(self, before: "SourceRecord | None", source: Source) -> "SourceRecord":
        """As the source's own pointer, with what must outlast the one that it replaces."""
        written = [each for each in before.written if each != source.written] if before else []
        placed = replace(self, recipe=source.recipe, paths=dict(source.paths), written=[*written, source.written])
        return corrected(placed, before, source)

    def write(self, store: Store, source: Source) -> None:
        before = SourceRecord.read(store, source.kind, source.origin)
        if (pointer := self.succeeding(before, source)) != before:
            store.write(_path(source.kind, source.origin), vars(pointer))


class SourceMatch(NamedTuple):
    """What the store holds of a source."""

    pointer: SourceRecord
    #: Whether the source's files, as they are now, are known to give it.
    is_checked: bool = False
    #: Whether only `run` can check it, by reading it again; and what to add to the error if that fails.
    awaits_a_check: bool = False
    on_refusal: str | None = None
    #: Why it may be shown but not trained on.
    objection: str | None = None
    #: For the user, where it is unchecked.
    note: str | None = None

    @classmethod
    def until_run(cls, pointer: SourceRecord, doubt: str, on_refusal: str | None = None) -> Self:
        note = f"{doubt} What is stored is used until `clsweep run` reads it again."
        return cls(pointer, awaits_a_check=True, on_refusal=on_refusal, note=note)


def folder_of(kind: SourceKind, fingerprint: str) -> str:
    return f"{kind}/{fingerprint}"


def read_manifest(store: Store, kind: SourceKind, fingerprint: str) -> Record | None:
    return store.read(f"{folder_of(kind, fingerprint)}/manifest.json")


def find_manifest(store: Store, source: Source) -> Record | None:
    """The manifest of what was prepared from this very place, unless what lies there now may be something else."""
    if (pointer := SourceRecord.read(store, source.kind, source.origin)) is None:
        return None
    state = source.look()
    holds = pointer.agrees_with(state) if state.absence else pointer.holds_for(source, state)
    return read_manifest(store, source.kind, pointer.fingerprint) if holds else None


def publish_manifest(store: Store, source: Source, manifest: Record, pointer: SourceRecord) -> None:
    """Call this last, once the files that the manifest lists are in the store."""
    store.write(f"{folder_of(source.kind, pointer.fingerprint)}/manifest.json", manifest)
    pointer.write(store, source)


def superseded_fingerprints(store: Store) -> set[str]:
    """Of data and weights that a fix to the readers has replaced, as opposed to an edit of their source."""
    pointers = [*SourceRecord.read_all(store, "datasets"), *SourceRecord.read_all(store, "backbones")]
    in_use = {each.fingerprint for each in pointers if not each.is_outdated}
    return {fingerprint for each in pointers for fingerprint in each.superseded} - in_use


def _path(kind: SourceKind, origin: object) -> str:
    return f"sources/{kind}-{digest(origin)}.json"
