"""The files of a paper's figure: the picture, its caption, and its numbers where it has no room for them."""

import csv
import io
import re
from collections.abc import Sequence

from clsweep.report.figures.canvas import COLUMN_INCHES
from clsweep.report.figures.chart import Chart
from clsweep.report.figures.gallery import charts, despite_damage
from clsweep.report.formats.latex_text import escape
from clsweep.report.formats.tidy import csv_field
from clsweep.report.model import Report

#: A wider figure spans both columns.
_WIDEST_COLUMN = 4.0


def figure_files(
    report: Report, folder_name: str, rows: Sequence[str] = (), width: float | None = None
) -> dict[str, dict[str, bytes]]:
    """By the figure's name, and then by suffix."""

    def of(own: Report) -> dict[str, dict[str, bytes]]:
        every = charts(own, rows).items()
        return {name: _files(name, chart, folder_name, width or COLUMN_INCHES) for name, chart in every}

    return despite_damage(report, of)


def _files(name: str, chart: Chart, folder_name: str, width: float) -> dict[str, bytes]:
    texts = {"tex": _as_float(name, chart, folder_name, width), "txt": chart.caption_file}
    if chart.numbers:
        lines = ([csv_field(value) for value in line] for line in chart.numbers())
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
        texts["csv"] = text.getvalue()
    pdf, png = chart.render("pdf", "png", width=width)
    return {"pdf": pdf, "png": png, **{suffix: own.encode() for suffix, own in texts.items()}}


def _as_float(name: str, chart: Chart, folder_name: str, width: float) -> str:
    """It finds the picture beside itself, or in a folder of that name if its lines are pasted into the paper."""
    environment = "figure*" if width > _WIDEST_COLUMN else "figure"
    folder = f"{{{folder_name}/}}" if re.fullmatch(r"[\w.-]+", folder_name, re.ASCII) else ""
    lines = [
        r"% Needs \usepackage{graphicx}.",
        *(f"% {escape(note, chart.formulas)}" for note in chart.footnotes),
        rf"\begin{{{environment}}}[!t]",  # with p, LaTeX gives a tall one a column to itself
        rf"  \centering\graphicspath{{{{\CurrentFilePath/}}{folder}}}",
        rf"  \includegraphics[width=\linewidth]{{{name}.pdf}}",
        rf"  \caption{{{escape(chart.caption, chart.formulas)}}}",
        rf"  \label{{fig:{name}}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
