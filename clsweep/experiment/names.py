"""The names and keys that a run's sections have, and the nearest one to a mistake."""

import functools
import os
from typing import Any

from clsweep.backbones.settings import DEFAULT_BACKBONE, BackboneSettings
from clsweep.data.settings import DATASETS
from clsweep.errors import suggest
from clsweep.experiment.reader import FilePosition, shown
from clsweep.experiment.values import SWEEP_HINT, absolute
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.plugins.code import is_file
from clsweep.runs.run import SECTIONS
from clsweep.scenarios.settings import SCENARIOS
from clsweep.settings import Settings
from clsweep.train_settings import TrainSettings

DEFAULT_NAMES = {"dataset": "cifar100", "backbone": DEFAULT_BACKBONE, "scenario": "si_blurry", "learner": "mvp"}


@functools.cache
def builtin_owners(section: str) -> dict[str, type[Settings]]:
    """A section's settings classes by name. A section with a single class has it under the section's own."""
    if section == "learner":
        return {name: LearnerCode(name).settings_class() for name in builtin_names()}
    owners: dict[str, Any] = {
        "dataset": DATASETS,
        "scenario": SCENARIOS,
        "backbone": {"backbone": BackboneSettings},
        "train": {"train": TrainSettings},
    }
    return dict(owners[section])


def canonical_name(section: str, written: Any, place: FilePosition) -> str:
    if written is None:
        return DEFAULT_NAMES[section]
    if not isinstance(written, str) or not written.strip():
        hint = SWEEP_HINT if isinstance(written, list) else ""
        raise place.error(f"{section}.name must be a name, not {shown(written)}. {hint}".strip())
    name = written.strip()
    if section != "backbone" and is_file(name):
        path, _, class_name = name.rpartition(":")
        return f"{absolute(path, place)}:{class_name}"
    if section == "backbone":
        is_there = os.path.exists(place.folder / name)  # noqa: PTH110 (Path's own raises for a name too long)
        is_path = is_there or name.startswith((".", "/", "~")) or "://" in name
        return absolute(name, place, needs_beside="config.json") if is_path else name.lower()
    spelled = {letters(known): known for known in (*DATASETS, *SCENARIOS, *builtin_names())}
    return spelled.get(letters(name), name)


def homes_of(key: str) -> list[str]:
    """The dotted keys that end in `key`."""
    return [dotted for dotted in _dotted_keys() if dotted.partition(".")[2] == key]


def nearest_dotted(written: str) -> str:
    """A hint for a key that names no section."""
    if homes := homes_of(written.lower()):
        return did_you_mean(homes)
    hint = suggest(written, _dotted_keys())
    return hint if hint.startswith("Did") else f"Keys begin with {', '.join(SECTIONS)}."


def nearest_key(section: str, key: str, owner: type[Settings]) -> str:
    """A hint for a key that `owner` lacks."""
    if others := [name for name, other in builtin_owners(section).items() if key in other.fields()]:
        return f"It is a key of {', '.join(others)}."
    homes = [] if key == "name" else homes_of(key)
    return did_you_mean(homes) if homes else suggest(key, owner.fields())


def did_you_mean(keys: list[str]) -> str:
    return f"Did you mean {' or '.join(map(repr, keys))}?"


def letters(name: str) -> str:
    """Equal for the spellings of one name."""
    return name.lower().replace("++", "pp").translate(str.maketrans("", "", "-_ "))


@functools.cache
def _dotted_keys() -> list[str]:
    owners = ((section, owner) for section in SECTIONS for owner in builtin_owners(section).values())
    return list(dict.fromkeys(f"{section}.{key}" for section, owner in owners for key in owner.fields()))
