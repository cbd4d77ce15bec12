"""Which of the store's data sets and backbones an experiment's sources are.

Stamps answer at once for files that nobody has touched. Otherwise a source at hand is read, and its fingerprint
decides. Only `remember` writes to the store, so what a reading found is kept in the cache for the next command.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError, StoreError
from clsweep.experiment.file import ExperimentSpec
from clsweep.planning.moved_sources import find_moved_source
from clsweep.settings import digest
from clsweep.store.cache import cache_folder
from clsweep.store.files import Record, Store, redact
from clsweep.store.migrations.sources import match_outdated, with_doubt
from clsweep.store.origins import MissingSource, Source, SourceState, is_local
from clsweep.store.sources import SourceMatch, SourceRecord, read_manifest
from clsweep.store.urls import has_other_sizes, is_costly_to_check

Wanted = DatasetSettings | BackboneSettings

_UNLIKE = "unlike "


class PreparedInputs:
    def __init__(self, store: Store, experiment: ExperimentSpec) -> None:
        self._store, self._experiment = store, experiment
        self._said: set[str] = set()
        self.forget()

    def forget(self) -> None:
        """Between commands."""
        #: What has been downloaded to check it, as its server tells no versions. Once in a command is enough.
        self._downloaded: dict[str, SourceMatch] = {}
        self.refresh()

    def refresh(self) -> None:
        self._matches: dict[str, SourceMatch | None] = dict(self._downloaded)
        #: The fingerprints that a fix to the readers has replaced, as far as the sources were read.
        self.misread: set[str] = set()
        self._pointers = cache(partial(SourceRecord.read_all, self._store))
        self._records = cache(partial(read_manifest, self._store))
        self.manifest, self.weights = cache(self._manifest), cache(self._weights)

    def match(self, settings: Wanted) -> SourceMatch | None:
        if (key := digest(settings.origin())) not in self._matches:
            with self._experiment.resolver.located():
                self._matches[key] = match = self._match(settings, settings.as_source())
            if match and match.note:
                self._note(settings, match.note)
            if match and match.is_checked and match.pointer.is_versionless:
                self._downloaded[key] = match
        return self._matches[key]

    def note_prepared(self, settings: Wanted) -> None:
        """Call it before `refresh`."""
        pointer = SourceRecord.read(self._store, settings.as_source().kind, settings.origin())
        if pointer and pointer.is_versionless:
            self._downloaded[digest(settings.origin())] = SourceMatch(pointer, is_checked=True)

    def remember(self, settings: Wanted) -> None:
        """Let the store know where and in what state the source is now."""
        if (match := self.match(settings)) and match.is_checked:
            with suppress(StoreError):  # a read-only store is as good without
                match.pointer.write(self._store, settings.as_source())

    def record(self, settings: Wanted) -> Record | None:
        """The manifest, if the store has it."""
        kind = "backbones" if isinstance(settings, BackboneSettings) else "datasets"
        return self._records(kind, match.pointer.fingerprint) if (match := self.match(settings)) else None

    def known_manifest(self, settings: DatasetSettings) -> Manifest | None:
        """With no new look at the source, which the experiment may only mention."""
        if settings.origin() in (run.dataset.origin() for run in self._experiment.templates):
            return self.manifest(settings)
        pointer = self.known_pointer(settings)
        record = pointer and self._records("datasets", pointer.fingerprint)
        return Manifest.from_record(record) if record else None

    def known_pointer(self, settings: Wanted) -> SourceRecord | None:
        """Its own, or else an export's, whose paths are relative."""
        source = settings.as_source()
        exported = (
            each
            for each in (self._pointers(source.kind) if source.paths else ())
            if each.recipe == source.recipe and each.paths == source.written
        )
        return SourceRecord.read(self._store, source.kind, source.origin) or next(exported, None)

    def _manifest(self, settings: DatasetSettings) -> Manifest | None:
        return Manifest.from_record(record) if (record := self.record(settings)) else None

    def _weights(self, settings: BackboneSettings) -> Weights | None:
        return Weights.from_record(record) if (record := self.record(settings)) else None

    def _match(self, settings: Wanted, source: Source) -> SourceMatch | None:
        own = SourceRecord.read(self._store, source.kind, source.origin)
        if own is None and not (source.paths and self._pointers(source.kind)):
            return None
        state = source.look()
        if state.absence:
            return self._in_its_absence(source, state, own)
        if same := own if own and own.holds_for(source, state) else self._moved(source, state):
            return SourceMatch(same, is_checked=True)
        if source.is_remote and (own is None or _has_other_sizes(own, state)):
            return None
        try:
            if own and own.is_outdated:
                return match_outdated(own, source, partial(self._as_read, settings, source, state, own, None))
            if own and any(map(is_costly_to_check, state.stamps.values())):
                return SourceMatch.until_run(own, "Its server does not tell whether it has changed.")
            return self._as_read(settings, source, state, own, self._store.names(source.kind))
        except MissingSource as error:
            absence = f"Its files cannot be read ({str(error).splitlines()[0].rstrip('.')})"
            return self._in_its_absence(source, state._replace(absence=absence), own)
        except InputError:  # preparing it gives the message
            return None

    def _moved(self, source: Source, state: SourceState) -> SourceRecord | None:
        """Files keep their stamps when their folder is renamed. A pointer's inputs lead to the old place, though."""
        alike = (each for each in self._pointers(source.kind) if each.recipe == source.recipe and not each.inputs)
        return next((each for each in alike if each.holds_for(source, state)), None)

    def _as_read(
        self, settings: Wanted, source: Source, state: SourceState, own: SourceRecord | None, stored: list[str] | None
    ) -> SourceMatch | None:
        """Reading ends once the source is seen to have none of the `stored` fingerprints. With None it goes on."""
        # A source that was seen to be none of the stored ones, without being read through, has this for a fingerprint.
        memory, unlike, pointer = Store(cache_folder()), _UNLIKE + digest(stored), None
        with suppress(StoreError):
            pointer = SourceRecord.read(memory, source.kind, source.origin)
        is_known = pointer and (pointer.fingerprint == unlike or not pointer.fingerprint.startswith(_UNLIKE))
        if not (pointer and is_known and pointer.holds_for(source, state)):
            announce = partial(self._log, f"Reading {title_of(settings)}, to see whether the store holds it.")
            pointer = self._read(settings, stored, unlike, announce)
            with suppress(StoreError):
                pointer.write(memory, source)
        if pointer.fingerprint.startswith(_UNLIKE):
            return None
        pointer = pointer.succeeding(own, source)
        self.misread.update(pointer.superseded)
        if self._records(source.kind, pointer.fingerprint):
            return SourceMatch(pointer, is_checked=True)
        if pointer.correction:
            for note in (pointer.correction, *pointer.notes):
                self._note(settings, note)
        return None

    def _read(
        self, settings: Wanted, stored: list[str] | None, unlike: str, announce: Callable[[], None]
    ) -> SourceRecord:
        if isinstance(settings, BackboneSettings):
            announce()
            from clsweep.backbones.prepare import identify_backbone

            return identify_backbone(settings)
        from clsweep.data.prepare import identify_dataset

        records = filter(None, (self._records("datasets", each) for each in stored or ()))
        candidates = None if stored is None else list(map(Manifest.from_record, records))
        return identify_dataset(settings, candidates, unlike, announce)

    def _in_its_absence(self, source: Source, state: SourceState, own: SourceRecord | None) -> SourceMatch | None:
        note = f"{state.absence}, so the store's copy"
        if own is not None:
            return (
                SourceMatch(own, note=with_doubt(f"{note} is used, unchecked.", own))
                if own.agrees_with(state)
                else None
            )
        found = find_moved_source(self._store, self._experiment, source, state, self._pointers(source.kind))
        if found is None:
            return None
        is_exported = not any(map(is_local, found.paths.values()))  # an export never has its data
        note = "" if is_exported else f"{note} of {found.place} is used, unchecked."
        return SourceMatch(found.pointer, objection=found.objection, note=note)

    def _note(self, settings: Wanted, note: str) -> None:
        self._log(f"Note on {title_of(settings)}: {note}")

    def _log(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(message, file=sys.stderr, flush=True)


def title_of(settings: Wanted) -> str:
    if isinstance(settings, BackboneSettings):
        return f"the backbone {redact(settings.name)}" + (f" ({settings.weights})" if settings.weights else "")
    return f"the data set {settings.name}" + (f" ({redact(settings.source)})" if settings.source else "")


def _has_other_sizes(pointer: SourceRecord, state: SourceState) -> bool:
    """Then it is not worth a download to find out more."""
    return any(has_other_sizes(stamp, pointer.stamps.get(name, stamp)) for name, stamp in state.stamps.items())
