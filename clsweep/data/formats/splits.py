"""Every format becomes samples. The names of their splits say which are trained on, and which are tested on."""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from fnmatch import fnmatchcase
from os.path import commonprefix
from typing import Any, NamedTuple
from unicodedata import normalize

from clsweep.data.base_settings import FromFiles
from clsweep.data.io.files import File
from clsweep.data.io.tables import Place
from clsweep.data.notes import Notes, ask, key_line, note_strays, reachable, some_of
from clsweep.data.raw import RawDataset, Rows
from clsweep.errors import InputError
from clsweep.store.stamps import IMAGE_SUFFIXES, PARQUET_SUFFIXES

Parts = tuple[str, ...]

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
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_EVERYDAY_WORDS = ("valid", "dev", "development", "evaluation")
_FILLER = "(?:(?:data)?sets?|data|split|images?|imgs?|files|folder|dir|public|private|final)"
_WORD = re.compile(f"({'|'.join(_RANKS)}){_FILLER}?")


class Sample(NamedTuple):
    label: str
    split: str
    #: Its file, or its listed path until that has been found.
    image: Any
    domain: str = ""
    #: Its row, if a table gave it.
    place: Place = Place("row", 0, "")
    #: The folders between its class's and itself, if folders gave it.
    subfolders: Parts = ()


def data_files(files: Sequence[File], kind: str, settings: FromFiles, notes: Notes) -> list[File]:
    """The images or the Parquet files. The others are named, and refused if the test set is among them."""
    files, suffixes = reachable(files, settings, notes), IMAGE_SUFFIXES if kind == "an image" else PARQUET_SUFFIXES
    note_strays((file for file in files if file.suffix not in suffixes), kind, notes)
    wanted = [file for file in files if file.suffix in suffixes]
    packed = [file.place for file in files if file.suffix in _ARCHIVES and is_plain_test(file.parts[-1].split(".")[0])]
    if packed and settings.test_split == "auto" and not any(role_of(at) == "test" for f in wanted for at in f.parts):
        cut = key_line("test_split", "none", "cut a test set from the training set")
        raise ask(f"Its test set seems to lie in {some_of(packed)}, which must be unpacked to be read.", cut)
    return wanted


def dataset_of(train: list[Sample], test: list[Sample], order: Sequence[str] = (), **more: Any) -> RawDataset:
    rows = [Rows.of([(s.label, s.image) for s in own], [s.domain for s in own if s.domain]) for own in (train, test)]
    return RawDataset(rows[0], rows[1] if test else None, order, **more)


def role_of(name: str) -> str:
    """train, test or nothing, by a word anywhere in the name. That proves little: `bullet_train` is a class."""
    rank = _RANKS.get(_analysed(name)[0])
    return "" if rank is None else "test" if rank else "train"


def is_plain(name: str) -> bool:
    """Whether the name says a split and nothing else, as `Train2017` and `test_images` do."""
    return bool(role_of(name)) and not _analysed(name)[1]


def is_plain_test(name: str) -> bool:
    return is_plain(name) and role_of(name) == "test" and name.lower() not in _EVERYDAY_WORDS


def holds_a_pair(names: Iterable[str]) -> bool:
    """Whether a training and a test set's names differ only in that, as `seg_train` and `seg_test` do."""
    stems = {(role_of(name), _analysed(name)[1]) for name in names}
    return any(role == "train" and ("test", stem) in stems for role, stem in stems)


