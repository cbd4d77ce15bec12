"""Which folders are splits and which are classes. Where both readings are possible, a key must settle it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import combinations

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.split_names import (
    has_both_roles,
    holds_a_pair,
    is_plain,
    role_of,
    says_to_predict,
    says_unlabelled,
)
from clsweep.data.formats.splits import REST, given_names, matches
from clsweep.data.formats.tree import Folder
from clsweep.data.notes import some_of
from clsweep.data.own_settings import Layout
from clsweep.errors import InputError

#: The folder of each class. It is empty for a split without labels.
Classes = dict[str, Folder]

#: A folder of images with such a name, and no other split beside it, is a class.
_EVERYDAY_WORDS = ("valid", "dev", "development", "evaluation")


def find_splits(root: Folder, layout: Layout, settings: FromFiles) -> dict[str, Classes]:
    """Each split by its name. A source without splits has the one split `REST`."""
    keys = given_names(settings)
    named = {name for folder in root.descendants() for name in folder.folders if _is_named(name, keys)} if keys else ()
    top = root.unwrapped(stop_at=named)
    found = layout if layout != "auto" else _layout_by_keys(top, keys) or _layout_by_names(top, settings)
    if found == "class":
        splits = {REST: top.folders}
    else:
        splits = _splits_above(top, settings) if found == "split/class" else _splits_below(top)
    if layout == "auto" and found == "class/split":
        _check_no_classes_below(splits)
    return splits


def _is_named(name: str, keys: Iterable[str]) -> bool:
    return any(matches(key, name) for key in keys)


def _layout_by_keys(top: Folder, keys: list[str]) -> Layout | None:
    keys = [key for key in keys if key != "*"]  # it would match classes as well
    if any(_is_named(name, keys) for name in top.folders):
        return "split/class"
    if any(_is_named(name, keys) for name in _splits_below(top) if name != REST):
        return "class/split"
    if keys and keys != [REST]:
        raise InputError(f"It has no split {some_of(keys)}. Its folders are {some_of(top.folders)}.")
    return "split/class" if keys and any(map(_could_be_a_split, top.folders)) else None


def _layout_by_names(top: Folder, settings: FromFiles) -> Layout:
    below = {name: folder.unwrapped().folders for name, folder in top.folders.items()}
    divided = [name for name, inner in below.items() if _are_splits(inner)]
    if len(divided) == len(below) and not holds_a_pair(below):
        return "class/split"
    deep = [name for name, inner in below.items() if inner]
    if all(holds_a_pair(below[name]) for name in deep) and not all(map(is_plain, deep)):
        return "class/split"  # with classes called train and test
    if holds_a_pair(below) or _has_split_of_classes(below, divided):
        if settings.test_split == "auto":
            _check_train_is_no_class(below)
        return "split/class"
    with_one = [inner for inner in below.values() if any(map(is_plain, inner)) and not has_both_roles(inner)]
    if divided or 2 * len(with_one) > len(below):
        return "class/split"
    _check_they_are_classes(below)
    return "class"


def _check_they_are_classes(below: dict[str, Classes]) -> None:
    inner = {name for folders in below.values() for name in folders}
    # Two or three folders over more subfolders, the same in each, have the shape of splits over classes.
    are_like_splits = len(below) in (2, 3) and all(len(each) == len(inner) > len(below) for each in below.values())
    named_so = [name for name in below if role_of(name) and not is_plain(name) and len(below[name]) > 1]
    if are_like_splits or 2 * len(named_so) >= len(below) or 2 * sum(map(has_both_roles, below.values())) > len(below):
        raise InputError(
            f"The folders {some_of(below)} hold {some_of(inner)}, and either could be the classes. Set"
            " dataset.layout to class for the former, or name the splits in dataset.train_split and dataset.test_split."
        )
    if doubtful := [name for name in below if _could_be_a_split(name) and name.lower() not in _EVERYDAY_WORDS]:
        raise InputError(
            f"{some_of(doubtful)} could be a class, or a test set without labels. Set dataset.layout to class if it"
            f" is a class, or dataset.train_split to {REST} to leave it out."
        )


def _are_splits(names: Collection[str]) -> bool:
    """A plain `train` is too weak by itself: `train` and `test_tube` are two classes as well."""
    plain_roles = {role_of(name) for name in names if is_plain(name)}
    return holds_a_pair(names) or (has_both_roles(names) and "held out" in plain_roles)


def _could_be_a_split(name: str) -> bool:
    return is_plain(name) and role_of(name) == "held out"


def _has_split_of_classes(below: dict[str, Classes], divided: list[str]) -> bool:
    """Whether a folder with a split's word in its name has subfolders that look like the classes."""
    if {"valid", "invalid"} <= {name.lower() for name in below}:
        return False
    likely = [name for name, inner in below.items() if role_of(name) and len(inner) > 1 and name not in divided]
    if any(map(is_plain, likely)):
        return True
    likely = [name for name in likely if not all(map(role_of, below[name]))]
    classes = Counter(each for name in likely for each in below[name])
    if any(classes.keys() & inner.keys() for name, inner in below.items() if not role_of(name)):
        return False  # then `bullet_train` is no more a split than `cat` is
    return 2 * len(likely) >= len(below) or sum(count > 1 for count in classes.values()) > 1


