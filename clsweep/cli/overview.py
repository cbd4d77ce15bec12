"""What `plan` and `status` print."""

import math
from collections import Counter
from functools import cache, partial

from rich.console import Console

from clsweep.errors import counted
from clsweep.estimate import throughput
from clsweep.estimate.cost import OperationCounts, estimate, features_left, total_operations
from clsweep.experiment.space import UNLIMITED_TRIALS
from clsweep.experiment.tables import dash_notes
from clsweep.planning.changes import EarlierRuns
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request
from clsweep.planning.states import RunState
from clsweep.report.footnotes import overlap_of, sentence
from clsweep.report.formats.terminal import print_failures, print_grid
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.model import Report
from clsweep.report.text import waiting_notes
from clsweep.runs.run import Run, cohorts_of
from clsweep.search.reuse import stored_trials
from clsweep.search.state import SearchState
from clsweep.store.migrations.superseded import SupersededCuts
from clsweep.store.sweeps import read_run_lists, sweep_key

_LINES_SHOWN, _CHANGES_SHOWN, _SEARCHES_SHOWN = 40, 10, 4
_PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z")


def print_summary(report: Report, console: Console) -> None:
    experiment = report.experiment
    console.print(f"{experiment.title} → {report.plan.store}", style="bold")
    for note in [*experiment.notes, *(note for table in experiment.tables for note in dash_notes(table))]:
        console.print(f"Note: {note}")
    searches = [state for state in report.search_states if state.search.space]
    if len(searches) > _SEARCHES_SHOWN:
        ended = sum(bool(state.finalists) for state in report.search_states)
        console.print(
            f"Tuning takes a search for each of {counted(len(report.search_states), 'cell')}: {ended:,} ended."
        )
    for state in searches if len(searches) <= _SEARCHES_SHOWN else ():
        console.print(_search_summary(state))
    for note in waiting_notes(report):
        console.print(note)
    if report.runs:
        statuses: tuple[RunState, ...] = ("done", "failed", "paused", "pending")
        counts = ", ".join(
            f"{len(report.with_status(each)):,} {each}"
            for each in statuses
            if each != "paused" or report.with_status(each)
        )
        console.print(
            f"{counted(len(report.runs), 'run')} in {counted(len(cohorts_of(report.runs)), 'cohort')}: {counts}."
        )


def print_work(
    report: Report,
    console: Console,
    gpu: throughput.Throughput | None = None,
    price: float | None = None,
    in_process: bool = False,
) -> None:
    load, plan = _load_left(report), report.plan
    if load is None:
        console.print("The work left is known once the data and the weights are in the store.")
    if load is None or not load.flops:
        return
    is_prepared = all(plan.bind(template, 0).data_fingerprint for template in plan.templates())
    # Equal runs that are already in the store are found only once the first run has chosen a precision.
    bound = "at most about" if report.search_states or (is_prepared and not plan.is_ready) else "about"
    usual = "" if is_prepared else ", if the data has its usual size"
    hours = sum(
        state.settings.max_gpu_hours or 0
        for state in report.search_states
        if state.search.space and not state.finalists and _is_bound_by_hours(state)
    )
    trials = f", beside {hours:g} GPU-hours of trials" if hours else ""
    console.print(f"The work left is {bound} {_si(load.flops)}{usual}{trials}.")
    speed = (
        gpu or throughput.of_finished(plan, report.with_status("done")) or throughput.of_this_machine(plan, in_process)
    )
    if speed is None:
        console.print("This machine's GPU is not a known one. `plan --gpu NAME` gives the hours on one that is.")
    else:
        console.print(f"That is {_duration(speed.seconds(load))} on {speed.hardware}, {speed.basis}.")
        if speed.gpus:
            console.print(_bill(speed.gpus * speed.seconds(load) / 3600, price))
        elif price is not None:
            console.print("--price is for a GPU-hour. Add --gpu NAME to say which GPU.")


