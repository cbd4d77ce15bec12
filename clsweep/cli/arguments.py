"""The arguments that commands share, and what they open."""

import json
import os
import sys
import tempfile
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clsweep.errors import InputError, suggest
from clsweep.slurm.script import FROM_ENVIRONMENT

if TYPE_CHECKING:
    from rich.console import Console

    from clsweep.planning.plan import Plan
    from clsweep.store.files import Store


#: Whatever a command does not know is Slurm's.
PASSES_OPTIONS_ON = {"ignore_unknown_options": True, "allow_extra_args": True}

NodeCount = Annotated[int | None, typer.Option("--nodes", min=1, metavar="N", help="Slurm nodes.")]
GpusPerNode = Annotated[
    str | None, typer.Option("--gpus-per-node", metavar="[TYPE:]N", help="With 4 CPUs each, unless you give CPUs.")
]
TimeLimit = Annotated[str | None, typer.Option("--time", metavar="H:MM:SS", help="Of each allocation.")]


class Format(StrEnum):
    table = "table"
    md = "md"
    csv = "csv"
    latex = "latex"
    html = "html"
    json = "json"
    winner = "winner"
    optuna = "optuna"


def _resolve(given: Any) -> Any:
    """`env:NAME` keeps a secret off the command line, which every user of the machine can read."""
    if isinstance(given, list | tuple):
        return [_resolve(each) for each in given]
    if given is None or not given.startswith(FROM_ENVIRONMENT):
        return given
    if (name := given.removeprefix(FROM_ENVIRONMENT)) not in os.environ:
        raise InputError(f"{given} stands for the environment variable {name}, which is not set.")
    return os.environ[name]


ExperimentFile = Annotated[Path, typer.Argument(metavar="FILE", help="An experiment file.")]
Profile = Annotated[str | None, typer.Option("--profile", metavar="NAME", help="One of the file's profiles.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", callback=_resolve, help="Override a key. Repeatable.")
]
StoreUrl = Annotated[
    str,
    typer.Option("--store", metavar="URL", envvar="CLSWEEP_STORE", callback=_resolve, help="A folder or fsspec URL."),
]
StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-option",
        metavar="KEY=VALUE",
        callback=_resolve,
        help="For fsspec, with true, false and JSON lists and objects parsed. Repeatable.",
    ),
]
Mlflow = Annotated[
    str | None,
    typer.Option(
        "--mlflow",
        metavar="URI",
        envvar="CLSWEEP_MLFLOW",
        callback=_resolve,
        help="A server's URL, or HOST:PORT. By default, SQLite on local disk.",
    ),
]
DataSource = Annotated[
    str | None, typer.Option("--source", metavar="PATH", help="A path or URL, in place of the download.")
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


def read_plan(
    file: Path, profile: str | None, overrides: list[str] | None, url: str, options: list[str] | None
) -> "Plan":
    """Not yet checked against what the store holds."""
    from clsweep.experiment.file import load_experiment
    from clsweep.planning.plan import Plan

    return Plan(load_experiment(file, profile, overrides or []), open_store(url, options))


def open_plan(
    file: Path,
    profile: str | None,
    overrides: list[str] | None,
    url: str,
    options: list[str] | None,
    will_train: bool = False,
) -> "Plan":
    """For a command that prepares nothing."""
    planned = read_plan(file, profile, overrides, url, options)
    planned.check(will_train)
    return planned


def read_data_plan(
    subject: str, source: str | None, profile: str | None, overrides: list[str], url: str, options: list[str] | None
) -> "Plan":
    """The plan of an experiment file; or, for a data set's name, of that data set in the default scenario."""
    from clsweep.data.settings import DATASETS
    from clsweep.plugins.code import is_file

    overrides = [*overrides, *([f"dataset.source={json.dumps(source, ensure_ascii=False)}"] if source else [])]
    if is_file(subject):
        subject, overrides = "folder", [f"dataset.name={json.dumps(subject, ensure_ascii=False)}", *overrides]
    if (name := subject.lower()) not in DATASETS:
        if Path(subject).is_dir() or not (Path(subject).suffix or Path(subject).exists()):
            raise InputError(
                f"{subject} is neither an experiment file nor a data set's name. {suggest(subject, DATASETS)}"
                " --source gives a data set's folder."
            )
        return read_plan(Path(subject), profile, overrides, url, options)
    if profile is not None:
        raise InputError("--profile needs an experiment file in place of the data set's name.")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.yaml")
        file.write_text("learner: linear_probe\n")
        return read_plan(file, None, [f"dataset.name={name}", *overrides], url, options)


def keep_out_of_sources(folder: Path, plan: "Plan") -> None:
    """Mark a new folder for figures that lies inside a source, where it would pass for a class."""
    from clsweep.report.output import write_file
    from clsweep.store.stamps import IMAGE_SUFFIXES, local_path
    from clsweep.store.walk import OUTPUT_MARK

    folder = folder.expanduser().resolve()
    is_inside = any(local_path(run.dataset.source) in folder.parents for run in plan.templates())
    if is_inside and not any(path.suffix.lower() in IMAGE_SUFFIXES for path in folder.rglob("*")):
        write_file(folder / OUTPUT_MARK, b"")


def terminal() -> "Console":
    from clsweep.report.formats.terminal import plain_console

    return plain_console() if sys.stdout.isatty() else plain_console(width=1000)


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
