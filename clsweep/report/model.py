"""Everything that a report says, gathered from the store. Each format only draws it."""

import copy
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from statistics import mean

from clsweep.errors import InputError, suggest
from clsweep.experiment.metric_keys import default_metrics
from clsweep.experiment.resolver import Overlay
from clsweep.experiment.space import Search
from clsweep.experiment.table_layout import Published
from clsweep.experiment.tables import Table
from clsweep.experiment.tune_section import TunedCell
from clsweep.experiment.variants import Heading
from clsweep.metrics import limits_of, sign_of
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Labels, table_requests
from clsweep.report.footnotes import Caveats, conditions_of, help_at_test, overlap_of
from clsweep.report.matrix import AccuracyMatrix
from clsweep.report.scale import Scales
from clsweep.report.scores import Score, ScoredTable, Tuning
from clsweep.report.search_result import SearchResult
from clsweep.report.statistics import Difference, paired_difference, summarise
from clsweep.report.typeset import formulas_of
from clsweep.runs.run import Run
from clsweep.search.state import SearchState, trial_label
from clsweep.search.trials import Trial
from clsweep.status import ExperimentStatus
from clsweep.store.files import Record
from clsweep.store.migrations.results import missing_metrics

#: Cells of a table, by row and column.
Places = frozenset[tuple[int, int]]
_NO_CAVEATS = Caveats({}, ())


