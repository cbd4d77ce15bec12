"""A report as Markdown, with pipe tables."""

import html
import re
from collections.abc import Collection
from functools import partial

from clsweep.report.compute import Compute
from clsweep.report.grid import TextTable
from clsweep.report.model import Report
from clsweep.report.phrases import joined, one_line
from clsweep.report.text import appendix_grids, conclusions, failure_lines, grids, progress, warnings
from clsweep.report.typeset import tagged

# An underscore inside a word, and brackets that no "(" follows, are not markup: a_auc and intervals stay readable.
_MARKUP = re.compile(r"[\\`*|$~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")


def as_markdown(report: Report) -> str:
    blocks = [f"# {escape(report.experiment.title)}", progress(report), *map(_table, grids(report))]
    blocks += map(escape, [*conclusions(report), *warnings(report)])
    if failures := failure_lines(report):
        blocks += ["## Failed runs", "\n".join(f"- {escape(line)}" for line in failures)]
    return "\n\n".join(blocks) + "\n"


def as_markdown_appendix(report: Report) -> str:
    blocks = [f"# {escape(report.experiment.title)}: appendix", *map(_table, appendix_grids(report))]
    return "\n\n".join([*blocks, "## Compute", escape(Compute(report).statement())]) + "\n"


def escape(text: str, formulas: Collection[str] = ()) -> str:
    """`formulas` become Unicode with HTML's subscripts, which needs no viewer that reads mathematics."""
    return tagged(one_line(text), formulas, lambda piece: _MARKUP.sub(r"\\\g<0>", html.escape(piece, quote=False)))


def _table(grid: TextTable) -> str:
    """No cell can span columns, so each heading names its groups."""
    text = partial(escape, formulas=grid.formulas)
    lines = [
        [text(joined(*path)) for path in zip(*grid.groups, grid.headings, strict=True)],
        [":--", *[":--" if grid.is_prose else "--:"] * (len(grid.headings) - 1)],
    ]
    for at, row in enumerate(grid.rows):
        label, *cells = (f"**{text(cell.text)}**" if cell.is_best else text(cell.text) for cell in row)
        lines.append([f"&emsp;{label}" if at in grid.details else label, *cells])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"## {text(grid.title)}", table, *map(text, [grid.caption, *grid.footnotes])])
