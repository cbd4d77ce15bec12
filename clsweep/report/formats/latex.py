"""A report's tables and its appendix as LaTeX fragments. What only the author should read is in comments."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from clsweep.report.comparison import comparison_grid, paper_title
from clsweep.report.compute import Compute
from clsweep.report.formats.latex_table import floats
from clsweep.report.formats.latex_text import escape as escape
from clsweep.report.grid import TextTable
from clsweep.report.hyperparameters import hyperparameter_grid
from clsweep.report.model import Report
from clsweep.report.text import conclusions, progress, search_grids, supporting_grids, warnings

#: LaTeX holds only so many floats that it has not placed.
_FLOATS_WAITING = 16


def as_latex(report: Report) -> str:
    tables = [comparison_grid(report, table, for_paper=True) for table in report.tables]
    trials, verdicts = _searches(report, in_appendix=False)
    return "\n\n".join([_preface(report), *_floats(_labelled([*trials, *tables])), *verdicts]) + "\n"


def as_latex_appendix(report: Report) -> str:
    settings = [hyperparameter_grid(table, for_paper=True) for table in report.tables]
    trials, verdicts = _searches(report, in_appendix=True)
    titled = [replace(table, title=paper_title(table).removesuffix(".")) for table in report.tables]
    details = [*(grid for table in titled for grid in supporting_grids(report, table)), *trials]
    grids, blocks = _labelled([*settings, *details]), [_preface(report)]
    if settings:
        blocks += [r"\section{Hyperparameters}", _pointer(grids[: len(settings)], "the settings of every run")]
    if details:
        blocks += [r"\section{Further results}", _pointer(grids[len(settings) :], "more detail"), *verdicts]
    blocks += [r"\section{Compute}", escape(Compute(report).statement())]
    return "\n\n".join([*blocks, *_floats(grids)]) + "\n"


def _searches(report: Report, in_appendix: bool) -> tuple[list[TextTable], list[str]]:
    """Their trials and conclusions. A file's own search is its result, and a row's only supports a table."""
    if in_appendix != (report.search_state is None):
        return [], []
    formulas = {formula for table in report.tables for formula in table.formulas}
    return search_grids(report), [escape(line, formulas) for line in conclusions(report)]


def _preface(report: Report) -> str:
    lines = [f"% {escape(line)}" for line in [f"{report.experiment.title}. {progress(report)}", *warnings(report)]]
    return "\n".join(
        [*lines, r"% Needs \usepackage{booktabs}. With graphicx, a table that is too wide shrinks to fit."]
    )


def _pointer(grids: list[TextTable], what: str) -> str:
    first, last = (rf"\ref{{{grid.label}}}" for grid in (grids[0], grids[-1]))
    if len(grids) == 1:
        return f"Table~{first} gives {what}."
    return f"Tables~{first} {'and' if len(grids) == 2 else 'to'}~{last} give {what}."


def _labelled(grids: list[TextTable]) -> list[TextTable]:
    """A label that comes again gets a number."""
    seen, found = Counter[str](), []
    for grid in grids:
        seen[label := grid.label or "tab:details"] += 1
        found.append(replace(grid, label=label if seen[label] == 1 else f"{label}:{seen[label]}"))
    return found


def _floats(grids: Iterable[TextTable]) -> Iterator[str]:
    number = 0
    for grid in grids:
        if grid.comments:
            yield "\n".join(f"% {escape(comment)}" for comment in grid.comments)
        for each in floats(grid):
            yield from [r"\clearpage", each] if number and number % _FLOATS_WAITING == 0 else [each]
            number += 1
