"""The fingerprint that a source would get, with nothing written to the store."""

from collections import Counter
from collections.abc import Callable

from clsweep.data.manifest import Manifest
from clsweep.data.prepare import write_dataset
from clsweep.data.settings import DatasetSettings, FromFiles
from clsweep.data.sources.collection import Collection
from clsweep.data.sources.readers import read_collection
from clsweep.data.sources.workspace import open_workspace
from clsweep.store.sources import Pointer


def identify_dataset(
    settings: DatasetSettings, candidates: list[Manifest] | None, otherwise: str, announce: Callable[[], None]
) -> Pointer:
    """Its fingerprint is `otherwise` if the labels show that it is none of `candidates`. No image is then decoded."""
    with open_workspace(lambda *_: None) as workspace:
        collection = read_collection(settings, workspace)
        if candidates is not None and not any(_could_be(each, collection, settings) for each in candidates):
            return workspace.notes.pointer_to(otherwise)
        announce()
        return workspace.notes.pointer_to(write_dataset(collection, settings, workspace).manifest.fingerprint)


def _could_be(manifest: Manifest, collection: Collection, settings: DatasetSettings) -> bool:
    listed = Counter([*collection.train.classes, *(collection.test.classes if collection.test else ())])
    totals = map(sum, zip(*manifest.counts.values(), strict=True))
    stored = Counter(dict(zip(manifest.class_names, totals, strict=True)))
    may_skip = isinstance(settings, FromFiles) and settings.skip_unreadable
    return manifest.side == settings.stored_side() and (stored <= listed if may_skip else stored == listed)