class Report(ExperimentStatus):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        #: By run id.
        self.results, self.failures = self.states.results, self.states.failures
        self.scales = Scales(plan)
        self._overlap = cache(partial(overlap_of, plan))

    def without(self, run_ids: Iterable[str]) -> "Report":
        """As if these finished runs were pending."""
        other, left_out = copy.copy(self), set(run_ids)
        other.results = {key: result for key, result in self.results.items() if key not in left_out}
        other.states = copy.copy(self.states)
        other.states.update(dict.fromkeys(left_out, "pending"))
        for derived in ("tables", "searches"):
            vars(other).pop(derived, None)
        return other

    def only(self, name: str) -> "Report":
        """Of one table, with the parts that it was split into and the searches that tune it."""
        names = [table.name for table in self.experiment.tables]
        kept = [each for each in self.experiment.tables if f"{each.name.lower()}: ".startswith(f"{name.lower()}: ")]
        if not kept:
            raise InputError(f"There is no table '{name}' to show. {suggest(name, names)}")
        other = self.without([])
        tuned = (self.experiment.tunings.get(table.name, []) for table in kept)
        searches = {cell.search for rows in tuned for row in rows for cell in row if cell}
        other.experiment, other.search_state = replace(self.experiment, tables=kept, followers=[]), None
        other.search_states = [state for state in self.search_states if state.search in searches]
        shown = {run.key for table in other.tables for r, c in table.places() for run in table.runs[r][c]}
        shown.update(key for state in other.search_states for key in state.runs)
        other.runs = [run for run in self.runs if run.key in shown]
        return other

    def update_index(self) -> None:
        self.states.update_index()

    def metrics(self, run: Run) -> dict[str, float | None]:
        if run.key not in self.results:
            return {}
        return self.results[run.key]["metrics"] | self._later_metrics.get(run.key, {}) | self.own_metrics(run)

    @cached_property
    def _later_metrics(self) -> dict[str, dict[str, float | None]]:
        """Those that the experiment asks for and a stored result lacks, from the histories."""
        experiment = self.experiment
        asked = [*(table.metrics for table in experiment.tables), *(each.objectives for each in experiment.searches)]
        aware = (self.results[run.key] for run in self.runs if run.scenario.task_aware and run.key in self.results)
        return missing_metrics(self.store, aware, [name for metrics in asked for name in metrics])

    def matrix(self, runs: list[Run]) -> AccuracyMatrix | None:
        """Of one cell's seeds. None until one of them is done."""
        histories = [history for _, history in self.store.with_histories(self._results_of(runs))]
        return AccuracyMatrix.of(histories) if histories else None

    def own_metrics(self, run: Run) -> dict[str, float | None]:
        return self._own_metrics.get(run.key, {})

    @cached_property
    def _own_metrics(self) -> dict[str, dict[str, float | None]]:
        metrics = self.experiment.own_metrics
        pairs = self.store.with_histories(self.results.values()) if metrics else []
        return {result["id"]: {str(each): each.measure(history) for each in metrics} for result, history in pairs}

    def feature_similarity(self, run: Run) -> float | None:
        """None for a run that is not done, or whose result has none."""
        return self.results.get(run.key, {}).get("feature_similarity")

    def name(self, run: Run) -> str:
        return self.labels[run.key]["name"]

    @cached_property
    def labels(self) -> dict[str, Labels]:
        searched = {key: own for state in reversed(self.search_states) for key, own in state.labels.items()}
        return searched | {request.run.key: request.labels for request in table_requests(self.plan)}

    @cached_property
    def tables(self) -> list[ScoredTable]:
        final = [self._final_table(state) for state in [self.search_state] if state and state.finalists]
        return final + [self._tuned(each) if each.is_tuned else self._of_table(each) for each in self.experiment.tables]

    @cached_property
    def searches(self) -> dict[Search, SearchResult]:
        return {state.search: SearchResult(self, state) for state in self.search_states}

    def caveats(self, template: Run, layers: tuple[Overlay, ...], runs: list[Run]) -> Caveats:
        conditions = conditions_of(self._results_of(runs), template.train.precision == "auto")
        dropped = self.experiment.resolver.dropped(template, *layers)
        return Caveats(conditions, dropped, self._overlap(template.dataset), template.cautions)

    def _final_caveats(self, state: SearchState, trial: Trial, also: Iterable[Run] = ()) -> list[Caveats]:
        """By scenario. `also` are further runs that the cell's figures rest on."""
        search, params = state.search, trial.final_params
        scenarios = zip(search.across, search.runs(params, is_final=True), state.final_runs(trial), strict=True)
        return [
            self.caveats(template, (*search.cell, variant.layer, search.layer(params)), [*runs, *also])
            for variant, template, runs in scenarios
        ]

    def _results_of(self, runs: Iterable[Run]) -> list[Record]:
        return [self.results[run.key] for run in runs if run.key in self.results]

    def _tuned(self, table: Table) -> ScoredTable:
        cells = self.experiment.tunings[table.name]

        def final_runs(cell: TunedCell | None, is_tuned: bool) -> list[Run]:
            if cell is None:
                return []
            state = self.searches[cell.search].state
            return state.final_runs(_leader(state) if is_tuned else Trial(0, {}))[cell.scenario]

        untuned, runs = ([[final_runs(cell, is_tuned) for cell in row] for row in cells] for is_tuned in (False, True))
        states = [[self.searches[cell.search].state if cell else None for cell in row] for row in cells]
        before = self._of_table(table, untuned)
        # What was published is not tuned, and until a cell has a winner the untuned runs do not speak for it.
        unpublished = replace(table, cells=[[replace(cell, published={}) for cell in row] for row in table.cells])
        waiting = frozenset(
            (r, c) for r, row in enumerate(states) for c, state in enumerate(row) if state and not state.finalists
        )
        scored = self._of_table(unpublished, runs, waiting)

        def tuning(r: int, c: int) -> Tuning | None:
            if (state := states[r][c]) is None:
                return None
            gains: dict[str, Difference | None] = dict.fromkeys(table.column_metrics[c])
            for metric in gains if _leader(state).number else ():
                own, base = self.values(runs[r][c], metric), self.values(untuned[r][c], metric)
                if len(own) == len(base) == len(runs[r][c]):
                    gains[metric] = paired_difference(own, base, len(scored.rows_in(c)), limits_of(metric))
            return Tuning(state, before.scores[r][c], gains)

        def caveats(cell: TunedCell | None, untuned_runs: list[Run]) -> Caveats:
            if cell is None:
                return _NO_CAVEATS
            state = self.searches[cell.search].state
            return self._final_caveats(state, _leader(state), untuned_runs)[cell.scenario]

        return replace(
            scored,
            caveats=[list(map(caveats, *row)) for row in zip(cells, untuned, strict=True)],
            tunings=[[tuning(r, c) for c in range(len(row))] for r, row in enumerate(runs)],
        )

    def _of_table(
        self, table: Table, runs: list[list[list[Run]]] | None = None, waiting: Places = frozenset()
    ) -> ScoredTable:
        runs = runs or [
            [[] if cell.obstacle else self.plan.seeded(cell.run, table.seeds) for cell in row] for row in table.cells
        ]
        published = [[cell.published for cell in row] for row in table.cells]
        return ScoredTable(
            table.name,
            table.title,
            table.rows,
            table.columns,
            table.column_metrics,
            runs=runs,
            scores=self._scores(runs, table.column_metrics, published, table.reference, waiting),
            similarities=self._similarities(runs),
            scale=self.scales.of_table(table),
            column_scales=self.scales.of_columns(table),
            caveats=[
                [
                    self.caveats(cell.run, cell.layers, own) if own else _NO_CAVEATS
                    for cell, own in zip(*row, strict=True)
                ]
                for row in zip(table.cells, runs, strict=True)
            ],
            obstacles=[[cell.obstacle for cell in row] for row in table.cells],
            label=table.label or latex_label(table.name),
            formulas=table.formulas | formulas_of(table.metrics),
            reference=table.reference,
            delta=table.delta,
            extremes=table.extremes,
            matrices=table.matrices,
        )

    def _final_table(self, state: SearchState) -> ScoredTable:
        trials = state.compared(state.finalists)
        runs = [state.final_runs(trial) for trial in trials]
        rows = [Heading(trial_label(trial), {}) for trial in trials]
        columns = [variant.heading(own[0]) for variant, own in zip(state.search.across, runs[0], strict=True)]
        metrics = [list(dict.fromkeys([*state.search.objectives, *default_metrics(own[0])])) for own in runs[0]]
        scores = self._scores(runs, metrics, [[{} for _ in row] for row in runs])
        by_column = [[cell[0] for cell in column] for column in zip(*runs, strict=True)]
        return ScoredTable(
            "final",
            "Finalists on the test set, with fresh seeds",
            rows,
            columns,
            metrics,
            runs=runs,
            scores=scores,
            similarities=self._similarities(runs),
            scale=self.scales.of_search(state.search, [run for column in by_column for run in column], is_final=True),
            column_scales=[self.scales.of_search(state.search, column, is_final=True) for column in by_column],
            caveats=[self._final_caveats(state, trial) for trial in trials],
            obstacles=[[None] * len(columns) for _ in rows],
            label=latex_label(self.experiment.name),
            formulas=formulas_of([metric for own in metrics for metric in own]),
        )

    def _similarities(self, runs: list[list[list[Run]]]) -> list[list[float | None]]:
        def of_cell(seeds: list[Run]) -> float | None:
            recorded = [value for run in seeds if (value := self.feature_similarity(run)) is not None]
            return mean(recorded) if recorded else None

        return [list(map(of_cell, row)) for row in runs]

    def _scores(
        self,
        runs: list[list[list[Run]]],
        metrics: list[list[str]],
        published: list[list[dict[str, Published]]],
        reference: int = 0,
        waiting: Places = frozenset(),
    ) -> list[list[dict[str, Score]]]:
        scores: list[list[dict[str, Score]]] = [[{} for _ in row] for row in runs]
        for c, shown in enumerate(metrics):
            cells = {r: row[c] for r, row in enumerate(runs) if row[c]}
            for metric in shown:
                own, unknown = [row[c].get(metric) for row in published], {r for r, at in waiting if at == c}
                for r, score in self._column(cells, metric, own, reference, unknown):
                    scores[r][c][metric] = score
        return scores

    def _column(
        self,
        cells: dict[int, list[Run]],
        metric: str,
        published: list[Published | None],
        reference: int,
        waiting: set[int],
    ) -> Iterator[tuple[int, Score]]:
        """`cells` holds the rows that can run."""
        values = {r: [] if r in waiting else self.values(runs, metric) for r, runs in cells.items()}
        summaries = {r: summarise(own) for r, own in values.items() if own}
        whole = {r for r, runs in cells.items() if len(values[r]) == len(runs)}
        means = {r: summaries[r].mean for r in whole if not help_at_test(cells[r][0])}
        is_contest = len(means) > 1 and len({_data(runs[0]) for runs in cells.values()}) == 1
        best = max(means.values(), key=lambda mean: sign_of(metric) * mean) if is_contest else None
        for r, runs in cells.items():
            difference = None
            if r != reference and {r, reference} <= whole and stream_key(runs[0]) == stream_key(cells[reference][0]):
                difference = paired_difference(values[r], values[reference], len(cells) - 1, limits_of(metric))
            statuses: list[str] = ["pending" if r in waiting else self.status(run) for run in runs]
            failed, pending, done = map(statuses.count, ("failed", "pending", "done"))
            is_best = r in means and means[r] == best
            yield r, Score(summaries.get(r), failed, pending, done - len(values[r]), difference, published[r], is_best)

    def values(self, runs: list[Run], metric: str) -> list[float]:
        return [value for run in runs if (value := self.metrics(run).get(metric)) is not None]


def latex_label(name: str) -> str:
    return f"tab:{'-'.join(re.findall(r'[A-Za-z0-9_.]+', name)) or 'results'}"


def _leader(state: SearchState) -> Trial:
    """The winner, or the untuned settings until there is one."""
    return next(iter(state.finalists), Trial(0, {}))


def stream_key(run: Run) -> str:
    """Equal for runs that, given one seed, see the same stream."""
    return repr((_data(run), run.scenario.effective()))


def _data(run: Run) -> str:
    return repr((run.data_fingerprint or run.dataset.origin(), run.dataset.effective()))
