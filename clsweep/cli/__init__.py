"""The command line. Commands import what they need, so that `--help` and mistakes in a file answer at once."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from clsweep.cli import authoring, data, doctor, export, plan, report, run, runs, status, store, submit, tracking
from clsweep.cli.arguments import PASSES_OPTIONS_ON
from clsweep.cli.authoring import list_
from clsweep.code_version import code_version
from clsweep.errors import ClsweepError, InputError
from clsweep.plugins.failures import exits_as_errors, leave_threads_behind
from clsweep.store.redaction import redact_urls
from clsweep.torch_environment import torch_environment

INTERRUPTED = 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in (run.run, plan.plan, status.status, report.report, runs.show, tracking.ui, tracking.sync, runs.predict):
    app.command()(_command)
app.command()(runs.runs)
app.command()(export.export)
app.command()(plan.prepare)
app.command(context_settings=PASSES_OPTIONS_ON)(submit.submit)
app.command(context_settings=PASSES_OPTIONS_ON)(doctor.doctor)
app.command()(authoring.check)
app.command("list")(list_)
app.command()(authoring.init)
app.command()(authoring.schema)
_data = typer.Typer(no_args_is_help=True, help="Data sets.")
_data.command()(data.prepare)
_data.command()(data.show)
app.add_typer(_data, name="data")
_store = typer.Typer(no_args_is_help=True, help="Look after a store.", epilog=store.FOLDER_LIST)
for _upkeep in (store.du, store.verify, store.repair, store.gc, store.copy):
    _store.command()(_upkeep)
app.add_typer(_store, name="store")


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Sweeps for prompt-based continual learning."""
    if version:
        print(code_version())
        raise typer.Exit


def main() -> None:
    atexit.register(gc.freeze)  # or Python would take a second to collect the modules that it is about to leave
    try:
        _run()
    except SystemExit as end:
        leave_threads_behind(end.code if isinstance(end.code, int) else 1)
        raise


def _run() -> None:
    received = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not cut the clean-up short
            raise KeyboardInterrupt  # the one exception that Ray's native waits pass on

    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may lack ± and Δ
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    os.environ.update(torch_environment())
    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    try:
        with exits_as_errors():
            app()
    except BaseException as error:
        if received:  # whatever Ray or Typer has made of it on its way here
            print("Interrupted. The same command goes on from here.", file=sys.stderr)
            sys.exit(INTERRUPTED)
        if not isinstance(error, ClsweepError):
            from clsweep.plugins import failures

            if not failures.user_code_lines(error):
                raise
            print(f"Error in your code: {redact_urls(failures.describe_in_full(error))}", file=sys.stderr)
            sys.exit(InputError.exit_code)
        print(f"Error: {redact_urls(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