def _check_train_is_no_class(below: dict[str, Classes]) -> None:
    others = [name for name in below if not (role_of(name) or says_unlabelled(name) or says_to_predict(name))]
    if others and all(role_of(name) != "held out" for name in below):
        raise InputError(
            f"{some_of(filter(role_of, below))} could be the training set, or a class like {some_of(others, 3)}."
            " Set dataset.layout to class if it is a class. If not, set dataset.train_split to its name, and"
            " dataset.test_split to the test set's or to none."
        )


def _splits_above(top: Folder, settings: FromFiles) -> dict[str, Classes]:
    known = {name for folder in top.folders.values() if len(inner := folder.unwrapped().folders) > 1 for name in inner}
    splits = {}
    for name, folder in top.folders.items():
        classes = folder.unwrapped(stop_at=known - {name}).folders
        # A split without labels is flat, or has one folder such as `images`.
        splits[name] = classes if len(classes) > 1 or known & classes.keys() - {name} else {}
    held = {name for name in splits if _could_be_a_split(name) or matches(settings.test_split, name)}
    beside = {name: folder for name, folder in top.folders.items() if name not in held}
    has_train = any(role_of(name) == "train" and classes for name, classes in splits.items())
    lie_beside = not has_train and any(len(splits[name].keys() & beside.keys()) > 1 for name in held)
    if settings.train_split == REST or (settings.train_split == "auto" and lie_beside):
        return {REST: beside} | {name: splits[name] for name in splits if name in held}
    if settings.train_split == "auto" and not any(splits[name] for name in beside):
        raise InputError(
            f"It has {some_of(splits)}, but no train folder with a folder for each class. If these are the classes,"
            " set dataset.layout to class. If one is the training set, name it in dataset.train_split."
        )
    return splits


def _splits_below(top: Folder) -> dict[str, Classes]:
    splits: dict[str, Classes] = {}
    spellings: dict[str, str] = {}
    for class_name, folder in top.folders.items():
        level = folder if folder.images else folder.unwrapped(stop_at=set(filter(is_plain, folder.folders)))
        parts = ({REST: Folder(level.images)} if level.images else {}) | level.folders
        for name, part in parts.items():
            split = _without_class(name, class_name)
            classes = splits.setdefault(spellings.setdefault(split.lower(), split), {})
            if class_name in classes:
                raise InputError(f"The class {some_of([class_name])} has two folders called {some_of([name])}.")
            classes[class_name] = part
    if any(role_of(name) == "train" for name in splits):
        splits.pop(REST, None)  # they are named as images that lie in no split
    return splits


def _without_class(name: str, class_name: str) -> str:
    """`cat/Cat_Train` and `dog/dog_train` are of one split."""
    own = re.escape(class_name)
    short = re.sub(f"^{own}[-_ ]|[-_ ]{own}$", "", name, flags=re.IGNORECASE)
    return short if is_plain(short) and not is_plain(name) and not role_of(class_name) else name


def _check_no_classes_below(splits: dict[str, Classes]) -> None:
    for first, second in combinations(splits.values(), 2):
        for name in first.keys() & second.keys():
            if len(shared := first[name].unwrapped().folders.keys() & second[name].unwrapped().folders.keys()) > 1:
                raise InputError(
                    f"{some_of([name])} could be a class, or a data set with the classes {some_of(shared)}. Name the"
                    " data set's folder as the source, or set dataset.layout to class/split."
                )


def check_no_splits_among(classes: Classes) -> None:
    if holds_a_pair(classes) and all(map(is_plain, classes)):
        raise InputError(f"Its classes would be {some_of(classes)}. If that is meant, set dataset.layout.")
    copies = [name for name, folder in classes.items() if folder.unwrapped().folders.keys() >= classes.keys() - {name}]
    if len(classes) > 2 and 0 < len(copies) < len(classes) - 1:
        raise InputError(
            f"{some_of(copies)} could be a class, or another set of the classes beside it. Move it out of the source,"
            " or set dataset.layout to class or split/class to make it a class."
        )
    for name, folder in classes.items():
        if inner := next((each for each in folder.descendants() if holds_a_pair(each.folders)), None):
            raise InputError(
                f"The class {some_of([name])} has splits of its own: {some_of(inner.folders)}. Name the folder above"
                " the splits as the source, or set dataset.layout to class or split/class to pool them."
            )
