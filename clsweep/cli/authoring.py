"""`clsweep init`, `list`, `schema` and `check`: for writing experiments and learners."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from clsweep.cli.arguments import Overrides, terminal


def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A bundled experiment; see `clsweep list`.")],
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A .yaml file, or a folder.")] = Path(),
) -> None:
    """Copy a bundled experiment, with a schema for your editor. Never overwrites."""
    from clsweep.experiment.init import copy_experiment

    print("\n".join(copy_experiment(name, path)))


def list_(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Only this: mvp, cifar100, train, FILE.py:CLASS...")
    ] = None,
) -> None:
    """List learners, scenarios, data sets and bundled experiments, with their settings."""
    from clsweep.cli.listing import print_catalogue, print_one

    if name is None:
        print_catalogue(terminal())
    else:
        print_one(terminal(), name)


def schema() -> None:
    """Print the JSON Schema of experiment files."""
    from clsweep.experiment.schema import schema_text

    sys.stdout.write(schema_text())


def check(
    subject: Annotated[str, typer.Argument(metavar="FILE[:CLASS]|NAME", help="Your own code, or a learner's name.")],
    overrides: Overrides = None,
) -> None:
    """Train a learner, scenario, data set or metric for seconds on synthetic data, and say what is wrong with it."""
    from clsweep.check.suite import findings

    console, faults = terminal(), 0
    for finding in findings(subject, overrides or [], console.print):
        console.print(f"  {'ok  ' if finding.passed else 'FAIL'}  {finding.text}".replace("\n", "\n        "))
        faults += not finding.passed
    console.print(f"Checks that failed: {faults}." if faults else "All checks passed.")
    raise typer.Exit(1 if faults else 0)
