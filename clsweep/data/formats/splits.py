"""The conventional names of splits, and which of a source's splits is trained on and which is tested on."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from os.path import commonprefix
from typing import Literal

from clsweep.data.base_settings import FromFiles
from clsweep.data.notes import Notes, ask, key_line, some_of
from clsweep.errors import InputError

Role = Literal["train", "test"]

#: The split of what lies outside every named one.
REST = "."

#: The training set's words, and then the test set's in order of preference.
_WORDS = (
    ("train", "training", "trainval", "trn"),
    ("test", "testing", "tests", "tst"),
    ("val", "valid", "validation", "validate", "validating"),
    ("eval", "evaluation", "holdout"),
    ("dev", "devel", "development"),
)
_RANKS = {word: rank for rank, words in enumerate(_WORDS) for word in words}
_EVERYDAY_WORDS = ("valid", "dev", "development", "evaluation")
_FILLER = "(?:(?:data)?sets?|data|split|images?|imgs?|files|folder|dir|public|private|final)"
_WORD = re.compile(f"({'|'.join(_RANKS)}){_FILLER}?")


def role_of(name: str) -> Role | None:
    """By a split's word anywhere in the name. That alone proves little: `bullet_train` is a class of ImageNet."""
    rank = _RANKS.get(_analysed(name)[0])
    return None if rank is None else "test" if rank else "train"


def is_plain(name: str) -> bool:
    """Whether the name says a split and nothing else, as `Train2017` and `test_images` do."""
    word, others = _analysed(name)
    return bool(word) and not others


def is_plain_test(name: str) -> bool:
    return is_plain(name) and role_of(name) == "test" and name.lower() not in _EVERYDAY_WORDS


def has_both_roles(names: Iterable[str]) -> bool:
    return {"train", "test"} <= set(map(role_of, names))


def holds_a_pair(names: Iterable[str]) -> bool:
    """Whether a training and a test set's names differ only in that, as `seg_train` and `seg_test` do."""
    stems = {(role_of(name), _analysed(name)[1]) for name in names}
    return any(role == "train" and ("test", stem) in stems for role, stem in stems)


def says_unlabelled(name: str) -> bool:
    return bool(re.fullmatch(f"(unlabell?ed|unsup|unsupervised){_FILLER}?", "".join(_analysed(name)[1])))


