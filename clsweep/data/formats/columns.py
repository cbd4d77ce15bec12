"""Which columns of a list or a Parquet file are the labels and the splits, and which labels are classes."""

import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Sequence
from typing import NamedTuple

from clsweep.data.formats.splits import choose_splits, has_both_roles, holds_a_pair, role_of
from clsweep.data.io.tables import TextColumns, heading_of, is_index, number_in
from clsweep.data.notes import Notes, ask, key_line, some_of
from clsweep.data.own_settings import OwnTable
from clsweep.errors import InputError, counted, suggest

#: Conventional headings, in order of preference.
LABELS = (
    ("label", "labels", "finelabel"),
    ("class", "classname", "category", "target", "targets"),
    ("classid", "categoryid", "labelid", "labelname", "klass"),
)
SPLITS = ("split", "splits", "set", "subset", "partition", "usage")

_MOST_SPLITS = 8
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}
_FLAG_HEADING = re.compile(r"[Ii]s[A-Z]|(?i:is[\W_]|(train|test)(ing)?$)")
#: What NumPy, pandas, Excel and Hugging Face write for a missing label.
_GAP = re.compile(r"|nan|NaN|n/a|N/A|<NA>|#N/A|#[A-Z/0]+[!?]|-1|-100")
_GAPS_IN_NUMBERS = ("na", "nan", "none", "null", "?")
#: Among names, in a text that does not tell.
_GAP_OR_NAME = ("NA", "None", "null", "NULL", "?")


class Sample(NamedTuple):
    file: str
    unit: str
    line: int
    label: str
    split: str
    path: str = ""
    domain: str | None = None
    marks_gaps: bool = True

    @property
    def place(self) -> str:
        return f"{self.unit} {self.line} of {self.file}"


class Columns:
    """Finds a table's columns by their roles, and knows which have none."""

    def __init__(self, table: TextColumns) -> None:
        self.table = table
        self.unused = [name for name in table.columns if not is_index(name)]

    def take(self, name: str) -> list[str]:
        self.unused = [each for each in self.unused if each != name]
        return self.table.cells(name)

    def named(self, role: str, key: str | int | None) -> str | None:
        """By its heading, or its number from 1. Of `a+b`, the one that this table has."""
        if key is None or key == "none":
            return None
        columns = self.table.columns
        known = {str(number): name for number, name in enumerate(self.table.order, 1) if name in columns}
        known |= {heading_of(name): name for name in columns} | {name: name for name in columns}
        for each in (str(key), *str(key).split("+")):
            if found := known.get(each) or known.get(heading_of(each)):
                return found
        raise InputError(f"dataset.{role}_column: {self.table.place} has no column {key!r}. {suggest(key, columns)}")

    def called(self, role: str, *preferred: Container[str], among: Iterable[str] | None = None) -> str | None:
        names = list(self.unused if among is None else among)
        for headings in preferred:
            if len(found := [name for name in names if heading_of(name) in headings]) > 1:
                raise self.ask(role, found)
            if found:
                return found[0]
        return None

    def label(self, key: str | int | None, with_names: Collection[str] = ()) -> str | None:
        """`with_names` are the columns whose classes the file's metadata names."""
        if key is not None:
            return self.named("label", key)
        found = self.called("label", LABELS[0], set(map(heading_of, with_names)), *LABELS[1:])
        rivals = [name for name in self.unused if any(heading_of(name) in headings for headings in LABELS)]
        for rival in rivals if found else ():
            pairs = set(filter(all, zip(self.table.columns[found or ""], self.table.columns[rival], strict=True)))
            if not len(pairs) == len(dict(pairs)) == len({second for _, second in pairs}):  # they group differently
                raise self.ask("label", [found or "", rival])
        return found

    def splits(self, key: str | int | None, notes: Notes) -> list[str] | None:
        """Each row's split, from a column that is named, or whose values are the names of splits."""
        found = [name for name in self.unused if self._divides(name)] if key is None else []
        column = self.named("split", key) or self.called("split", ["split"], among=found)
        if not column and len(found) > 1:
            raise self.ask("split", found, key_line("split_column", "none"))
        if not column and found:
            column = found[0]
            notes.append(f"Its splits are in the column {column!r}. If they are not, set dataset.split_column to none.")
        return _as_splits(column, self.take(column)) if column else None

    def ask(self, role: str, names: Sequence[str], *more: str) -> InputError:
        cause = f"Nothing says which column of {self.table.place} is the {role}. Its first rows are:"
        lines = [key_line(f"{role}_column", name) for name in names]
        return ask(f"{cause}\n{self.table.preview()}", *more, *lines)

    def _divides(self, name: str) -> bool:
        values = set(_as_splits(name, list(set(self.table.columns[name]))))
        if heading_of(name) == "split" or not 1 < len(values) <= _MOST_SPLITS:
            return heading_of(name) == "split" and len(values) > 1
        return (
            has_both_roles(values)
            if heading_of(name) in SPLITS
            else holds_a_pair(values) and "." not in "".join(values)
        )


