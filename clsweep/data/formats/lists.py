"""A user's images, as a text, CSV, JSON or YAML file lists and labels them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from clsweep.data.formats.columns import LABELS, SPLITS, label_column, labelled_samples, splits_in
from clsweep.data.formats.folders import are_named_like_splits
from clsweep.data.formats.paths import Locator
from clsweep.data.formats.splits import REST, Parts, Sample, by_split, dataset_of, role_of, shown_by_paths
from clsweep.data.io.files import File, parts_of
from clsweep.data.io.locations import single_file, source_files
from clsweep.data.io.tables import Place, Table, TableReader, decode, heading_of
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import Notes, account_for_missing, key_line, note_unlisted, some_of
from clsweep.data.own_settings import OwnList
from clsweep.data.raw import RawDataset
from clsweep.errors import InputError
from clsweep.store.files import redact
from clsweep.store.origins import MissingSource
from clsweep.store.stamps import IMAGE_SUFFIXES

_PATHS = ("path", "paths", "filepath", "filepaths", "imagepath", "imgpath", "file", "filename", "fname", "image", "img")
_IDS = ("imagename", "imageid", "id")
_UP_TO_EXTENSION = re.compile(rf"""'?([^"#].*?(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))'?(\s.*)?""", re.I)


def read_list(settings: OwnList, workspace: Workspace) -> RawDataset:
    notes, root = workspace.notes, settings.image_root().removeprefix("file://")
    if Path(settings.source or "").is_dir():
        raise InputError("It is a folder. Name the list file as the source, and the folder as dataset.root.")
    lists = [single_file(each, workspace) for each in (settings.source, settings.test_list) if each]
    try:
        files = source_files(root, workspace)
    except InputError as error:
        raise InputError(f"Its images are looked for in {redact(root)}, which dataset.root sets. {error}") from None
    locator = Locator(files, Path(root).absolute() if Path(root).is_dir() else None)
    samples = _samples(lists[0], settings, notes, locator.as_written)
    for file in lists[1:]:
        tested = _samples(file, replace(settings, split_column=None), notes, locator.as_written)
        if "test" in map(str.lower, by_split(samples)) or len(by_split(tested)) > 1:
            raise InputError("It has a test split of its own, or dataset.test_list has several. Remove those rows.")
        samples += (sample._replace(split="test") for sample in tested)
    if any(sample.domain for sample in samples) and (lacking := [each.place for each in samples if not each.domain]):
        raise InputError(f"There is no domain in {lacking[0]}. Add one, or set dataset.domain_column to none.")
    samples = [each for split, own in by_split(samples).items() for each in locator.locate(own, split, notes)]
    notes.depend_on(locator.inputs(), settings)
    train, test, order = labelled_samples(samples, settings, notes)
    _check_each_is_there_once(train + test, settings, notes)
    listed = {sample.image.parts for sample in samples if isinstance(sample.image, File)}
    note_unlisted([file for file in files if file.is_image and file.parts not in listed], notes)
    beside = [file.place for file in files if file.suffix == lists[0].suffix and role_of(file.parts[-1]) == "test"]
    if beside and not test and settings.test_split == "auto":
        notes.append(f"The test set is cut from the list. To test on {some_of(beside)}, set dataset.test_list.")
    train, test = ([each for each in own if isinstance(each.image, File)] for own in (train, test))
    return dataset_of(train, test, order, test_share=settings.test_share)


def open_list(file: File, settings: OwnList, notes: Notes, find: Callable[[str], object]) -> tuple[Table, list[str]]:
    """Its table, and its paths. `find` gives the image at a path, if there is one."""
    keys = (settings.path_column, settings.label_column, settings.split_column, settings.domain_column)
    named = {heading_of(key) for key in keys if isinstance(key, str) and not key.isdecimal() and key != "none"}
    headings = {*_PATHS, *_IDS, *SPLITS, "domain", *chain(*LABELS), *named}
    reader = TableReader(file.place, headings, _names_an_image, partial(_with_quoted_paths, find=find))
    table = reader.read(decode(file.read(), file.place, settings.encoding, notes), notes)
    # pandas may have saved the paths as its index.
    likely = [name for name, cells in table.columns.items() if 2 * sum(map(_names_an_image, cells)) >= len(cells)]
    usual = ([name for name in table.unused(each) if name in likely or not likely] for each in (_PATHS, _IDS))
    return table, table[table.choose("path_column", settings.path_column, *usual, likely, is_needed=True)]


def _names_an_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _with_quoted_paths(text: str, find: Callable[[str], object]) -> str:
    """A path may hold spaces. It ends at its extension, and starts at the first word from which it leads to an image.

    What stands before it or after it is one label, unless it has equally many words in every line.
    """

    def divided(head: str, rest: str) -> tuple[list[str], str, list[str]]:
        starts = [word.start() for word in re.finditer(r"\S+", head)]
        label = None if rest else re.match(r"-?\d+\s+|[^/\\]*\s", head)
        start = next((at for at in starts if len(starts) == 1 or find(head[at:])), label.end() if label else 0)
        return head[:start].split(), head[start:], re.findall(r'"[^"]*"|\S+', rest)

    lines = text.split("\n")
    matched = ((at, _UP_TO_EXTENSION.fullmatch(line.strip())) for at, line in enumerate(lines))
    found = {at: divided(match[1], match[2] or "") for at, match in matched if match}
    are_columns = len({(len(before), len(after)) for before, _, after in found.values()}) == 1
    for at, (before, path, after) in found.items():
        before, after = (each if are_columns or not each else [" ".join(each)] for each in (before, after))
        lines[at] = " ".join('"{}"'.format(cell.replace('"', "")) for cell in (*before, path, *after))
    return "\n".join(lines)


def _samples(file: File, settings: OwnList, notes: Notes, find: Callable[[str], object]) -> list[Sample]:
    table, paths = open_list(file, settings, notes, find)
    labels, parts = table[label_column(table, settings.label_column)], list(map(parts_of, paths))
    domains = table[table.choose("domain_column", settings.domain_column, table.unused(["domain"]))]
    splits = splits_in(table, settings.split_column, notes)
    labels = labels or _unnamed_labels(table, parts, settings, notes)
    if not (splits or settings.split_column or settings.test_list):
        splits = shown_by_paths(parts, labels, settings, notes)
    table.note_unused("dataset.source", notes)
    labels = [" ".join(label.split()) for label in labels]  # a no-break space looks like any other
    return list(map(Sample, labels, splits or [REST] * len(paths), paths, domains or [""] * len(paths), table.places))


def _unnamed_labels(table: Table, paths: list[Parts], settings: OwnList, notes: Notes) -> list[str]:
    """The folders, if no column could be the labels; or by convention the second of two columns without a header."""
    splits = set(shown_by_paths(paths, [""] * len(paths), settings, Notes()))
    folders = ["".join(path[-3:-2] if splits.intersection(path[-2:-1]) else path[-2:-1]) for path in paths]
    unused, names = table.unused() if settings.label_column is None else [], set(folders)
    if len(unused) == 1 and not table.has_header:
        # Values that cut across every folder may as well be folds, and the folders the classes.
        counts = Counter(folder for folder, _ in set(zip(folders, table[unused[0]], strict=True)))
        if len(names) == 1 or 1 in counts.values():
            return table[table.choose("label_column", None, unused)]
    if unused or (settings.label_column is None and are_named_like_splits(names)):
        by_folder = [key_line("label_column", "none", f"the folders {some_of(names, 3)}")] * (len(names) > 1)
        raise table.ask("label_column", unused, *by_folder)
    if len(names) == 1:
        raise InputError(f"{table.file} gives no labels, and its paths have no class folders.")
    if settings.label_column is None:
        notes.append(f"{table.file} gives no labels, so the classes are the folders {some_of(names, 3)}.")
    return folders


def _check_each_is_there_once(samples: list[Sample], settings: OwnList, notes: Notes) -> None:
    found, first = [each for each in samples if isinstance(each.image, File)], dict[Parts, Place]()
    missing = [f"{some_of([each.image])} in {each.place}" for each in samples if isinstance(each.image, str)]
    advice = f"Set dataset.root if they are not in {redact(settings.image_root())}"
    if missing and all(each.image.obstacle for each in found):
        raise MissingSource(f"None of the listed images can be found, such as {missing[0]}.\n{advice}.")
    account_for_missing(missing, settings, notes, advice)
    for each in found:
        if (other := first.setdefault(each.image.parts, each.place)) is not each.place:
            raise InputError(f"{some_of([each.image.place])} is listed in {other} and in {each.place}. Remove one.")
