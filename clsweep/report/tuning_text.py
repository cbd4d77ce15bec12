"""What tuning gave a table's rows, and what it cost."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import Report
from clsweep.report.notes import failure_notes, why_the_defaults_won
from clsweep.report.phrases import joined
from clsweep.report.score_text import mean_and_sd, measured, signed
from clsweep.report.scores import ScoredTable, Tuning
from clsweep.report.search_result import SearchResult
from clsweep.report.search_text import chosen_settings, reuse_note, scored_on
from clsweep.report.statistics import summarise
from clsweep.report.typeset import symbol
from clsweep.search.state import SearchState
from clsweep.search.trials import Trial


class _Row(NamedTuple):
    number: int
    result: SearchResult
    #: By column. Each shows another of the search's scenarios.
    cells: dict[int, Tuning]


def tuning_grids(report: Report, table: ScoredTable) -> Iterator[TextTable]:
    """One for each column of the file's table."""
    groups: dict[str, list[int]] = {}
    for c, column in enumerate(zip(*table.tunings or (), strict=True)):
        if tuning := next(filter(None, column), None):
            groups.setdefault(tuning.search_state.search.labels["column"], []).append(c)
    for label, columns in groups.items():
        if len(columns) > 1 and _shared_metrics(table, columns):
            yield _grid(report, table, columns, label)
        else:
            yield from (_grid(report, table, [c], table.column_names[c]) for c in columns)


def _grid(report: Report, table: ScoredTable, columns: list[int], name: str) -> TextTable:
    by_row = ({c: tuning for c in columns if (tuning := own[c])} for own in table.tunings or ())
    rows = [
        _Row(r, report.searches[next(iter(cells.values())).search_state.search], cells)
        for r, cells in enumerate(by_row)
        if cells
    ]
    states, shared = [row.result.state for row in rows], _shared_metrics(table, columns)
    objectives = {state.search.objectives[0] for state in states}
    metric = next((each for each in shared if {each} == objectives), shared[0])
    lines, details = list[list[TextCell]](), set[int]()
    for row in rows:
        first, *rest = _lines(table, row, metric, len(rows))
        details.update(range(len(lines) + 1, len(lines) + 1 + len(rest)))
        lines += [first, *rest]
    terms = {_terms(state) for state in states if state.search.space}
    caption = [f"Each row had {each}." for each in terms if len(terms) == 1]
    if details:
        aggregates = " or ".join(dict.fromkeys(state.settings.aggregate for state in states))
        caption.append(f"A row's figure is the {aggregates} of its scenarios.")
    caption.append("The scores here are on the test set, with seeds that the search never met.")
    caption.append("The cost is in whole runs, and in the time of one job.")
    return TextTable(
        joined(table.title, name, "what tuning gave"),
        ["", f"{symbol(metric)} untuned", f"{symbol(metric)} tuned", "gain", "trials", "cost in runs", "cost in time"],
        lines,
        " ".join(caption),
        [f"{table.row_names[row.number]}: {_account(row.result.state, len(terms) > 1)}" for row in rows],
        details=frozenset(details),
        formulas=table.formulas,
        label=f"{table.label}-tuning",
    )


def _shared_metrics(table: ScoredTable, columns: list[int]) -> list[str]:
    return [each for each in table.column_metrics[columns[0]] if all(each in table.column_metrics[c] for c in columns)]


def _lines(table: ScoredTable, row: _Row, metric: str, comparisons: int) -> list[list[TextCell]]:
    """The row's own, and then one for each scenario if it has several."""
    state, figures = row.result.state, {}
    for c, tuning in row.cells.items():
        scores = (tuning.untuned[metric], table.scores[row.number][c][metric])
        means = [TextCell(measured(each), has_gaps=each.has_gaps) for each in scores]
        figures[c] = [*means, TextCell(signed(tuning.gains[metric]))]
    cost = [
        len(state.trials) * bool(state.search.space),
        f"{tuning.runs_worth:.1f}",
        timedelta(seconds=round(state.seconds)),
    ]
    label, spent = TextCell(table.row_names[row.number]), [TextCell(str(each)) for each in cost]
    if len(figures) == 1:
        return [[label, *figures[c], *spent]]
    by_scenario = [[TextCell(table.column_names[c]), *own, *[TextCell("")] * len(spent)] for c, own in figures.items()]
    return [[label, *_over_scenarios(row.result, metric, comparisons), *spent], *by_scenario]


def _over_scenarios(result: SearchResult, metric: str, comparisons: int) -> list[TextCell]:
    def figure(trial: Trial | None) -> str:
        values = result.by_seed(trial, metric) if trial else None
        return mean_and_sd((summary := summarise(values)).mean, summary.sd) if values else ""

    winner = next(iter(result.state.finalists), None)
    return list(map(TextCell, [figure(Trial(0, {})), figure(winner), signed(result.gain(metric, comparisons))]))


def _terms(state: SearchState) -> str:
    return f"up to {state.settings.budget}, scored on {scored_on(state)}"


def _account(state: SearchState, with_terms: bool) -> str:
    terms = f"It had {_terms(state)}." if with_terms and state.search.space else None
    return " ".join(filter(None, [f"{_outcome(state)}.", terms, reuse_note(state), *failure_notes(state)]))


def _outcome(state: SearchState) -> str:
    if not state.search.space:
        return "nothing is tuned"
    if not state.finalists:
        return "no winner yet"
    if state.finalists[0].number:
        return chosen_settings(state, state.finalists[0])
    why = why_the_defaults_won(state)
    return f"the untuned settings stand, as {why}" if why else "the untuned settings won"
