"""`clsweep check`."""

from typing import Annotated

import typer

from clsweep.cli.arguments import Overrides, terminal


def check(
    subject: Annotated[str, typer.Argument(metavar="FILE[:CLASS]|NAME", help="Your own code, or a learner's name.")],
    overrides: Overrides = None,
) -> None:
    """Train a learner, scenario, data set or metric for seconds on synthetic data, and say what is wrong with it."""
    from clsweep.check.suite import findings

    console, faults = terminal(), 0
    for finding in findings(subject, overrides or [], console.print):
        console.print(f"  {'ok  ' if finding.is_sound else 'FAIL'}  {finding.text}".replace("\n", "\n        "))
        faults += not finding.is_sound
    console.print(f"Checks that failed: {faults}." if faults else "All checks passed.")
    raise typer.Exit(1 if faults else 0)
