"""A report as grids of plain text and sentences, which each format then escapes and draws."""

from dataclasses import dataclass

from clsweep.experiment.tables import label_of
from clsweep.report.model import Figure, Report, ScoredTable
from clsweep.report.statistics import LEVEL, Difference
from clsweep.search.course import Course, trial_label
from clsweep.search.trials import pareto_front, ranked

_TRIALS_SHOWN = 12
_FAILURES_SHOWN = 50


@dataclass(frozen=True)
class Text:
    text: str
    is_best: bool = False
    #: Whether it tells of failed or pending runs.
    has_gaps: bool = False


@dataclass(frozen=True)
class Grid:
    title: str
    headings: list[str]
    #: Each begins with its label.
    rows: list[list[Text]]
    caption: str = ""
    #: The columns that belong with the one before them, should the grid be too wide for a page.
    attached: frozenset[int] = frozenset()


def grids(report: Report) -> list[Grid]:
    return [*search_grids(report), *(grid for table in report.tables for grid in table_grids(table))]


def search_grids(report: Report) -> list[Grid]:
    return [_trials_grid(report.course)] if report.course and report.course.trials else []


def table_grids(table: ScoredTable) -> list[Grid]:
    """A grid for each column of the table, so that each fits a page."""
    return [_column_grid(table, column) for column in range(len(table.columns))]


def conclusions(report: Report) -> list[str]:
    course = report.course
    if course is None or not course.finalists:
        return []
    winner = course.finalists[0]
    if winner.number == 0:
        return ["The defaults scored best on the validation split: the search found nothing better."]
    settings = ", ".join(label_of(key, value) for key, value in winner.params.items())
    lines = [f"The winner on the validation split is trial {winner.number}: {settings}."]
    for verdict in report.verdicts:
        clearly = "beats" if verdict.is_better else "is worse than"
        finding = clearly if verdict.difference.excludes_zero else "cannot be told apart from"
        lines.append(
            f"On the test set it {finding} the defaults in {verdict.objective}: {_difference(verdict.difference)}"
            f" ({LEVEL:.0%} interval, {verdict.difference.n} paired seeds)."
        )
    return lines


def progress(report: Report) -> str:
    if not report.runs:
        return "The search has not begun."
    counts = {status: len(report.with_status(status)) for status in ("done", "failed", "pending")}
    line = f"Runs: {', '.join(f'{count:,} {status}' for status, count in counts.items() if count)}."
    return f"{line} The search has no winner yet." if report.course and not report.course.finalists else line


def failure_lines(report: Report, most: int = _FAILURES_SHOWN) -> list[str]:
    failed = report.with_status("failed")
    lines = [f"{run.id}  {report.name(run)}: {report.failures[run.key]['reason']}" for run in failed[:most]]
    return [*lines, f"And {len(failed) - most:,} more."] if len(failed) > most else lines


def gaps_of(figure: Figure) -> list[str]:
    return [f"{count} {kind}" for kind, count in (("failed", figure.failed), ("pending", figure.pending)) if count]


def one_line(text: str) -> str:
    """A quoted name can hold line breaks and control characters."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _column_grid(table: ScoredTable, column: int) -> Grid:
    headings, rows = [""], [[Text(row.label)] for row in table.rows]

    def add(heading: str, texts: list[Text]) -> None:
        if any(text.text for text in texts):
            headings.append(heading)
            for row, text in zip(rows, texts, strict=True):
                row.append(text)

    for metric in table.metrics:
        figures = [row[column][metric] for row in table.figures]
        add(metric, [Text(_measured(figure), figure.is_best, figure.has_gaps) for figure in figures])
        add(f"Δ {metric}", [Text(_difference(figure.difference)) for figure in figures])
        if table.extremes:
            add(f"{metric} range over seeds", [Text(_extremes(figure)) for figure in figures])
        add(f"{metric} as published", [Text(_published(figure)) for figure in figures])
    seeds = len(table.runs[0][column])
    caption = f"Mean ± sd over n = {seeds} seeds." if seeds > 1 else "One seed (n = 1), so there is no spread."
    if any(heading.startswith("Δ") for heading in headings):
        caption += f" Δ is the paired difference from {table.rows[0].label}"
        corrected = f" corrected for {len(rows) - 1} comparisons" if len(rows) > 2 else ""
        caption += f", with a {LEVEL:.0%} interval{corrected}." if seeds > 1 else "."
    attached = frozenset(at for at, heading in enumerate(headings) if heading not in table.metrics)
    return Grid(" · ".join(filter(None, [table.title, table.columns[column].label])), headings, rows, caption, attached)


def _trials_grid(course: Course) -> Grid:
    objectives, keys = course.search.objectives, course.search.keys
    front = {trial.number for trial in pareto_front(course.trials, objectives)}
    best = ranked(course.trials, objectives)[: max(_TRIALS_SHOWN, len(front))]
    unscored = [trial for trial in course.trials if trial.values is None][:_TRIALS_SHOWN]
    rows = []
    for trial in [*best, *unscored]:
        state = "Pareto front" if trial.number in front and len(objectives) > 1 else trial.state
        streams = course.rungs[len(trial.scores) - 1] if trial.values else 0
        values = [f"{value:.2f}" for value in trial.values] if trial.values else [""] * len(objectives)
        params = [label_of(key, trial.params[key]).rpartition("=")[2] if key in trial.params else "" for key in keys]
        scores = [Text(value, trial.number in front) for value in values]
        rows.append(
            [
                Text(trial_label(trial)),
                Text(state, has_gaps=not trial.values),
                *scores,
                Text(str(streams)),
                *map(Text, params),
            ]
        )
    caption = (
        f"{len(rows)} of {len(course.trials)} trials. A score is the {course.settings.aggregate} over the streams"
        f" that the trial reached, of {len(course.streams)}; compare only scores over equally many."
    )
    headings = ["", "state", *objectives, "streams", *(key.partition(".")[2] for key in keys)]
    return Grid("Trials on the validation split", headings, rows, caption)


def _measured(figure: Figure) -> str:
    gaps = gaps_of(figure)
    if figure.summary is None:
        return ", ".join(gaps) or "n/a"
    text = _mean_and_sd(figure.summary.mean, figure.summary.sd)
    if figure.undefined:
        gaps.append(f"{figure.undefined} n/a")
    return f"{text} (n = {figure.summary.n}; {', '.join(gaps)})" if gaps else text


def _difference(difference: Difference | None) -> str:
    if difference is None:
        return ""
    interval = difference.interval
    return f"{difference.mean:+z.2f}" + (f" [{interval[0]:+z.2f}, {interval[1]:+z.2f}]" if interval else "")


def _extremes(figure: Figure) -> str:
    return f"{figure.summary.lowest:.2f} to {figure.summary.highest:.2f}" if figure.summary else ""


def _published(figure: Figure) -> str:
    return _mean_and_sd(figure.published.mean, figure.published.sd) if figure.published else ""


def _mean_and_sd(mean: float, sd: float | None) -> str:
    return f"{mean:.2f}" if sd is None else f"{mean:.2f} ± {sd:.2f}"