def _as_splits(column: str, cells: list[str]) -> list[str]:
    """A flag, such as fastai's `is_valid` or CUB's `is_training_image`, gives train and test."""
    values = [unicodedata.normalize("NFKC", cell).strip(" .").lower() for cell in cells]
    spellings = dict(zip(values, cells, strict=True)) | {"": "(no split)"}
    if _FLAG_HEADING.match(column) and (role := role_of(column)) and set(values) <= _FLAGS.keys():
        return ["train" if _FLAGS[value] == (role == "train") else "test" for value in values]
    return [spellings[value].strip(" .") for value in values]


def note_unused(columns: Iterable[str], notes: Notes) -> None:
    if names := set(columns):
        notes.append(f"Not used: the columns {some_of(names, 50)}. To use one, set a key such as dataset.label_column.")


def labelled_samples(
    samples: list[Sample], settings: OwnTable, notes: Notes, *, are_numbers: bool | None, names: Sequence[str] = ()
) -> tuple[list[Sample], list[Sample], list[str]]:
    """The training and test samples, each with its class as its label, and the classes' order unless it is by name.

    `are_numbers` is None where only the text can tell. `names` are the classes, if the file's metadata gives them.
    """
    splits: dict[str, list[Sample]] = {}
    for sample in samples:
        splits.setdefault(sample.split, []).append(sample)
    labelled = {split for split, label in {(s.split, s.label) for s in samples} if not _is_gap(label, settings)}
    chosen = choose_splits(splits, labelled.__contains__, settings, notes)
    train, test = ([sample for name in each for sample in splits[name]] for each in chosen)
    first = {sample.label: sample for sample in reversed(train + test)}
    class_of, order = {label: label for label in first if label in names or not _is_gap(label, settings)}, list(names)
    words = {label for label in class_of if number_in(label) is None}
    doubtful = sorted(words.intersection(_GAP_OR_NAME)) if settings.missing_labels is None else []
    if class_of.keys() == {"1"} and "-1" in first:  # one class is no reading
        class_of, order = {"-1": "-1", "1": "1"}, ["-1", "1"]
        notes.append("Its labels are -1 and 1, so both count as classes. dataset.negative_labels: true confirms that.")
    elif not names and (
        are_numbers or (are_numbers is None and all(word.lower() in _GAPS_IN_NUMBERS for word in words))
    ):
        numbers = {
            label: _number(first[label], settings) for label in class_of if label.lower() not in _GAPS_IN_NUMBERS
        }
        class_of = {label: number for label, number in numbers.items() if not _is_gap(number, settings)}
        order = sorted(set(class_of.values()), key=int)
    elif doubtful and not first[doubtful[0]].marks_gaps:
        cause = f"The label {some_of(doubtful)}, as in {first[doubtful[0]].place}, could be a gap or a class."
        gaps = sorted(first.keys() - class_of.keys() - {""})
        raise ask(
            cause, key_line("missing_labels", gaps + doubtful, "a gap"), key_line("missing_labels", gaps, "a class")
        )
    if unlabelled := [sample for sample in train + test if sample.label not in class_of]:
        files, example = some_of({sample.file for sample in unlabelled}, 50), unlabelled[0]
        notes.append(
            f"Left out: {counted(len(unlabelled), 'unlabelled row')} of {files}, such as {example.place}, whose label"
            f" is {some_of([example.label])}. dataset.missing_labels says which labels are gaps."
        )
    train, test = ([s._replace(label=class_of[s.label]) for s in each if s.label in class_of] for each in (train, test))
    return train, test, order


def _is_gap(label: str, settings: OwnTable) -> bool:
    if settings.missing_labels is not None:
        return label in ("", *map(str, settings.missing_labels))
    return bool(_GAP.fullmatch(label.strip())) and not (settings.negative_labels and label.startswith("-"))


def _number(sample: Sample, settings: OwnTable) -> str:
    where = f"The label {sample.label} in {sample.place}"
    if (number := number_in(sample.label)) is None or number != int(number):
        raise InputError(f"{where} is no whole number and no name. Set dataset.label_column to another column.")
    name = str(int(number))
    if number < 0 and not (_is_gap(name, settings) or settings.negative_labels or settings.missing_labels is not None):
        lines = key_line("missing_labels", [int(name)], "a gap"), key_line("negative_labels", True, "a class")
        raise ask(f"{where} could be a gap or a class.", *lines)
    return name
