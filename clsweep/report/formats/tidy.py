"""A report as tidy CSV: a line for each metric of each cell or trial, and a column for each variable."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from clsweep.report.collapse import collapse_note, collapsed_cells
from clsweep.report.comparison import dash_notes
from clsweep.report.footnotes import help_at_test, memory, remarks
from clsweep.report.model import Report
from clsweep.report.notes import failure_notes, unsearched_note
from clsweep.report.phrases import one_line
from clsweep.report.score_text import seed_advice
from clsweep.report.scores import Score, ScoredTable, Tuning
from clsweep.report.search_result import SearchResult
from clsweep.runs.run import Run
from clsweep.search.state import trial_label
from clsweep.store.files import Record

_COLUMNS = (
    *("table", "row", "column", "metric", "mean", "sd", "n", "lowest", "highest", "failed", "pending", "undefined"),
    *("difference", "difference_low", "difference_high", "best", "published_mean", "published_sd"),
)
#: After the swept keys, so that a reader that counts columns finds those where it expects them.
_LAST_COLUMNS = ("test_time_help", "replay_memory", "feature_similarity", "size", "note")


def as_csv(report: Report) -> str:
    advice, warning = seed_advice(report), collapse_note(report)
    lines = [line for table in report.tables for line in _table_lines(report, table, advice, warning)]
    if report.experiment.search:
        lines += _trial_lines(report.searches[report.experiment.search])
    text = io.StringIO()
    columns = dict.fromkeys([*_COLUMNS, *(column for line in lines for column in line if column not in _LAST_COLUMNS)])
    writer = csv.DictWriter(text, [*columns, *_LAST_COLUMNS], lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: csv_field(value) for column, value in line.items()} for line in lines)
    return text.getvalue()


def _table_lines(report: Report, table: ScoredTable, advice: str | None, warning: str | None) -> Iterator[Record]:
    sizes, collapsed = list(map(str, table.column_scales)), set(collapsed_cells(report, table))
    for r, row in enumerate(table.rows):
        for c, column in enumerate(table.columns):
            if table.obstacles[r][c]:
                dash = {"n": 0, "best": False, "note": dash_notes(table, range(r, r + 1), range(c, c + 1))[0]}
                place = {"table": table.name, "row": row.label, "column": column.label}
                yield from (
                    place | {"metric": each} | row.swept | column.swept | dash for each in table.column_metrics[c]
                )
                continue
            similarity = table.similarities[r][c]
            context = _advantages(table.runs[r][c][:1]) | {"feature_similarity": similarity, "size": sizes[c]}
            hidden = [*remarks([(row.label, table.caveats[r][c])]), *table.contrasts]
            if tuned := table.tunings and table.tunings[r][c]:
                state = tuned.search_state
                hidden += [*filter(None, [unsearched_note(state)]), *failure_notes(state)]
            for metric, score in table.scores[r][c].items():
                place = {"table": table.name, "row": row.label, "column": column.label, "metric": metric}
                notes = [advice if score.difference else None, warning if (r, c) in collapsed else None]
                note = {"note": " ".join(filter(None, [*notes, *hidden]))}
                tuning = _tuning(tuned, metric) if tuned else {}
                yield place | _numbers(score) | row.swept | column.swept | tuning | context | note


def _tuning(tuning: Tuning, metric: str) -> Record:
    untuned, gain = tuning.untuned[metric].summary, tuning.gains[metric]
    low, high = gain.interval if gain and gain.interval else (None, None)
    return {
        **{"untuned_mean": untuned and untuned.mean, "untuned_sd": untuned and untuned.sd},
        **{"gain": gain and gain.mean, "gain_low": low, "gain_high": high},
        **{"tuning_runs": tuning.runs_worth, "tuning_seconds": tuning.search_state.seconds},
        **(tuning.winner.params if tuning.winner else {}),
    }


def _advantages(runs: list[Run]) -> Record:
    return {"test_time_help": help_at_test(*runs), "replay_memory": memory(*runs)}


def _numbers(score: Score) -> Record:
    numbers: Record = asdict(score.summary) if score.summary else {"n": 0}
    numbers |= {"failed": score.failed, "pending": score.pending, "undefined": score.undefined, "best": score.is_best}
    if score.difference:
        low, high = score.difference.interval or (None, None)
        numbers |= {"difference": score.difference.mean, "difference_low": low, "difference_high": high}
    if score.published:
        numbers |= {"published_mean": score.published.mean, "published_sd": score.published.sd}
    return numbers


def _trial_lines(result: SearchResult) -> Iterator[Record]:
    state = result.state
    for trial in state.trials:
        context = _advantages(result.settings_of(trial)) | {"size": str(result.scale)}
        context["note"] = " ".join(filter(None, [*result.remarks([trial]), trial.failure]))
        for index, objective in enumerate(state.search.objectives):
            place = {"table": "trials", "row": trial_label(trial), "metric": objective, "state": trial.state}
            score = trial.values[index] if trial.values else None
            yield {**place, "validation_score": score, "n": state.reach(trial), **trial.params, **context}


def csv_field(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # a spreadsheet would run it as a formula
