"""`clsweep export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from clsweep.cli.arguments import STORE, ExperimentFile, Overrides, Profile, StorageOptions, StoreUrl, open_plan
from clsweep.errors import InputError
from clsweep.store.redaction import redact


def export(
    file: ExperimentFile,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    out: Annotated[Path, typer.Option(metavar="PATH", help="A .zip file.")] = Path("release.zip"),
    models: Annotated[bool, typer.Option("--models", help="Also each run's trained parameters.")] = False,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Export it although runs are pending.")] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A word, or the start of a path or URL, that is public. Repeatable."),
    ] = None,
) -> None:
    """Pack one experiment and its results for others, without your paths and names."""
    if out.suffix.lower() != ".zip":
        raise InputError(f"--out {out} must end in .zip.")
    planned = open_plan(file, profile, overrides, store, storage_options)
    from rich.filesize import decimal

    from clsweep.export import archive
    from clsweep.export.privacy import Privacy
    from clsweep.report.model import Report
    from clsweep.report.text import progress

    report, out = Report(planned), out.expanduser().absolute()
    archive.check_finished(report, unfinished)
    secrets = [option.partition("=")[2] for option in storage_options or []]
    secrets += [piece for piece in re.split("[/:@?&=]", store) if piece not in redact(store)]
    notes = archive.export(report, out, Privacy(secrets, keep or []), models)
    print(f"Wrote {out}, {decimal(out.stat().st_size)}. {progress(report)}", *notes, sep="\n")
