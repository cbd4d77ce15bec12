"""A report as grids of text and sentences, which each format then escapes and draws."""

from collections.abc import Iterator
from dataclasses import replace

from clsweep.errors import counted
from clsweep.history import BY_DOMAIN
from clsweep.report.classes import head_and_tail_grids
from clsweep.report.collapse import collapse_note
from clsweep.report.comparison import comparison_grid
from clsweep.report.footnotes import MARK, help_at_test, marked
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.hyperparameters import hyperparameter_grid
from clsweep.report.matrix import AccuracyMatrix
from clsweep.report.model import Report
from clsweep.report.notes import retry_note, why_the_defaults_won
from clsweep.report.phrases import joined
from clsweep.report.score_text import mean_and_sd, seed_advice, signed
from clsweep.report.scores import ScoredTable, WinnerComparison
from clsweep.report.search_result import SearchResult
from clsweep.report.search_text import chosen_settings, trials_grid
from clsweep.report.statistics import LEVEL, summarise
from clsweep.report.tuning_text import tuning_grids
from clsweep.report.typeset import formulas_of, symbol

_TRIALS_SHOWN = 12
_FAILURES_SHOWN = 50


def grids(report: Report) -> list[TextTable]:
    return [*search_grids(report), *(grid for table in report.tables for grid in table_grids(report, table))]


def appendix_grids(report: Report) -> list[TextTable]:
    return list(map(hyperparameter_grid, report.tables))


def search_grids(report: Report) -> list[TextTable]:
    begun = (each for each in report.searches.values() if each.stands_alone and each.state.trials)
    return [trials_grid(each, _TRIALS_SHOWN) for each in begun]


def table_grids(report: Report, table: ScoredTable) -> list[TextTable]:
    return [comparison_grid(report, table), *supporting_grids(report, table)]


def supporting_grids(report: Report, table: ScoredTable) -> Iterator[TextTable]:
    """What a paper would leave to its appendix."""
    yield from tuning_grids(report, table)
    for column in filter(table.rows_in, range(len(table.columns))):
        yield from _domain_grids(report, table, column)
        yield from head_and_tail_grids(report, table, column)
        yield from _matrix_grids(report, table, column)


def matrix_grid(title: str, matrix: AccuracyMatrix, remark: str = "") -> TextTable:
    rows = [
        [TextCell(label), *(TextCell("" if value is None else f"{value:.2f}") for value in values)]
        for label, values in zip(matrix.rows, matrix.values, strict=True)
    ]
    return TextTable(title, ["after", *matrix.columns], rows, f"{matrix.caption}{remark}.")


def conclusions(report: Report) -> list[str]:
    results = (each for each in report.searches.values() if each.stands_alone and each.state.finalists)
    return [line for result in results for line in conclusions_on(result)]


def conclusions_on(result: SearchResult) -> list[str]:
    report, state = result.report, result.state
    if not state.finalists:
        return []
    winner = state.finalists[0]
    settings, why = chosen_settings(state, winner), why_the_defaults_won(state)
    lines = [
        f"The winner on the validation split is trial {winner.number}: {settings}."
        if winner.number
        else f"The defaults stand unchallenged: {why}."
        if why
        else "The defaults scored best on the validation split: the search found nothing better.",
        *(_comparison(report, comparison) for comparison in result.comparisons),
    ]
    if phrase := help_at_test(*result.settings_of(winner)):
        lines.append(
            f"{MARK} The winner {phrase}, so its score is no fair result. Turn that off, and search again for one."
        )
    return [f"{state.search.name}: {line}" if state.search.name else line for line in lines]


def warnings(report: Report) -> list[str]:
    """What the reader should act on before trusting the tables."""
    return list(filter(None, [collapse_note(report), retry_note(report), *waiting_notes(report)]))


