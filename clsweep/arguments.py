"""The arguments that commands share, and what they open."""

import json
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clsweep.errors import InputError

if TYPE_CHECKING:
    from clsweep.experiment.plan import Plan
    from clsweep.store.files import Store


class Format(StrEnum):
    table = "table"
    md = "md"
    csv = "csv"
    latex = "latex"
    html = "html"
    json = "json"
    winner = "winner"


File = Annotated[Path, typer.Argument(metavar="FILE", help="An experiment file.")]
Profile = Annotated[str | None, typer.Option("--profile", metavar="NAME", help="One of the file's profiles.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key. Repeatable.")]
StoreUrl = Annotated[
    str, typer.Option("--store", metavar="URL", envvar="CLSWEEP_STORE", help="A folder or fsspec URL.")
]
StorageOptions = Annotated[
    list[str] | None, typer.Option("--storage-option", metavar="KEY=VALUE", help="For fsspec. Repeatable.")
]
Mlflow = Annotated[
    str | None,
    typer.Option(
        "--mlflow", metavar="URI", envvar="CLSWEEP_MLFLOW", help="A server. By default, SQLite on local disk."
    ),
]
STORE = "clsweep-store"


def open_store(url: str, options: list[str] | None) -> "Store":
    from clsweep.store.files import Store

    values: dict[str, Any] = {}
    for option in options or []:
        key, equals, values[key] = option.partition("=")
        if not equals:
            raise InputError("--storage-option takes KEY=VALUE.")
        if values[key] in ("true", "false") or values[key].startswith(("{", "[")):
            with suppress(ValueError):
                values[key] = json.loads(values[key])
    return Store(url, values)


def open_store_with_sweeps(url: str, options: list[str] | None) -> "Store":
    from clsweep.store.sweeps import sweep_keys

    store = open_store(url, options)
    if not sweep_keys(store):
        raise InputError(f"Nothing has been run in the store {store}. --store names another.")
    return store


def open_plan(
    file: Path, profile: str | None, overrides: list[str] | None, url: str, options: list[str] | None
) -> "Plan":
    from clsweep.experiment.file import load_experiment
    from clsweep.experiment.plan import Plan

    planned = Plan(load_experiment(file, profile, overrides or []), open_store(url, options))
    planned.check()
    return planned
