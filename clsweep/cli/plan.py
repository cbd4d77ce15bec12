"""`clsweep plan` and `prepare`: what comes before a run."""

import math
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    ExperimentFile,
    Overrides,
    Profile,
    StorageOptions,
    StoreUrl,
    keep_out_of_sources,
    open_plan,
    read_plan,
    terminal,
)
from clsweep.errors import InputError

if TYPE_CHECKING:
    from clsweep.planning.plan import Plan


def plan(
    file: ExperimentFile,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    draw: Annotated[Path | None, typer.Option(metavar="PATH", help="Draw the stream, as PNG, PDF or SVG.")] = None,
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help="Give the hours on this GPU, such as H100.")] = None,
    price: Annotated[float | None, typer.Option(metavar="AMOUNT", help="Give the cost, at so much a GPU-hour.")] = None,
) -> None:
    """Check a file, and list its runs, its cohorts and the work left."""
    if price is not None and not 0 <= price < math.inf:
        raise InputError(f"--price takes what one GPU costs for an hour, such as 1.20, not {price:g}.")
    planned = open_plan(file, profile, overrides, store, storage_options, will_train=True)
    from clsweep.cli.overview import print_plan
    from clsweep.estimate.throughput import of_gpu
    from clsweep.report.model import Report

    print_plan(Report(planned), terminal(), None if gpu is None else of_gpu(gpu), price)
    if draw is not None:
        from clsweep.report.output import write_planned_stream

        keep_out_of_sources(draw.parent, planned)
        print(write_planned_stream(planned, draw))


def prepare(
    file: ExperimentFile,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
) -> None:
    """Put a file's data and weights into the store, so that it runs with no network."""
    plan = read_plan(file, profile, overrides, store, storage_options)
    fill_store(plan)
    print(f"{plan.store} holds all the data and weights of {plan.experiment.title}.")


def fill_store(plan: "Plan") -> None:
    from clsweep.sweep.display import Display
    from clsweep.sweep.preparation import prepare_all

    with closing(Display(terminal())) as display:
        prepare_all(plan, display)
