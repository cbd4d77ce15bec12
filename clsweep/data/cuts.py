"""Mends a cut between training images and held-out ones, so that the copies of an image stay on one side of it."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

Group = Sequence[int]


def keep_together(
    held: Collection[int],
    copies: Sequence[Group],
    strata: Mapping[int, Hashable],
    trained: Collection[int] | None = None,
) -> set[int]:
    """The rows to hold out in place of `held`. They are the same, unless `held` parts some copies.

    Parted copies go back to training. Each stratum then makes up its share as nearly as whole groups allow, and keeps
    a row to train on.

    Args:
        held: The rows that the cut would hold out, were there no copies.
        copies: Groups of equal rows. One that has a row outside `strata` is never held out.
        strata: The stratum, such as the class, of each row that may be held out, in the order of preference.
        trained: The rows that a stream uses, if not all. A stratum that has others gives those first.
    """
    kept = set(held)
    if not (parted := kept.intersection(row for group in copies if not kept.issuperset(group) for row in group)):
        return kept
    kept -= parted
    used = set(strata if trained is None else trained)
    owed, given = Counter(strata[row] for row in parted), Counter(strata[row] for row in kept)
    left = Counter(strata[row] for row in used - kept)
    has_unused = {stratum for row, stratum in strata.items() if row not in used}
    group_of = {row: group for group in copies for row in group}
    groups = (group_of.get(row, [row]) for row in strata if row not in kept)
    free = [group for group in {group[0]: group for group in groups}.values() if all(row in strata for row in group)]

    def hold(group: Group) -> None:
        taken = Counter(strata[row] for row in group if row in used)
        if all(count < left[stratum] for stratum, count in taken.items()):
            kept.update(group)
            left.subtract(taken)
            owed.subtract(strata[row] for row in group)
            given.update(strata[row] for row in group)

    for group in free:
        sizes = Counter(strata[row] for row in group)
        comes_nearer = sum(abs(owed[stratum] - size) - abs(owed[stratum]) for stratum, size in sizes.items()) < 0
        if comes_nearer and not any(row in used and strata[row] in has_unused for row in group):
            hold(group)
    for group in sorted(free, key=len):  # a share that is too large is better than none
        if any(owed[strata[row]] > 0 and not given[strata[row]] for row in group):
            hold(group)
    return kept
