"""`clsweep report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    ExperimentFile,
    Format,
    Overrides,
    Profile,
    StorageOptions,
    StoreUrl,
    keep_out_of_sources,
    open_plan,
    terminal,
)
from clsweep.errors import InputError, counted

_NARROWEST, _WIDEST = 2.5, 12


def report(
    file: ExperimentFile,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    format_: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="By default, that of --out's suffix.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="PATH", help="Write to a file.")] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Show only this table.")] = None,
    appendix: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write the hyperparameters and the compute: .tex, .md or .txt.")
    ] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the figures and captions.")] = None,
    figure_rows: Annotated[
        list[str] | None, typer.Option(metavar="NAME,NAME", help="Draw only these rows, in this order.")
    ] = None,
    figure_width: Annotated[
        float | None, typer.Option(metavar="INCHES", help="Of --figures. By default 3.25, a paper's column.")
    ] = None,
) -> None:
    """Print or write the results."""
    if figure_width is not None and not _NARROWEST <= figure_width <= _WIDEST:
        raise InputError(f"--figure-width is in inches, from {_NARROWEST} to {_WIDEST}.")
    planned = open_plan(file, profile, overrides, store, storage_options)
    from clsweep.report.formats.appendix import appendix_writer
    from clsweep.report.formats.terminal import print_report
    from clsweep.report.model import Report
    from clsweep.report.output import format_of, render, write_figures, write_file, write_report
    from clsweep.report.text import warnings

    results, format_name = Report(planned), format_ or format_of(out)
    results = results if table is None else results.only(table)
    if figures is None and (figure_width or (figure_rows and format_name != "html")):
        raise InputError(f"--figure-{'width' if figure_width else 'rows'} needs --figures DIR.")
    if appendix is not None:
        if any(appendix.expanduser().resolve() == each.expanduser().resolve() for each in (file, out) if each):
            raise InputError(f"--appendix {appendix} is the experiment file, or that of --out.")
        write_file(appendix, appendix_writer(appendix)(results).encode())
    for warning in warnings(results) if format_name == Format.latex else ():  # there they are only comments
        print(f"Note: {warning}", file=sys.stderr)
    rows = figure_rows or []
    if out is None and format_name == Format.table:
        print_report(results, terminal())
    elif out is None:
        typer.echo(render(results, format_name, rows).encode(), nl=False)  # UTF-8 as in a file, whatever the locale
    elif out.expanduser().exists() and out.expanduser().samefile(file):
        raise InputError(f"--out {out} is the experiment file itself.")
    else:
        write_report(results, format_name, out, rows)
    if figures is not None:
        keep_out_of_sources(figures, planned)
        count = write_figures(results, figures, rows, figure_width)
        wrote = f"Wrote {counted(count, 'figure')} to {figures}."
        print(wrote if count else "There is nothing to draw yet.", file=sys.stderr)
