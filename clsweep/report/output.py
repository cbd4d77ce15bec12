"""A report in the format asked for, and the files that it makes. Only what has figures imports matplotlib."""

import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from clsweep.errors import InputError
from clsweep.planning.plan import Plan
from clsweep.report.formats.latex import as_latex
from clsweep.report.formats.markdown import as_markdown
from clsweep.report.formats.records import report_record
from clsweep.report.formats.terminal import plain_console, print_report
from clsweep.report.formats.tidy import as_csv
from clsweep.report.model import Report
from clsweep.search.winner import have_winners, winner_file

_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_BY_SUFFIX = {
    **{".md": "md", ".csv": "csv", ".tex": "latex", ".html": "html", ".htm": "html"},
    **{".json": "json", ".yaml": "winner", ".yml": "winner"},
    **dict.fromkeys([".journal", *_SQLITE_SUFFIXES], "optuna"),
}
_IMAGE_SUFFIXES = (".png", ".pdf", ".svg")
#: A figure takes about a fifth of a second, and every training command ends with the attachments.
_FIGURES_A_PAGE, _FIGURES_ATTACHED = 60, 4


def format_of(path: Path | None) -> str:
    return _BY_SUFFIX.get(path.suffix.lower(), "table") if path else "table"


def render(report: Report, format_name: str, figure_rows: Sequence[str] = ()) -> str:
    writers: dict[str, Callable[[Report], str]] = {
        "table": _as_table,
        "md": as_markdown,
        "csv": as_csv,
        "latex": as_latex,
        "html": lambda own: _as_page(own, figure_rows),
        "json": _as_json,
        "winner": _as_winner,
        "optuna": lambda own: _as_studies(own, is_sqlite=False).decode(),
    }
    return writers[format_name](report)


def write_report(report: Report, format_name: str, path: Path, figure_rows: Sequence[str] = ()) -> None:
    is_database = format_name == "optuna" and path.suffix.lower() in _SQLITE_SUFFIXES
    content = _as_studies(report, is_sqlite=True) if is_database else render(report, format_name, figure_rows).encode()
    write_file(path, content)


def write_figures(report: Report, folder: Path, rows: Sequence[str] = (), width: float | None = None) -> int:
    """Every figure with its caption, `width` inches wide. Gives their number."""
    from clsweep.report.figures.files import figure_files

    figures = figure_files(report, folder.expanduser().resolve().name, rows, width)
    for name, files in figures.items():
        for suffix, content in files.items():
            write_file(folder / f"{name}.{suffix}", content)
    return len(figures)


def write_planned_stream(plan: Plan, path: Path) -> str:
    """Gives a sentence on where it is, and on what it leaves out."""
    if path.suffix.lower() not in _IMAGE_SUFFIXES:
        raise InputError(f"--draw {path} must end in one of {', '.join(_IMAGE_SUFFIXES)}.")
    from clsweep.report.figures.streams import planned_stream_chart

    chart = planned_stream_chart(plan)
    write_file(path, *chart.render(path.suffix[1:].lower()))
    return " ".join([f"The stream is drawn in {path}.", *chart.notes])


def write_attachments(report: Report, folder: Path) -> None:
    """What goes with the sweep's MLflow run."""
    from clsweep.report.figures.gallery import Gallery
    from clsweep.report.formats.page import as_html

    names = ["tables.txt", "tables.md", "tables.csv", "tables.tex"]
    if have_winners(report.search_states):
        names.append("winner.yaml")
    for path in (folder / name for name in names):
        write_report(report, format_of(path), path)
    gallery = Gallery.draw(report, _FIGURES_ATTACHED)
    write_file(folder / "report.html", as_html(report, gallery).encode())
    for picture in gallery.pictures:
        write_file(folder / "figures" / f"{picture.name}.png", picture.png)
        write_file(folder / "figures" / f"{picture.name}.txt", picture.chart.caption_file.encode())


def write_file(path: Path, content: bytes) -> None:
    path = path.expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _as_table(report: Report) -> str:
    text = io.StringIO()
    print_report(report, plain_console(file=text, width=1000))
    return text.getvalue()


def _as_page(report: Report, figure_rows: Sequence[str]) -> str:
    from clsweep.report.figures.gallery import Gallery
    from clsweep.report.formats.page import as_html

    return as_html(report, Gallery.draw(report, _FIGURES_A_PAGE, figure_rows))


def _as_json(report: Report) -> str:
    return json.dumps(report_record(report)) + "\n"


def _as_studies(report: Report, is_sqlite: bool) -> bytes:
    from clsweep.search.study import storage_file

    if not any(state.trials for state in report.search_states):
        raise InputError("There is no study: the file has no search and no tuned table, or none has begun.")
    return storage_file(report.search_states, is_sqlite)


def _as_winner(report: Report) -> str:
    if not have_winners(report.search_states):
        raise InputError("There is no winner: the file has no search and no tuned table, or one has not finished.")
    return winner_file(*report.search_states)
