"""`clsweep run`."""

from contextlib import closing
from typing import Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    ExperimentFile,
    Mlflow,
    Overrides,
    Profile,
    StorageOptions,
    StoreUrl,
    has_gpu,
    read_plan,
    terminal,
)
from clsweep.errors import ClsweepError, InputError

STOPPED = 3


def _above_zero(hours: float | None) -> float | None:
    if hours is not None and not hours > 0:
        raise typer.BadParameter("it must be above 0.")
    return hours


Fresh = Annotated[bool, typer.Option("--fresh", help="Train again what the store has, and then replace it.")]
MaxHours = Annotated[
    float | None, typer.Option(metavar="HOURS", callback=_above_zero, help="Checkpoint and stop after so long.")
]


def run(
    file: ExperimentFile,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    address: Annotated[str | None, typer.Option(help="Join a Ray cluster: auto, HOST:PORT or slurm.")] = None,
    mlflow: Mlflow = None,
    in_process: Annotated[bool, typer.Option("--in-process", help="Train here, without Ray.")] = False,
    fresh: Fresh = False,
    max_hours: MaxHours = None,
    requeue: Annotated[bool, typer.Option("--requeue", help="Queue this Slurm job again until it is done.")] = False,
) -> None:
    """Train what the store lacks, then print the tables.

    In a log, progress is a line every 10 seconds at first, slowing to one every 10 minutes.

    --max-hours waits up to five minutes for steps under way. One call into your own learner gets a twentieth of the
    hours more, between 10 seconds and 4 minutes, and then counts as a hang.

    Under --fresh, a run that fails keeps its old result in the store, and a search keeps its old decisions until it
    has a new winner. An unfinished --fresh goes on with any resources or --address, but with other settings or seeds
    it begins anew.
    """
    plan = read_plan(file, profile, overrides, store, storage_options)
    from clsweep.slurm.environment import SLURM, own_job
    from clsweep.sweep import preparation
    from clsweep.sweep.display import Display

    if requeue and not (address == SLURM and own_job()):
        raise InputError("--requeue goes with --address slurm, in a batch job. `clsweep submit` makes one.")
    with closing(Display(terminal())) as display:  # first, or the file would be checked against a misreading
        preparation.prepare(plan, preparation.unchecked(plan), display)
    plan.check()
    from clsweep.cli.overview import print_changes, print_summary, print_work
    from clsweep.report.formats.terminal import print_report
    from clsweep.report.model import Report
    from clsweep.search.winner import have_winners, winner_path
    from clsweep.sweep.driver import Driver, Options
    from clsweep.sweep.requeue import Allocation
    from clsweep.sweep.rerun import Rerun

    if fresh:  # what is left to do is then what the rerun lacks
        plan.results = Rerun(plan).results
    console, before, options = terminal(), Report(plan), Options(address, mlflow, in_process, fresh, max_hours)
    allocation = Allocation(job, plan, options, console.print) if requeue and (job := own_job()) else None
    driver = Driver(plan, allocation.options if allocation else options, console)
    if plan.experiment.profiles and not (profile or address or before.is_complete or has_gpu()):
        choices = " or ".join(f"--profile {name}" for name in plan.experiment.profiles)
        console.print(f"This is the full-size job, and there is no GPU here. For a smaller one, add {choices}.")
    print_summary(before, console)
    if not fresh:
        print_changes(before, console)
    print_work(before, console, in_process=in_process)
    try:
        report = driver.run(lambda report: (print_summary if driver.stopped_by else print_report)(report, console))
    except ClsweepError as error:
        if allocation:
            allocation.fail(plan, error)
        raise
    if have_winners(states := report.search_states) and not driver.stopped_by:
        console.print(f"The winner{'s' * bool(states[1:])} as an experiment file: {plan.store}/{winner_path(states)}")
    if allocation:
        allocation.end(report, driver.stopped_by)
    elif driver.stopped_by:
        console.print("The same command goes on from here.")
    raise typer.Exit(STOPPED if driver.stopped_by else 0 if report.is_complete else 1)
