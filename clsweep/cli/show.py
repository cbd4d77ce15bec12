"""`clsweep show`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clsweep.cli.arguments import STORE, Mlflow, StorageOptions, StoreUrl, open_store, terminal
from clsweep.cli.predict import TrustCode
from clsweep.cli.sync import mlflow_errors
from clsweep.errors import InputError

if TYPE_CHECKING:
    from clsweep.store.files import Store


def show(
    run_id: Annotated[
        str, typer.Argument(metavar="RUN_ID", help="A finished run's id or its beginning, or MLflow's id of it.")
    ],
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write an experiment file that repeats it, with its own code.")
    ] = None,
    trust_code: TrustCode = False,
    mlflow: Mlflow = None,
) -> None:
    """Print a finished run's settings, curve and provenance."""
    from clsweep.report.formats.terminal import print_grid
    from clsweep.report.one_run import run_grids, write_repetition
    from clsweep.store.results import Results

    opened, console = open_store(store, storage_options), terminal()
    if re.fullmatch(r"[\da-f]{32}", run_id := run_id.strip().lower()):
        run_id = _own_id(opened, mlflow, run_id)
    result = Results(opened).find(run_id)
    for grid in run_grids(opened, result):
        print_grid(grid, console)
    if out is not None:
        console.print(f"\n{write_repetition(opened, result, out.expanduser(), trust_code)} repeats it.")


def _own_id(store: "Store", uri: str | None, mlflow_id: str) -> str:
    from mlflow.exceptions import MlflowException

    from clsweep.tracking.location import connect, local_folder
    from clsweep.tracking.writer import ID

    tags = {}
    with mlflow_errors("MLflow did not answer", uri):
        try:
            if uri or local_folder(store).exists():
                tags = connect(store, uri).get_run(mlflow_id).data.tags
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    if ID not in tags:
        raise InputError(f"MLflow has no run {mlflow_id} of clsweep's. --store and --mlflow say where to look.")
    if tags[ID] == "sweep" or tags.get("kind") == "trial":
        kind = tags.get("kind", "sweep")
        raise InputError(f"{mlflow_id} is a whole {kind}. Give one of its runs, or use `clsweep report FILE`.")
    return str(tags[ID])
