"""Everything that a report says, gathered from the store. Each format only draws it."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from statistics import mean

from clsweep.experiment.resolver import Layer
from clsweep.experiment.tables import Heading, Published, Table, default_metrics
from clsweep.metrics import limits_of, sign_of
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Labels, table_requests
from clsweep.report.breakdown import Matrix
from clsweep.report.caveats.aids import help_at_test
from clsweep.report.caveats.remarks import Basis, conditions_of, overlap_of, remarks
from clsweep.report.caveats.size import Scale, Scales
from clsweep.report.scores import Figure, ScoredTable, Tuning, Verdict
from clsweep.report.statistics import Difference, paired_difference, summarise
from clsweep.runs import Run
from clsweep.search.course import Course, trial_label
from clsweep.search.trials import Trial
from clsweep.status import ExperimentStatus
from clsweep.store.files import Record
from clsweep.store.migrations.results import missing_metrics

#: Cells of a table, by row and column.
Places = frozenset[tuple[int, int]]


class Report(ExperimentStatus):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        #: By run id.
        self.results, self.failures = self.states.results, self.states.failures
        self._scales = Scales(plan)
        self._trial_runs: dict[int, list[Run]] = {}
        self._overlap = cache(partial(overlap_of, plan))

    def without(self, run_ids: Iterable[str]) -> "Report":
        """As if these finished runs were pending."""
        other, left_out = copy.copy(self), set(run_ids)
        other.results = {key: result for key, result in self.results.items() if key not in left_out}
        other.states = copy.copy(self.states)
        other.states.update(dict.fromkeys(left_out, "pending"))
        for derived in ("tables", "verdicts"):
            vars(other).pop(derived, None)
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

    def matrix(self, runs: list[Run]) -> Matrix | None:
        """Of one cell's seeds. None until one of them is done."""
        histories = [history for _, history in self.store.with_histories(self._results_of(runs))]
        return Matrix.of(histories) if histories else None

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
        searched = {key: own for course in reversed(self.courses) for key, own in course.labels.items()}
        return searched | {request.run.key: request.labels for request in table_requests(self.plan)}

    @cached_property
    def tables(self) -> list[ScoredTable]:
        if self.course is None:
            return [self._tuned(table) if table.is_tuned else self._of_table(table) for table in self.experiment.tables]
        return [self._final_table(self.course)] if self.course.finalists else []

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """One for each objective, once the final runs are done; none if the defaults won."""
        course = self.course
        if course is None or not course.finalists or course.finalists[0].number == 0:
            return []
        verdicts = []
        for objective in course.search.objectives:
            by_seed = []
            for trial in (course.finalists[0], course.trials[0]):
                values = [self._values(runs, objective) for runs in course.final_runs(trial)]
                if all(len(own) == len(course.final_seeds) for own in values):
                    by_seed.append([course.aggregate(objective, list(own)) for own in zip(*values, strict=True)])
            if len(by_seed) == 2:
                difference = paired_difference(
                    by_seed[0], by_seed[1], len(course.search.objectives), limits_of(objective)
                )
                verdicts.append(Verdict(objective, difference))
        return verdicts

    def trial_runs(self, trial: Trial) -> list[Run]:
        """A trial's settings in each of the search's scenarios."""
        assert self.course is not None
        if trial.number not in self._trial_runs:
            self._trial_runs[trial.number] = self.course.search.runs(trial.params)
        return self._trial_runs[trial.number]

    @cached_property
    def trials_scale(self) -> Scale:
        """Of a search that has begun, before its validation split is taken."""
        return self._scales.of_search([run for run in self.runs if run.validation], is_final=False)

    def trials_remarks(self, trials: Iterable[Trial]) -> list[str]:
        """Footnotes on what the validation scores of these trials hide."""
        assert self.course is not None
        search, cells = self.course.search, []
        for trial in trials:
            runs = self._validation_runs.get(label := trial_label(trial), [])
            for variant, template in zip(search.across, self.trial_runs(trial), strict=True):
                basis = self._basis(template, (variant.layer, search.layer(trial.params)), runs)
                cells.append((label, replace(basis, overlap=None)))
        return remarks(cells)

    @cached_property
    def _validation_runs(self) -> dict[str, list[Run]]:
        """By the label of their trial."""
        by_trial = defaultdict(list)
        for run in (run for run in self.runs if run.validation):
            by_trial[self.labels[run.key]["row"]].append(run)
        return by_trial

    def _basis(self, template: Run, layers: tuple[Layer, ...], runs: list[Run]) -> Basis:
        conditions = conditions_of(self._results_of(runs), template.train.precision == "auto")
        dropped = self.experiment.resolver.dropped(template, *layers)
        return Basis(conditions, dropped, self._overlap(template.dataset), template.cautions)

    def _final_bases(self, course: Course, trial: Trial, also: Iterable[Run] = ()) -> list[Basis]:
        """By scenario. `also` are further runs that the cell's figures rest on."""
        search, params = course.search, trial.params if trial.number else {}
        scenarios = zip(search.across, search.runs(params, is_final=True), course.final_runs(trial), strict=True)
        return [
            self._basis(template, (*search.cell, variant.layer, search.layer(params)), [*runs, *also])
            for variant, template, runs in scenarios
        ]

    def _results_of(self, runs: Iterable[Run]) -> list[Record]:
        return [self.results[run.key] for run in runs if run.key in self.results]

    def _tuned(self, table: Table) -> ScoredTable:
        by_search = {id(course.search): course for course in self.courses}
        courses = [[by_search[id(search)] for search in row] for row in self.experiment.tunings[table.name]]
        untuned = [[course.final_runs(Trial(0, {}))[0] for course in row] for row in courses]
        runs = [[course.final_runs(next(iter(course.finalists), Trial(0, {})))[0] for course in row] for row in courses]
        before = self._of_table(table, untuned)
        # What was published is not tuned, and until a cell has a winner the untuned runs do not speak for it.
        unpublished = replace(table, cells=[[replace(cell, published={}) for cell in row] for row in table.cells])
        waiting = frozenset(
            (r, c) for r, row in enumerate(courses) for c, course in enumerate(row) if not course.finalists
        )
        scored = self._of_table(unpublished, runs, waiting)

        def tuning(r: int, c: int) -> Tuning:
            gains: dict[str, Difference | None] = dict.fromkeys(table.metrics)
            for metric in table.metrics if any(winner.number for winner in courses[r][c].finalists) else ():
                own, base = self._values(runs[r][c], metric), self._values(untuned[r][c], metric)
                if len(own) == len(base) == len(runs[r][c]):
                    gains[metric] = paired_difference(own, base, len(runs), limits_of(metric))
            return Tuning(courses[r][c], before.figures[r][c], gains)

        def basis(course: Course, untuned_runs: list[Run]) -> Basis:
            return self._final_bases(course, next(iter(course.finalists), Trial(0, {})), untuned_runs)[0]

        seeds = len(runs[0][0])
        return replace(
            scored,
            bases=[list(map(basis, *row)) for row in zip(courses, untuned, strict=True)],
            scale=scored.scale.with_seeds(seeds),
            column_scales=[scale.with_seeds(seeds) for scale in scored.column_scales],
            tunings=[[tuning(r, c) for c in range(len(row))] for r, row in enumerate(runs)],
        )

    def _of_table(
        self, table: Table, runs: list[list[list[Run]]] | None = None, waiting: Places = frozenset()
    ) -> ScoredTable:
        runs = runs or [[self.plan.seeded(cell.run) for cell in row] for row in table.cells]
        figures = self._figures(runs, table.metrics, [[cell.published for cell in row] for row in table.cells], waiting)
        return ScoredTable(
            table.name,
            table.title,
            table.rows,
            table.columns,
            table.metrics,
            runs=runs,
            figures=figures,
            similarities=self._similarities(runs),
            scale=self._scales.of_table(table),
            column_scales=self._scales.of_columns(table),
            bases=[
                [self._basis(cell.run, cell.layers, own) for cell, own in zip(*row, strict=True)]
                for row in zip(table.cells, runs, strict=True)
            ],
            extremes=table.extremes,
            matrices=table.matrices,
        )

    def _final_table(self, course: Course) -> ScoredTable:
        trials = course.compared(course.finalists)
        runs = [course.final_runs(trial) for trial in trials]
        rows = [Heading(trial_label(trial), {}) for trial in trials]
        columns = [variant.heading(own[0]) for variant, own in zip(course.search.across, runs[0], strict=True)]
        metrics = list(dict.fromkeys([*course.search.objectives, *default_metrics(runs[0][0][0])]))
        figures = self._figures(runs, metrics, [[{} for _ in row] for row in runs])
        by_column = [[cell[0] for cell in column] for column in zip(*runs, strict=True)]
        return ScoredTable(
            "final",
            "Finalists on the test set, with fresh seeds",
            rows,
            columns,
            metrics,
            runs=runs,
            figures=figures,
            similarities=self._similarities(runs),
            scale=self._scales.of_search([run for column in by_column for run in column], is_final=True),
            column_scales=[self._scales.of_search(column, is_final=True) for column in by_column],
            bases=[self._final_bases(course, trial) for trial in trials],
        )

    def _similarities(self, runs: list[list[list[Run]]]) -> list[list[float | None]]:
        def of_cell(seeds: list[Run]) -> float | None:
            recorded = [value for run in seeds if (value := self.feature_similarity(run)) is not None]
            return mean(recorded) if recorded else None

        return [list(map(of_cell, row)) for row in runs]

    def _figures(
        self,
        runs: list[list[list[Run]]],
        metrics: list[str],
        published: list[list[dict[str, Published]]],
        waiting: Places = frozenset(),
    ) -> list[list[dict[str, Figure]]]:
        figures: list[list[dict[str, Figure]]] = [[{} for _ in row] for row in runs]
        for c, column in enumerate(zip(*runs, strict=True)):
            for metric in metrics:
                own, unknown = [row[c].get(metric) for row in published], {r for r, at in waiting if at == c}
                for r, figure in enumerate(self._column(column, metric, own, unknown)):
                    figures[r][c][metric] = figure
        return figures

    def _column(
        self, cells: tuple[list[Run], ...], metric: str, published: list[Published | None], waiting: set[int]
    ) -> list[Figure]:
        values = [[] if r in waiting else self._values(runs, metric) for r, runs in enumerate(cells)]
        summaries = [summarise(own) if own else None for own in values]
        is_whole = [len(own) == len(runs) for own, runs in zip(values, cells, strict=True)]
        may_win = [whole and not help_at_test(runs[0]) for whole, runs in zip(is_whole, cells, strict=True)]
        means = [summary.mean for summary, may in zip(summaries, may_win, strict=True) if summary and may]
        is_contest = len(means) > 1 and len({_data(runs[0]) for runs in cells}) == 1
        best = (min if sign_of(metric) < 0 else max)(means) if is_contest else None
        figures = []
        for r, (runs, summary) in enumerate(zip(cells, summaries, strict=True)):
            is_paired = r > 0 and is_whole[r] and is_whole[0] and stream_key(runs[0]) == stream_key(cells[0][0])
            statuses = ["pending" if r in waiting else self.status(run) for run in runs]
            figures.append(
                Figure(
                    summary,
                    statuses.count("failed"),
                    statuses.count("pending"),
                    statuses.count("done") - len(values[r]),
                    paired_difference(values[r], values[0], len(cells) - 1, limits_of(metric)) if is_paired else None,
                    published[r],
                    may_win[r] and summary is not None and summary.mean == best,
                )
            )
        return figures

    def _values(self, runs: list[Run], metric: str) -> list[float]:
        return [value for run in runs if (value := self.metrics(run).get(metric)) is not None]


def stream_key(run: Run) -> str:
    """Equal for runs that, given one seed, see the same stream."""
    return repr((_data(run), run.scenario.effective()))


def _data(run: Run) -> str:
    return repr((run.data_fingerprint or run.dataset.origin(), run.dataset.effective()))