def waiting_notes(report: Report) -> list[str]:
    refusals = report.experiment.refusals
    return [
        f"Table '{table.name}' cannot start from its winner: {refusals[table.name]}"
        if table.name in refusals
        else f"Table '{table.name}' starts from a winner, so its runs are planned once that is known."
        for table in (each.draft for each in report.experiment.waiting)
    ]


def progress(report: Report) -> str:
    if not report.runs:
        return "The search has not begun."
    numbers = {status: len(report.with_status(status)) for status in ("done", "failed", "paused", "pending")}
    line = f"Runs: {', '.join(f'{number:,} {status}' for status, number in numbers.items() if number)}."
    return (
        f"{line} The search has no winner yet." if report.search_state and not report.search_state.finalists else line
    )


def failure_lines(report: Report, most: int = _FAILURES_SHOWN) -> list[str]:
    failed = report.with_status("failed")
    reasons = {key: failure["reason"] for key, failure in report.failures.items()}
    lines = [f"{run.id}  {report.name(run)}: {reasons.get(run.key, 'its record is damaged')}" for run in failed[:most]]
    return [*lines, f"And {len(failed) - most:,} more."] if len(failed) > most else lines


def _comparison(report: Report, comparison: WinnerComparison) -> str:
    difference, seeds = comparison.difference, counted(comparison.difference.n, "paired seed")
    if difference.interval is None:
        return (
            f"On the test set it differs from the defaults in {comparison.objective} by {signed(difference)}"
            f" ({seeds}), which may be chance. {seed_advice(report)}"
        )
    clearly = "beats" if comparison.is_better else "is worse than"
    finding = clearly if difference.excludes_zero else "cannot be told apart from"
    cut = " cut to what a difference can be" if difference.is_cut else ""
    return (
        f"On the test set it {finding} the defaults in {comparison.objective}: {signed(difference)}"
        f" ({LEVEL:.0%} interval{cut}, {seeds})."
    )


def _domain_grids(report: Report, table: ScoredTable, column: int) -> Iterator[TextTable]:
    """From the results alone, which hold these metrics for each domain."""
    cells = {r: table.runs[r][column] for r in table.rows_in(column)}
    if not any(runs[0].scenario.tasks_are_domains for runs in cells.values()):
        return
    measured = [list(map(report.metrics, runs)) for runs in cells.values()]
    for metric in BY_DOMAIN:
        keys = list(dict.fromkeys(k for seeds in measured for own in seeds for k in own if k.startswith(f"{metric}.")))
        rows = [
            [
                TextCell(marked(table.row_names[r], runs[0])),
                *(_over_seeds([own.get(key) for own in seeds]) for key in keys),
            ]
            for (r, runs), seeds in zip(cells.items(), measured, strict=True)
        ]
        if keys:
            title = joined(table.title, table.column_names[column], f"{symbol(metric)} in each domain")
            headings, formulas = ["", *(key.partition(".")[2] for key in keys)], table.formulas | formulas_of([metric])
            caption, label = "Mean ± sd over the seeds.", f"{table.label}-domains"
            yield TextTable(title, headings, rows, caption, formulas=formulas, label=label)


def _over_seeds(values: list[float | None]) -> TextCell:
    if not (present := [value for value in values if value is not None]):
        return TextCell("n/a")
    summary = summarise(present)
    return TextCell(mean_and_sd(summary.mean, summary.sd) + (f" (n = {summary.n})" if None in values else ""))


def _matrix_grids(report: Report, table: ScoredTable, column: int) -> Iterator[TextTable]:
    for r in table.rows_in(column) if table.matrices else ():
        if matrix := report.matrix(runs := table.runs[r][column]):
            title = joined(table.title, table.column_names[column], marked(table.row_names[r], runs[0]), "task by task")
            done = sum(report.status(run) == "done" for run in runs)
            grid = matrix_grid(title, matrix, f", as a mean over {counted(done, 'seed')}")
            yield replace(grid, formulas=table.formulas, label=f"{table.label}-matrix")