def print_plan(
    report: Report, console: Console, gpu: throughput.Throughput | None = None, price: float | None = None
) -> None:
    print_summary(report, console)
    for dataset in dict.fromkeys(run.dataset for run in report.plan.templates()):
        if overlap := overlap_of(report.plan, dataset):
            console.print(f"Note on the data set {dataset.name}: {sentence(overlap)}")
    print_changes(report, console)
    print_work(report, console, gpu, price)
    cohorts = cohorts_of(report.runs)
    numbered = [(number, run) for number, cohort in enumerate(cohorts, 1) for run in cohort]
    rows = [
        [
            TextCell(report.name(run)),
            TextCell(str(number)),
            TextCell(run.id or "not yet known"),
            TextCell(report.status(run)),
        ]
        for number, run in numbered[:_LINES_SHOWN]
    ]
    if rows:
        more = len(numbered) - len(rows)
        caption = f"And {more:,} more: `report --format json` lists every run." if more else ""
        print_grid(TextTable("Runs", ["", "cohort", "id", "status"], rows, caption), console)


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
    earlier = EarlierRuns(report.plan, report.states.listing.done.__contains__)
    changed = earlier.changes(Request(run, labels=report.labels[run.key]) for run in report.with_status("pending"))
    lines = [f"{counted(count, 'run')} will be trained again: {change}." for change, count in changed.most_common()]
    new_cuts = cache(partial(_new_cuts, report.plan))
    for state in (state for state in report.search_states if not state.trials):
        defaults, cell = state.defaults_requests(), state.search.labels
        pending = [each for each in defaults if report.status(each.run) != "done"]
        what = f"The tuning of {cell['row']}" if cell else "The search"
        changes = earlier.changes(pending) or (new_cuts() if _groups_copies(state) else ())
        lines += (f"{what} starts again: {change}." for change in changes)
    for line in lines[:_CHANGES_SHOWN]:
        console.print(line)
    if len(lines) > _CHANGES_SHOWN:
        console.print(f"There are {counted(len(lines) - _CHANGES_SHOWN, 'more such change')}.")


def _groups_copies(state: SearchState) -> bool:
    return any(state.plan.bind(run, 0, state.settings.validation).groups_copies for run in state.search.variants())


def _new_cuts(plan: Plan) -> list[str]:
    """Why the experiment's earlier validation runs no longer count, although its runs on the test set do."""
    superseded, run_lists = SupersededCuts(plan.store), read_run_lists(plan.store, sweep_key(plan.experiment.title))
    reasons = (
        superseded.because(record) for run_list in run_lists for record in run_list["runs"] if record["validation"]
    )
    return list(filter(None, dict.fromkeys(reasons)))


def _position(report: Report, run: Run) -> str:
    return f"in task {report.store.task_reached(run.key) + 1} of {run.tasks}"


def _search_summary(state: SearchState) -> str:
    settings, search, budget = state.settings, state.as_begun, state.scheduler.budget
    states = ", ".join(f"{count} {kind}" for kind, count in Counter(trial.state for trial in state.trials).items())
    tried = f"{counted(len(state.trials), 'trial')}{f' ({states})' if states else ''}"
    spent = [f"{budget.runs:.1f} runs' worth"] * bool(settings.max_runs and state.trials)
    spent += [f"{budget.gpu_hours:.2f} GPU-hours"] * bool(settings.max_gpu_hours and state.trials)
    reused = state.scheduler.reused if state.trials else len(stored_trials(state)) if state.plan.is_ready else 0
    runs = (
        "that,"
        if _is_bound_by_hours(state)
        else f"about {math.ceil(state.most_validation_runs()):,} runs' worth of validation"
    )
    return (
        f"{f'{search.name}: a' if search.name else 'A'} {search.sampler} search of {', '.join(search.keys)} for"
        f" {' and '.join(search.objectives)}, across {counted(len(search.across), 'scenario')} and"
        f" {counted(len(state.plan.experiment.seeds), 'seed')}.\n"
        f"Its budget is {settings.budget}, and it has had {' and '.join([tried, *spent])}."
        + f" It takes over {counted(reused, 'trial')} from an earlier search." * bool(reused)
        + f" In all it takes {runs} and {_final_runs(state):,} final runs."
    )


def _is_bound_by_hours(state: SearchState) -> bool:
    """Nothing tells yet how many runs its budget comes to."""
    return state.settings.trials == UNLIMITED_TRIALS and state.scheduler.budget.most_runs == math.inf


def _final_runs(state: SearchState) -> int:
    return (state.settings.finalists * bool(state.search.space) + 1) * len(state.search.across) * len(state.final_seeds)


def _load_left(report: Report) -> OperationCounts | None:
    plan, searching = report.plan, [state for state in report.search_states if not state.finalists]
    unsettled = {run_id for state in searching for run_id in state.runs}
    pending = [run for run in report.with_status("pending") if run.key not in unsettled]
    total = total_operations(plan, [*pending, *plan.runs_of(each.draft for each in report.experiment.waiting)])
    variants = []
    for state in searching:
        own = [state.for_validation(template) for template in state.search.variants()]
        works = [estimate(plan, template) for template in own]
        variants += [plan.bind(run, 0, validation) for run in own for validation in (state.settings.validation, 0.0)]
        if total is None or None in works:
            return None
        trials = 0 if _is_bound_by_hours(state) else state.most_validation_runs()
        left = max(0, trials - sum(map(state.reach, state.trials))) + _final_runs(state)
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
