"""Accuracy after the last task by class, and on the head and the tail of an imbalanced stream."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from clsweep.history import History
from clsweep.report.footnotes import marked
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import Report, stream_key
from clsweep.report.phrases import joined
from clsweep.report.score_text import mean_and_sd
from clsweep.report.scores import ScoredTable
from clsweep.report.statistics import Summary, summarise

#: A stream is imbalanced if its largest class has this many times the training images of its smallest.
IMBALANCE = 2
HEAD_AND_TAIL = (
    "A class is in the head if it has more training images than the geometric mean of the largest and the smallest"
    " class, and otherwise in the tail."
)
#: The table of head and tail classes reads each run's history, which a large sweep's report should not wait for.
_MOST_RUNS = 500


class HeadAndTail(NamedTuple):
    """None for classes that have no test image."""

    head: float | None
    tail: float | None


def class_sizes(history: History) -> list[int]:
    """Training images, in the order of `History.classes`."""
    return [sum(column) for column in zip(*history.stream, strict=True)]


def head_and_tail(history: History) -> HeadAndTail | None:
    """None if the stream is balanced. Splitting by size and not by rank keeps equal classes together."""
    sizes = {position: size for position, size in enumerate(class_sizes(history)) if size}
    least, most = min(sizes.values(), default=1), max(sizes.values(), default=1)
    if most < IMBALANCE * least:
        return None
    head = {position for position, size in sizes.items() if size > math.sqrt(least * most)}
    last = history.task_ends[-1]
    return HeadAndTail(history.accuracy(last, head), history.accuracy(last, sizes.keys() - head))


def class_accuracies(histories: list[History]) -> dict[int, float]:
    """By label, the mean over the seeds that scored the class."""
    by_label: dict[int, list[float]] = {}
    for history in histories:
        last = history.task_ends[-1]
        for position, label in enumerate(history.classes):
            if (accuracy := history.accuracy(last, [position])) is not None:
                by_label.setdefault(label, []).append(accuracy)
    return {label: fmean(own) for label, own in by_label.items()}


def head_and_tail_summaries(histories: list[History]) -> tuple[Summary | None, Summary | None]:
    """Over the seeds whose streams are imbalanced."""
    pairs = list(filter(None, map(head_and_tail, histories)))
    head, tail = ([value for pair in pairs if (value := pair[at]) is not None] for at in (0, 1))
    return summarise(head) if head else None, summarise(tail) if tail else None


def head_and_tail_grids(report: Report, table: ScoredTable, column: int) -> Iterator[TextTable]:
    """One, if any of the column's streams is imbalanced."""
    if sum(len(runs) for row in table.runs for runs in row) > _MOST_RUNS:
        return
    rows, balanced = [], set[str]()
    for r in table.rows_in(column):
        runs, score = table.runs[r][column], next(iter(table.scores[r][column].values()))
        if score.failed + score.pending == len(runs) or stream_key(runs[0]) in balanced:
            continue
        results = (report.results[run.key] for run in runs if run.key in report.results)
        histories = [history for _, history in report.store.with_histories(results)]
        if any(summaries := head_and_tail_summaries(histories)):
            rows.append([TextCell(marked(table.row_names[r], runs[0])), *(_cell(own, len(runs)) for own in summaries)])
        elif histories:
            balanced.add(stream_key(runs[0]))
    if rows:
        title = joined(table.title, table.column_names[column], "head and tail classes")
        caption = f"Accuracy after the last task, as mean ± sd over the seeds. {HEAD_AND_TAIL}"
        yield TextTable(
            title, ["", "Head", "Tail"], rows, caption, formulas=table.formulas, label=f"{table.label}-tail"
        )


def _cell(summary: Summary | None, seeds: int) -> TextCell:
    if summary is None:
        return TextCell("n/a")
    return TextCell(mean_and_sd(summary.mean, summary.sd) + f" (n = {summary.n})" * (summary.n < seeds))
