"""Where keeping copies together has changed a cut.

datasets/FINGERPRINT/recut.json   only for data whose plain cut, or own splits, parted copies
"""

from dataclasses import dataclass, field

from clsweep.data.copies import Copies
from clsweep.data.manifest import Manifest
from clsweep.data.settings import DatasetSettings, ImageNetA, ImageNetR, OwnImages
from clsweep.store.files import Store
from clsweep.store.sources import folder_of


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


def _path(fingerprint: str) -> str:
    return f"{folder_of('datasets', fingerprint)}/recut.json"
