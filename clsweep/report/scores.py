"""What a report's tables hold."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product

from clsweep.experiment.tables import Heading, Published
from clsweep.metrics import sign_of
from clsweep.report.footnotes import Caveats, contrasts, remarks
from clsweep.report.phrases import joined
from clsweep.report.scale import Scale
from clsweep.report.statistics import Difference, Summary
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
    #: From the first row. None in that row, and unless both cells are whole and saw the same streams.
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
    metrics: list[str]
    #: By row, then column; a run for each seed.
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
    extremes: bool = False
    matrices: bool = False
    #: By row, then column, if the table is tuned.
    tunings: list[list[Tuning]] | None = None

    def remarks(self, column: int) -> list[str]:
        """Footnotes on what the column's numbers hide."""
        rows = [(row.label, caveats[column]) for row, caveats in zip(self.rows, self.caveats, strict=True)]
        return [*remarks(rows), *self.contrasts]

    @cached_property
    def contrasts(self) -> list[str]:
        labels = (joined(row.label, column.label) for row, column in product(self.rows, self.columns))
        return contrasts(list(zip(labels, chain.from_iterable(self.caveats), strict=True)))


@dataclass(frozen=True)
class WinnerComparison:
    """The search's winner against the defaults on the test set, with the scenarios aggregated within each seed."""

    objective: str
    difference: Difference

    @property
    def is_better(self) -> bool:
        return (self.difference.mean < 0) == (sign_of(self.objective) < 0)
