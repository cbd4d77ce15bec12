"""ImageNet-R (Hendrycks et al., 2021), which has no official split."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, cast

from clsweep.data.base_settings import Download, FromFiles
from clsweep.data.benchmarks.image_index import Labelled
from clsweep.data.formats.folders import read_folders
from clsweep.data.formats.lists import open_list
from clsweep.data.io.files import File, parts_of
from clsweep.data.io.locations import files_of, single_file
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import Notes, some_files
from clsweep.data.own_settings import OwnList
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError, SettingError
from clsweep.settings import setting
from clsweep.store.origins import SourcePart
from clsweep.store.stamps import first_stamp


class ImageNetR(FromFiles):
    """ImageNet-R: 30,000 renditions of 200 ImageNet classes, stored at 256 pixels a side.

    `source` may be the tar, or split folders. It has no official split. The lists may be CODA-Prompt's YAML files.
    Si-Blurry's test set is the last 20% of `torch.randperm`, seeded with 0, over the sorted files. Only `split:
    si_blurry` is exactly that, since `auto` keeps an image's copies on one side.
    """

    split: Literal["auto", "si_blurry", "folders", "lists"] = setting(
        "auto", "which images are the test set; auto takes the lists, or else the source's folders, or else si_blurry"
    )
    train_list: str | None = setting(None, "a list of the training images' paths: text, CSV, JSON or YAML", path=True)
    test_list: str | None = setting(None, "a list of the test images' paths", path=True)

    download = Download(
        "https://people.eecs.berkeley.edu/~hendrycks/imagenet-r.tar", "a61312130a589d0ca1a8fca1f2bd3337"
    )
    usual_size = (200, 120, 30)
    view = 224 / 256

    def stored_side(self) -> int:
        return 256

    def check(self) -> None:
        super().check()
        lists = {"dataset.train_list": self.train_list, "dataset.test_list": self.test_list}
        uses_lists = self.split == "lists" or (self.split == "auto" and any(lists.values()))
        for key, path in lists.items():
            if uses_lists and not path:
                raise SettingError(key, "a split by lists needs both train_list and test_list.")
            if path and not uses_lists:
                raise SettingError(key, f"the split {self.split} reads no list. Set dataset.split to lists.")
        if self.split == "folders" and self.source is None:
            raise SettingError("dataset.source", "the split folders needs a source with train and test folders.")

    def origin(self) -> dict[str, Any]:
        # Stored pointers are filed under these stamps. `_parts` knows a list that was only moved or touched.
        return super().origin() | {key: [path, first_stamp(path)] for key, path in self._lists().items()}

    def _parts(self) -> dict[str, SourcePart]:
        return super()._parts() | {key: SourcePart(path, form="text") for key, path in self._lists().items()}

    def _lists(self) -> dict[str, str]:
        return {key: path for key, path in self._places().items() if key != "source"}

    def read_source(self, workspace: Workspace) -> RawDataset:
        # First, so that a wrong path does not wait for a download.
        lists = [single_file(path, workspace) for path in self._lists().values()]
        files, notes = files_of(self, workspace), workspace.notes
        split, found = self.split, read_folders(files, self, notes)
        train, test = _labelled(found.train), _labelled(found.test) if found.test else None
        # The order of the official archive, however the images have been divided since.
        pooled = sorted(train + (test or []), key=lambda row: (row[0], row[1].parts[-1]))
        if lists:
            train, test = _listed_split(pooled, lists, notes)
            notes.summary = "The splits are those of the lists."
            listed = {image.parts for _, image in (*train, *test)}
            if unlisted := [image for _, image in pooled if image.parts not in listed]:
                notes.append(f"Left out: the images in neither list: {some_files(unlisted)}. List them to use them.")
        elif split == "si_blurry" or (split == "auto" and test is None):
            train, test = _si_blurry_split(pooled)
            notes.summary = "The images are split as Si-Blurry splits them."
            return RawDataset(Rows.of(train), Rows.of(test), is_test_drawn=split == "auto")
        elif test is None:
            raise InputError("dataset.split is folders, but it has no train and test folders.")
        return RawDataset(Rows.of(train), Rows.of(test))


def _labelled(rows: Rows) -> Labelled:
    return list(zip(rows.classes, cast(Iterator[File], rows.pictures()), strict=True))


def _si_blurry_split(pooled: Labelled) -> tuple[Labelled, Labelled]:
    import torch  # slow to import, but the split is defined by its generator

    order = torch.randperm(len(pooled), generator=torch.Generator().manual_seed(0)).tolist()
    shuffled = [pooled[row] for row in order]
    cut = len(pooled) * 4 // 5
    return shuffled[:cut], shuffled[cut:]


def _listed_split(pooled: Labelled, lists: Sequence[File], notes: Notes) -> list[Labelled]:
    """Lists come with their author's own folders in front, so only a path's class and file name count."""
    rows = {(name, image.parts[-1]): (name, image) for name, image in pooled}
    listed_in: dict[tuple[str, ...], str] = {}
    splits: list[Labelled] = []
    for listing in lists:
        splits.append([])
        for path in open_list(listing, OwnList(name="list"), notes, lambda _: None)[1]:
            key = parts_of(path)[-2:]
            if key not in rows:
                raise InputError(f"{listing.place} lists {path}, which is not among its images.")
            if key in listed_in:
                raise InputError(f"{listing.place} lists {path}, which {listed_in[key]} has listed already.")
            listed_in[key] = listing.place
            splits[-1].append(rows[key])
    return splits
