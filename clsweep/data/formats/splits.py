"""Which of a source's splits is trained on, and which is tested on. The rest are named in a note."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from itertools import groupby

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.split_names import Role, preference, role_of
from clsweep.data.notes import Notes, some_of
from clsweep.errors import InputError

#: The split of what lies outside every named one.
REST = "."


def choose_splits(
    names: Collection[str], is_labelled: Callable[[str], bool], settings: FromFiles, notes: Notes
) -> tuple[list[str], list[str]]:
    """The training splits and the test splits. There are several of either only if the settings join them.

    A name may be a path, whose last part tells the role. `is_labelled` is asked as little as can be, as it may read.
    """
    test = _named("test_split", settings.test_split, names, is_labelled)
    rest = [name for name in names if name not in test]
    if not rest:
        raise InputError(f"dataset.test_split takes every split, {some_of(names)}, and leaves none to train on.")
    train = _named("train_split", settings.train_split, rest, is_labelled) or best_split("train", rest, is_labelled)
    if not train and REST in rest:
        train = [REST]
    if not train and len(rest) > 1:
        raise InputError(
            f"None of {some_of(rest)} is a labelled split with a name such as 'train'."
            " Set dataset.train_split and dataset.test_split."
        )
    train = train or rest
    rest = [name for name in rest if name not in train]
    if settings.test_split == "auto":
        test = best_split("held out", rest, is_labelled)
        if not test and (unused := list(filter(is_labelled, rest))):
            raise InputError(
                f"Beside the training set, {some_of(train)}, it has {some_of(unused)}. Set dataset.test_split to"
                " the test set's name, or to none to cut a test set from the training set."
            )
    notes.summary = _summary(train, test)
    if unused := [name for name in rest if name not in test]:
        notes.append(f"Left out: {some_of(unused, 50)}. {notes.summary} {_advice(test, settings)}")
    return train, test


def matches(key: str, name: str) -> bool:
    """Whether a key such as `train+extra_*` names this split, by a folder in its path or by its end."""
    parts = name.lower().split("/")
    spans = {"/".join(parts[start:stop]) for stop in range(len(parts) + 1) for start in range(stop)}
    patterns = [each.strip().strip("/").removesuffix(".parquet") for each in (key.lower(), *key.lower().split("+"))]
    return any(span == pattern or fnmatchcase(span, pattern) for span in spans for pattern in patterns)


def given_names(settings: FromFiles) -> list[str]:
    return [key for key in (settings.train_split, settings.test_split) if key not in ("auto", "none")]


def check_no_split_is_named(settings: FromFiles) -> None:
    if {settings.train_split, settings.test_split} != {"auto"}:
        raise InputError(
            "It is the official archive, whose splits are fixed. Remove dataset.train_split and test_split."
        )


def _named(key: str, value: str, names: Collection[str], is_labelled: Callable[[str], bool]) -> list[str]:
    if value in ("auto", "none"):
        return []
    found = []
    for wanted in [value] if value in names else value.split("+"):
        matched = [wanted] if wanted in names else [name for name in names if matches(wanted, name)]
        if not matched:
            raise InputError(
                f"dataset.{key} is {some_of([wanted])}, but the splits to choose from are {some_of(names)}."
            )
        if not any(map(is_labelled, matched)):
            raise InputError(f"dataset.{key} names {some_of(matched)}, which has no labels.")
        found += matched
    return [name for name in names if name in found]


def best_split(role: Role, names: Iterable[str], is_labelled: Callable[[str], bool]) -> list[str]:
    ranked = sorted((preference(last), name) for name in names if role_of(last := name.rpartition("/")[2]) == role)
    for _, equals in groupby(ranked, key=lambda each: each[0]):
        labelled = [name for _, name in equals if is_labelled(name)]
        if len(labelled) > 1:
            what, key = ("training", "train_split") if role == "train" else ("test", "test_split")
            raise InputError(
                f"Any of {some_of(labelled)} could be the {what} set. Set dataset.{key} to one, or join them with +."
            )
        if labelled:
            return labelled
    return []


def _summary(train: list[str], test: list[str]) -> str:
    named = "what lies in no named split" if train == [REST] else some_of(train)
    if test:
        return f"The training set is {named}, and the test set is {some_of(test)}."
    return f"The test set is cut from {'the whole' if train == [REST] else named} by dataset.test_share."


def _advice(test: list[str], settings: FromFiles) -> str:
    if test or settings.test_split == "none":
        return "To use other splits, set dataset.train_split or dataset.test_split."
    return "What is left out has no labels. Label it to test on it."
