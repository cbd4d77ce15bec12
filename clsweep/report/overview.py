"""What `plan` and `status` print."""

import math
from collections import Counter

from rich.console import Console

from clsweep.errors import counted
from clsweep.experiment.work import total_flops
from clsweep.report.model import Report
from clsweep.report.terminal import print_failures, print_grid
from clsweep.report.text import Grid, Text
from clsweep.runs import Run, cohorts_of
from clsweep.search.course import Course

_LINES_SHOWN = 40
_PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z")


def print_summary(report: Report, console: Console) -> None:
    experiment, pending = report.experiment, report.with_status("pending")
    console.print(f"{experiment.title} → {report.plan.store}", style="bold")
    for note in experiment.notes:
        console.print(f"Note: {note}")
    if report.course is not None:
        console.print(_search_summary(report.course))
    if report.runs:
        counts = ", ".join(f"{len(report.with_status(each)):,} {each}" for each in ("done", "failed", "pending"))
        console.print(
            f"{counted(len(report.runs), 'run')} in {counted(len(cohorts_of(report.runs)), 'cohort')}: {counts}."
        )
    if pending and report.course is None:
        flops = total_flops(report.plan, pending)
        known = "is known once the data and the weights are in the store" if flops is None else f"is about {_si(flops)}"
        console.print(f"The work left {known}.")
        if flops is not None and not report.plan.is_ready:
            console.print(
                "It may be less: equal runs in the store are found once the first run has chosen a precision."
            )


def print_plan(report: Report, console: Console) -> None:
    print_summary(report, console)
    cohorts = cohorts_of(report.runs)
    numbered = [(number, run) for number, cohort in enumerate(cohorts, 1) for run in cohort]
    rows = [
        [Text(report.name(run)), Text(str(number)), Text(run.id or "not yet known"), Text(report.status(run))]
        for number, run in numbered[:_LINES_SHOWN]
    ]
    if rows:
        more = len(numbered) - len(rows)
        caption = f"And {more:,} more: `report --format json` lists every run." if more else ""
        print_grid(Grid("Runs", ["", "cohort", "id", "status"], rows, caption), console)


def print_status(report: Report, console: Console) -> None:
    print_summary(report, console)
    started = report.store.started()
    under_way = [run for run in report.with_status("pending") if run.key in started]
    if under_way:
        console.print(f"\nWith a checkpoint: {len(under_way):,}.")
    for run in under_way[:_LINES_SHOWN]:
        console.print(f"  {run.id}  {report.name(run)}: {_position(report, run)}")
    print_failures(report, console)


def _position(report: Report, run: Run) -> str:
    return f"in task {report.store.task_reached(run.key) + 1} of {run.scenario.tasks}"


def _search_summary(course: Course) -> str:
    settings, search = course.settings, course.search
    states = ", ".join(f"{count} {state}" for state, count in Counter(t.state for t in course.trials).items())
    most = sum(course.runs_in_a_round(min(settings.batch, left)) for left in range(settings.trials, 0, -settings.batch))
    final = (settings.finalists + 1) * len(search.across) * settings.final_seeds
    return (
        f"A {search.sampler} search of {', '.join(search.keys)} for {' and '.join(search.objectives)}, across"
        f" {counted(len(search.across), 'scenario')} and {counted(len(course.plan.experiment.seeds), 'seed')}.\n"
        f"{len(course.trials)} of {settings.trials} trials{f' ({states})' if states else ''}. In all it takes at most"
        f" {most:,} validation runs and {final:,} final runs."
    )


def _si(flops: float) -> str:
    power = min(int(math.log10(max(flops, 1)) // 3), len(_PREFIXES) - 1)
    return f"{flops / 1000**power:.3g} {_PREFIXES[power]}FLOP"
