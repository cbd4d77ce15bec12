"""`clsweep show`."""

from pathlib import Path
from typing import Annotated

import typer

from clsweep.cli.arguments import STORE, StorageOptions, StoreUrl, open_store, terminal
from clsweep.cli.predict import TrustCode


def show(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="A finished run's id, or its beginning.")],
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write an experiment file that repeats it, with its own code.")
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Print a finished run's settings, curve and provenance."""
    from clsweep.report.formats.terminal import print_grid
    from clsweep.report.one_run import run_grids, write_repetition
    from clsweep.store.results import Results

    opened, console = open_store(store, storage_options), terminal()
    result = Results(opened).find(run_id)
    for grid in run_grids(opened, result):
        print_grid(grid, console)
    if out is not None:
        console.print(f"\n{write_repetition(opened, result, out.expanduser(), trust_code)} repeats it.")
