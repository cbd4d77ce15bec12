"""A report as grids of plain text and sentences, which each format then escapes and draws."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count, islice

from clsweep.errors import counted
from clsweep.experiment.effects import has_effect
from clsweep.experiment.tables import label_of
from clsweep.history import BY_DOMAIN
from clsweep.report.footnotes import MARK, help_at_test, help_notes, marked, replay_notes
from clsweep.report.matrix import AccuracyMatrix
from clsweep.report.model import Report
from clsweep.report.notes import collapse_note, failure_notes, retry_note, unsearched_note, why_the_defaults_won
from clsweep.report.phrases import joined
from clsweep.report.scores import Score, ScoredTable, Tuning, WinnerComparison
from clsweep.report.statistics import FEWEST_SEEDS, LEVEL, Difference, summarise
from clsweep.search.state import SearchState, trial_label
from clsweep.search.trials import Trial, pareto_front, signs
from clsweep.store.files import redact

_TRIALS_SHOWN = 12
_FAILURES_SHOWN = 50


@dataclass(frozen=True)
class TextCell:
    text: str
    is_best: bool = False
    #: Whether it tells of failed or pending runs.
    has_gaps: bool = False


@dataclass(frozen=True)
class TextTable:
    title: str
    headings: list[str]
    #: Each begins with its label.
    rows: list[list[TextCell]]
    caption: str = ""
    #: The columns that belong with the one before them, should the grid be too wide for a page.
    attached: frozenset[int] = frozenset()
    #: What the numbers rest on: the run's size, replay, and help at test time.
    footnotes: list[str] = field(default_factory=list)


def grids(report: Report) -> list[TextTable]:
    return [*search_grids(report), *(grid for table in report.tables for grid in table_grids(report, table))]


def search_grids(report: Report) -> list[TextTable]:
    return [_trials_grid(report, report.search_state)] if report.search_state and report.search_state.trials else []


def table_grids(report: Report, table: ScoredTable) -> list[TextTable]:
    """A grid for each column of the table, so that each fits a page."""
    makers = [_column_grid, _tuning_grid] if table.tunings else [_column_grid]
    found: list[TextTable] = []
    for column in range(len(table.columns)):
        found += [make(report, table, column) for make in makers]
        found += [*_domain_grids(report, table, column), *_matrix_grids(report, table, column)]
    return found


def matrix_grid(title: str, matrix: AccuracyMatrix, remark: str = "") -> TextTable:
    rows = [
        [TextCell(label), *(TextCell("" if value is None else f"{value:.2f}") for value in values)]
        for label, values in zip(matrix.rows, matrix.values, strict=True)
    ]
    return TextTable(title, ["after", *matrix.columns], rows, f"{matrix.caption}{remark}.")


def conclusions(report: Report) -> list[str]:
    state = report.search_state
    if state is None or not state.finalists:
        return []
    winner = state.finalists[0]
    settings, why = _chosen(state, winner), why_the_defaults_won(state)
    lines = [
        f"The winner on the validation split is trial {winner.number}: {settings}."
        if winner.number
        else f"The defaults stand unchallenged: {why}."
        if why
        else "The defaults scored best on the validation split: the search found nothing better.",
        *(_comparison(report, comparison) for comparison in report.comparisons),
    ]
    if phrase := help_at_test(*report.trial_runs(winner)):
        lines.append(
            f"{MARK} The winner {phrase}, so its score is no fair result. Turn that off, and search again for one."
        )
    return lines


def warnings(report: Report) -> list[str]:
    """What the reader should act on before trusting the tables."""
    return list(filter(None, [collapse_note(report), retry_note(report)]))


def seed_advice(report: Report) -> str | None:
    """Why the tables have no intervals, and how to get them. None if they have seeds enough."""
    if any(state.search.labels and len(state.final_seeds) < FEWEST_SEEDS for state in report.search_states):
        return f"An interval needs at least {FEWEST_SEEDS} seeds: raise the table's tune.final_seeds."
    seeds = (
        report.search_states[0].final_seeds
        if report.search_states and not report.plan.table_runs
        else report.experiment.seeds
    )
    if len(seeds) >= FEWEST_SEEDS:
        return None
    enough = [*seeds, *islice(count(max(seeds) + 1), FEWEST_SEEDS - len(seeds))]  # the finished runs still count
    override = f"search.final_seeds={FEWEST_SEEDS}" if report.search_state else f'"seeds={enough}"'
    return f"An interval needs at least {FEWEST_SEEDS} seeds: run again with --set {override}."


def column_caption(report: Report, table: ScoredTable, column: int) -> str:
    seeds, comparisons = len(table.runs[0][column]), len(table.rows) - 1
    spread = f"Mean ± sd over n = {seeds} seeds." if seeds > 1 else "One seed (n = 1), so there is no spread."
    differences = [each.difference for row in table.scores for each in row[column].values() if each.difference]
    if not differences:
        return spread
    caption = f"{spread} Δ is the paired difference from {table.rows[0].label}"
    if seeds < FEWEST_SEEDS:
        return f"{caption}. {seed_advice(report)}"
    corrected = f" corrected for {comparisons} comparisons" if comparisons > 1 else ""
    cut = " Intervals are cut to what a difference can be." if any(each.is_cut for each in differences) else ""
    return f"{caption}, with a {LEVEL:.0%} interval{corrected}.{cut}"


def footnotes(table: ScoredTable, column: int) -> list[str]:
    rows = [(row.label, runs[column][0]) for row, runs in zip(table.rows, table.runs, strict=True)]
    tuned = zip(table.rows, table.tunings or (), strict=False)
    fixed = [f"{row.label}: {note}" for row, own in tuned if (note := unsearched_note(own[column].search_state))]
    return [str(table.column_scales[column]), *replay_notes(rows), *help_notes(rows), *fixed, *table.remarks(column)]


def progress(report: Report) -> str:
    if not report.runs:
        return "The search has not begun."
    numbers = {status: len(report.with_status(status)) for status in ("done", "failed", "paused", "pending")}
    line = f"Runs: {', '.join(f'{number:,} {status}' for status, number in numbers.items() if number)}."
    return (
        f"{line} The search has no winner yet." if report.search_state and not report.search_state.finalists else line
    )


def failure_lines(report: Report, most: int = _FAILURES_SHOWN) -> list[str]:
    failed = report.with_status("failed")
    reasons = {key: failure["reason"] for key, failure in report.failures.items()}
    lines = [f"{run.id}  {report.name(run)}: {reasons.get(run.key, 'its record is damaged')}" for run in failed[:most]]
    return [*lines, f"And {len(failed) - most:,} more."] if len(failed) > most else lines


def gaps_of(score: Score) -> list[str]:
    return [f"{seeds} {kind}" for kind, seeds in (("failed", score.failed), ("pending", score.pending)) if seeds]


def _comparison(report: Report, comparison: WinnerComparison) -> str:
    difference, seeds = comparison.difference, counted(comparison.difference.n, "paired seed")
    if difference.interval is None:
        return (
            f"On the test set it differs from the defaults in {comparison.objective} by {_difference(difference)}"
            f" ({seeds}), which may be chance. {seed_advice(report)}"
        )
    clearly = "beats" if comparison.is_better else "is worse than"
    finding = clearly if difference.excludes_zero else "cannot be told apart from"
    cut = " cut to what a difference can be" if difference.is_cut else ""
    return (
        f"On the test set it {finding} the defaults in {comparison.objective}: {_difference(difference)}"
        f" ({LEVEL:.0%} interval{cut}, {seeds})."
    )


def _column_grid(report: Report, table: ScoredTable, column: int) -> TextTable:
    headings = [""]
    rows = [[TextCell(marked(row.label, runs[column][0]))] for row, runs in zip(table.rows, table.runs, strict=True)]

    def add(heading: str, texts: list[TextCell]) -> None:
        if any(text.text for text in texts):
            headings.append(heading)
            for row, text in zip(rows, texts, strict=True):
                row.append(text)

    for metric in table.metrics:
        scores = [row[column][metric] for row in table.scores]
        add(metric, [TextCell(_measured(score), score.is_best, score.has_gaps) for score in scores])
        add(f"Δ {metric}", [TextCell(_difference(score.difference)) for score in scores])
        if table.extremes:
            add(f"{metric} range over seeds", [TextCell(_extremes(score)) for score in scores])
        add(f"{metric} as published", [TextCell(_published(score)) for score in scores])
    attached = frozenset(at for at, heading in enumerate(headings) if heading not in table.metrics)
    title = joined(table.title, table.columns[column].label)
    return TextTable(title, headings, rows, column_caption(report, table, column), attached, footnotes(table, column))


def _domain_grids(report: Report, table: ScoredTable, column: int) -> Iterator[TextTable]:
    """From the results alone, which hold these metrics for each domain."""
    cells = [row[column] for row in table.runs]
    if not any(runs[0].scenario.tasks_are_domains for runs in cells):
        return
    measured = [list(map(report.metrics, runs)) for runs in cells]
    for metric in BY_DOMAIN:
        keys = list(dict.fromkeys(k for seeds in measured for own in seeds for k in own if k.startswith(f"{metric}.")))
        rows = [
            [TextCell(marked(row.label, runs[0])), *(_over_seeds([own.get(key) for own in seeds]) for key in keys)]
            for row, runs, seeds in zip(table.rows, cells, measured, strict=True)
        ]
        if keys:
            title = joined(table.title, table.columns[column].label, f"{metric} in each domain")
            yield TextTable(title, ["", *(key.partition(".")[2] for key in keys)], rows, "Mean ± sd over the seeds.")


def _over_seeds(values: list[float | None]) -> TextCell:
    if not (present := [value for value in values if value is not None]):
        return TextCell("n/a")
    summary = summarise(present)
    return TextCell(_mean_and_sd(summary.mean, summary.sd) + (f" (n = {summary.n})" if None in values else ""))


def _matrix_grids(report: Report, table: ScoredTable, column: int) -> Iterator[TextTable]:
    for row, cells in zip(table.rows, table.runs, strict=True) if table.matrices else ():
        if matrix := report.matrix(runs := cells[column]):
            title = joined(table.title, table.columns[column].label, marked(row.label, runs[0]), "task by task")
            done = sum(report.status(run) == "done" for run in runs)
            yield matrix_grid(title, matrix, f", as a mean over {counted(done, 'seed')}")


def _tuning_grid(report: Report, table: ScoredTable, column: int) -> TextTable:
    assert table.tunings is not None
    tunings, metric = [row[column] for row in table.tunings], table.metrics[0]
    rows = [
        [
            TextCell(row.label),
            TextCell(_measured(tuning.untuned[metric]), has_gaps=tuning.untuned[metric].has_gaps),
            TextCell(_measured(scores[column][metric]), has_gaps=scores[column][metric].has_gaps),
            TextCell(_difference(tuning.gains[metric])),
            TextCell(str(len(tuning.search_state.trials) if tuning.search_state.search.space else 0)),
            TextCell(f"{tuning.runs_worth:.1f}"),
            TextCell(str(timedelta(seconds=round(tuning.search_state.seconds)))),
        ]
        for row, scores, tuning in zip(table.rows, table.scores, tunings, strict=True)
    ]
    state = tunings[0].search_state
    settings, elsewhere = (
        state.settings,
        ", ".join(label_of(each.dotted, each.value) for each in state.search.tuned_on),
    )
    caption = (
        f"Each row had up to {counted(settings.trials, 'trial')}, scored on {_held_out(state)}"
        f"{f' with {redact(elsewhere)}' if elsewhere else ''}. The scores here are on the test set, with"
        " seeds that the search never met. The cost is in whole runs, and in the time of one job."
    )
    chosen = [
        " ".join([f"{row.label}: {_outcome(tuning)}.", *failure_notes(tuning.search_state)])
        for row, tuning in zip(table.rows, tunings, strict=True)
    ]
    headings = ["", f"{metric} untuned", f"{metric} tuned", "gain", "trials", "cost in runs", "cost in time"]
    title = joined(table.title, table.columns[column].label, "what tuning gave")
    return TextTable(title, headings, rows, caption, footnotes=chosen)


def _held_out(state: SearchState) -> str:
    share = state.settings.validation
    runs = (state.plan.bind(run, 0, share) for run in state.search.runs({}))
    kinds = ("the last training domain" if run.tasks < run.scenario.tasks else "" for run in runs)
    return " or ".join(dict.fromkeys(kind or f"{100 * share:g}% of the training data" for kind in kinds))


def _outcome(tuning: Tuning) -> str:
    if not tuning.search_state.search.space:
        return "it has nothing to tune"
    if tuning.winner is None:
        return "no winner yet"
    if tuning.winner.number:
        return _chosen(tuning.search_state, tuning.winner)
    why = why_the_defaults_won(tuning.search_state)
    return f"the untuned settings stand, as {why}" if why else "the untuned settings won"


def _chosen(state: SearchState, trial: Trial) -> str:
    """Less what has no effect beside the rest."""
    runs = state.search.runs(trial.params)
    effective = (key for key in trial.params if any(key in run.settings() and has_effect(run, key) for run in runs))
    return ", ".join(label_of(key, trial.params[key]) for key in effective)


def _trials_grid(report: Report, state: SearchState) -> TextTable:
    objectives, keys = state.search.objectives, state.search.keys
    front = {trial.number for trial in pareto_front(state.trials, signs(objectives))}
    best = state.ranked()[: max(_TRIALS_SHOWN, len(front))]
    unscored = [trial for trial in state.trials if trial.values is None][:_TRIALS_SHOWN]
    rows, labelled = [], []
    for trial in [*best, *unscored]:
        runs = report.trial_runs(trial)
        labelled += [(trial_label(trial), run) for run in runs]
        outcome = "Pareto front" if trial.number in front and len(objectives) > 1 else trial.state
        values = [f"{value:.2f}" for value in trial.values] if trial.values else [""] * len(objectives)
        params = [label_of(key, trial.params[key]).rpartition("=")[2] if key in trial.params else "" for key in keys]
        scores = [TextCell(value, trial.number in front and not help_at_test(*runs)) for value in values]
        rows.append(
            [
                TextCell(marked(trial_label(trial), *runs)),
                TextCell(outcome, has_gaps=not trial.values),
                *scores,
                TextCell(f"{state.reach(trial):.3g}"),
                *map(TextCell, params),
            ]
        )
    caption = (
        f"{len(rows)} of {len(state.trials)} trials. A score is the {state.settings.aggregate} over the streams"
        f" that the trial reached, of {len(state.streams)}; compare only scores over equally many."
        + (" A stream that was paused counts by its share." if state.rules.rungs[0].share < 1 else "")
    )
    headings = ["", "state", *objectives, "streams", *(key.partition(".")[2] for key in keys)]
    held_out = f"Trials hold out {_held_out(state)}, and are scored on that."
    notes = [str(report.trials_scale), held_out, *replay_notes(labelled), *help_notes(labelled)]
    notes += [*report.trials_remarks([*best, *unscored]), *failure_notes(state)]
    return TextTable("Trials on the validation split", headings, rows, caption, footnotes=notes)


def _measured(score: Score) -> str:
    gaps = gaps_of(score)
    if score.summary is None:
        return ", ".join(gaps) or "n/a"
    text = _mean_and_sd(score.summary.mean, score.summary.sd)
    if score.undefined:
        gaps.append(f"{score.undefined} n/a")
    return f"{text} (n = {score.summary.n}; {', '.join(gaps)})" if gaps else text


def _difference(difference: Difference | None) -> str:
    if difference is None:
        return ""
    interval = difference.interval
    return f"{difference.mean:+z.2f}" + (f" [{interval[0]:+z.2f}, {interval[1]:+z.2f}]" if interval else "")


def _extremes(score: Score) -> str:
    return f"{score.summary.lowest:.2f} to {score.summary.highest:.2f}" if score.summary else ""


def _published(score: Score) -> str:
    return _mean_and_sd(score.published.mean, score.published.sd) if score.published else ""


def _mean_and_sd(mean: float, sd: float | None) -> str:
    return f"{mean:.2f}" if sd is None else f"{mean:.2f} ± {sd:.2f}"
