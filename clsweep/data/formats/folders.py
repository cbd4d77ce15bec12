"""A folder of images for each class, with or without folders of splits above or below them."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.splits import (
    REST,
    choose_splits,
    given_names,
    has_both_roles,
    holds_a_pair,
    is_plain,
    is_plain_test,
    matches,
    role_of,
    says_unlabelled,
    splits_in_paths,
)
from clsweep.data.io.files import File
from clsweep.data.notes import Notes, ask, key_line, note_strays, note_unclassed, printable, reachable, some_of
from clsweep.data.own_settings import Layout, OwnFolder
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError, counted

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")


@dataclass
class ImageFolder:
    """Only images, and the folders that lead to some."""

    images: list[File] = field(default_factory=list)
    folders: dict[str, "ImageFolder"] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Iterable[File]) -> "ImageFolder":
        root = cls()
        for file in files:
            if file.is_image:
                folder = root
                for name in file.parts[:-1]:
                    folder = folder.folders.setdefault(name, cls())
                folder.images.append(file)
        return root

    def unwrapped(self, stop_at: Container[str] = ()) -> "ImageFolder":
        """The first folder that matters: archives tend to wrap their content in a folder or two."""
        if len(self.folders) == 1:
            [(name, inner)] = self.folders.items()
            if inner.folders and name not in stop_at:
                return inner.unwrapped(stop_at)
        return self

    def descendants(self) -> Iterator["ImageFolder"]:
        """This folder first."""
        yield self
        for folder in self.folders.values():
            yield from folder.descendants()

    def all_images(self) -> list[File]:
        return [image for folder in self.descendants() for image in folder.images]


#: The folder of each class. It is empty for a split without labels.
Classes = dict[str, ImageFolder]
Labelled = list[tuple[str, File]]


def read_folders(files: Sequence[File], settings: FromFiles, notes: Notes, order: Sequence[str] = ()) -> RawDataset:
    train, test = labelled_splits(files, settings, notes)
    return RawDataset(Rows.of(train), None if test is None else Rows.of(test), order)


def labelled_splits(files: Sequence[File], settings: FromFiles, notes: Notes) -> tuple[Labelled, Labelled | None]:
    """The training images, and the test images if there are any."""
    files = reachable(files, settings, notes)
    note_strays((file for file in files if not file.is_image), "an image", notes)
    root, layout = ImageFolder.of(files), settings.layout if isinstance(settings, OwnFolder) else "auto"
    if not root.folders:
        hints = [" For Parquet files, set dataset.name to parquet." for file in files if file.is_parquet]
        hints += (f" To read the archive {printable(each.place)}, name it as the source." for each in _archives(files))
        raise InputError(f"It holds no images in class folders.{''.join(hints[:1])}")
    splits = _find_splits(root, layout, settings, notes)
    train, test = choose_splits(splits, lambda name: bool(splits[name]), settings, notes)
    chosen, top = [splits[name] for name in (*train, *test)], root.unwrapped().folders
    placed = [folder for classes in splits.values() for folder in classes.values()]
    placed += (top[name] for name in splits if not splits[name] and name in top)
    note_unclassed(files, (image for folder in placed for image in folder.all_images()), notes)
    if layout == "auto":
        if any(map(_hides_splits, chosen)):
            raise _ask_layout(root.unwrapped())
        tidy_classes(chosen, notes)
    if not test:
        check_no_packed_test_set(files, settings)
    rows = [[row for name in names for row in labelled(splits[name])] for names in (train, test)]
    return rows[0], rows[1] if test else None


def labelled(classes: Classes) -> Labelled:
    return [(name, image) for name, folder in classes.items() for image in folder.all_images()]


def tidy_classes(splits: list[Classes], notes: Notes) -> None:
    """Leave out the folders without labels, and name the subfolders that are pooled."""
    if found := [(name, each.pop(name)) for each in splits for name in list(each) if says_unlabelled(name)]:
        images = counted(sum(len(folder.all_images()) for _, folder in found), "image")
        notes.append(f"Left out: {images} in {some_of(dict(found))}, for lack of labels. For a class, rename it.")
    levels = [(name, folder.unwrapped()) for classes in splits for name, folder in classes.items()]
    if pooled := {f"{name}/{sub}" for name, at in levels for sub in at.folders if at.images or len(at.folders) > 1}:
        notes.append(f"The subfolders {some_of(pooled)} count as the class that they lie in.")


def repeated_subfolders(folders: Iterable[ImageFolder]) -> list[str]:
    """Those of several folders that hold no images themselves. Two or more of them could be the classes."""
    counts = Counter(name for each in map(ImageFolder.unwrapped, folders) if not each.images for name in each.folders)
    repeated = [name for name, count in counts.items() if count > 1]
    return repeated if len(repeated) > 1 else []


def check_no_packed_test_set(files: Iterable[File], settings: FromFiles) -> None:
    packed = [file.place for file in _archives(files) if is_plain_test(file.parts[-1].partition(".")[0])]
    if packed and settings.test_split == "auto":
        cut = key_line("test_split", "none", "cut a test set from the training set")
        raise ask(f"Its test set seems to lie in {some_of(packed)}, which must be unpacked to be read.", cut)


def _archives(files: Iterable[File]) -> list[File]:
    return [file for file in files if file.suffix in _ARCHIVE_SUFFIXES]


def _find_splits(root: ImageFolder, layout: Layout, settings: FromFiles, notes: Notes) -> dict[str, Classes]:
    """Each split by its name. A source without splits has the one split `REST`."""
    keys = set(given_names(settings)) - {"*"}  # which would match classes as well
    named = {name for at in root.descendants() for name in at.folders if any(matches(key, name) for key in keys)}
    top = root.unwrapped(stop_at=named)
    if keys - {REST} and not named:
        raise InputError(f"It has no split {some_of(keys)}. Its folders are {some_of(top.folders)}.")
    found = layout if layout != "auto" else _layout_of(top, named, settings)
    if found != "class":
        return _splits_above(top, settings) if found == "split/class" else _splits_below(top)
    rows = labelled(top.folders)
    paths, labels = [image.parts[-1:] for _, image in rows], [name for name, _ in rows]
    shown = splits_in_paths(paths, labels, settings, notes) if layout == "auto" else None
    splits: dict[str, Classes] = {}
    for (name, image), split in zip(rows, shown or (), strict=False):
        splits.setdefault(split, {}).setdefault(name, ImageFolder()).images.append(image)
    return splits or {REST: top.folders}


def _layout_of(top: ImageFolder, named: set[str], settings: FromFiles) -> Layout:
    """The level that has the names of splits is the splits. If none has, the first level is the classes."""
    if named or settings.train_split == REST:
        return "class/split" if named and named.isdisjoint(top.folders) else "split/class"
    below = {name: inner for name, folder in top.folders.items() if (inner := folder.unwrapped().folders)}
    divided = [name for name, inner in below.items() if holds_a_pair(inner) or any(map(is_plain_test, inner))]
    likely = [name for name, inner in below.items() if role_of(name) and len(inner) > 1]
    if divided and divided == list(below) and not (holds_a_pair(below) and all(map(role_of, below))):
        layout: Layout = "class/split"
    elif any(role_of(name) == "train" for name in likely) and (
        has_both_roles(top.folders) or settings.test_split != "auto" or all(map(is_plain, top.folders))
    ):
        layout = "split/class"
    else:
        layout = "class"
    if layout == "class/split":
        doubtful = [name for each in divided for name in repeated_subfolders(below[each].values())]
    elif layout == "split/class":
        doubtful = [] if holds_a_pair(top.folders) or any(map(is_plain, likely)) else likely
    else:
        doubtful = [*repeated_subfolders(top.folders.values()), *likely, *divided, *filter(is_plain_test, top.folders)]
    if doubtful:
        raise _ask_layout(top)
    return layout


def _ask_layout(top: ImageFolder) -> InputError:
    inner = {name for folder in top.folders.values() for name in folder.unwrapped().folders}
    return ask(
        f"Its folders are {some_of(top.folders)}, with {some_of(inner) or 'images'} in them. Nothing says which are"
        " classes and which are splits. If one of them is the whole data set, name that as the source. A layout that"
        " is not below needs a list of paths and labels.",
        key_line("layout", "class", f"the classes are {some_of(top.folders, 3)}, and there are no splits"),
        key_line("layout", "split/class", "those are the splits"),
        key_line("layout", "class/split", "those are the classes, with the splits in them"),
        key_line("train_split", REST, "the classes lie beside the test folder"),
    )


def _splits_above(top: ImageFolder, settings: FromFiles) -> dict[str, Classes]:
    known = {name for folder in top.folders.values() if len(inner := folder.unwrapped().folders) > 1 for name in inner}
    splits = {}
    for name, folder in top.folders.items():
        classes = folder.unwrapped(stop_at=known - {name}).folders
        # A split without labels is flat, or has one folder such as `images`.
        splits[name] = classes if len(classes) > 1 or known & classes.keys() - {name} else {}
    if settings.train_split != REST:
        return splits
    tested = [
        name for name in splits if (is_plain(name) and role_of(name) == "test") or matches(settings.test_split, name)
    ]
    return {REST: {name: top.folders[name] for name in splits if name not in tested}} | {n: splits[n] for n in tested}


def _splits_below(top: ImageFolder) -> dict[str, Classes]:
    splits: dict[str, Classes] = {}
    spellings: dict[str, str] = {}
    for class_name, folder in top.folders.items():
        level = folder if folder.images else folder.unwrapped(stop_at=set(filter(is_plain, folder.folders)))
        for name, part in (({REST: ImageFolder(level.images)} if level.images else {}) | level.folders).items():
            if splits.setdefault(spellings.setdefault(name.lower(), name), {}).setdefault(class_name, part) is not part:
                raise InputError(f"The class {some_of([class_name])} has two folders called {some_of([name])}.")
    if "train" in map(role_of, splits):
        splits.pop(REST, None)  # they are named as images that lie in no split
    return splits


def _hides_splits(classes: Classes) -> bool:
    """Whether these are the names of splits, or have splits in them, or one of them holds all the others again."""
    copies = sum(folder.unwrapped().folders.keys() >= classes.keys() - {name} for name, folder in classes.items())
    holds_splits = any(holds_a_pair(each.folders) for folder in classes.values() for each in folder.descendants())
    return holds_splits or (holds_a_pair(classes) and all(map(role_of, classes))) or 0 < copies < len(classes) - 1
