"""What every reader gives: class names and labels at once, and the images on demand."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np

from clsweep.errors import InputError

#: What a test set may be called, in order of preference.
TEST_NAMES = ("test", "val", "valid", "validation")


class Encoded(Protocol):
    """An image file, wherever it lies."""

    @property
    def place(self) -> str: ...

    def read(self) -> bytes: ...


#: An array is uint8 RGB, at the side that is stored.
Picture = Encoded | np.ndarray


@dataclass(frozen=True)
class Rows:
    #: The name of each row's class.
    classes: Sequence[str]
    pictures: Callable[[], Iterator[Picture]]

    @classmethod
    def of(cls, labelled: Sequence[tuple[str, Picture]]) -> "Rows":
        return cls([name for name, _ in labelled], lambda: (picture for _, picture in labelled))

    def where(self, kept: Sequence[bool]) -> "Rows":
        return Rows(list(itertools.compress(self.classes, kept)), lambda: itertools.compress(self.pictures(), kept))

    def hold_out(self, share: float) -> tuple["Rows", "Rows"]:
        """Training and test rows. Each class gives `share` of its rows, at least one, evenly spaced among them."""
        sizes, seen, held = Counter(self.classes), Counter[str](), []
        quotas = {name: max(1, math.floor(size * Fraction(str(share)))) for name, size in sizes.items()}
        for name in self.classes:
            seen[name] += 1
            held.append(seen[name] * quotas[name] % sizes[name] < quotas[name])
        return self.where([not is_held for is_held in held]), self.where(held)


@dataclass(frozen=True)
class Collection:
    train: Rows
    #: None if the source has no test set of its own.
    test: Rows | None
    #: The order of the classes, where the source gives one. Otherwise their names are sorted.
    order: Sequence[str] = ()

    def with_test_set(self, share: float) -> "Collection":
        return Collection(*self.train.hold_out(share), self.order) if self.test is None else self

    def splits(self) -> dict[str, Rows]:
        if self.test is None:
            raise InputError(f"It has no labelled test set ({', '.join(TEST_NAMES)}) beside the training set.")
        return {"train": self.train, "test": self.test}

    def class_names(self) -> list[str]:
        """The classes that have images, in the order of their labels. Each must have some in both splits."""
        present = {split: set(rows.classes) for split, rows in self.splits().items()}
        names = present["train"] | present["test"]
        gaps = [
            f"The {split} split has no image of {some_of(names - found)}."
            for split, found in present.items()
            if names - found
        ]
        if gaps:
            raise InputError(" ".join([*gaps, "Every class needs a training image and a test image."]))
        if len(names) < 2:
            raise InputError(f"A data set needs two classes or more, but this has {some_of(names) or 'none'}.")
        if self.order and (unlisted := names - set(self.order)):
            raise InputError(f"Its list of classes lacks {some_of(unlisted)}.")
        if repeated := [name for name, count in Counter(self.order).items() if count > 1 and name in names]:
            raise InputError(f"Its list of classes repeats {some_of(repeated)}.")
        return [name for name in self.order if name in names] or sorted(names)


def some_of(names: Iterable[str], most: int = 10) -> str:
    quoted = [f"'{name}'" for name in sorted(names)]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
