"""What a report's tables hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from clsweep.experiment.table_layout import Published
from clsweep.experiment.variants import Heading
from clsweep.metrics import sign_of
from clsweep.report.footnotes import Caveats, contrasts, remarks
from clsweep.report.phrases import joined
from clsweep.report.scale import Scale
from clsweep.report.statistics import Difference, Summary
from clsweep.report.words import heading_words
from clsweep.runs.run import Run
from clsweep.search.state import SearchState
from clsweep.search.trials import Trial


@dataclass(frozen=True)
class Score:
    """One metric of one cell."""

    #: None unless some seed has a value.
    summary: Summary | None
    #: Seeds that are not in the summary.
    failed: int
    pending: int
    #: Finished, but the metric does not exist for them.
    undefined: int
    #: From the reference row. None in that row, and unless both cells are whole and saw the same streams.
    difference: Difference | None
    published: Published | None
    #: Among the column's whole cells with no help at test time, if all rows are scored on the same data.
    is_best: bool

    @property
    def has_gaps(self) -> bool:
        return bool(self.failed or self.pending)


@dataclass(frozen=True)
class Tuning:
    """Of one cell of a tuned table, whose own figures are the winner's."""

    search_state: SearchState
    #: By metric: the untuned settings' figure on the same seeds, and the winner's paired difference from it.
    untuned: dict[str, Score]
    gains: dict[str, Difference | None]

    @property
    def winner(self) -> Trial | None:
        return next(iter(self.search_state.finalists), None)

    @property
    def runs_worth(self) -> float:
        return sum(map(self.search_state.reach, self.search_state.trials))


@dataclass(frozen=True)
class ScoredTable:
    name: str
    title: str
    rows: list[Heading]
    columns: list[Heading]
    column_metrics: list[list[str]]
    #: By row, then column; a run for each seed. A cell with an obstacle has none, and no scores.
    runs: list[list[list[Run]]]
    #: By row, then column, then metric.
    scores: list[list[dict[str, Score]]]
    #: By row, then column: the mean `feature_similarity` of the seeds that recorded one.
    similarities: list[list[float | None]]
    #: Of the whole table, and of each column.
    scale: Scale
    column_scales: list[Scale]
    #: By row, then column.
    caveats: list[list[Caveats]]
    #: By row, then column: what the learner needs and the scenario lacks, if it cannot run there.
    obstacles: list[list[str | None]]
    #: For LaTeX.
    label: str
    #: What to typeset as mathematics: its metrics' symbols, and what the file asks for in its names.
    formulas: frozenset[str]
    #: The row from which differences are taken, and whether they are shown.
    reference: int = 0
    delta: bool = True
    extremes: bool = False
    matrices: bool = False
    #: By row, then column, if the table is tuned.
    tunings: list[list[Tuning | None]] | None = None

    @property
    def metrics(self) -> list[str]:
        """Those that any column shows."""
        return list(dict.fromkeys(metric for own in self.column_metrics for metric in own))

    @cached_property
    def row_names(self) -> list[str]:
        return list(map(heading_words, self.rows))

    @cached_property
    def column_names(self) -> list[str]:
        return list(map(heading_words, self.columns))

    def rows_in(self, column: int) -> list[int]:
        """Those that can run there."""
        return [r for r, runs in enumerate(self.runs) if runs[column]]

    def places(self) -> Iterator[tuple[int, int]]:
        """The row and column of each cell that has runs."""
        return ((r, c) for r, row in enumerate(self.runs) for c, runs in enumerate(row) if runs)

    def remarks(self, column: int) -> list[str]:
        """Footnotes on what the column's numbers hide."""
        rows = [(self.row_names[r], self.caveats[r][column]) for r in self.rows_in(column)]
        return [*remarks(rows), *self.contrasts]

    @cached_property
    def contrasts(self) -> list[str]:
        return contrasts(
            [(joined(self.row_names[r], self.column_names[c]), self.caveats[r][c]) for r, c in self.places()]
        )


@dataclass(frozen=True)
class WinnerComparison:
    """The search's winner against the defaults on the test set, with the scenarios aggregated within each seed."""

    objective: str
    difference: Difference

    @property
    def is_better(self) -> bool:
        return (self.difference.mean < 0) == (sign_of(self.objective) < 0)
