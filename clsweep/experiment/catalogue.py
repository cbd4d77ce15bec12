"""What there is to choose from: bundled experiments, and every section's names and keys."""

from pathlib import Path

import clsweep
from clsweep.backbones.settings import BackboneSettings
from clsweep.data.settings import DATASETS
from clsweep.experiment.file import Resources
from clsweep.experiment.space import SearchSettings
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.scenarios.settings import SCENARIOS
from clsweep.settings import Settings
from clsweep.train_settings import TrainSettings


def bundled_experiments() -> dict[str, Path]:
    package = Path(clsweep.__file__).parent
    # A wheel holds them inside the package; a checkout, beside it.
    files = [*package.parent.glob("experiments/*.yaml"), *package.glob("bundled/*.yaml")]
    return {path.stem: path for path in sorted(files)}


def sections() -> dict[str, dict[str, type[Settings]]]:
    """By section, then by name. A section without names has one entry, under its own."""
    return {
        "learner": {name: LearnerCode(name).settings_class() for name in builtin_names()},
        "scenario": dict(SCENARIOS),
        "dataset": dict(DATASETS),
        "backbone": {"backbone": BackboneSettings},
        "train": {"train": TrainSettings},
        "search": {"search": SearchSettings},
        "resources": {"resources": Resources},
    }
