"""A user's images, as a text, CSV, JSON or YAML file lists and labels them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from clsweep.data.formats.columns import LABELS, SPLITS, Columns, Sample, labelled_samples, note_unused
from clsweep.data.formats.paths import Locator, names_an_image
from clsweep.data.formats.splits import REST, role_of, splits_in_paths
from clsweep.data.io.files import File, parts_of
from clsweep.data.io.locations import single_file, source_files
from clsweep.data.io.tables import heading_of, read_table
from clsweep.data.io.workspace import Workspace
from clsweep.data.notes import Notes, account_for_missing, key_line, note_unlisted, some_of
from clsweep.data.own_settings import OwnList
from clsweep.data.raw import RawDataset, Rows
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
    locator = Locator(files, Path(root).absolute() if Path(root).is_dir() else None, notes)
    opened = [open_list(file, settings, notes, locator.as_written) for file in lists]
    samples = _samples(*opened[0], settings, notes)
    if settings.test_list:
        samples += _test_samples(_samples(*opened[1], replace(settings, split_column=None), notes), samples)
    note_unused((name for columns, _ in opened for name in columns.unused), notes)
    train, test, order = labelled_samples(samples, settings, notes, are_numbers=None)

    images: dict[tuple[str, str], File | None] = {}
    for split in dict.fromkeys(sample.split for sample in samples):
        paths = [sample.path for sample in samples if sample.split == split]
        found = locator.locate(paths, "train" if train and split == train[0].split else role_of(split) or "test")
        images |= zip(((split, path) for path in paths), found, strict=True)
    notes.depend_on(locator.inputs(), settings)
    _check_each_is_there_once([(each, images[each.split, each.path]) for each in train + test], settings, notes)
    listed_parts = {image.parts for image in images.values() if image}
    note_unlisted([file for file in files if file.is_image and file.parts not in listed_parts], notes)
    beside = [file.place for file in files if file.suffix == lists[0].suffix and role_of(file.parts[-1]) == "test"]
    if beside and not test and settings.test_split == "auto":
        notes.append(f"The test set is cut from the list. To test on {some_of(beside)}, set dataset.test_list.")

    def rows(samples: list[Sample]) -> Rows:
        kept = [(each, image) for each in samples if (image := images[each.split, each.path])]
        return Rows.of([(each.label, image) for each, image in kept], [each.domain for each, _ in kept if each.domain])

    return RawDataset(rows(train), rows(test) if test else None, order, settings.test_share)


def open_list(
    file: File, settings: OwnList, notes: Notes, find: Callable[[str], object] = lambda _: None
) -> tuple[Columns, list[str]]:
    """Its other columns, and its paths. `find` gives the image at a path, if there is one."""
    keys = (settings.path_column, settings.label_column, settings.split_column, settings.domain_column)
    headings = {*_PATHS, *_IDS, *SPLITS, "domain", *(heading for each in LABELS for heading in each)}
    headings |= {heading_of(key) for key in keys if isinstance(key, str) and not key.isdecimal() and key != "none"}
    quote = partial(_with_quoted_paths, find=find)
    table = read_table(
        file.read(), file.place, headings, is_value=names_an_image, encoding=settings.encoding, quote=quote
    )
    if table.titles:
        notes.append(f"Left out: {some_of(table.titles, 3)}, above the rows of {file.place}. It can be removed.")
    if table.encoding == "cp1252" and not settings.encoding:
        notes.append(f"{file.place} is read as cp1252. If the classes' names look wrong, set dataset.encoding.")
    columns = Columns(table)
    # pandas may have saved the paths as its index.
    likely = [name for name, cells in table.columns.items() if 2 * sum(map(names_an_image, cells)) >= len(cells)]
    name = columns.named("path", settings.path_column) or (likely[0] if len(likely) == 1 else None)
    if not (name := name or columns.called("path", _PATHS, _IDS, among=likely or None)):
        raise columns.ask("path", likely or list(table.columns))
    return columns, columns.take(name)


def _with_quoted_paths(text: str, find: Callable[[str], object]) -> str:
    """A path may hold spaces. It ends at its extension, and starts at the first word from which it leads to an image.

    What stands before it or after it is one label, unless it has equally many words in every line.
    """

    def divided(head: str, rest: str) -> tuple[list[str], str, list[str]]:
        starts = [word.start() for word in re.finditer(r"\S+", head)]
        start = next((at for at in starts if len(starts) == 1 or find(head[at:])), None)
        if start is None:
            label = re.match(r"-?\d+\s+|[^/\\]*\s", head)
            start = label.end() if label and not rest else 0
        return head[:start].split(), head[start:], re.findall(r'"[^"]*"|\S+', rest)

    lines = text.split("\n")
    matched = ((at, _UP_TO_EXTENSION.fullmatch(line.strip())) for at, line in enumerate(lines))
    found = {at: divided(match[1], match[2] or "") for at, match in matched if match}
    are_columns = len({(len(before), len(after)) for before, _, after in found.values()}) == 1
    for at, (before, path, after) in found.items():
        before, after = (each if are_columns or not each else [" ".join(each)] for each in (before, after))
        lines[at] = " ".join('"{}"'.format(cell.replace('"', "")) for cell in (*before, path, *after))
    return "\n".join(lines)


def _samples(columns: Columns, paths: list[str], settings: OwnList, notes: Notes) -> list[Sample]:
    table, parts, key = columns.table, list(map(parts_of, paths)), settings.domain_column
    labels = columns.take(name) if (name := columns.label(settings.label_column)) else None
    name = columns.called("domain", ["domain"]) if key is None else columns.named("domain", key)
    domains = columns.take(name) if name and any(table.columns[name]) else [None] * len(paths)
    splits = columns.splits(settings.split_column, notes)
    if labels is None:
        shown = splits_in_paths(parts, [""] * len(parts), settings, Notes()) or [""] * len(parts)
        folders = [
            "".join(path[-3:-2] if path[-2:-1] == (split,) else path[-2:-1])
            for path, split in zip(parts, shown, strict=True)
        ]
        labels = _unnamed_labels(columns, folders, settings, notes)
    if not (splits or settings.split_column or settings.test_list):
        splits = splits_in_paths(parts, labels, settings, notes)
    samples = []
    for row, (path, label, domain) in enumerate(zip(paths, labels, domains, strict=True)):
        if not path or domain == "":
            raise InputError(f"There is no {'domain' if path else 'path'} in {table.where(row)}.")
        label, split = " ".join(label.split()), splits[row] if splits else REST  # a no-break space looks like any other
        samples.append(Sample(table.place, table.unit, table.lines[row], label, split, path, domain, table.marks_gaps))
    return samples


def _test_samples(tested: list[Sample], trained: list[Sample]) -> list[Sample]:
    if any(sample.split.lower() == "test" for sample in trained):
        raise InputError("It has a test split of its own. Remove dataset.test_list, or those rows.")
    if len(names := {sample.split for sample in tested}) > 1:
        raise InputError(f"dataset.test_list has the splits {some_of(names)}. List only test images in it.")
    if (trained[0].domain is None) != (tested[0].domain is None):
        raise InputError("Only one of its two lists has domains. Add them to the other, or set domain_column to none.")
    return [sample._replace(split="test") for sample in tested]


def _unnamed_labels(columns: Columns, folders: list[str], settings: OwnList, notes: Notes) -> list[str]:
    """The folders, if no column could be the labels; or by convention the second of two columns without a header."""
    table, has_folders = columns.table, len(set(folders)) > 1
    possible = [name for name in columns.unused if 1 < len(set(table.columns[name])) < len(folders)]
    if settings.label_column is None and not table.has_header and len(columns.unused) == 1:
        pairs = set(zip(folders, table.columns[columns.unused[0]], strict=True))
        # Values that cut across every folder may as well be folds, and the folders the classes.
        is_crossed = has_folders and all(count > 1 for count in Counter(folder for folder, _ in pairs).values())
        if not is_crossed:
            return columns.take(columns.unused[0])
        possible = columns.unused
    if settings.label_column is None and (possible or (columns.unused and not has_folders)):
        by_folder = [key_line("label_column", "none", f"the folders {some_of(set(folders), 3)}")] * has_folders
        raise columns.ask("label", possible or columns.unused, *by_folder)
    if not has_folders:
        raise InputError(f"{table.place} gives no labels, and its paths have no class folders.")
    if settings.label_column is None:
        notes.append(f"{table.place} gives no labels, so the classes are the folders {some_of(set(folders), 3)}.")
    return folders


def _check_each_is_there_once(images: list[tuple[Sample, File | None]], settings: OwnList, notes: Notes) -> None:
    missing = [f"{some_of([sample.path])} in {sample.place}" for sample, image in images if image is None]
    advice = f"Set dataset.root if they are not in {redact(settings.image_root())}"
    if missing and not any(image and not image.obstacle for _, image in images):
        raise MissingSource(f"None of the listed images can be found, such as {missing[0]}.\n{advice}.")
    account_for_missing(missing, settings, notes, advice)
    first: dict[tuple[str, ...], Sample] = {}
    for sample, image in images:
        if image and (earlier := first.setdefault(image.parts, sample)) is not sample:
            raise InputError(
                f"{some_of([image.place])} is listed in {earlier.place} and in {sample.place}. Remove one."
            )
