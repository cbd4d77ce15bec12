"""A table as figures see it: the cells that can run, the rows that are drawn, and what a caption says of them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from clsweep.errors import counted
from clsweep.experiment.variants import Heading
from clsweep.history import METRICS, History
from clsweep.learners.registry import BUILTIN
from clsweep.metrics import sign_of
from clsweep.report.figures.canvas import COLOURS, Canvas, line_style
from clsweep.report.figures.chart import Chart
from clsweep.report.footnotes import Caveats, contrasts, help_at_test, help_notes, marked, memory, remarks, replay_notes
from clsweep.report.model import Report
from clsweep.report.phrases import joined, one_line
from clsweep.report.score_text import gaps_of, seed_advice
from clsweep.report.scores import Score, ScoredTable
from clsweep.report.statistics import FEWEST_SEEDS
from clsweep.report.typeset import formulas_of, plain
from clsweep.report.words import heading_words, value_words
from clsweep.runs.run import Run

_MOST_GAPS_NAMED = 4


@dataclass(frozen=True, eq=False)
class ScoredCell:
    report: Report
    row_number: int
    column_number: int
    row: Heading
    column: Heading
    runs: list[Run]
    scores: dict[str, Score]
    caveats: Caveats

    @property
    def row_label(self) -> str:
        return marked(heading_words(self.row), self.runs[0])

    @property
    def column_label(self) -> str:
        return heading_words(self.column)

    def label(self, *without: str) -> str:
        """With keys: what tells the cell from others that have its values of them."""
        return joined(heading_words(self.row, *without), heading_words(self.column, *without))

    @property
    def is_helped(self) -> bool:
        return help_at_test(self.runs[0]) is not None

    @property
    def swept(self) -> dict[str, Any]:
        return self.row.swept | self.column.swept

    @property
    def lead(self) -> Score:
        """The score in its column's first metric."""
        return next(iter(self.scores.values()))

    @property
    def rank(self) -> tuple[bool, float]:
        """Higher is better, and a whole cell with no help at test time is above any other."""
        if self.lead.summary is None:
            return False, -math.inf
        return not (self.lead.has_gaps or self.is_helped), sign_of(next(iter(self.scores))) * self.lead.summary.mean

    @cached_property
    def done(self) -> list[Run]:
        """The runs that the table's scores rest on. A cell that is still being tuned has none."""
        is_scored = self.lead.failed + self.lead.pending < len(self.runs)
        return [run for run in self.runs if is_scored and self.report.status(run) == "done"]

    @cached_property
    def first_history(self) -> History:
        return self._read(self.done[:1])[0]

    @cached_property
    def histories(self) -> list[History]:
        return [self.first_history, *self._read(self.done[1:])]

    def _read(self, runs: list[Run]) -> list[History]:
        return self.report.store.histories(self.report.results[run.key] for run in runs)


