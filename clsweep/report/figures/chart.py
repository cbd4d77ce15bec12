"""A figure that is described but not yet drawn."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import matplotlib.style
from matplotlib.figure import Figure

from clsweep.report.figures.canvas import COLUMN_INCHES, STYLE, Canvas
from clsweep.report.typeset import plain

T = TypeVar("T")

#: So many panels fit a page's column, one below the other, with their caption.
PANELS_A_FIGURE = 3
#: So that the same numbers give the same bytes.
_UNDATED: dict[str, dict[str, Any]] = {"pdf": {"metadata": {"CreationDate": None}}, "svg": {"metadata": {"Date": None}}}


@dataclass(frozen=True)
class Chart:
    kind: str
    title: str
    #: How to read it.
    explanation: str
    draw: Callable[[Canvas], None]
    #: What tells it from other charts of its kind, for a file's name.
    detail: str = ""
    #: The section of the page that it belongs to, if any.
    subject: str = ""
    #: What it leaves out, and what a mark means. They end the caption.
    notes: list[str] = field(default_factory=list)
    #: What its numbers rest on, as under their table. These are for the author, and not in the caption.
    footnotes: list[str] = field(default_factory=list)
    #: The parts of its texts that are mathematics.
    formulas: frozenset[str] = frozenset()
    #: What its caption begins with: its table's title, if that has one.
    context: str = ""
    #: Its numbers under a line of headings, where the figure has no room for them.
    numbers: Callable[[], list[list[Any]]] | None = None

    @property
    def caption(self) -> str:
        return " ".join([*(f"{each}." for each in (self.context, self.title) if each), self.explanation, *self.notes])

    @property
    def caption_file(self) -> str:
        """In plain text, with the footnotes below."""
        return plain("\n\n".join(filter(None, [self.caption, "\n".join(self.footnotes)])), self.formulas) + "\n"

    def figure(self, width: float = COLUMN_INCHES) -> Figure:
        with _styled():
            self.draw(canvas := Canvas(width, self.formulas))
            return canvas.figure

    def render(self, *formats: str, width: float = COLUMN_INCHES) -> list[bytes]:
        figure, files = self.figure(width), [io.BytesIO() for _ in formats]
        with _styled():
            # Once for all formats. Left to `savefig`, the layout costs each of them a second drawing.
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
            for file, format_name in zip(files, formats, strict=True):
                figure.savefig(file, format=format_name, dpi=figure.dpi, **_UNDATED.get(format_name, {}))
        return [file.getvalue() for file in files]


def batches(panels: Sequence[T], most: int = PANELS_A_FIGURE) -> list[list[T]]:
    """The panels of each figure, in order and in nearly equal numbers."""
    figures = -(-len(panels) // most)
    return [list(panels[at * len(panels) // figures : (at + 1) * len(panels) // figures]) for at in range(figures)]


@contextmanager
def _styled() -> Iterator[None]:
    """A character that the fonts lack is drawn as a box, in silence."""
    logger = logging.getLogger("matplotlib.mathtext")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with matplotlib.style.context(["default", STYLE, {"svg.hashsalt": "clsweep"}]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            yield
    finally:
        logger.setLevel(level)
