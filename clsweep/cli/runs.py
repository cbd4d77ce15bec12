"""`clsweep runs`, `predict` and `show`: a store's finished runs."""

import csv
import json
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    Mlflow,
    StorageOptions,
    StoreUrl,
    has_gpu,
    open_store,
    open_store_with_sweeps,
    terminal,
)
from clsweep.cli.tracking import mlflow_errors
from clsweep.errors import InputError, counted

if TYPE_CHECKING:
    from clsweep.store.files import Record, Store


_ROWS_SHOWN, _SETTINGS_SHOWN = 200, 4
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run the run's own code, although you never loaded it from your own files.")
]


class ListFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def runs(
    conditions: Annotated[
        list[str] | None, typer.Argument(metavar="[CONDITION]...", help="Such as learner=mvp,l2p or 'a_last>60'.")
    ] = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    columns: Annotated[str | None, typer.Option(metavar="KEY,KEY", help="The columns after the id.")] = None,
    sort: Annotated[str | None, typer.Option(metavar="KEY", help="The greatest value first.")] = None,
    format_: Annotated[ListFormat, typer.Option("--format", case_sensitive=False)] = ListFormat.table,
    superseded: Annotated[bool, typer.Option("--superseded", help="Also runs that a fix has superseded.")] = False,
) -> None:
    """List the store's finished and failed runs, across experiments.

    All conditions must hold. With = and !=, commas separate alternatives and * matches any text. A condition compares
    a setting, a metric, or one of these columns with a value:

    \b
    experiment, name, seed, split   where the run belongs
    status       done or failed
    date         when it ended, in UTC; date=2026-03 compares as much as you give
    version      the clsweep that trained it, as `clsweep --version` prints it
    git_commit   the commit of the experiment's folder, if that is in a repository
    superseded   with --superseded, the reason
    """
    from clsweep.maintenance.catalogue import Catalogue
    from clsweep.report.formats.terminal import print_grid
    from clsweep.report.formats.tidy import csv_field
    from clsweep.report.one_run import plain_grid

    catalogue = Catalogue.read(open_store_with_sweeps(store, storage_options), superseded)
    selection = catalogue.where(conditions or [])
    rows = selection.rows if sort is None else catalogue.sorted_by(selection.rows, sort)
    keys = catalogue.columns
    if columns is not None:
        keys = list(dict.fromkeys(["id", *map(catalogue.column, filter(str.strip, columns.split(",")))]))
    elif format_ == ListFormat.table:
        varying = [key for key in catalogue.settings if len({repr(row.get(key)) for row in rows}) > 1]
        varying.sort(key=lambda key: not key.endswith(".name"))
        metrics = [key for key in catalogue.metrics if any(row.get(key) is not None for row in rows)]
        keys = ["id", "experiment", "name", "split", "status", "date", "version", *varying[:_SETTINGS_SHOWN], *metrics]
        keys += ["superseded"] * superseded
    if format_ == ListFormat.json:
        print(json.dumps([{key: row.get(key) for key in keys} for row in rows], indent=1))
    elif format_ == ListFormat.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows([keys, *([csv_field(row.get(key)) for key in keys] for row in rows)])
    else:
        grid = plain_grid(
            counted(len(rows), "run"), keys, [[row.get(key) for key in keys] for row in rows[:_ROWS_SHOWN]]
        )
        print_grid(grid, console := terminal())
        if len(rows) > _ROWS_SHOWN:
            console.print(f"These are the first {_ROWS_SHOWN}. --format csv lists them all.")
    if selection.left_out:
        print(selection.note("--superseded"), file=sys.stdout if format_ == ListFormat.table else sys.stderr)


def predict(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="A finished run's id, or its beginning.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...")],
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    learner: Annotated[
        str | None, typer.Option(metavar="FILE:CLASS", help="Your own learner, if the store lacks its code.")
    ] = None,
    trust_code: TrustCode = False,
) -> None:
    """Classify images with a finished run: a line for each, with its path and its class."""
    from clsweep.store.results import Results

    opened = open_store(store, storage_options)
    Results(opened).find(run_id)  # before torch is imported
    if missing := [path for path in images if not path.is_file()]:
        raise InputError(f"{missing[0]} is not a file.")
    from clsweep.engine.predictor import TrainedModel

    predictor = TrainedModel(opened, run_id, "cuda" if has_gpu() else "cpu", learner, trust_code)
    for path, name in zip(images, predictor.predict(images), strict=True):
        print(f"{path}\t{name}")


def show(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="A run's id or its beginning, or MLflow's id of it.")],
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write an experiment file that repeats it, with its own code.")
    ] = None,
    trust_code: TrustCode = False,
    mlflow: Mlflow = None,
) -> None:
    """Print a finished run's settings, curve and provenance, or a failed run's whole traceback."""
    from clsweep.report.formats.terminal import print_grid
    from clsweep.report.one_run import run_grids, write_repetition
    from clsweep.store.results import Results

    opened, console = open_store(store, storage_options), terminal()
    if re.fullmatch(r"[\da-f]{32}", run_id := run_id.strip().lower()):
        run_id = _own_id(opened, mlflow, run_id)
    if out is None and (failure := _failure(opened, run_id)) is not None:
        from clsweep.data.notes import printable

        text = f"Run {failure['id']} failed: {failure['reason']}\n{failure.get('details', '')}"
        print("\n".join(map(printable, text.splitlines())))
        return
    result = Results(opened).find(run_id)
    for grid in run_grids(opened, result):
        print_grid(grid, console)
    if out is not None:
        console.print(f"\n{write_repetition(opened, result, out.expanduser(), trust_code)} repeats it.")


def _failure(store: "Store", beginning: str) -> "Record | None":
    """That of the one run whose id begins so, if it has failed."""
    from clsweep.store.results import Results

    outcomes = Results(store).outcomes()
    matches = sorted(each for each in (*outcomes.done, *outcomes.failed) if beginning and each.startswith(beginning))
    if outcomes.failed.isdisjoint(matches):
        return None
    if len(matches) > 1:
        raise InputError(f"{len(matches)} runs' ids begin with {beginning}, such as {matches[0]} and {matches[1]}.")
    return Results(store).failure(matches[0])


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
