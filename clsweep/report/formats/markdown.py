"""A report as Markdown, with pipe tables."""

import html
import re

from clsweep.report.model import Report
from clsweep.report.phrases import one_line
from clsweep.report.text import TextTable, conclusions, failure_lines, grids, progress, warnings

# An underscore inside a word, and brackets that no "(" follows, are not markup: a_auc and intervals stay readable.
_MARKUP = re.compile(r"[\\`*|$~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")


def as_markdown(report: Report) -> str:
    blocks = [f"# {escape(report.experiment.title)}", progress(report), *map(_table, grids(report))]
    blocks += map(escape, [*conclusions(report), *warnings(report)])
    if failures := failure_lines(report):
        blocks += ["## Failed runs", "\n".join(f"- {escape(line)}" for line in failures)]
    return "\n\n".join(blocks) + "\n"


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(one_line(text), quote=False))


def _table(grid: TextTable) -> str:
    lines = [
        [escape(heading) for heading in grid.headings],
        [":--", *["--:"] * (len(grid.headings) - 1)],
        *([f"**{escape(cell.text)}**" if cell.is_best else escape(cell.text) for cell in row] for row in grid.rows),
    ]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"## {escape(grid.title)}", table, *map(escape, [grid.caption, *grid.footnotes])])
