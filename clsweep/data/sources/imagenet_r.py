"""ImageNet-R (Hendrycks et al., 2021), which has no official split."""

import re
from collections.abc import Sequence

from clsweep.data.settings import ImageNetR
from clsweep.data.sources.collection import Collection, Rows
from clsweep.data.sources.files import File, parts_of
from clsweep.data.sources.folders import Labelled, labelled_splits
from clsweep.data.sources.notes import Notes, some_files
from clsweep.errors import InputError


def read_imagenet_r(files: Sequence[File], lists: Sequence[File], settings: ImageNetR, notes: Notes) -> Collection:
    split, (train, test) = settings.split, labelled_splits(files, settings, notes)
    # The order of the official archive, however the images have been divided since.
    pooled = sorted(train + (test or []), key=lambda row: (row[0], row[1].parts[-1]))
    if lists:
        train, test = _listed_split(pooled, lists)
        notes.summary = "The splits are those of the lists."
        listed = {image.parts for _, image in (*train, *test)}
        if unlisted := [image for _, image in pooled if image.parts not in listed]:
            notes.append(f"Left out: the images in neither list: {some_files(unlisted)}. List them to use them.")
    elif split == "si_blurry" or (split == "auto" and test is None):
        train, test = _si_blurry_split(pooled)
        notes.summary = "The images are split as Si-Blurry splits them."
        return Collection(Rows.of(train), Rows.of(test), is_test_drawn=split == "auto")
    elif test is None:
        raise InputError("dataset.split is folders, but it has no train and test folders.")
    return Collection(Rows.of(train), Rows.of(test))


def _si_blurry_split(pooled: Labelled) -> tuple[Labelled, Labelled]:
    import torch  # slow to import, but the split is defined by its generator

    order = torch.randperm(len(pooled), generator=torch.Generator().manual_seed(0)).tolist()
    shuffled = [pooled[row] for row in order]
    cut = len(pooled) * 4 // 5
    return shuffled[:cut], shuffled[cut:]


def _listed_split(pooled: Labelled, lists: Sequence[File]) -> list[Labelled]:
    """Lists come with their author's own folders in front, so only a path's class and file name count."""
    rows = {(name, image.parts[-1]): (name, image) for name, image in pooled}
    listed_in: dict[tuple[str, ...], str] = {}
    splits: list[Labelled] = []
    for listing in lists:
        splits.append([])
        for line in listing.lines():
            path = re.sub(r"[\s,]+\d+$", "", line)  # a label may follow
            key = parts_of(path)[-2:]
            if key not in rows:
                raise InputError(f"{listing.place} lists {path}, which is not among its images.")
            if key in listed_in:
                raise InputError(f"{listing.place} lists {path}, which {listed_in[key]} has listed already.")
            listed_in[key] = listing.place
            splits[-1].append(rows[key])
    return splits
