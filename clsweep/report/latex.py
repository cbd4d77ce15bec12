"""A report as a LaTeX fragment. It is ASCII and needs only booktabs, so that it compiles in any paper's template."""

import re
import unicodedata

from clsweep.report.model import Report
from clsweep.report.text import Grid, Text, conclusions, grids, one_line, progress

#: A float cannot break across pages, and LaTeX holds only so many that it has not placed.
_ROWS_A_FLOAT, _FLOATS_WAITING = 40, 16
#: The characters that fit across a one-column paper, by type size.
_SIZES = ((75, r"\small"), (90, r"\footnotesize"))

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
}


def as_latex(report: Report) -> str:
    blocks = [f"% {escape(report.experiment.title)}. {progress(report)}\n% Needs \\usepackage{{booktabs}}."]
    parts = [(grid, start) for grid in grids(report) for start in range(0, len(grid.rows), _ROWS_A_FLOAT)]
    for number, (grid, start) in enumerate(parts):
        if number and number % _FLOATS_WAITING == 0:
            blocks.append(r"\clearpage")
        blocks.append(_float(grid, start))
    return "\n\n".join([*blocks, *map(escape, conclusions(report))]) + "\n"


def escape(text: str) -> str:
    text = re.sub(r"(?<![^ \[])-(?=\d)", "−", unicodedata.normalize("NFC", one_line(text)))
    return "".join("-{}" if text.startswith("--", at) else _character(each) for at, each in enumerate(text))


def _character(character: str) -> str:
    if character in _CHARACTERS or character.isascii():
        return _CHARACTERS.get(character, character)
    base, *marks = unicodedata.normalize("NFD", character)
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"  # pdflatex would stop at it


def _float(grid: Grid, start: int) -> str:
    caption = f"{grid.title}, continued." if start else f"{grid.title.removesuffix('.')}. {grid.caption}"
    headings = [Text(heading) for heading in grid.headings]
    width = sum(max(len(cell.text) for cell in column) for column in zip(headings, *grid.rows, strict=True))
    size = next((size for most, size in _SIZES if width <= most), r"\scriptsize")
    lines = [
        r"\begin{table}[htbp]",
        rf"  \caption{{{escape(caption)}}}",
        rf"  \smallskip\centering{size}\setlength{{\tabcolsep}}{{4pt}}",
        rf"  \begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}",
        r"    \toprule",
        _row(headings),
        r"    \midrule",
        *map(_row, grid.rows[start : start + _ROWS_A_FLOAT]),
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _row(cells: list[Text]) -> str:
    texts = (rf"\textbf{{{escape(cell.text)}}}" if cell.is_best else escape(cell.text) for cell in cells)
    return rf"    {' & '.join(texts)} \\"
