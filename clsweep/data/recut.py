"""Where keeping copies together has changed a cut, and which stored runs were scored on the cut before.

datasets/FINGERPRINT/recut.json   only for data whose plain cut, or own splits, parted copies
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

from clsweep.data.copies import Copies
from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings, ImageNetA, ImageNetR, OwnImages
from clsweep.store.files import Record, Store
from clsweep.store.sources import folder_of, read_manifest


@dataclass(frozen=True)
class Cut:
    """How a data set's splits differ from those of a cut that is blind to copies, as an earlier clsweep's was."""

    #: The fingerprint of that cut. None if the splits are the same.
    replaces: str | None = None
    #: Its rows that changed sides, counted through both splits.
    moves: list[int] = field(default_factory=list)

    @classmethod
    def read(cls, store: Store, fingerprint: str) -> "Cut | None":
        record = store.read(_path(fingerprint))
        return None if record is None else cls(record["replaces"], record["moves"])

    def write(self, store: Store, manifest: Manifest) -> None:
        store.write(_path(manifest.fingerprint), vars(self))


def awaits_a_new_cut(store: Store, manifest: Manifest | None, settings: DatasetSettings) -> bool:
    """Whether an earlier clsweep put copies on both sides, of a cut that may be its own. Only the source can tell."""
    may_be_cut = isinstance(settings, OwnImages | ImageNetA) or (
        isinstance(settings, ImageNetR) and settings.split == "auto"
    )
    if manifest is None or not may_be_cut or store.exists(_path(manifest.fingerprint)):
        return False
    copies = Copies.find(store, manifest)
    return copies is not None and copies.tested_after_training > 0


class Superseded:
    """Knows a store's runs that were scored on a cut which has since been mended. It reads each data set once."""

    def __init__(self, store: Store) -> None:
        self._store, self._has_training_copies = store, cache(self._look_for_training_copies)

    def because(self, record: Record) -> str | None:
        """`record` is a run's, from its result, its failure or its sweep."""
        if record.get("data_fingerprint") in self._replaced:
            return "copies of an image now stay on one side of the test set that clsweep cuts"
        if not record.get("validation") or record.get("groups_copies"):
            return None
        subset = (record["settings"].get(f"dataset.{key}") for key in ("classes", "train_per_class"))
        if self._has_training_copies(record["data_fingerprint"], *subset):
            return "copies of an image now stay on one side of the validation set"
        return None

    @cached_property
    def _replaced(self) -> set[str]:
        store = self._store
        # A file browser leaves its own files among the folders.
        cuts = (Cut.read(store, name) for name in store.names("datasets") if name.isalnum())
        return {cut.replaces for cut in cuts if cut and cut.replaces}

    def _look_for_training_copies(self, fingerprint: str, classes: int | None, per_class: int | None) -> bool:
        if read_manifest(self._store, "datasets", fingerprint) is None:
            return False
        manifest = Manifest.read(self._store, fingerprint)
        subset = DatasetSettings(name=manifest.name, classes=classes, train_per_class=per_class)
        copies = Copies.find(self._store, manifest)
        return copies is not None and copies.within(manifest, subset).are_in_training


def _path(fingerprint: str) -> str:
    return f"{folder_of('datasets', fingerprint)}/recut.json"
