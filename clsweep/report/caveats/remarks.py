"""What a cell's number hides: runs from unlike machines, settings that were dropped, and test images seen before."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clsweep.data.recut import awaits_a_new_cut
from clsweep.data.settings import DatasetSettings
from clsweep.experiment.dropped import Dropped
from clsweep.planning.plan import Plan
from clsweep.report.phrases import listed, named, one_line
from clsweep.store.files import Record

#: By the key of a result's provenance.
_CONDITIONS = {"torch": "torch version", "hardware": "hardware", "workers": "number of workers"}


@dataclass(frozen=True)
class Basis:
    """Of one cell."""

    #: What its finished runs were trained with, although nobody chose it in the file: the values of each kind.
    conditions: Mapping[str, tuple[str, ...]]
    dropped: Sequence[Dropped]
    #: What `overlap_of` says of its data.
    overlap: str | None = None
    cautions: Sequence[str] = ()


#: Cells under their labels. A label may have several.
Labelled = Sequence[tuple[str, Basis]]


def conditions_of(results: Sequence[Record], is_precision_auto: bool) -> dict[str, tuple[str, ...]]:
    origins = [result.get("provenance", {}) for result in results]
    found: dict[str, Any] = {kind: {each.get(key) for each in origins} for key, kind in _CONDITIONS.items()}
    if is_precision_auto:
        found["precision"] = {result["settings"]["train.precision"] for result in results}
    return {kind: tuple(sorted(one_line(str(value)) for value in values - {None})) for kind, values in found.items()}


def overlap_of(plan: Plan, dataset: DatasetSettings) -> str | None:
    """A clause on the test images that have a copy in training. None if there are none, or no data yet."""
    manifest, copies = plan.manifest(dataset), plan.copies(dataset)
    if manifest is None or (copies is not None and not copies.tested_after_training):
        return None
    if copies is None:
        return "the test set has not been checked for copies of training images, which `clsweep prepare` does"
    count, total = copies.tested_after_training, sum(manifest.kept_counts(dataset, "test"))
    clause = (
        f"{count:,} of the {total:,} test images {'has' if count == 1 else 'have'} the same pixels as a training image,"
        " which inflates the scores"
    )
    if awaits_a_new_cut(plan.store, manifest, dataset):
        clause += ". If an earlier clsweep cut this test set, `clsweep run` cuts it anew from the source"
    return clause


def remarks(cells: Labelled) -> list[str]:
    """Footnotes on each of these cells. Cells with the same share one."""
    pooled = _labels_by(cells, _mixtures)
    dropped = _labels_by(cells, lambda basis: (f"{each.change}: {each.cause}" for each in basis.dropped))
    overlaps = _labels_by(cells, lambda basis: filter(None, [basis.overlap]))
    return [
        *(f"{named(labels)} {'pool' if len(labels) > 1 else 'pools'} {what}." for what, labels in pooled.items()),
        *(f"In {named(labels)}, {clause}." for clause, labels in dropped.items()),
        *(
            sentence(clause) if len(labels) == len(dict(cells)) else f"In {named(labels)}, {clause}."
            for clause, labels in overlaps.items()
        ),
        *dict.fromkeys(caution for _, basis in cells for caution in basis.cautions),
    ]


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def contrasts(cells: Labelled) -> list[str]:
    """Footnotes on the conditions in which cells that are each of one kind differ from one another."""
    by_kind: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label, basis in cells:
        for kind, values in basis.conditions.items():
            if len(values) == 1:
                by_kind[kind][values[0]].append(label)
    return [
        f"The cells differ in {kind}: {'; '.join(f'{value} in {named(own)}' for value, own in labels.items())}."
        for kind, labels in by_kind.items()
        if len(labels) > 1
    ]


def _mixtures(basis: Basis) -> Iterator[str]:
    for kind, values in basis.conditions.items():
        if len(values) > 1:
            yield f"runs that differ in {kind}: {listed(list(values))}"


def _labels_by(cells: Labelled, clauses: Callable[[Basis], Iterable[str]]) -> dict[str, list[str]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for label, basis in cells:
        for clause in clauses(basis):
            found[clause][label] = None
    return {clause: list(labels) for clause, labels in found.items()}
