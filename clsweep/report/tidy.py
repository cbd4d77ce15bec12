"""A report as tidy CSV: a line for each metric of each cell or trial, and a column for each variable."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from clsweep.report.model import Figure, Report, ScoredTable
from clsweep.report.text import one_line
from clsweep.search.course import Course, trial_label
from clsweep.store.files import Record

_COLUMNS = (
    *("table", "row", "column", "metric", "mean", "sd", "n", "lowest", "highest", "failed", "pending", "undefined"),
    *("difference", "difference_low", "difference_high", "best", "published_mean", "published_sd"),
)


def as_csv(report: Report) -> str:
    lines = [line for table in report.tables for line in _table_lines(table)]
    if report.course is not None:
        lines += _trial_lines(report.course)
    text = io.StringIO()
    columns = dict.fromkeys([*_COLUMNS, *(column for line in lines for column in line)])
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _field(value) for column, value in line.items()} for line in lines)
    return text.getvalue()


def _table_lines(table: ScoredTable) -> Iterator[Record]:
    for row, cells in zip(table.rows, table.figures, strict=True):
        for column, scores in zip(table.columns, cells, strict=True):
            for metric, score in scores.items():
                place = {"table": table.name, "row": row.label, "column": column.label, "metric": metric}
                yield place | _numbers(score) | row.swept | column.swept


def _numbers(score: Figure) -> Record:
    numbers: Record = asdict(score.summary) if score.summary else {"n": 0}
    numbers |= {"failed": score.failed, "pending": score.pending, "undefined": score.undefined, "best": score.is_best}
    if score.difference:
        low, high = score.difference.interval or (None, None)
        numbers |= {"difference": score.difference.mean, "difference_low": low, "difference_high": high}
    if score.published:
        numbers |= {"published_mean": score.published.mean, "published_sd": score.published.sd}
    return numbers


def _trial_lines(course: Course) -> Iterator[Record]:
    for trial in course.trials:
        for index, objective in enumerate(course.search.objectives):
            place = {"table": "trials", "row": trial_label(trial), "metric": objective, "state": trial.state}
            score = trial.values[index] if trial.values else None
            streams = course.rungs[len(trial.scores) - 1] if trial.values else 0
            yield {**place, "validation_score": score, "n": streams, **trial.params}


def _field(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # a spreadsheet would run it as a formula
