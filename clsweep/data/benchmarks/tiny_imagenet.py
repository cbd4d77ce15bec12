"""Tiny-ImageNet (Le and Yang, 2015): the official layout, class folders or Parquet files. `val` is the test set."""

from collections.abc import Sequence
from dataclasses import replace

from clsweep.data.base_settings import Download, FromFiles
from clsweep.data.benchmarks.image_index import Labelled
from clsweep.data.benchmarks.published import read_regrouped
from clsweep.data.formats.folders import read_folders
from clsweep.data.formats.splits import given_names
from clsweep.data.io.files import File
from clsweep.data.io.locations import files_of
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import note_strays, note_unclassed, reachable
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError

_OFFICIAL_TEXTS = ("wnids.txt", "words.txt", "val_annotations.txt", "_boxes.txt")


class TinyImageNet(FromFiles):
    """Tiny-ImageNet: 200 classes of 500 training and 50 test images, 64 pixels a side.

    `source` may be the zip, also with `val/` regrouped by class, or Parquet. It is tested on `val`. Its classes are
    numbered by `wnids.txt`, as in Si-Blurry, so put that in the top folder.
    """

    download = Download("http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de")
    usual_size = (200, 500, 50)
    statistics = ((0.4802, 0.4481, 0.3975), (0.2302, 0.2265, 0.2262))

    def stored_side(self) -> int:
        return 64

    def read_source(self, workspace: Workspace) -> RawDataset:
        files, notes = files_of(self, workspace), workspace.notes
        wnids = _named(files, "wnids.txt")
        order = wnids.lines() if wnids else []
        root = wnids.parts[:-1] if wnids else ()  # the source may be a folder of several data sets
        files = [file for file in files if file.parts[: len(root)] == root]
        annotations = _named(files, "val_annotations.txt")
        files = [file for file in files if not file.parts[-1].endswith(_OFFICIAL_TEXTS)]
        if any(file.is_parquet for file in files):
            dataset = read_regrouped(files, self, notes)
            return replace(dataset, order=order or dataset.order)
        images = sorted((file for file in files if file.is_image), key=lambda image: image.parts[:-1])
        depth = min((at for image in images for at, name in enumerate(image.parts) if name.lower() == "val"), default=0)
        train, val = _below(images, depth, "train"), _below(images, depth, "val")
        if not (train and val) or len({image.parts[:depth] for image in train + val}) > 1 or given_names(self):
            return read_folders(files, self, notes, order)
        note_strays((file for file in reachable(files, self, notes) if not file.is_image), "an image", notes)
        # Scripts that regroup `val` may leave the annotations behind, or put the class folders inside `val/images`.
        regrouped = _in_classes(_below(val, depth + 1, "images"), depth + 2) or _in_classes(val, depth + 1)
        test = _annotated(val, annotations) if annotations else [row for row in regrouped if row[0].lower() != "images"]
        if not test:
            raise InputError("It lacks val/val_annotations.txt, which labels the images in val/images.")
        secret = _below(_below(images, depth, "test"), depth + 1, "images")  # its labels were never published
        trained = _in_classes(train, depth + 1)
        note_unclassed(files, [*(image for _, image in trained + test), *secret], notes)
        return RawDataset(Rows.of(trained), Rows.of(test), order)


def _below(images: list[File], depth: int, folder: str) -> list[File]:
    return [image for image in images if image.parts[depth + 1 :] and image.parts[depth].lower() == folder]


def _in_classes(images: list[File], depth: int) -> Labelled:
    return [(image.parts[depth], image) for image in images if image.parts[depth + 1 :]]


def _named(files: Sequence[File], name: str) -> File | None:
    return next((file for file in files if file.parts[-1] == name), None)


def _annotated(val: list[File], annotations: File) -> Labelled:
    """Ordered as class folders would be, so that regrouping does not change the fingerprint."""
    images = {image.parts[-1]: image for image in val}
    rows = []
    for line in annotations.lines():
        name, *fields = line.split()
        if not fields:
            raise InputError(f"The line '{line}' of {annotations.place} gives no class.")
        if name not in images:
            raise InputError(f"{annotations.place} lists {name}, which is missing or was listed before.")
        rows.append((fields[0], images.pop(name)))
    if images:
        raise InputError(f"{annotations.place} gives no class for {next(iter(images.values())).place}.")
    return sorted(rows, key=lambda row: (row[0], row[1].parts[-1]))
