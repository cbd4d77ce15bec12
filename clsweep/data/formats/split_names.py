"""The names that people give splits, in folders, files and columns alike."""

import re
from collections.abc import Iterable
from typing import Literal

Role = Literal["train", "held out"]

_TRAIN = ("train", "training", "trainval", "trn")
#: In order of preference as the test set.
_HELD_OUT = (
    ("test", "testing", "tests", "tst"),
    ("val", "valid", "validation", "validate", "validating"),
    ("eval", "evaluation", "holdout"),
    ("dev", "devel", "development"),
)
_KINDS = {word: kind for kind, words in enumerate((_TRAIN, *_HELD_OUT)) for word in words}
_PLACES = list(_KINDS)
_FILLER = "(?:(?:data)?sets?|data|split|images?|imgs?|files|folder|dir|public|private|final)"
_WORD = re.compile(f"({'|'.join(_KINDS)}){_FILLER}?")
_UNLABELLED = re.compile(f"(unlabell?ed|unsup|unsupervised){_FILLER}?")
_TO_PREDICT = {"pred", "predict", "prediction", "predictions", "inference", "submission"}


def role_of(name: str) -> Role | None:
    """By the split's word anywhere in the name. That alone proves little: `bullet_train` is a class of ImageNet."""
    word = _split_word(name)
    return None if word is None else "train" if word in _TRAIN else "held out"


def is_plain(name: str) -> bool:
    """Whether the name says a split and nothing else, as `Train2017` and `test_images` do."""
    return role_of(name) is not None and not _other_words(name)


def has_both_roles(names: Iterable[str]) -> bool:
    return {"train", "held out"} <= set(map(role_of, names))


def holds_a_pair(names: Iterable[str]) -> bool:
    """Whether a training and a held-out name differ only in that, as `seg_train` and `seg_test` do."""
    stems = {(role_of(name), _other_words(name)) for name in names}
    return any(role == "train" and ("held out", stem) in stems for role, stem in stems)


def preference(name: str) -> tuple[int, int]:
    """Of the names of one role the lowest is taken: test before val, and the bare word before anything longer."""
    word = _split_word(name)
    assert word is not None
    return _KINDS[word], _PLACES.index(word) if name.lower() == word else len(_PLACES)


def says_unlabelled(name: str) -> bool:
    return bool(_UNLABELLED.fullmatch("".join(words_of(name))))


def says_to_predict(name: str) -> bool:
    return not _TO_PREDICT.isdisjoint(words_of(name))


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+", re.sub(r"h[eo]ld[-_ ]?out", "holdout", spaced))


def _split_word(name: str) -> str | None:
    if name.lower() in _KINDS:
        return name.lower()
    found = [match[1] for word in words_of(name) if (match := _WORD.fullmatch(word))]
    if [_KINDS[word] for word in found[-2:]] == [_KINDS["train"], _KINDS["val"]]:
        return "trainval"
    return found[-1] if found else None  # a data set's own name comes first


def _other_words(name: str) -> tuple[str, ...]:
    words = [] if name.lower() in _KINDS else words_of(name)
    return tuple(word for word in words if not (_WORD.fullmatch(word) or re.fullmatch(_FILLER, word)))
