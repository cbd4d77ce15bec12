"""What there is to choose from: bundled experiments, and every section's names and keys."""

from clsweep.experiment.bundled import bundled_experiments
from clsweep.experiment.file import Resources
from clsweep.experiment.names import builtin_owners
from clsweep.experiment.space import SearchSettings
from clsweep.runs import SECTIONS
from clsweep.settings import Settings

__all__ = ["bundled_experiments", "sections", "summary"]


def sections() -> dict[str, dict[str, type[Settings]]]:
    """By section, then by name. A section without names has one entry, under its own."""
    of_a_run = {section: builtin_owners(section) for section in SECTIONS}
    return of_a_run | {"search": {"search": SearchSettings}, "resources": {"resources": Resources}}


def summary(owner: type[Settings]) -> str:
    return (owner.__doc__ or "").strip().partition("\n")[0]
