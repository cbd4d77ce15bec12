"""A report's appendix, in the format that its file's suffix names."""

import io
from collections.abc import Callable
from pathlib import Path

from clsweep.errors import InputError
from clsweep.report.formats.latex import as_latex_appendix
from clsweep.report.formats.markdown import as_markdown_appendix
from clsweep.report.formats.terminal import plain_console, print_appendix
from clsweep.report.model import Report


def appendix_writer(path: Path) -> Callable[[Report], str]:
    writers = {".tex": as_latex_appendix, ".md": as_markdown_appendix, ".txt": _as_text}
    if path.suffix.lower() not in writers:
        raise InputError(f"--appendix {path} must end in one of {', '.join(writers)}. The HTML page has its own.")
    return writers[path.suffix.lower()]


def _as_text(report: Report) -> str:
    text = io.StringIO()
    print_appendix(report, plain_console(file=text, width=120))
    return text.getvalue()
