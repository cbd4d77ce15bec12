"""A folder of images for each class, with or without folders of splits above or below them."""

from collections.abc import Iterable, Sequence

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.layouts import Classes, check_no_splits_among, find_splits
from clsweep.data.formats.split_names import holds_a_pair, is_plain, says_unlabelled
from clsweep.data.formats.splits import REST, choose_splits
from clsweep.data.formats.tree import Folder
from clsweep.data.io.files import File
from clsweep.data.notes import (
    ARCHIVE_SUFFIXES,
    Notes,
    check_no_packed_test_set,
    note_strays,
    printable,
    reachable,
    some_files,
    some_of,
)
from clsweep.data.own_settings import OwnFolder
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError, counted

Labelled = list[tuple[str, File]]


def read_folders(files: Sequence[File], settings: FromFiles, notes: Notes, order: Sequence[str] = ()) -> RawDataset:
    train, test = labelled_splits(files, settings, notes)
    return RawDataset(Rows.of(train), None if test is None else Rows.of(test), order)


def labelled_splits(files: Sequence[File], settings: FromFiles, notes: Notes) -> tuple[Labelled, Labelled | None]:
    """The training images, and the test images if there are any."""
    files = reachable(files, settings, notes)
    note_strays((file for file in files if not file.is_image), "an image", notes)
    root, layout = Folder.of(files), settings.layout if isinstance(settings, OwnFolder) else "auto"
    if not root.folders:
        raise InputError(f"It holds no images in class folders.{_hint(files)}")
    splits = find_splits(root, layout, settings)
    train, test = choose_splits(splits, lambda name: bool(splits[name]), settings, notes)
    unused = splits.keys() - {*train, *test}
    named = [folder for name in unused for folder in splits[name].values()]
    named += [folder for name in unused if not splits[name] and (folder := root.unwrapped().folders.get(name))]
    chosen = [splits[name] for name in (*train, *test)]
    named += (folder for classes in chosen for folder in classes.values())
    note_unclassed(files, (image for folder in named for image in folder.all_images()), notes)
    if layout == "auto":
        leave_out_unlabelled(chosen, notes)
        for classes in chosen:
            check_no_splits_among(classes)
        _note_subfolders(chosen, notes)
        _note_classes_like_splits(splits.get(REST, {}) if len(splits) == 1 else {}, notes)
    rows = [[row for name in names for row in labelled(splits[name])] for names in (train, test)]
    if not test:
        check_no_packed_test_set(files, settings)
        _note_splits_in_names(rows[0], notes)
    return rows[0], rows[1] if test else None


def labelled(classes: Classes) -> Labelled:
    return [(name, image) for name, folder in classes.items() for image in folder.all_images()]


def note_unclassed(files: Iterable[File], accounted_for: Iterable[File], notes: Notes) -> None:
    known = {file.parts for file in accounted_for}
    if loose := [file for file in files if file.is_image and file.parts not in known]:
        notes.append(
            f"Left out: {counted(len(loose), 'image')} in no class or in no split: {some_files(loose)}."
            " Move an image into the folder of its class and split to use it."
        )


def leave_out_unlabelled(splits: list[Classes], notes: Notes) -> None:
    found = [(name, classes.pop(name)) for classes in splits for name in list(classes) if says_unlabelled(name)]
    if found:
        images = counted(sum(len(folder.all_images()) for _, folder in found), "image")
        notes.append(
            f"Left out: {images} in {some_of({name for name, _ in found})}, for lack of labels."
            " To make that a class, rename it or set dataset.layout."
        )


def _note_subfolders(splits: list[Classes], notes: Notes) -> None:
    """They may be the classes that were meant, below splits with names of the user's own."""
    levels = [(name, folder.unwrapped()) for classes in splits for name, folder in classes.items()]
    pooled = {
        f"{name}/{sub}"
        for name, at in levels
        for sub in at.folders
        if is_plain(sub) or len(at.folders) + bool(at.images) > 1
    }
    if pooled:
        notes.append(
            f"The subfolders {some_of(pooled)} count as the class that they lie in. If that is meant, set"
            " dataset.layout. If either level is the splits, set dataset.train_split and dataset.test_split."
        )


def _note_classes_like_splits(classes: Classes, notes: Notes) -> None:
    if names := list(filter(is_plain, classes)):
        notes.append(
            f"{some_of(names)} is read as a class. If that is meant, set dataset.layout to class. If it is a split,"
            " give it a folder for each class."
        )


def _note_splits_in_names(rows: Labelled, notes: Notes) -> None:
    if holds_a_pair({image.parts[-1].rpartition(".")[0].strip("0123456789") for _, image in rows}):
        notes.append(
            "Its images have the names of splits in their own names, but the test set is cut from all of them."
            " To keep those splits, move each into a folder of its name."
        )


def _hint(files: Sequence[File]) -> str:
    for file in files:
        if file.is_parquet:
            return " For Parquet files, set dataset.name to parquet."
        if file.suffix in ARCHIVE_SUFFIXES:
            return f" To read the archive {printable(file.place)}, name it as the source."
    return ""
