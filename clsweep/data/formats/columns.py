"""Which columns of a list or a Parquet file are the labels and the splits, and which labels are classes."""

import re
from collections.abc import Collection, Sequence
from itertools import chain

from clsweep.data.formats.splits import Sample, divide, holds_a_pair, role_of
from clsweep.data.io.tables import Table, heading_of, is_number, whole_number
from clsweep.data.notes import Notes, ask, key_line, some_of
from clsweep.data.own_settings import OwnTable
from clsweep.errors import InputError, counted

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
#: Gaps among numbers. Among names they may be classes, and a plain `none` is one.
_GAP_OR_NAME = re.compile(r"na|nan|none|null|[-\N{EN DASH}\N{EM DASH}?.]+", re.IGNORECASE)


def label_column(table: Table, key: str | int | None, with_names: Collection[str] = ()) -> str:
    """`with_names` are the columns whose classes the file's metadata names."""
    usual = [table.unused(headings) for headings in LABELS]
    found = table.choose("label_column", key, usual[0], table.unused(set(map(heading_of, with_names))), *usual[1:])
    for rival in chain(*usual) if key is None else ():
        pairs = set(filter(all, zip(table[found], table[rival], strict=True)))
        if not len(pairs) == len(dict(pairs)) == len({second for _, second in pairs}):  # they group differently
            raise table.ask("label_column", [found, rival])
    return found


def splits_in(table: Table, key: str | int | None, notes: Notes) -> list[str]:
    """Each row's split, from a column that is named, or whose values are the names of splits."""
    found = [name for name in table.unused() if key is None and _divides(name, set(_as_splits(table, name)))]
    usual = [name for name in found if heading_of(name) == "split"]
    column = table.choose("split_column", key, usual, found)
    if found and not usual:
        notes.append(f"Its splits are in the column {column!r}. If they are not, set dataset.split_column to none.")
    return _as_splits(table, column)


def _as_splits(table: Table, column: str) -> list[str]:
    """A flag, such as fastai's `is_valid` or CUB's `is_training_image`, gives train and test."""
    if _FLAG_HEADING.match(column) and (role := role_of(column)) and {*map(str.lower, table[column])} <= _FLAGS.keys():
        return ["train" if _FLAGS[cell.lower()] == (role == "train") else "test" for cell in table[column]]
    return [cell or "(no split)" for cell in table[column]]


def _divides(column: str, values: set[str]) -> bool:
    if heading_of(column) == "split" or len(values) > _MOST_SPLITS:
        return heading_of(column) == "split" and len(values) > 1
    has_both_roles = heading_of(column) in SPLITS and {"train", "test"} <= set(map(role_of, values))
    return has_both_roles or (holds_a_pair(values) and not any("." in value.rstrip(".") for value in values))


def labelled_samples(
    samples: list[Sample], settings: OwnTable, notes: Notes, *, may_be_numbers: bool = True, names: Sequence[str] = ()
) -> tuple[list[Sample], list[Sample], list[str]]:
    """The training and test samples, each with its class as its label, and the classes' order unless it is by name.

    `names` are the classes, if the file's metadata gives them.
    """
    labels = {sample.label for sample in samples}
    has_negatives = settings.negative_labels or labels - {""} == {"-1", "1"}  # one class is no reading

    def is_label(label: str) -> bool:
        if settings.missing_labels is not None:
            return label not in ("", *map(str, settings.missing_labels))
        return not _GAP.fullmatch(label.strip()) or (has_negatives and label.startswith("-"))

    train, test = divide(samples, settings, notes, {label for label in labels if not is_label(label)})
    first = {sample.label: sample for sample in reversed(train + test)}
    class_of, order = {label: label for label in first if label in names or is_label(label)}, list(names)
    doubtful = [label for label in class_of if _GAP_OR_NAME.fullmatch(label) and settings.missing_labels is None]
    if may_be_numbers and not names and all(map(is_number, class_of.keys() - doubtful)):
        numbers = {label: str(whole_number(label)) for label in class_of if label not in doubtful}
        if odd := [first[label] for label in numbers if whole_number(label) is None]:
            advice = "Set dataset.label_column to another column"
            raise InputError(f"The label {odd[0].label} in {odd[0].place} is no whole number and no name. {advice}.")
        class_of = {label: number for label, number in numbers.items() if is_label(number)}
        order = sorted(set(class_of.values()), key=int)
        doubtful = [label for label in class_of if label.startswith("-") and not has_negatives]
    if (doubtful := [label for label in doubtful if label != "none"]) and not names and settings.missing_labels is None:
        gaps = sorted(first.keys() - class_of.keys() - {""})
        lines = key_line("missing_labels", gaps + doubtful, "a gap"), key_line("missing_labels", gaps, "a class")
        raise ask(
            f"The label {some_of(doubtful)}, as in {first[doubtful[0]].place}, could be a gap or a class.", *lines
        )
    if unlabelled := [sample for sample in train + test if sample.label not in class_of]:
        files, example = some_of({sample.place.file for sample in unlabelled}, 50), unlabelled[0]
        notes.append(
            f"Left out: {counted(len(unlabelled), 'unlabelled row')} of {files}, such as {example.place}, whose label"
            f" is {some_of([example.label])}. dataset.missing_labels says which labels are gaps."
        )
    train, test = ([s._replace(label=class_of[s.label]) for s in each if s.label in class_of] for each in (train, test))
    return train, test, order
