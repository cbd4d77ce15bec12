"""What there is to choose from: bundled experiments, and every section's names and keys."""

from pathlib import Path

import clsweep
from clsweep.experiment.names import builtin_owners
from clsweep.experiment.resources import Resources
from clsweep.experiment.space import SearchSettings
from clsweep.runs.run import SECTIONS
from clsweep.settings import Settings


def bundled_experiments() -> dict[str, Path]:
    package = Path(clsweep.__file__).parent
    # A wheel holds them inside the package; a checkout, beside it.
    files = [*package.glob("bundled/*.yaml")] or [*package.parent.glob("experiments/*.yaml")]
    return {path.stem: path for path in sorted(files)}


def sections() -> dict[str, dict[str, type[Settings]]]:
    """By section, then by name. A section without names has one entry, under its own."""
    of_a_run = {section: builtin_owners(section) for section in SECTIONS}
    return of_a_run | {"search": {"search": SearchSettings}, "resources": {"resources": Resources}}


def summary(owner: type[Settings]) -> str:
    return (owner.__doc__ or "").strip().partition("\n")[0]
