"""`clsweep runs`."""

import csv
import json
import sys
from enum import StrEnum
from typing import Annotated

import typer

from clsweep.cli.arguments import STORE, StorageOptions, StoreUrl, open_store_with_sweeps, terminal
from clsweep.errors import counted

_ROWS_SHOWN, _SETTINGS_SHOWN = 200, 4


class Format(StrEnum):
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
    format_: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.table,
    superseded: Annotated[bool, typer.Option("--superseded", help="Also runs that a fix has superseded.")] = False,
) -> None:
    """List the store's finished and failed runs, across experiments."""
    from clsweep.report.formats.terminal import print_grid
    from clsweep.report.formats.tidy import csv_field
    from clsweep.report.one_run import plain_grid
    from clsweep.upkeep.catalogue import Catalogue

    catalogue = Catalogue.read(open_store_with_sweeps(store, storage_options), superseded)
    selection = catalogue.where(conditions or [])
    rows = selection.rows if sort is None else catalogue.sorted_by(selection.rows, sort)
    keys = catalogue.columns
    if columns is not None:
        keys = list(dict.fromkeys(["id", *map(catalogue.column, filter(str.strip, columns.split(",")))]))
    elif format_ == Format.table:
        varying = [key for key in catalogue.settings if len({repr(row.get(key)) for row in rows}) > 1]
        varying.sort(key=lambda key: not key.endswith(".name"))
        metrics = [key for key in catalogue.metrics if any(row.get(key) is not None for row in rows)]
        keys = ["id", "experiment", "name", "split", "status", "date", "version", *varying[:_SETTINGS_SHOWN], *metrics]
        keys += ["superseded"] * superseded
    if format_ == Format.json:
        print(json.dumps([{key: row.get(key) for key in keys} for row in rows], indent=1))
    elif format_ == Format.csv:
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
        print(selection.note("--superseded"), file=sys.stdout if format_ == Format.table else sys.stderr)
