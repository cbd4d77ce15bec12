"""Footnotes on what a number hides: replay, help at test time, unlike machines, dropped keys and leaked images."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clsweep.data.recut import awaits_a_new_cut
from clsweep.data.settings import DatasetSettings
from clsweep.experiment.dropped import DroppedKey
from clsweep.learners.distillation.settings import ExemplarSettings
from clsweep.planning.plan import Plan
from clsweep.report.phrases import amount, listed, named, one_line, range_of
from clsweep.report.scale import reads_key
from clsweep.runs.run import Run
from clsweep.store.files import Record

MARK = "†"

#: Runs under the labels of their rows or cells. A label may have several.
LabelledRuns = Sequence[tuple[str, Run]]
#: By the key of a result's provenance.
_CONDITIONS = {"torch": "torch version", "hardware": "hardware", "workers": "number of workers"}


def help_at_test(*runs: Run) -> str | None:
    """The first help that any of these runs has."""
    return next(filter(None, (run.learner.test_time_help(run.scenario.task_aware) for run in runs)), None)


def marked(label: str, *runs: Run) -> str:
    return f"{label} {MARK}".lstrip() if help_at_test(*runs) else label


def help_notes(rows: LabelledRuns, marks_best: bool = True) -> list[str]:
    """A footnote for each kind of help. A figure marks no row as best."""
    by_help: dict[str, dict[str, None]] = {}
    for label, run in rows:
        if phrase := help_at_test(run):
            by_help.setdefault(phrase, {})[label] = None
    consequence = ", so it is never marked best" * marks_best
    return [
        f"{MARK} {'Each of ' if len(labels) > 1 else ''}{named(labels)} {phrase}{consequence}."
        for phrase, labels in by_help.items()
    ]


def memory(*runs: Run) -> str | None:
    """What these runs replay from, in words. None if none of them replays."""
    buffers = range_of(filter(None, map(_buffer_size, runs)))
    learners = [run.learner for run in runs if isinstance(run.learner, ExemplarSettings)]
    exemplars = range_of(learner.exemplars for learner in learners if not getattr(learner, "total_exemplars", 0))
    kinds = [buffers and amount(buffers, "image"), exemplars and f"{amount(exemplars, 'image')} a class"]
    return " or ".join(filter(None, kinds)) or None


def replay_notes(rows: LabelledRuns) -> list[str]:
    replaying = [(label, run) for label, run in rows if memory(run)]
    if not replaying:
        return []
    labels = dict(replaying)
    some = f"{named(labels)} {'replay' if len(labels) > 1 else 'replays'}"
    who = "Every run replays" if len(replaying) == len(rows) else some
    return [f"{who} from a memory of {memory(*(run for _, run in replaying))}."]


def _buffer_size(run: Run) -> int:
    reservoir = run.train.buffer if not run.scenario.task_aware and reads_key(run, "train.buffer") else 0
    return reservoir + run.learner.own_memory(run.train)


@dataclass(frozen=True)
class Caveats:
    """Of one cell."""

    #: What its finished runs were trained with, although nobody chose it in the file: the values of each kind.
    conditions: Mapping[str, tuple[str, ...]]
    dropped: Sequence[DroppedKey]
    #: What `overlap_of` says of its data.
    overlap: str | None = None
    cautions: Sequence[str] = ()


#: Cells under their labels. A label may have several.
LabelledCaveats = Sequence[tuple[str, Caveats]]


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


def remarks(cells: LabelledCaveats) -> list[str]:
    """Footnotes on each of these cells. Cells with the same share one."""
    pooled = _labels_by(cells, _mixtures)
    dropped = _labels_by(cells, lambda caveats: (f"{each.change}: {each.cause}" for each in caveats.dropped))
    overlaps = _labels_by(cells, lambda caveats: filter(None, [caveats.overlap]))
    return [
        *(f"{named(labels)} {'pool' if len(labels) > 1 else 'pools'} {what}." for what, labels in pooled.items()),
        *(f"In {named(labels)}, {clause}." for clause, labels in dropped.items()),
        *(
            sentence(clause) if len(labels) == len(dict(cells)) else f"In {named(labels)}, {clause}."
            for clause, labels in overlaps.items()
        ),
        *dict.fromkeys(caution for _, caveats in cells for caution in caveats.cautions),
    ]


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def contrasts(cells: LabelledCaveats) -> list[str]:
    """Footnotes on the conditions in which cells that are each of one kind differ from one another."""
    by_kind: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label, caveats in cells:
        for kind, values in caveats.conditions.items():
            if len(values) == 1:
                by_kind[kind][values[0]].append(label)
    return [
        f"The cells differ in {kind}: {'; '.join(f'{value} in {named(own)}' for value, own in labels.items())}."
        for kind, labels in by_kind.items()
        if len(labels) > 1
    ]


def _mixtures(caveats: Caveats) -> Iterator[str]:
    for kind, values in caveats.conditions.items():
        if len(values) > 1:
            yield f"runs that differ in {kind}: {listed(list(values))}"


def _labels_by(cells: LabelledCaveats, clauses: Callable[[Caveats], Iterable[str]]) -> dict[str, list[str]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for label, caveats in cells:
        for clause in clauses(caveats):
            found[clause][label] = None
    return {clause: list(labels) for clause, labels in found.items()}