def _analysed(name: str) -> tuple[str, tuple[str, ...]]:
    """The last word of a split in the name, since a data set's own name comes first, and the words that say more."""
    if name.lower() in _RANKS:
        return name.lower(), ()
    spaced = re.sub(r"h[eo]ld[-_ ]?out", "holdout", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = re.findall(r"[^\W\d_]+", spaced)
    found = ["", *(match[1] for word in words if (match := _WORD.fullmatch(word)))]
    is_joined = [_RANKS.get(word) for word in found[-2:]] == [_RANKS["train"], _RANKS["val"]]
    others = tuple(word for word in words if not (_WORD.fullmatch(word) or re.fullmatch(_FILLER, word)))
    return "trainval" if is_joined else found[-1], others


def shared_folders(paths: Iterable[tuple[str, ...]]) -> int:
    """How many folders all of these files' paths start with."""
    return len(commonprefix([path[:-1] for path in paths]))  # noqa: RUF071 (of tuples, so whole names are compared)


def splits_in_paths(
    paths: Sequence[tuple[str, ...]], labels: Sequence[str], settings: FromFiles, notes: Notes
) -> list[str] | None:
    """Each path's split, if their folders show splits, or else their files' names, as in `test_07.jpg`."""
    shared, keys = shared_folders(paths), set(given_names(settings)) - {"*"}
    stems = [(re.sub(r"[-_ ]?\d*\.\w+$", "", "".join(path[-1:])),) for path in paths]
    for places in ([path[shared:-1] for path in paths], stems):
        sizes, totals = Counter(labels), Counter(name for place in places for name in set(place))
        pairs = Counter((name, label) for place, label in zip(places, labels, strict=True) for name in set(place))
        # Less the classes' own names, which are in the paths of one class and of no other.
        names = totals.keys() - {name for (name, label), n in pairs.items() if n == sizes[label] == totals[name]}
        named = {name for name in names if any(matches(key, name) for key in keys)}
        found = named | set(filter(role_of if holds_a_pair(names) else is_plain, names))
        if named or has_both_roles(found) or (places is not stems and any(map(is_plain_test, found))):
            key = "layout to class" if "layout" in settings.fields() else "split_column to none"
            notes.append(f"Its paths show the splits {some_of(found)}. To pool them, set dataset.{key}.")
            # A class may be called train as well.
            rows = zip(places, labels, strict=True)
            return [min(filter(found.__contains__, place), key=label.__eq__, default=REST) for place, label in rows]
    return None


def choose_splits(
    names: Collection[str], is_labelled: Callable[[str], bool], settings: FromFiles, notes: Notes
) -> tuple[list[str], list[str]]:
    """The training splits and the test splits. There are several of either only if the settings join them.

    A name may be a path, whose last part tells the role.
    """
    test = _named("test_split", settings.test_split, names, is_labelled)
    if not (rest := [name for name in names if name not in test]):
        raise InputError(f"dataset.test_split takes every split, {some_of(names)}, and leaves none to train on.")
    train = _named("train_split", settings.train_split, rest, is_labelled) or best_split("train", rest, is_labelled)
    train = train or ([REST] if REST in rest else rest if len(rest) == 1 else [])
    if not train:
        raise ask(
            f"None of {some_of(rest)} has labels and is called train.",
            *(key_line("train_split", name) for name in rest),
        )
    rest = [name for name in rest if name not in train]
    if settings.test_split == "auto":
        test = best_split("test", rest, is_labelled)
        if not test and (others := list(filter(is_labelled, rest))):
            cut = key_line("test_split", "none", "cut a test set from the training set")
            cause = f"Beside the training set, {some_of(train)}, it has {some_of(others)}."
            raise ask(cause, cut, *(key_line("test_split", name) for name in others))
    trained = "what lies in no named split" if train == [REST] else some_of(train)
    tested = some_of(test) or "cut from it by dataset.test_share"
    notes.summary = f"The training set is {trained}, and the test set is {tested}."
    if unused := [name for name in rest if name not in test]:
        is_chosen = test or settings.test_split == "none"
        advice = "To use it, set dataset.train_split or test_split" if is_chosen else "What is left out has no labels"
        notes.append(f"Left out: {some_of(unused, 50)}. {notes.summary} {advice}.")
    return train, test


def best_split(role: Role, names: Iterable[str], is_labelled: Callable[[str], bool], whose: str = "") -> list[str]:
    """Test goes before val, and the bare word before anything longer."""

    def preference(name: str) -> tuple[int, int]:
        word = _analysed(last := name.rpartition("/")[2])[0]
        return _RANKS[word], list(_RANKS).index(word) if last.lower() == word else len(_RANKS)

    ranked = sorted((name for name in names if role_of(name.rpartition("/")[2]) == role), key=preference)
    for _, equals in groupby(ranked, key=preference):
        if len(labelled := sorted(filter(is_labelled, equals))) > 1:
            pooled = key_line(f"{role}_split", "+".join(labelled), "all of them; * matches any text")
            cause = f"Any of {some_of(labelled)} could be the {'training' if role == 'train' else role} set{whose}."
            raise ask(cause, pooled, *(key_line(f"{role}_split", name) for name in labelled))
        if labelled:
            return labelled
    return []


def matches(key: str, name: str) -> bool:
    """Whether a key such as `train+extra_*` names this split, by a folder in its path or by its end."""
    parts = name.lower().split("/")
    spans = {"/".join(parts[start:stop]) for stop in range(len(parts) + 1) for start in range(stop)}
    patterns = [each.strip().strip("/").removesuffix(".parquet") for each in (key.lower(), *key.lower().split("+"))]
    return any(span == pattern or fnmatchcase(span, pattern) for span in spans for pattern in patterns)


def given_names(settings: FromFiles) -> list[str]:
    return [key for key in (settings.train_split, settings.test_split) if key not in ("auto", "none")]


def _named(key: str, value: str, names: Collection[str], is_labelled: Callable[[str], bool]) -> list[str]:
    found = []
    for wanted in [] if value in ("auto", "none") else [value] if value in names else value.split("+"):
        matched = [wanted] if wanted in names else [name for name in names if matches(wanted, name)]
        if not matched:
            raise InputError(f"dataset.{key} is {some_of([wanted])}, but the splits are {some_of(names)}.")
        if not any(map(is_labelled, matched)):
            raise InputError(f"dataset.{key} names {some_of(matched)}, which has no labels.")
        found += matched
    return [name for name in names if name in found]