def _analysed(name: str) -> tuple[str, tuple[str, ...]]:
    """The last word of a split in the name, since a data set's own name comes first, and the words that say more."""
    if (name := name.rpartition("/")[2]).lower() in _RANKS:
        return name.lower(), ()
    spaced = re.sub(r"h[eo]ld[-_ ]?out", "holdout", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = re.findall(r"[^\W\d_]+", re.sub(r"train[a-z]*[\W_]+val[a-z]*", "trainval", spaced))
    found = ["", *(match[1] for word in words if (match := _WORD.fullmatch(word)))]
    return found[-1], tuple(word for word in words if not (_WORD.fullmatch(word) or re.fullmatch(_FILLER, word)))


def given_names(settings: FromFiles) -> list[str]:
    return [key for key in (settings.train_split, settings.test_split) if key not in ("auto", "none")]


def named_splits(names: Collection[str], settings: FromFiles) -> set[str]:
    """A lone `*` is passed over, since it would match classes as well."""
    return {name for key in given_names(settings) if key != "*" for name in _matching(key, names)}


def shown_by_paths(paths: Sequence[Parts], labels: Sequence[str], settings: FromFiles, notes: Notes) -> list[str]:
    """Each path's split, if their folders show splits, or else their files' names, as in `test_07.jpg`."""
    stems, sizes = [(re.sub(r"[-_ ]?\d*\.\w+$", "", "".join(path[-1:])),) for path in paths], Counter(labels)
    for places in ([path[:-1] for path in less_shared_folders(paths)], stems):
        totals = Counter(name for place in places for name in set(place))
        pairs = Counter((name, label) for place, label in zip(places, labels, strict=True) for name in set(place))
        # Less the classes' own names, which are in the paths of one class and of no other.
        names = totals.keys() - {name for (name, label), n in pairs.items() if n == sizes[label] == totals[name]}
        named = named_splits(names, settings)
        found = named | set(filter(role_of if holds_a_pair(names) else is_plain, names))
        if named or holds_a_pair(found) or (places is not stems and any(map(is_plain_test, found))):
            key = "layout to class" if "layout" in settings.fields() else "split_column to none"
            notes.append(f"Its paths show the splits {some_of(found)}. To pool them, set dataset.{key}.")
            rows = zip(places, labels, strict=True)  # a class may be called train as well
            return [min(filter(found.__contains__, place), key=label.__eq__, default=REST) for place, label in rows]
    return []


def less_shared_folders(paths: Sequence[Parts]) -> list[Parts]:
    shared = len(commonprefix([path[:-1] for path in paths]))  # noqa: RUF071 (of tuples, so whole names are compared)
    return [path[shared:] for path in paths]


def by_split(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """`Train` and `train.` are one split, which keeps its first spelling."""
    splits, spellings = dict[str, list[Sample]](), dict[str, str]()
    for sample in samples:
        name = normalize("NFKC", sample.split).strip(" .") or REST
        splits.setdefault(spellings.setdefault(name.lower(), name), []).append(sample)
    return splits


def divide(samples: list[Sample], settings: FromFiles, notes: Notes, gaps: Container[str]) -> list[list[Sample]]:
    """The training and the test samples. They are of several splits only if the keys join those."""
    splits = by_split(samples)
    labelled = [name for name, own in splits.items() if any(each.label not in gaps for each in own)]
    check_split_keys(labelled, settings)
    rest = [name for name in splits if name not in _matching(settings.test_split, labelled)]
    train = pick("train", settings.train_split, [name for name in rest if name in labelled])
    if not train and settings.train_split == "auto":
        train = [REST] if REST in rest else rest if len(rest) == 1 else []
    if not train:
        lines = (key_line("train_split", name) for name in splits)
        raise ask(f"Of {some_of(splits)}, none is left that has labels and is called train.", *lines)
    others = [name for name in labelled if name not in train]
    if not (test := pick("test", settings.test_split, others)) and others and settings.test_split == "auto":
        cut = key_line("test_split", "none", "cut a test set from the training set")
        cause = f"Beside the training set, {some_of(train)}, it has {some_of(others)}."
        raise ask(cause, cut, *(key_line("test_split", name) for name in others))
    trained = "what lies in no named split" if train == [REST] else some_of(train)
    tested = some_of(test) or "cut from it by dataset.test_share"
    notes.summary = f"The training set is {trained}, and the test set is {tested}."
    if unused := splits.keys() - {*train, *test}:
        advice = "To use it, set dataset.train_split or test_split" if others else "What is left out has no labels"
        notes.append(f"Left out: {some_of(unused, 50)}. {notes.summary} {advice}.")
    return [[each for name in names for each in splits[name]] for names in (train, test)]


def check_split_keys(labelled: Collection[str], settings: FromFiles) -> None:
    for wanted in (each for key in given_names(settings) if key not in labelled for each in key.split("+")):
        if not _matching(wanted, labelled):
            raise InputError(f"A key names the split {wanted!r}, but those with labels are {some_of(labelled)}.")


def pick(role: str, key: str, names: Collection[str]) -> list[str]:
    """The splits that `key` names. Without one, test goes before val, and the bare word before anything longer."""
    if key != "auto":
        return _matching(key, names)
    ends = {name: name.lower().rpartition("/")[2] for name in names if role_of(name) == role}
    ranks = {name: (_RANKS[_analysed(name)[0]], [*_RANKS, end].index(end)) for name, end in ends.items()}
    if len(best := sorted(name for name in ranks if ranks[name] == min(ranks.values()))) > 1:
        pooled = key_line(f"{role}_split", "+".join(best), "all of them; * matches any text")
        lines = (key_line(f"{role}_split", name) for name in best)
        raise ask(f"Any of {some_of(best)} could be the {role} split.", pooled, *lines)
    return best


def _matching(key: str, names: Collection[str]) -> list[str]:
    """What a key such as `train+extra_*` names: each split that is so called, or else has such folders in its path."""
    found: set[str] = set()
    for wanted in [] if key in ("auto", "none") else [key] if key in names else key.split("+"):
        pattern = f"*/{wanted.lower().strip().strip('/').removesuffix('.parquet')}/*"
        found |= {wanted} if wanted in names else {name for name in names if fnmatchcase(f"/{name.lower()}/", pattern)}
    return [name for name in names if name in found]
