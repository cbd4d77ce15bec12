"""`clsweep status`."""

import time
from typing import Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    ExperimentFile,
    Overrides,
    Profile,
    StorageOptions,
    StoreUrl,
    open_plan,
    terminal,
)

#: Slurm's controller serves the whole cluster.
_SECONDS_BETWEEN_LOOKS = 15


def status(
    file: ExperimentFile,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it, until the sweep ends.")] = False,
) -> None:
    """Show progress and failures, and the state of the sweep's Slurm jobs."""
    planned = open_plan(file, profile, overrides, store, storage_options)
    from clsweep.cli.overview import print_status
    from clsweep.report.model import Report
    from clsweep.slurm.submissions import look_at_queue
    from clsweep.sweep.claims import Claims

    console = terminal()
    while True:
        # The queue comes first, so that the report of a job that has ended is its last.
        queue, report = look_at_queue(planned.store, planned.experiment.title), Report(planned)
        if watch:
            console.clear()
            console.print(time.strftime("\n%H:%M:%S"))
        for line in queue.lines:
            console.print(line)
        print_status(report, console)
        has_nothing_left = report.with_status("failed") and not report.with_status("pending")
        if not watch or report.is_complete:
            return
        if not queue.is_waited_for and (queue.lines or has_nothing_left) and not Claims(planned.store).of_others():
            return
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        planned.refresh()
