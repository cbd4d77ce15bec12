"""What `plan` and `status` print."""

import math
from collections import Counter
from functools import cache, partial

from rich.console import Console

from clsweep.data.recut import Superseded
from clsweep.errors import counted
from clsweep.planning import pace
from clsweep.planning.changes import Earlier
from clsweep.planning.load import Load
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request
from clsweep.planning.states import State
from clsweep.planning.work import estimate, features_left, total_load
from clsweep.report.caveats.remarks import overlap_of, sentence
from clsweep.report.formats.terminal import print_failures, print_grid
from clsweep.report.model import Report
from clsweep.report.text import Grid, Text
from clsweep.runs import Run, cohorts_of
from clsweep.search.course import Course
from clsweep.store.sweeps import read_waves, sweep_key

_LINES_SHOWN, _CHANGES_SHOWN = 40, 10
_PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z")


def print_summary(report: Report, console: Console) -> None:
    experiment = report.experiment
    console.print(f"{experiment.title} → {report.plan.store}", style="bold")
    for note in experiment.notes:
        console.print(f"Note: {note}")
    if report.course is not None:
        console.print(_search_summary(report.course))
    elif report.courses:
        ended = sum(bool(course.finalists) for course in report.courses)
        console.print(f"Tuning takes a search for each of {counted(len(report.courses), 'cell')}: {ended:,} ended.")
    if report.runs:
        statuses: tuple[State, ...] = ("done", "failed", "paused", "pending")
        counts = ", ".join(
            f"{len(report.with_status(each)):,} {each}"
            for each in statuses
            if each != "paused" or report.with_status(each)
        )
        console.print(
            f"{counted(len(report.runs), 'run')} in {counted(len(cohorts_of(report.runs)), 'cohort')}: {counts}."
        )


def print_work(
    report: Report, console: Console, gpu: pace.Pace | None = None, price: float | None = None, in_process: bool = False
) -> None:
    load, plan = _load_left(report), report.plan
    if load is None:
        console.print("The work left is known once the data and the weights are in the store.")
    if load is None or not load.flops:
        return
    is_prepared = all(plan.bind(template, 0).data_fingerprint for template in plan.templates())
    # Equal runs that are already in the store are found only once the first run has chosen a precision.
    bound = "at most about" if report.courses or (is_prepared and not plan.is_ready) else "about"
    usual = "" if is_prepared else ", if the data has its usual size"
    console.print(f"The work left is {bound} {_si(load.flops)}{usual}.")
    speed = gpu or pace.of_finished(plan, report.with_status("done")) or pace.at_hand(plan, in_process)
    if speed is None:
        console.print("This machine's GPU is not a known one. `plan --gpu NAME` gives the hours on one that is.")
    else:
        console.print(f"That is {_duration(speed.seconds(load))} on {speed.hardware}, {speed.basis}.")
        if speed.gpus:
            console.print(_bill(speed.gpus * speed.seconds(load) / 3600, price))
        elif price is not None:
            console.print("--price is for a GPU-hour. Add --gpu NAME to say which GPU.")


def print_plan(report: Report, console: Console, gpu: pace.Pace | None = None, price: float | None = None) -> None:
    print_summary(report, console)
    for dataset in dict.fromkeys(run.dataset for run in report.plan.templates()):
        if overlap := overlap_of(report.plan, dataset):
            console.print(f"Note on the data set {dataset.name}: {sentence(overlap)}")
    print_changes(report, console)
    print_work(report, console, gpu, price)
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
    if report.with_status("done"):
        print_work(report, console)
    started = report.store.started()
    under_way = [run for run in report.with_status("pending") if run.key in started]
    if under_way:
        console.print(f"\nWith a checkpoint: {len(under_way):,}.")
    for run in under_way[:_LINES_SHOWN]:
        console.print(f"  {run.id}  {report.name(run)}: {_position(report, run)}")
    print_failures(report, console)


