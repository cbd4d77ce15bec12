"""Images that lie in both splits, and so are scored after being trained on."""

from typing import NamedTuple

import numpy as np

from clsweep.data.copies import Copies, RowFinder
from clsweep.data.images import Images
from clsweep.data.io.workspace import open_workspace
from clsweep.data.manifest import Manifest
from clsweep.data.prepare import read_source
from clsweep.data.recut import Cut
from clsweep.data.settings import DatasetSettings
from clsweep.store.files import Store
from clsweep.store.stamps import local_path


class DuplicatePair(NamedTuple):
    """Two rows of the stored splits with the same pixels."""

    train: int
    test: int


def find_duplicates(copies: Copies, train: Images, test: Images) -> list[DuplicatePair]:
    """One for each test image that has a twin. All three are of one subset."""
    in_train, in_test = (RowFinder(each.labels_N, each.domains_N) for each in (train, test))
    duplicates = (
        DuplicatePair(int(train.index_N[in_train.row(group[0])]), int(test.index_N[in_test.row(image)]))
        for group in copies.groups
        for image in group
        if (group[0].split, image.split) == ("train", "test")
    )
    return sorted(duplicates, key=lambda pair: pair.test)


def places_of(
    store: Store, duplicates: list[DuplicatePair], manifest: Manifest, settings: DatasetSettings
) -> list[tuple[str, str]]:
    """Where each pair lies in the source, if that is at hand, and else in the store."""
    places = _source_places(store, manifest, settings) if duplicates and local_path(settings.source) else {}

    def place(split: str, row: int) -> str:
        return (places and places[split][row]) or f"row {row} of the stored {split} split"

    return [(place("train", pair.train), place("test", pair.test)) for pair in duplicates]


def _source_places(store: Store, manifest: Manifest, settings: DatasetSettings) -> dict[str, list[str]]:
    """Empty if images were skipped, as the rows then no longer match."""
    with open_workspace(lambda *_: None) as workspace:
        moves = (Cut.read(store, manifest.fingerprint) or Cut()).moves
        splits = read_source(settings, workspace).with_moved(moves).splits()
        if any(len(rows.classes) != sum(manifest.counts[split]) for split, rows in splits.items()):
            return {}
        return {
            split: ["" if isinstance(each, np.ndarray) else each.place.removeprefix("in ") for each in rows.pictures()]
            for split, rows in splits.items()
        }
