"""A report in the format asked for."""

import io
import json
from pathlib import Path

from clsweep.errors import InputError
from clsweep.report.model import Report
from clsweep.report.records import report_record
from clsweep.report.terminal import plain_console, print_report
from clsweep.search.winner import winner_file


def render(report: Report, format_name: str) -> str:
    if format_name == "json":
        return json.dumps(report_record(report)) + "\n"
    if format_name == "winner":
        if report.course is None or not report.course.finalists:
            raise InputError("There is no winner: the file has no search, or the search has not finished.")
        return winner_file(report.course)
    text = io.StringIO()
    print_report(report, plain_console(file=text, width=1000))
    return text.getvalue()


def write_attachments(report: Report, folder: Path) -> None:
    """What goes with the sweep's MLflow run."""
    (folder / "tables.txt").write_text(render(report, "table"), encoding="utf-8")
    if report.course is not None and report.course.finalists:
        (folder / "winner.yaml").write_text(render(report, "winner"), encoding="utf-8")
