"""A hundred classes of ImageNet (Russakovsky et al., 2015), from all of ILSVRC 2012 or from a copy of the hundred."""

import re
from collections.abc import Sequence
from typing import Literal

from clsweep.data.benchmarks.image_index import Labelled
from clsweep.data.benchmarks.published import (
    Photographs,
    check_no_split_is_named,
    fields_of,
    matlab_rows,
    named,
    read_regrouped,
    required,
)
from clsweep.data.io.files import File
from clsweep.data.io.locations import files_inside
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import note_unclassed
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError
from clsweep.settings import setting

_ALL, _KEPT = 1000, 100
_WNID = re.compile(r"n\d{8}")
_VALIDATION_IMAGE = re.compile(r"ILSVRC2012_val_\d{8}\.\w+")


class ImageNet100(Photographs):
    """ImageNet-100: 100 ImageNet classes of about 1,300 training and 50 test images. Needs a source.

    `source` may be the two ILSVRC 2012 tars with the devkit, Kaggle's layout, split folders or Parquet. It is tested on
    the validation set. `subset: seed_1993` takes the classes of PyCIL and FOSTER, and `first` those of PODNet and DER.
    The two share only 9.
    """

    subset: Literal["auto", "seed_1993", "first"] = setting(
        "auto", "which 100 of ImageNet's 1,000 classes; auto is seed_1993, or all that a smaller source has"
    )

    archives = ("ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar", "ILSVRC2012_devkit_t12.tar.gz")
    usual_size = (100, 1300, 50)

    def read_files(self, files: Sequence[File], workspace: Workspace) -> RawDataset:
        packed = {name: file for file in files if file.suffix == ".tar" and _WNID.fullmatch(name := _stem(file))}
        validation = [file for file in files if file.is_image and _VALIDATION_IMAGE.fullmatch(file.parts[-1])]
        if packed or len({image.parts[:-1] for image in validation}) == 1:
            check_no_split_is_named(self)
            return _read_official(files, packed, validation, self, workspace)
        whole = read_regrouped(files, self, workspace.notes)
        present = set(whole.train.classes)
        # A Parquet file lists its classes in the order of their ids, whatever it calls them.
        order = [name for name in whole.order if name in present] or sorted(present)
        kept = _subset(order, self)
        if len(kept) < len(order) and not whole.order and not all(map(_WNID.fullmatch, order)):
            raise InputError("A subset is chosen by WordNet ids, so the class folders need names such as n01440764.")

        def among_kept(rows: Rows) -> Rows:
            return rows.where([name in kept for name in rows.classes]) if len(kept) < len(order) else rows

        return RawDataset(among_kept(whole.train), whole.test and among_kept(whole.test), whole.order)


def _subset(classes: Sequence[str], settings: ImageNet100) -> set[str]:
    """`classes` are in the order of their WordNet ids."""
    import numpy as np

    if len(classes) == _ALL:
        order = np.arange(_ALL) if settings.subset == "first" else np.random.RandomState(1993).permutation(_ALL)
        return {classes[rank] for rank in order[:_KEPT]}
    if settings.subset != "auto" or len(classes) > _KEPT:
        raise InputError(
            f"It has {len(classes):,} classes, and a subset is taken from all {_ALL:,}. Give the whole of ImageNet, or"
            f" a copy of just {_KEPT} classes and no dataset.subset."
        )
    return set(classes)


def _read_official(
    files: Sequence[File], packed: dict[str, File], validation: list[File], settings: ImageNet100, workspace: Workspace
) -> RawDataset:
    """The training images lie in a tar or a folder for each class, and the validation images may lie together."""
    held, folders = {image.parts for image in validation}, dict[str, list[File]]()
    for file in files:
        if file.is_image and file.parts not in held and (name := _class_folder(file)):
            folders.setdefault(name, []).append(file)
    kept = _subset(sorted(folders.keys() | packed.keys()), settings)
    test = _labelled_validation(files, validation, kept)
    train = [
        (name, image)
        for name in sorted(kept)
        for image in folders.get(name) or files_inside(packed[name], workspace)
        if image.is_image
    ]
    secret = [file for file in files if file.parts[-1].startswith("ILSVRC2012_test_")]  # never labelled in public
    note_unclassed(
        files, [*validation, *secret, *(each for images in folders.values() for each in images)], workspace.notes
    )
    workspace.notes.summary = "The test set is ImageNet's validation set."
    return RawDataset(Rows.of(train), Rows.of(test))


def _labelled_validation(files: Sequence[File], images: list[File], kept: set[str]) -> Labelled:
    # An unpacked copy may lie beside the tar. The one in a class folder is taken.
    images = list({_stem(each): each for each in sorted(images, key=lambda each: bool(_class_folder(each)))}.values())
    listed = {} if all(map(_class_folder, images)) else _validation_classes(files)
    rows = [(_class_folder(image) or listed.get(_stem(image), ""), image) for image in images]
    if unlabelled := [image for name, image in rows if not name]:
        raise InputError(f"Its list of validation labels gives no class for {unlabelled[0].place}.")
    return sorted((row for row in rows if row[0] in kept), key=lambda row: (row[0], row[1].parts[-1]))


def _validation_classes(files: Sequence[File]) -> dict[str, str]:
    """By the image's name, from Kaggle's table or from the official development kit."""
    if table := named(files, "LOC_val_solution.csv"):
        return {row[0]: row[1] for row in fields_of(table, r"(\w+),(\w+).*", "an image's name and its class")}
    purpose = "labels the validation images. Put ILSVRC2012_devkit_t12.tar.gz or LOC_val_solution.csv in the source"
    truth = required(files, "ILSVRC2012_validation_ground_truth.txt", purpose)
    wnid_of = dict(matlab_rows(required(files, "meta.mat", purpose), "synsets", "ILSVRC2012_ID", "WNID"))
    labels = fields_of(truth, r"(\d+)", "a number")
    return {f"ILSVRC2012_val_{number:08}": wnid_of.get(int(row[0]), "") for number, row in enumerate(labels, 1)}


def _class_folder(file: File) -> str | None:
    return file.parts[-2] if len(file.parts) > 1 and _WNID.fullmatch(file.parts[-2]) else None


def _stem(file: File) -> str:
    return file.parts[-1].partition(".")[0]
