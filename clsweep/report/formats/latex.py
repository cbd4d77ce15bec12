"""A report as a LaTeX fragment. It is ASCII and needs only booktabs, so that it compiles in any paper's template."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from clsweep.report.model import Report
from clsweep.report.phrases import one_line
from clsweep.report.text import TextCell, TextTable, conclusions, grids, progress, warnings

#: A float cannot break across pages, and LaTeX holds only so many that it has not placed.
_LINES_A_FLOAT, _LINES_A_HEAD, _FLOATS_WAITING = 45, 3, 16
#: About 14 cm, the text of a one-column paper.
_CHARACTERS_ACROSS = 96

_GREEK = {
    letter: (str.lower if letter.islower() else str.title)(unicodedata.name(letter).split()[-1])
    for letter in "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
} | {"λ": "lambda", "Λ": "Lambda"}  # Unicode spells it "lamda"
_MATHS = _GREEK | {"±": "pm", "·": "cdot", "×": "times", "≤": "leq", "≥": "geq", "≈": "approx", "→": "rightarrow"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_CHARACTERS = {
    **{each: f"\\{each}" for each in "#$%&_{}"},
    # Braces keep these from being read as an argument of the command that ends the row above.
    **{each: f"{{{each}}}" for each in "[]*"},
    **{each: f"$\\{name}$" for each, name in _MATHS.items()},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r'\texttt{"}', "`": r"\`{}"},
    **{"−": "$-$", "–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "ß": r"\ss{}", "ø": r"\o{}"},
    "†": r"$^\dagger$",
}


def as_latex(report: Report) -> str:
    blocks = [f"% {escape(report.experiment.title)}. {progress(report)}\n% Needs \\usepackage{{booktabs}}."]
    for number, table in enumerate(each for grid in grids(report) for each in _floats(grid)):
        if number and number % _FLOATS_WAITING == 0:
            blocks.append(r"\clearpage")
        blocks.append(table)
    return "\n\n".join([*blocks, *map(escape, [*conclusions(report), *warnings(report)])]) + "\n"


def escape(text: str) -> str:
    text = re.sub(r"(?<![^ \[])-(?=\d)", "−", unicodedata.normalize("NFC", one_line(text)))
    return "".join("-{}" if text.startswith("--", at) else _character(each) for at, each in enumerate(text))


def _character(character: str) -> str:
    if character in _CHARACTERS or character.isascii():
        return _CHARACTERS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(character):04X})"  # pdflatex would stop at it


def _floats(grid: TextTable) -> Iterator[str]:
    headings, parts = [TextCell(heading) for heading in grid.headings], _parts(grid)
    foot = sum(math.ceil(len(note) / _CHARACTERS_ACROSS) for note in grid.footnotes)
    step = max(1, (_LINES_A_FLOAT - foot) // len(parts) - _LINES_A_HEAD)
    for start in range(0, len(grid.rows), step):
        caption = f"{grid.title}, continued." if start else f"{grid.title.removesuffix('.')}. {grid.caption}"
        lines = [
            r"\begin{table}[htbp]",
            rf"  \caption{{{escape(caption)}}}",
            r"  \footnotesize\setlength{\tabcolsep}{4pt}",
        ]
        for columns in parts:
            lines += _tabular([[row[at] for at in columns] for row in (headings, *grid.rows[start : start + step])])
        lines += [r"  \smallskip\raggedright", *(rf"  {escape(note)}\par" for note in grid.footnotes)]
        yield "\n".join([*lines, r"\end{table}"])


def _parts(grid: TextTable) -> list[list[int]]:
    """The columns, in sets that each fit across a page and begin with the labels."""
    widths = [
        2 + max(len(heading), *(len(row[at].text) for row in grid.rows)) for at, heading in enumerate(grid.headings)
    ]
    starts = [at for at in range(1, len(widths)) if at not in grid.attached]
    parts = [[0]]
    for start, stop in pairwise([*starts, len(widths)]):
        if len(parts[-1]) > 1 and sum(widths[at] for at in (*parts[-1], *range(start, stop))) > _CHARACTERS_ACROSS:
            parts.append([0])
        parts[-1] += range(start, stop)
    return parts


def _tabular(rows: list[list[TextCell]]) -> list[str]:
    """Where it is wider than the text, it reaches into both margins alike."""
    opening = rf"  \medskip\centerline{{\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    head, *body = map(_row, rows)
    return [opening, r"    \toprule", head, r"    \midrule", *body, r"    \bottomrule", r"  \end{tabular}}"]


def _row(cells: list[TextCell]) -> str:
    texts = (rf"\textbf{{{escape(cell.text)}}}" if cell.is_best else escape(cell.text) for cell in cells)
    return rf"    {' & '.join(texts)} \\"
