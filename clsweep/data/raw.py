"""What every reader gives: class names and labels at once, and the images on demand."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Protocol, TypeAlias

from clsweep.data.cuts import keep_together
from clsweep.data.notes import some_of
from clsweep.errors import InputError

if TYPE_CHECKING:
    import numpy as np


def in_counting_order(name: str) -> tuple[list[str | int], str]:
    """A key by which `day2` comes before `day10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))], name


class EncodedImage(Protocol):
    """An image file, wherever it lies."""

    @property
    def place(self) -> str: ...

    def read(self) -> bytes: ...


#: An array is uint8 RGB, at the side that is stored.
Picture: TypeAlias = "EncodedImage | np.ndarray"


@dataclass(frozen=True)
class Rows:
    #: The name of each row's class.
    classes: Sequence[str]
    pictures: Callable[[], Iterator[Picture]]
    #: The name of each row's domain. Empty without domains.
    domains: Sequence[str] = ()

    @classmethod
    def of(cls, labelled: Sequence[tuple[str, Picture]], domains: Sequence[str] = ()) -> "Rows":
        return cls([name for name, _ in labelled], lambda: (picture for _, picture in labelled), domains)

    @classmethod
    def of_domains(cls, labelled: Mapping[str, Sequence[tuple[str, Picture]]]) -> "Rows":
        domains = [domain for domain, rows in labelled.items() for _ in rows]
        return cls.of([row for rows in labelled.values() for row in rows], domains)

    def followed_by(self, other: "Rows") -> "Rows":
        return Rows(
            [*self.classes, *other.classes],
            lambda: itertools.chain(self.pictures(), other.pictures()),
            [*self.domains, *other.domains],
        )

    def where(self, kept: Sequence[bool]) -> "Rows":
        classes, domains = (list(itertools.compress(names, kept)) for names in (self.classes, self.domains))
        return Rows(classes, lambda: itertools.compress(self.pictures(), kept), domains)

    def without(self, places: Container[str]) -> "Rows":
        return self.where([getattr(each, "place", "") not in places for each in self.pictures()])

    def hold_out(self, share: float, spared: Container[str] = ()) -> tuple["Rows", "Rows"]:
        """Training and test rows. Each class gives `share` of its rows, at least one, evenly spaced among them.

        It does so within each domain, except those that are `spared`.
        """
        groups = list(itertools.zip_longest(self.domains, self.classes))
        sizes, seen, held = Counter(groups), Counter[tuple[str, str]](), []
        quotas = {group: max(1, math.floor(size * Fraction(str(share)))) for group, size in sizes.items()}
        for group in groups:
            seen[group] += 1
            held.append(group[0] not in spared and seen[group] * quotas[group] % sizes[group] < quotas[group])
        return self.where([not is_held for is_held in held]), self.where(held)


@dataclass(frozen=True)
class RawDataset:
    train: Rows
    #: None if the source has no test set of its own.
    test: Rows | None
    #: The order of the classes, where the source gives one. Otherwise their names are sorted.
    order: Sequence[str] = ()
    #: What is held out if there is no test set. None for a benchmark, whose test set is never made up.
    test_share: float | None = None
    #: The order of the domains, where it is not that of their names.
    domain_order: Sequence[str] = ()
    #: Domains that lie in `train` whole and give `test_share`, although others have a test set.
    undivided: frozenset[str] = frozenset()
    #: Whether the reader drew `test` itself, so that images may still change sides.
    is_test_drawn: bool = False

    def without(self, places: Container[str]) -> "RawDataset":
        """As if these images had never been in the source."""
        return replace(self, train=self.train.without(places), test=self.test and self.test.without(places))

    def splits(self) -> dict[str, Rows]:
        if self.test is not None and self.undivided and self.test_share:
            train, held = self.train.hold_out(self.test_share, spared=set(self.train.domains) - self.undivided)
            return {"train": train, "test": self.test.followed_by(held)}
        if self.test is not None:
            return {"train": self.train, "test": self.test}
        if self.test_share is None:
            raise InputError("It has no labelled test set, such as test or val, beside the training set.")
        return dict(zip(("train", "test"), self.train.hold_out(self.test_share), strict=True))

    def moves_to_unite(self, copies: Sequence[Sequence[int]]) -> list[int]:
        """The rows that must change sides for our cut to part no copies. The source's own splits stay as they are.

        Rows are counted through the training split of `splits`, and on through its test split.
        """
        import numpy as np

        train, test = self.splits().values()
        rows, given = train.followed_by(test), None if self.is_test_drawn else self.test
        strata = list(itertools.zip_longest(rows.domains, rows.classes))
        own_test = range(len(train.classes), len(train.classes) + (len(given.classes) if given else 0))
        # The legacy generator's draws never change, and a fingerprint hangs on them.
        drawn = np.random.RandomState(0).permutation(len(strata)).tolist()
        ours = {
            row: strata[row] for row in drawn if not given or (row not in own_test and strata[row][0] in self.undivided)
        }
        held = set(range(own_test.stop, len(strata)))
        groups = [[row for row in group if row not in own_test] for group in copies]
        return sorted(held ^ keep_together(held, groups, ours))

    def with_moved(self, moves: Sequence[int]) -> "RawDataset":
        """With these rows, as `moves_to_unite` counts them, on the other side."""
        if not moves:
            return self
        train, test = self.splits().values()
        rows, moved = train.followed_by(test), set(moves)
        held = [(row >= len(train.classes)) != (row in moved) for row in range(len(rows.classes))]
        trained = [not is_held for is_held in held]
        return RawDataset(rows.where(trained), rows.where(held), self.order, domain_order=self.domain_order)

    def domain_names(self) -> list[str]:
        """The domains that have images in either split."""
        names = {*self.train.domains, *(self.test.domains if self.test else ())}
        ordered = [name for name in self.domain_order if name in names]
        return ordered + sorted(names - set(ordered), key=in_counting_order)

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
