"""Tiny-ImageNet (Le and Yang, 2015): the official layout, class folders or Parquet files. `val` is the test set."""

from collections.abc import Sequence

from clsweep.data.sources.collection import Collection, Rows
from clsweep.data.sources.files import File
from clsweep.data.sources.folders import Folder, Labelled, read_folders
from clsweep.data.sources.parquet import parquet_files, read_parquet
from clsweep.errors import InputError


def read_tiny_imagenet(files: Sequence[File]) -> Collection:
    wnids = _named(files, "wnids.txt")
    order = wnids.lines() if wnids else []
    if wnids:  # the source may be a folder of several data sets
        root = wnids.parts[:-1]
        files = [file for file in files if file.parts[: len(root)] == root]
    if parquet_files(files):
        collection = read_parquet(files)
        return Collection(collection.train, collection.test, order or collection.order)
    top = Folder.of(files)
    train, val, annotations = top.child("train"), top.child("val"), _named(files, "val_annotations.txt")
    if train is None or val is None:
        return read_folders(files, order)
    # Scripts that regroup `val` may leave the annotations behind, or put the class folders inside `val/images`.
    test = _annotated(val, annotations) if annotations else (val.child("images") or val).labelled()
    if not test:
        raise InputError("It lacks val/val_annotations.txt, which labels the images in val/images.")
    return Collection(Rows.of(train.labelled()), Rows.of(test), order)


def _named(files: Sequence[File], name: str) -> File | None:
    return next((file for file in files if file.parts[-1] == name), None)


def _annotated(val: Folder, annotations: File) -> Labelled:
    """Ordered as class folders would be, so that regrouping does not change the fingerprint."""
    images = {image.parts[-1]: image for image in val.all_images()}
    labelled = []
    for line in annotations.lines():
        name, *fields = line.split()
        if not fields:
            raise InputError(f"The line '{line}' of {annotations.place} gives no class.")
        if name not in images:
            raise InputError(f"{annotations.place} lists {name}, which is missing or was listed before.")
        labelled.append((fields[0], images.pop(name)))
    if images:
        raise InputError(f"{annotations.place} gives no class for {next(iter(images.values())).place}.")
    return sorted(labelled, key=lambda row: (row[0], row[1].parts[-1]))
