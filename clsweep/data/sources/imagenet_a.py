"""ImageNet-A (Hendrycks et al., 2021), which was published as a test set and so has no official split."""

from collections.abc import Sequence
from dataclasses import replace

from clsweep.data.settings import ImageNetA
from clsweep.data.sources.collection import Collection
from clsweep.data.sources.files import File
from clsweep.data.sources.notes import Notes
from clsweep.data.sources.published import read_regrouped

_TEST_SHARE = 0.2


def read_imagenet_a(files: Sequence[File], settings: ImageNetA, notes: Notes) -> Collection:
    collection = read_regrouped([file for file in files if file.parts[-1] != "README.txt"], settings, notes)
    if collection.test is None:
        notes.summary = "A fifth of each class is the test set, which is no published split."
        notes.append(
            f"{notes.summary} To compare with papers, name LAMDA-PILOT's train and test folders as the source."
        )
    return replace(collection, test_share=_TEST_SHARE)
