"""A grid as LaTeX floats that fit a two-column page.

Widths are estimates in points, which choose between one column, both, and several parts. LaTeX itself then measures
each part, and shrinks one that is still too wide.
"""

import math
import re
from collections.abc import Iterator
from functools import partial

from clsweep.report.formats.latex_text import escape
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.typeset import plain

#: Those of CVPR's template are 237 and 496. A table may shrink a little to fit.
_COLUMN, _PAGE = 275, 570
#: A float cannot break across pages.
_LINES_A_FLOAT, _LINES_A_HEAD, _FEWEST_LINES = 48, 4, 8
#: A character of `\footnotesize`, the space between two columns, and the widest label that is not wrapped.
_CHARACTER, _GAP, _WIDEST_LABEL = 4.1, 8, 140
#: What a smaller type takes of that, and the characters of running text to a line at the worst.
_SMALLER, _PROSE_ACROSS, _PROSE_LABELS_ACROSS = 0.85, 70, 20
_SCORE = re.compile(r"(-?)(\d+)(\.\d\d)(?: ± (\d+)(\.\d\d))?( †)?")
_FIT = (
    r"  \ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    r"\centerline{\usebox0}"
)


def floats(grid: TextTable) -> Iterator[str]:
    is_wide = grid.is_prose or _width(grid) > _COLUMN
    environment, parts, text = "table*" if is_wide else "table", grid.split(_width, _PAGE), _escaping(grid)
    notes = sum(math.ceil(len(note) / _PROSE_ACROSS) for note in [grid.caption, *grid.footnotes])
    pages = _pages(grid, max(_FEWEST_LINES, (_LINES_A_FLOAT - notes) // len(parts) - _LINES_A_HEAD))
    # So many parts that no page holds them get a float each.
    together = [parts] if len(parts) * (_FEWEST_LINES + _LINES_A_HEAD) <= _LINES_A_FLOAT else [[each] for each in parts]
    contents = [(own, rows) for own in together for rows in pages]
    title = grid.title.removesuffix(".")
    for number, (own, rows) in enumerate(contents):
        caption = f"{title}, continued." if number else f"{title}. {grid.caption}"
        lines = [rf"\begin{{{environment}}}[tp]", rf"  \caption{{{text(caption)}}}"]
        lines += [rf"  \label{{{grid.label}}}"] if grid.label and not number else []
        lines.append(r"  \footnotesize\setlength{\tabcolsep}{4pt}")
        for part in own:
            lines += [r"  \medskip\sbox0{%", *_tabular(part, rows), _FIT]
        if grid.footnotes and number == len(contents) - 1:
            width = r"\wd0" if _width(own[-1]) > _COLUMN and not grid.is_prose else r"\linewidth"
            lines.append(rf"  \smallskip\centerline{{\parbox{{{width}}}{{\scriptsize\raggedright")
            lines += [*(rf"    {text(note)}\par" for note in grid.footnotes), "  }}"]
        yield "\n".join([*lines, rf"\end{{{environment}}}"])


def _escaping(grid: TextTable) -> partial[str]:
    return partial(escape, formulas=grid.formulas)


def _pages(grid: TextTable, most_lines: int) -> list[list[int]]:
    """The rows of each float. A row keeps its details with it."""
    pages: list[list[int]] = [[]]
    used = 0
    for at, (label, *cells) in enumerate(grid.rows):
        lines = math.ceil(_length(grid, label.text) / _WIDEST_LABEL) or 1
        if grid.is_prose:
            lines = max(
                math.ceil(len(label.text) / _PROSE_LABELS_ACROSS), math.ceil(len(cells[0].text) / _PROSE_ACROSS)
            )
        if pages[-1] and used + lines > most_lines and at not in grid.details:
            pages.append([])
            used = 0
        pages[-1].append(at)
        used += lines
    return pages


def _length(grid: TextTable, text: str) -> float:
    text = plain(text, grid.formulas)
    return _CHARACTER * (len(text) - 0.5 * sum(map(text.count, " .,[]il")) + 0.45 * sum(map(str.isupper, text)))


def _widths(grid: TextTable) -> list[float]:
    """Of each column by its own text."""
    lines = [[_length(grid, heading) for heading in grid.headings]]
    for at, row in enumerate(grid.rows):
        lines.append([_length(grid, cell.text) * (_SMALLER if at in grid.details else 1) for cell in row])
    label, *others = map(max, zip(*lines, strict=True))
    return [min(label, _WIDEST_LABEL), *others]


def _spread(grid: TextTable) -> list[float]:
    """The same, widened where a group's heading needs more."""
    widths = _widths(grid)
    for heading, columns in (span for level in reversed(range(len(grid.groups))) for span in grid.spans(level)):
        lacking = _length(grid, heading) + _GAP - sum(widths[at] + _GAP for at in columns)
        for at in columns:
            widths[at] += max(0, lacking) / len(columns)
    return widths


def _width(grid: TextTable) -> float:
    return sum(_spread(grid)) + _GAP * (len(grid.headings) - 1)


def _tabular(grid: TextTable, rows: list[int]) -> list[str]:
    text, columns = _escaping(grid), f"l{'c' * (len(grid.headings) - 1)}"
    if grid.is_prose:
        columns = r"p{0.2\linewidth}p{\dimexpr0.8\linewidth-2\tabcolsep\relax}"
    lines = [r"\toprule"]
    for level in range(len(grid.groups)):
        spans = list(grid.spans(level))
        lines.append(_line(["", *(rf"\multicolumn{{{len(own)}}}{{c}}{{{text(name)}}}" for name, own in spans)]))
        lines.append(" ".join(rf"\cmidrule(lr){{{own[0] + 1}-{own[-1] + 1}}}" for _, own in spans))
    headings = (
        rf"\makebox[{wide:.0f}pt]{{{text(heading)}}}" if wide > narrow else text(heading)
        for heading, narrow, wide in zip(grid.headings, _widths(grid), _spread(grid), strict=True)
    )
    lines += [_line(list(headings)), r"\midrule"]
    scores = [row for at, row in enumerate(grid.rows) if at not in grid.details]
    digits = [_digits([cell.text for cell in column]) for column in zip(*scores, strict=True)]
    for at in rows:
        label, *cells = grid.rows[at]
        if at != rows[0] and at not in grid.details and (grid.is_prose or grid.details):
            lines.append(r"\addlinespace[2pt]")
        if grid.is_prose:
            prose = (rf"\raggedright {text(cell.text).replace(' = ', '~=~')}" for cell in grid.rows[at])
            lines.append(rf"{' & '.join(prose)}\tabularnewline")
        elif at in grid.details:
            smaller = [rf"\scriptsize {text(cell.text)}" if cell.text else "" for cell in grid.rows[at]]
            lines.append(rf"\quad{_line(smaller)}")
        else:
            name = text(label.text)
            if _length(grid, label.text) > _WIDEST_LABEL:
                name = rf"\parbox[t]{{{_WIDEST_LABEL}pt}}{{\raggedright\strut {name}\strut}}"
            lines.append(_line([name, *(_value(grid, *each) for each in zip(cells, digits[1:], strict=True))]))
    body = (f"    {line}" for line in [*lines, r"\bottomrule"])
    return [rf"  \begin{{tabular}}{{@{{}}{columns}@{{}}}}", *body, r"  \end{tabular}}"]


def _line(cells: list[str]) -> str:
    return rf"{' & '.join(cells)} \\"


def _digits(texts: list[str]) -> tuple[int, int, bool]:
    """The most before the point of a column's means and of its spreads, and whether any mean has a sign."""
    scores = [match for text in texts if (match := _SCORE.fullmatch(text))]
    whole, spread = (max((len(each[group] or "") for each in scores), default=0) for group in (2, 4))
    return whole, spread, any(each[1] for each in scores)


def _value(grid: TextTable, cell: TextCell, digits: tuple[int, int, bool]) -> str:
    """A column's decimal points line up, and a spread is in smaller type."""
    if (score := _SCORE.fullmatch(cell.text)) is None:
        text = escape(cell.text, grid.formulas)
        return rf"\textbf{{{text}}}" if cell.is_best else text
    sign, whole, fraction, spread, spread_fraction, mark = score.groups("")
    mean = escape(sign + whole + fraction)
    text = _blank("$-$" * (digits[2] and not sign) + "0" * (digits[0] - len(whole)))
    text += rf"\textbf{{{mean}}}" if cell.is_best else mean
    if spread:
        text += rf"{{\scriptsize$\,\pm\,${spread}{spread_fraction}{_blank('0' * (digits[1] - len(spread)))}}}"
    return text + (rf"\rlap{{{escape(mark)}}}" if mark else "")


def _blank(text: str) -> str:
    return rf"\phantom{{{text}}}" if text else ""
