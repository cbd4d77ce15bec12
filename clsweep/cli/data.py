"""`clsweep data`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    DataSource,
    Overrides,
    Profile,
    StorageOptions,
    StoreUrl,
    keep_out_of_sources,
    open_store,
    read_data_plan,
    terminal,
)


def prepare(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A data set; see `clsweep list`.")],
    source: DataSource = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
) -> None:
    """Turn a source into shards in the store."""
    from clsweep.experiment.file import read_dataset

    settings, opened = read_dataset(name, source, overrides or []), open_store(store, storage_options)
    from clsweep.data.prepare import prepare_dataset
    from clsweep.sweep.display import Display
    from clsweep.sweep.preparation import notes_on

    with closing(Display(terminal())) as display:
        manifest = prepare_dataset(opened, settings, display.preparing)
    for note in notes_on(opened, [settings]):
        display.log(note)
    counts = " and ".join(f"{sum(counts):,} {split}" for split, counts in manifest.counts.items())
    display.log(f"{manifest.name}: {len(manifest.class_names)} classes, {counts} images, {manifest.fingerprint}.")


def show(
    subject: Annotated[str, typer.Argument(metavar="FILE|NAME", help="An experiment file, or a data set's name.")],
    source: DataSource = None,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for what it writes.")] = Path("clsweep-data"),
    samples: Annotated[
        bool, typer.Option("--samples", help="Also list the training images in a CSV file, for scenario.samples.")
    ] = False,
) -> None:
    """Print splits and class counts, warn of images in both splits, and draw the images and the stream."""
    planned = read_data_plan(subject, source, profile, overrides or [], store, storage_options)
    from clsweep.sweep import preparation
    from clsweep.sweep.display import Display

    console, datasets, name = terminal(), preparation.datasets_of(planned), planned.experiment.path.stem
    with closing(Display(console)) as display:
        preparation.prepare(planned, datasets, display)
    from clsweep.cli.datasets import show_dataset, write_sample_list
    from clsweep.report.output import write_planned_stream

    keep_out_of_sources(out, planned)
    for number, dataset in enumerate(datasets, 1):
        for note in preparation.notes_on(planned.store, [dataset]):
            console.print(note)
        suffix = f"-{number}" if len(datasets) > 1 else ""
        show_dataset(planned, dataset, out / f"{name}-images{suffix}.png", console)
        if samples:
            write_sample_list(planned, dataset, listed := out / f"{name}-samples{suffix}.csv")
            console.print(f"The training images are listed in {listed}.")
    console.print(write_planned_stream(planned, out / f"{name}-stream.png"))
