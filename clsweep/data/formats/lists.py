"""A user's images, as a list file or a CSV file names and labels them."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from clsweep.data.benchmarks.image_index import account_for_missing, note_unlisted
from clsweep.data.formats.columns import Label
from clsweep.data.formats.entries import Entry, read_entries
from clsweep.data.formats.labels import is_a_scale
from clsweep.data.formats.paths import Locator
from clsweep.data.formats.split_names import role_of
from clsweep.data.formats.splits import choose_splits
from clsweep.data.io.files import File, parts_of
from clsweep.data.io.locations import single_file, source_files
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import Notes, some_of
from clsweep.data.own_settings import OwnList
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError, counted
from clsweep.store.files import redact
from clsweep.store.origins import Absent

#: Among numbers these stand for a gap. Among names they may be classes.
_GAPS = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?")
#: pandas writes 3 as 3.0 once a column has a gap, and NumPy as 3.000e+00.
_NUMBER = re.compile(r"[-+]?\d+(\.\d*|,\d\d?)?([eE][-+]\d\d?)?")


def read_list(settings: OwnList, workspace: Workspace) -> RawDataset:
    notes, splits = workspace.notes, dict[str, list[Entry]]()
    entries = _all_entries(settings, workspace)
    class_of, order = _classes(entries, settings, notes)
    for entry in entries:
        splits.setdefault(entry.split, []).append(entry)
    chosen = choose_splits(splits, lambda name: any(each.label in class_of for each in splits[name]), settings, notes)
    train, test = ([entry for name in names for entry in splits[name]] for names in chosen)
    if unlabelled := [entry for entry in (*train, *test) if entry.label not in class_of]:
        notes.append(
            f"Left out: {counted(len(unlabelled), 'unlabelled row')}, such as {unlabelled[0].place}, whose label is"
            f" {some_of([unlabelled[0].label])}. Label them to use them, or see dataset.negative_labels."
        )
    files, locator = _images(settings, workspace)
    image_of: dict[Entry, File | None] = {}
    for name, listed in splits.items():
        found = locator.locate([entry.path for entry in listed], "train" if name in chosen[0] else "held out")
        image_of |= zip(listed, found, strict=True)
    notes.depend_on(locator.inputs(), settings)
    _check_each_is_there_once(
        {each: image_of[each] for each in (*train, *test) if each.label in class_of}, settings, notes
    )
    listed_parts = {image.parts for image in image_of.values() if image}
    note_unlisted([file for file in files if file.is_image and file.parts not in listed_parts], notes)
    if not test and settings.test_split == "auto":
        _note_test_lists(files, settings, notes)

    def rows(split: list[Entry]) -> Rows:
        kept = [(entry, image) for entry in split if entry.label in class_of and (image := image_of[entry])]
        domains = [entry.domain for entry, _ in kept if entry.domain is not None]
        return Rows.of([(class_of[entry.label], image) for entry, image in kept], domains)

    return RawDataset(rows(train), rows(test) if test else None, order, settings.test_share)


def _all_entries(settings: OwnList, workspace: Workspace) -> list[Entry]:
    assert settings.source is not None, "`check` asks for it"
    if Path(settings.source).is_dir():
        raise InputError("It is a folder. Name the list file as the source, and the folder as dataset.root.")
    entries = read_entries(_list_file(settings.source, workspace), settings, workspace.notes)
    if settings.test_list is None:
        return entries
    if any(entry.split == "test" for entry in entries):
        raise InputError("It has a test split of its own. Remove dataset.test_list, or those rows.")
    tested = read_entries(_list_file(settings.test_list, workspace), settings, workspace.notes, has_splits=False)
    if len(splits := {entry.split for entry in tested}) > 1:
        raise InputError(f"dataset.test_list has the splits {some_of(splits)}. List only test images in it.")
    if (entries[0].domain is None) != (tested[0].domain is None):
        raise InputError("Only one of its two lists has domains. Add them to the other, or set domain_column to none.")
    return entries + [entry._replace(split="test") for entry in tested]


def _list_file(location: str, workspace: Workspace) -> File:
    return replace(single_file(location, workspace), parts=parts_of(redact(location))[-1:])


def _images(settings: OwnList, workspace: Workspace) -> tuple[list[File], Locator]:
    root = settings.image_root().removeprefix("file://")
    try:
        files = source_files(root, workspace)
    except InputError as error:
        raise InputError(f"Its images are looked for in {redact(root)}, which dataset.root sets. {error}") from None
    return files, Locator(files, Path(root).absolute() if Path(root).is_dir() else None, workspace.notes)


def _classes(entries: Sequence[Entry], settings: OwnList, notes: Notes) -> tuple[dict[str, str], list[str]]:
    """The class of each label that is one, and the order of the classes if they are numbers."""
    labels = {entry.label for entry in entries}
    numbers = {label for label in labels if label.lower() not in _GAPS}
    if not all(map(_NUMBER.fullmatch, numbers)):
        return {label: label for label in labels if label and (label != "-1" or settings.negative_labels)}, []
    values = {label: Fraction(label.replace(",", ".")) for label in numbers}
    whole = {label: int(value) for label, value in values.items() if value.denominator == 1}
    if odd := next((each for each in entries if each.label in numbers and each.label not in whole), None):
        raise InputError(
            f"The label in {odd.place} is {odd.label}, but a class is a whole number or a name. Set"
            " dataset.label_column to another column."
        )
    if not settings.negative_labels and is_a_scale(set[Label](whole.values())) and min(whole.values(), default=0) < 0:
        notes.append("Its negative labels count as classes. Set dataset.negative_labels to true to confirm that.")
    elif not settings.negative_labels:
        whole = {label: number for label, number in whole.items() if number >= 0}
    return {label: str(number) for label, number in whole.items()}, list(map(str, sorted(set(whole.values()))))


def _check_each_is_there_once(image_of: dict[Entry, File | None], settings: OwnList, notes: Notes) -> None:
    missing = [f"{some_of([entry.path])} in {entry.place}" for entry, image in image_of.items() if image is None]
    advice = f"Set dataset.root if they are not in {redact(settings.image_root())}"
    if missing and not any(image and not image.obstacle for image in image_of.values()):
        raise Absent(f"None of the listed images can be found, such as {missing[0]}.\n{advice}.")
    account_for_missing(missing, settings, notes, advice)
    first: dict[tuple[str, ...], Entry] = {}
    for entry, image in image_of.items():
        if image and (earlier := first.setdefault(image.parts, entry)) is not entry:
            raise InputError(f"{some_of([image.place])} is listed in {earlier.place} and in {entry.place}. Remove one.")


def _note_test_lists(files: Sequence[File], settings: OwnList, notes: Notes) -> None:
    suffix = posixpath.splitext(redact(settings.source or ""))[1].lower()
    if found := [file.place for file in files if file.suffix == suffix and role_of(file.parts[-1]) == "held out"]:
        notes.append(f"The test set is cut from the list. To test on {some_of(found)}, set dataset.test_list.")