def print_changes(report: Report, console: Console) -> None:
    earlier = Earlier(report.plan, report.states.listing.done.__contains__)
    changed = earlier.changes(Request(run, labels=report.labels[run.key]) for run in report.with_status("pending"))
    lines = [f"{counted(count, 'run')} will be trained again: {change}." for change, count in changed.most_common()]
    new_cuts = cache(partial(_new_cuts, report.plan))
    for course in (course for course in report.courses if not course.trials):
        defaults, cell = course.defaults_requests(), course.search.labels
        pending = [each for each in defaults if report.status(each.run) != "done"]
        what = f"The tuning of {cell['row']}" if cell else "The search"
        changes = earlier.changes(pending) or (new_cuts() if _groups_copies(course) else ())
        lines += (f"{what} starts again: {change}." for change in changes)
    for line in lines[:_CHANGES_SHOWN]:
        console.print(line)
    if len(lines) > _CHANGES_SHOWN:
        console.print(f"There are {counted(len(lines) - _CHANGES_SHOWN, 'more such change')}.")


def _groups_copies(course: Course) -> bool:
    return any(course.plan.bind(run, 0, course.settings.validation).groups_copies for run in course.search.variants())


def _new_cuts(plan: Plan) -> list[str]:
    """Why the experiment's earlier validation runs no longer count, although its runs on the test set do."""
    superseded, waves = Superseded(plan.store), read_waves(plan.store, sweep_key(plan.experiment.title))
    reasons = (superseded.because(record) for wave in waves for record in wave["runs"] if record["validation"])
    return list(filter(None, dict.fromkeys(reasons)))


def _position(report: Report, run: Run) -> str:
    return f"in task {report.store.task_reached(run.key) + 1} of {run.tasks}"


def _search_summary(course: Course) -> str:
    settings, search = course.settings, course.search
    states = ", ".join(f"{count} {state}" for state, count in Counter(t.state for t in course.trials).items())
    return (
        f"A {search.sampler} search of {', '.join(search.keys)} for {' and '.join(search.objectives)}, across"
        f" {counted(len(search.across), 'scenario')} and {counted(len(course.plan.experiment.seeds), 'seed')}.\n"
        f"{len(course.trials)} of {settings.trials} trials{f' ({states})' if states else ''}. In all it takes"
        f" about {math.ceil(course.most_validation_runs()):,} runs' worth of validation and"
        f" {_final_runs(course):,} final runs."
    )


def _final_runs(course: Course) -> int:
    return (
        (course.settings.finalists * bool(course.search.space) + 1)
        * len(course.search.across)
        * len(course.final_seeds)
    )


def _load_left(report: Report) -> Load | None:
    plan, searching = report.plan, [course for course in report.courses if not course.finalists]
    unsettled = {run_id for course in searching for run_id in course.runs}
    total = total_load(plan, [run for run in report.with_status("pending") if run.key not in unsettled])
    variants = []
    for course in searching:
        own = [course.for_validation(template) for template in course.search.variants()]
        works = [estimate(plan, template) for template in own]
        variants += [plan.bind(run, 0, validation) for run in own for validation in (course.settings.validation, 0.0)]
        if total is None or None in works:
            return None
        left = max(0, course.most_validation_runs() - sum(map(course.reach, course.trials))) + _final_runs(course)
        total += max((work.own + work.shared for work in works if work), key=lambda load: load.flops) * left
    return total and total + features_left(plan, variants)


def _bill(gpu_hours: float, price: float | None) -> str:
    hours = f"It comes to {_amount(gpu_hours, 2 if gpu_hours < 1 else int(gpu_hours < 10))} GPU-hours"
    if price is None:
        return f"{hours}."
    return f"{hours}, which cost {_amount(gpu_hours * price, 2)} at {price:g} each, without start-up and idle time."


def _amount(value: float, decimals: int) -> str:
    return "under 0.01" if 0 < value < 0.01 else f"{value:,.{decimals}f}"


def _duration(seconds: float) -> str:
    if seconds < 3600:
        return counted(math.ceil(seconds), "second") if seconds < 120 else counted(round(seconds / 60), "minute")
    return f"{seconds / 3600:,.{int(seconds < 36_000)}f} hours"


def _si(flops: float) -> str:
    power = min(int(math.log10(max(flops, 1)) // 3), len(_PREFIXES) - 1)
    return f"{flops / 1000**power:.3g} {_PREFIXES[power]}FLOP"
