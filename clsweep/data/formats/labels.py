"""The labels of a source's Parquet files. The first training file says which column they are in."""

import functools
from collections.abc import Sequence

from clsweep.data.formats import columns
from clsweep.data.formats.columns import Label
from clsweep.data.formats.tables import Part, Table
from clsweep.data.io.files import reading
from clsweep.data.notes import Notes, printable, some_of
from clsweep.data.own_settings import OwnParquet
from clsweep.errors import InputError, counted


class Labels:
    def __init__(self, first: Table, settings: OwnParquet) -> None:
        self._first, self._settings = first, settings
        self.column = columns.label_column(first.types, list(first.class_names), settings.label_column, first.place)
        #: What the numbers mean, if the file says.
        self.names = first.class_names.get(self.column, [])
        self.of, self._column_in = functools.cache(self._read), functools.cache(self._find_column)

    def are_in(self, parts: Sequence[Part]) -> bool:
        labels = self.among([part for part in parts if any(map(columns.holds_files, part.table.types.values()))])
        return any(
            label is not None and (self._settings.negative_labels or not _is_negative(label)) for label in labels
        )

    def among(self, parts: Sequence[Part]) -> list[Label]:
        return [label for part in parts for label, kept in zip(self.of(part.table), part.rows, strict=True) if kept]

    def class_of(self, table: Table, row: int) -> str:
        label, names = self.of(table)[row], table.class_names.get(self._column_in(table) or "") or self.names
        if not (names and isinstance(label, int)):
            return str(label)
        if not 0 <= label < len(names):
            raise InputError(f"Row {row} of {printable(table.place)} has the label {label}, which names no class.")
        return names[label]

    def marks_of_none(self, parts: Sequence[Part], notes: Notes) -> set[Label]:
        """The values that stand for the lack of a label. Hugging Face writes −1, and PyTorch −100."""
        found = set(self.among(parts))
        negative = set() if self._settings.negative_labels else set(filter(_is_negative, found))
        if negative and not self.names and is_a_scale(found - {None}):
            notes.append(
                f"Its labels are {some_of(map(str, found - {None}))}, so the negative ones count as classes."
                " Set dataset.negative_labels to true to confirm that, or remove those rows."
            )
            negative = set()
        marks = found & {None} | negative
        counts = [(part.table.place, sum(label in marks for label in self.among([part]))) for part in parts]
        if marks:
            words = ["missing"] * (None in marks) + sorted(map(str, negative))[:5]
            notes.append(
                f"Left out: {counted(sum(count for _, count in counts), 'unlabelled row')} of"
                f" {some_of({place for place, count in counts if count}, 50)}, whose label is {' or '.join(words)}."
                f" Label them to use them{', or set dataset.negative_labels to true' if negative else ''}."
            )
        return marks

    def note_a_guess(self, notes: Notes) -> None:
        first = self._first
        others = [name for name, kind in first.types.items() if not columns.holds_files(kind)]
        is_named = self._settings.label_column or columns.named_label_columns(first.types, list(first.class_names))
        if not is_named and len(others) > 1:
            notes.append(
                f"Of the columns {some_of(others)}, the labels are taken from {some_of([self.column])}."
                " Set dataset.label_column to confirm or change that."
            )

    def _read(self, table: Table) -> list[Label]:
        if (column := self._column_in(table)) is None:
            return [None] * len(table)
        with reading(table.place):
            return columns.labels_of(table.column(column), column, table.place)

    def _find_column(self, table: Table) -> str | None:
        """None if the file has no labels. A column that merely could be the labels, such as `id`, is never taken."""
        if self.column in table.types:
            return self.column
        if self._settings.label_column is not None:
            return None
        new = {name: kind for name, kind in table.types.items() if name not in self._first.types}
        if named := columns.named_label_columns(new, list(table.class_names)):
            return columns.label_column(new, named, None, table.place)
        alike = (name for name, kind in new.items() if kind == self._first.types[self.column])
        classes = set(self.of(self._first))
        return next((name for name in alike if set(table.column(name).to_pylist()) == classes), None)


def _is_negative(label: Label) -> bool:
    return label == "-1" or (isinstance(label, int) and label < 0)


def is_a_scale(labels: set[Label]) -> bool:
    """Such as ±1, or −2 to 2. Of −1, 0 and 1 the first more often marks a gap."""
    half = len(labels) // 2
    is_even = labels <= set(range(-half, half + 1))
    return labels == {"-1", "1"} or (is_even and (len(labels) == 2 or -2 in labels))