class TableView:
    def __init__(self, report: Report, table: ScoredTable, chosen: Sequence[int] | None = None) -> None:
        """`chosen` are the numbers of the rows that the user wants, in their order."""
        self.report, self.table, self.is_chosen = report, table, chosen is not None
        rows = [self._row(r) for r in (range(len(table.rows)) if chosen is None else chosen)]
        #: Those that a figure may draw.
        self.cells = [cell for row in rows for cell in row]
        self._rows = [row for row in rows if row]
        #: Every figure of the table has the same rows, in the same colours.
        self._shown = self.best_of(self._rows, len(COLOURS))
        self.row_numbers = [row[0].row_number for row in self._shown]

    def columns(self, applies: Callable[[ScoredCell], bool] = lambda _: True) -> list[list[ScoredCell]]:
        """The drawn rows' cells that have results. A column with none is left out."""
        by_column: dict[int, list[ScoredCell]] = {}
        for cell in (cell for row in self._shown for cell in row if cell.done and applies(cell)):
            by_column.setdefault(cell.column_number, []).append(cell)
        return [by_column[number] for number in sorted(by_column)]

    def best_of(self, groups: Sequence[list[ScoredCell]], most: int) -> list[list[ScoredCell]]:
        """The reference row's group and those with the best cells, in their own order. Chosen rows all stay."""
        if self.is_chosen:
            return list(groups)
        reference = next((at for at, own in enumerate(groups) if own[0].row_number == self.table.reference), None)
        ranks = [(at == reference, max(cell.rank for cell in own)) for at, own in enumerate(groups)]
        return [groups[at] for at in sorted(sorted(range(len(groups)), key=ranks.__getitem__, reverse=True)[:most])]

    def pair_of(self, column: list[ScoredCell]) -> list[ScoredCell]:
        """For figures with a panel for each row. The user's own method is the one to look into, best or not."""
        rivals = [cell for cell in column if cell.row_number != self.table.reference]
        if not self.is_chosen and (own := [cell for cell in rivals if cell.runs[0].learner.name not in BUILTIN]):
            best = max(own, key=lambda cell: cell.rank)
            others = self.best_of([[cell] for cell in column if cell is not best], 1)
            return [cell for cell in column if cell is best or [cell] in others]
        return [cell for (cell,) in self.best_of([[cell] for cell in column], 2)]

    def style(self, cell: ScoredCell) -> dict[str, Any]:
        return line_style(self.row_numbers.index(cell.row_number))

    def row_notes(self, columns: Iterable[list[ScoredCell]]) -> list[str]:
        """For a figure of all the drawn rows in these columns."""
        numbers = {column[0].column_number for column in columns}
        return [
            *gap_notes(cell for row in self._shown for cell in row if cell.column_number in numbers),
            *choice_notes(len(self._shown), len(self._rows), "rows: the reference and the best"),
        ]

    def chart(
        self,
        kind: str,
        title: str,
        explanation: str,
        draw: Callable[[Canvas], None],
        cells: Sequence[ScoredCell],
        notes: list[str],
        *details: str,
        **more: Any,
    ) -> Chart:
        """`cells` are those that it draws. The `details` tell it from the table's other charts of its kind."""
        table, labelled = self.table, [(_shortest_label(cell, cells), cell.runs[0]) for cell in cells]
        column, *others = {cell.column_label for cell in cells}
        caveats = [(cell.label(), cell.caveats) for cell in cells]
        formulas = table.formulas | formulas_of(METRICS)
        scale = table.scale if others else table.column_scales[cells[0].column_number]
        telling = (each for each in details if [each] != [own.label for own in table.columns])
        return Chart(
            kind,
            f"{title}: {column}" if column and not others else title,
            explanation,
            draw,
            plain(joined(table.name, *telling), formulas),
            subject_of(table),
            [*notes, *replay_notes(labelled), *help_notes(labelled, marks_best=False)],
            [str(scale), *filter(None, [seed_advice(self.report)]), *remarks(caveats), *contrasts(caveats)],
            formulas,
            context=table.title.removesuffix(".") if table.title != table.name else "",
            **more,
        )

    def _row(self, r: int) -> list[ScoredCell]:
        table, row = self.table, self.table.rows[r]
        cells = [(c, column) for c, column in enumerate(table.columns) if table.runs[r][c]]
        if cells and len(table.rows) == 1 and row.label == table.name:  # the user gave it no name
            row = Heading(value_words("learner.name", table.runs[r][cells[0][0]][0].learner.name), {})
        return [
            ScoredCell(self.report, r, c, row, column, table.runs[r][c], table.scores[r][c], table.caveats[r][c])
            for c, column in cells
        ]


def _shortest_label(cell: ScoredCell, drawn: Sequence[ScoredCell]) -> str:
    """A note that holds for a whole row names no column."""
    own = [each.runs[0] for each in drawn if each.row_number == cell.row_number]
    return heading_words(cell.row) if len({(help_at_test(run), memory(run)) for run in own}) == 1 else cell.label()


def subject_of(table: ScoredTable) -> str:
    return f"table {table.name}"


def over_seeds(cells: Iterable[ScoredCell], what: str, spread: str = "") -> str:
    """A sentence such as "Lines are means over 3 seeds, and bands are ± one standard deviation."."""
    seeds = max(len(cell.runs) for cell in cells)
    if seeds == 1:
        return f"{what} are of one seed."
    spread = f", and {spread} are ± one standard deviation" if spread and seeds >= FEWEST_SEEDS else ""
    return f"{what} are means over {counted(seeds, 'seed')}{spread}."


def gap_notes(cells: Iterable[ScoredCell]) -> list[str]:
    gaps = [f"{one_line(cell.label())} ({', '.join(gaps_of(cell.lead))})" for cell in cells if cell.lead.has_gaps]
    if len(gaps) > _MOST_GAPS_NAMED:
        gaps[_MOST_GAPS_NAMED:] = [f"and {len(gaps) - _MOST_GAPS_NAMED:,} more"]
    return [f"Incomplete: {'; '.join(gaps)}."] if gaps else []


def choice_notes(shown: int, total: int, what: str) -> list[str]:
    return [f"Shows {shown} of {total:,} {what}."] if shown < total else []
