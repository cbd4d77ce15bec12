"""A table's cells as figures see them, and the choice of a few among many."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from clsweep.experiment.tables import Heading, label_of
from clsweep.history import History
from clsweep.report.footnotes import Caveats, contrasts, help_at_test, help_notes, marked, remarks, replay_notes
from clsweep.report.model import Report
from clsweep.report.phrases import joined, one_line
from clsweep.report.scores import Score, ScoredTable
from clsweep.report.text import gaps_of, seed_advice
from clsweep.runs.run import Run
from clsweep.search.trials import signs

_MOST_SEEDS, _MOST_GAPS_NAMED = 20, 4


@dataclass(frozen=True)
class ScoredCell:
    row: Heading
    column: Heading
    runs: list[Run]
    scores: dict[str, Score]
    caveats: Caveats

    @property
    def label(self) -> str:
        return joined(self.row.label, self.column.label)

    @property
    def marked_label(self) -> str:
        return marked(self.label, self.runs[0])

    @property
    def is_helped(self) -> bool:
        return help_at_test(self.runs[0]) is not None

    @property
    def swept(self) -> dict[str, Any]:
        return self.row.swept | self.column.swept

    @property
    def lead(self) -> Score:
        """The score in the table's first metric."""
        return next(iter(self.scores.values()))

    @property
    def has_results(self) -> bool:
        return self.lead.failed + self.lead.pending < len(self.runs)

    @property
    def rank(self) -> tuple[bool, float]:
        """Higher is better, and a whole cell with no help at test time is above any other."""
        if self.lead.summary is None:
            return False, -math.inf
        return not (self.lead.has_gaps or self.is_helped), signs(list(self.scores))[0] * self.lead.summary.mean

    def label_without(self, *keys: str) -> str:
        """What tells the cell from others that have its values of `keys`."""

        def rest(heading: Heading) -> list[str]:
            kept = [label_of(key, value) for key, value in heading.swept.items() if key not in keys]
            return kept if heading.swept else [heading.label]

        return joined(*rest(self.row), *rest(self.column))

    def done(self, report: Report) -> list[Run]:
        return [run for run in self.runs if report.status(run) == "done"]

    def histories(self, report: Report) -> list[History]:
        return report.store.histories(report.results[run.key] for run in self.done(report)[:_MOST_SEEDS])


def cells_by_row(table: ScoredTable) -> list[list[ScoredCell]]:
    return [
        [
            ScoredCell(row, column, table.runs[r][c], table.scores[r][c], table.caveats[r][c])
            for c, column in enumerate(table.columns)
        ]
        for r, row in enumerate(table.rows)
    ]


def all_cells(table: ScoredTable) -> list[ScoredCell]:
    return [cell for row in cells_by_row(table) for cell in row]


def first_and_best(groups: Sequence[list[ScoredCell]], most: int) -> list[list[ScoredCell]]:
    """The first group, which is the baseline, and those with the best cells, in their own order."""
    by_rank = sorted(range(1, len(groups)), key=lambda at: max(cell.rank for cell in groups[at]), reverse=True)
    return [groups[at] for at in sorted([0, *by_rank][: min(most, len(groups))])]


def footnotes(table: ScoredTable, shown: Iterable[ScoredCell]) -> list[str]:
    """What a figure's numbers rest on, as under the table."""
    shown = list(shown)
    cells, caveats = [(cell.label, cell.runs[0]) for cell in shown], [(cell.label, cell.caveats) for cell in shown]
    return [str(table.scale), *replay_notes(cells), *help_notes(cells), *remarks(caveats), *contrasts(caveats)]


def spread_footnotes(report: Report, table: ScoredTable, shown: Iterable[ScoredCell]) -> list[str]:
    """For a figure with bands or bars."""
    return list(filter(None, [seed_advice(report), *footnotes(table, shown)]))


def gap_notes(cells: Iterable[ScoredCell]) -> list[str]:
    gaps = [f"{one_line(cell.label)} ({', '.join(gaps_of(cell.lead))})" for cell in cells if cell.lead.has_gaps]
    if len(gaps) > _MOST_GAPS_NAMED:
        gaps[_MOST_GAPS_NAMED:] = [f"and {len(gaps) - _MOST_GAPS_NAMED:,} more"]
    return [f"Incomplete: {'; '.join(gaps)}."] if gaps else []


def choice_notes(shown: int, total: int, what: str) -> list[str]:
    return [f"Shows {shown} of {total:,} {what}."] if shown < total else []


def seed_notes(cell: ScoredCell) -> list[str]:
    """For a figure that is drawn from histories."""
    return choice_notes(_MOST_SEEDS, len(cell.runs), "seeds")
