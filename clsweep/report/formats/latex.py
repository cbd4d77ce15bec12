"""A report's tables and its appendix as LaTeX fragments. What only the author should read is in comments."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from clsweep.report.comparison import comparison_grid
from clsweep.report.compute import Compute
from clsweep.report.formats.latex_table import floats
from clsweep.report.formats.latex_text import escape as escape
from clsweep.report.grid import TextTable
from clsweep.report.hyperparameters import hyperparameter_grid
from clsweep.report.model import Report
from clsweep.report.phrases import listed
from clsweep.report.text import conclusions, progress, search_grids, supporting_grids, warnings

#: LaTeX holds only so many floats that it has not placed.
_FLOATS_WAITING = 16


def as_latex(report: Report) -> str:
    tables = [comparison_grid(report, table, for_paper=True) for table in report.tables]
    blocks = [_preface(report), *_floats(_labelled([*search_grids(report), *tables]))]
    return "\n\n".join([*blocks, *map(escape, conclusions(report))]) + "\n"


def as_latex_appendix(report: Report) -> str:
    settings = [hyperparameter_grid(table, for_paper=True) for table in report.tables]
    details = [grid for table in report.tables for grid in supporting_grids(report, table)]
    grids, blocks = _labelled([*settings, *details]), [_preface(report)]
    if settings:
        blocks += [r"\section{Hyperparameters}", _pointer(grids[: len(settings)], "the settings of every run")]
    if details:
        blocks += [r"\section{Further results}", _pointer(grids[len(settings) :], "the results in more detail")]
    blocks += [r"\section{Compute}", escape(Compute(report).statement())]
    return "\n\n".join([*blocks, *_floats(grids)]) + "\n"


def _preface(report: Report) -> str:
    lines = [f"% {escape(line)}" for line in [f"{report.experiment.title}. {progress(report)}", *warnings(report)]]
    return "\n".join(
        [*lines, r"% Needs \usepackage{booktabs}. With graphicx, a table that is too wide shrinks to fit."]
    )


def _pointer(grids: list[TextTable], what: str) -> str:
    references = [rf"\ref{{{grid.label}}}" for grid in grids if grid.label]
    if len(references) == 1:
        return f"Table~{references[0]} gives {what}."
    return (
        f"Tables~{listed(references) if len(references) == 2 else f'{references[0]} to~{references[-1]}'} give {what}."
    )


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
