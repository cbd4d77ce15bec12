"""What there is to choose from: bundled experiments, and every section's names and keys."""

import inspect
import re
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


def details(owner: type[Settings]) -> list[str]:
    """The paragraphs and list items after its docstring's first line, and those of its bases that have no name."""
    named = {each for owners in sections().values() for each in owners.values()}
    sources = [each for each in owner.__mro__ if issubclass(each, Settings) and (each is owner or each not in named)]
    # A user's learner may get a copy of its settings class as a base.
    texts = dict.fromkeys(inspect.cleandoc(each.__doc__ or "").partition("\n")[2] for each in sources)
    parts = re.split(r"\n\n|\n(?=- )", "\n\n".join(texts))
    return [" ".join(part.split()) for part in parts if part.strip()]
