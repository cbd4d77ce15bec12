"""Layers of overrides become a run. Later wins: defaults, the file, a row or column, the profile, `--set`."""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from clsweep.backbones.settings import DEFAULT_BACKBONE, BackboneSettings
from clsweep.data.settings import DATASETS
from clsweep.errors import InputError, SettingError, suggest
from clsweep.experiment.reader import Block, Place
from clsweep.experiment.values import absolute, checked
from clsweep.learners.registry import LearnerCode, builtin_names, is_file
from clsweep.runs import SECTIONS, Run
from clsweep.scenarios.settings import SCENARIOS
from clsweep.settings import Settings
from clsweep.train_settings import TrainSettings

_DEFAULT_NAMES = {"dataset": "cifar100", "backbone": DEFAULT_BACKBONE, "scenario": "si_blurry", "learner": "mvp"}


class Contradiction(InputError):
    """A value of the right kind that does not go with the run's other settings, or with its data."""


@dataclass(frozen=True, eq=False)
class Assignment:
    section: str
    #: None resets the whole section.
    key: str | None
    value: Any
    place: Place

    @property
    def dotted(self) -> str:
        return f"{self.section}.{self.key}"


Layer = tuple[Assignment, ...]


def assignment(dotted: str, value: Any, place: Place) -> Assignment:
    section, _, key = dotted.strip().lower().partition(".")
    if section not in SECTIONS or not key:
        raise place.error(f"'{dotted}' is not a key of a run. {_nearest_dotted(dotted)}")
    return Assignment(section, key, value, place)


def read_layer(block: Block) -> Layer:
    """Both `learner: {gamma: 1}` and `learner.gamma: 1`; and `learner: mvp` for its name."""
    layer = []
    for name, value, place in block.lowered().entries():
        if name not in SECTIONS:
            layer.append(assignment(name, value, place))
        elif value is None:
            layer.append(Assignment(name, None, None, place))
        elif isinstance(value, str) and name in _DEFAULT_NAMES:
            layer.append(Assignment(name, "name", value, place))
        else:
            entries = block.lowered().block(name).lowered().entries()
            layer += [Assignment(name, key, item, at) for key, item, at in entries]
    return tuple(layer)


@dataclass
class _Section:
    name: str | None
    #: With each, whether it was written together with the section's name, and so must be one of its keys.
    assigned: dict[str, tuple[Assignment, bool]] = field(default_factory=dict)


class Resolver:
    def __init__(self, file: Layer, overrides: Iterable[Layer], place: Place) -> None:
        self.file, self.overrides, self.place = file, tuple(overrides), place
        self._places: dict[str, Place] = {}
        self._used: set[Assignment] = set()
        self._unknown: dict[Assignment, InputError] = {}
        self._code = functools.cache(LearnerCode.find)
        self._name = functools.cache(_canonical_name)
        self._checked = functools.cache(lambda owner, each: checked(owner, each.dotted, each.value, each.place))

    def resolve(self, *cell: Layer, overridden: bool = True) -> Run:
        """The run, with seed 1, that these layers give between the file's settings and the overrides."""
        layers = (self.file, *cell, *(self.overrides if overridden else ()))
        sections = {section: self._apply(section, layers) for section in SECTIONS}
        with self.located():
            dataset = self._build(_named(DATASETS, "dataset", sections), sections["dataset"])
            scenario = self._build(_named(SCENARIOS, "scenario", sections), sections["scenario"])
            code = self._code(sections["learner"].name)
            learner = self._build(code.settings_class(), sections["learner"])
            defaults = scenario.train_defaults | learner.train_defaults(scenario.task_aware, dataset)
            train = self._build(TrainSettings, sections["train"], defaults | dataset.train_defaults)
            run = Run(dataset, self._build(BackboneSettings, sections["backbone"]), scenario, learner, train, code)
            run.check()
        return run

    def pins(self, dotted: str) -> Place | None:
        """Where an override gives this key one value for every run, if one does."""
        matches = [each.place for layer in self.overrides for each in layer if each.dotted == dotted]
        return matches[-1] if matches else None

    def check_keys_are_known(self) -> None:
        """A key that some runs lack is inert for them. One that every run lacks is a mistake."""
        for each, error in self._unknown.items():
            if each not in self._used:
                raise error

    @contextmanager
    def located(self) -> Iterator[None]:
        """Add the place where the key of a `SettingError` was written."""
        try:
            yield
        except SettingError as error:
            section_name = f"{error.key.partition('.')[0]}.name"
            place = self._places.get(error.key, self._places.get(section_name, self.place))
            raise Contradiction(f"{place.label}: {error}") from None

    def _apply(self, section: str, layers: Iterable[Layer]) -> _Section:
        default = _DEFAULT_NAMES.get(section)
        state = _Section(default)
        for layer in layers:
            own = [each for each in layer if each.section == section]
            naming = [each for each in own if each.key is None or (each.key == "name" and default is not None)]
            for each in naming:
                name = default if each.value is None else self._name(each)
                state = _Section(name) if name != state.name or each.key is None else state
                self._places[f"{section}.name"] = each.place
            for each in own:
                if each.key is not None and each not in naming:
                    state.assigned[each.key] = each, bool(naming) or layer is self.file
        return state

    def _build(self, owner: Any, section: _Section, defaults: dict[str, Any] | None = None) -> Any:
        values = dict(defaults or {}) if section.name is None else {"name": section.name}
        for key, (each, is_strict) in section.assigned.items():
            if key in owner.fields():
                self._used.add(each)
                self._places[each.dotted] = each.place
                if each.value is not None:
                    values[key] = self._checked(owner, each)
            elif is_strict:
                raise _unknown_key(owner, section.name, each)
            elif each not in self._unknown:
                self._unknown[each] = _unknown_key(owner, section.name, each)
        settings: Settings = owner.from_values(values)
        settings.check()
        return settings


def _named(registry: dict[str, Any], section: str, sections: dict[str, _Section]) -> Any:
    name = sections[section].name
    if name not in registry:
        raise SettingError(f"{section}.name", f"there is no {section} '{name}'. {suggest(name, registry)}")
    return registry[name]


def _canonical_name(each: Assignment) -> str:
    if not isinstance(each.value, str) or not each.value.strip():
        raise each.place.error(f"{each.dotted} must be a name, not {each.value!r}.")
    name = each.value.strip()
    if each.section == "learner" and is_file(name):
        path, _, class_name = name.rpartition(":")
        return f"{absolute(path, each.place)}:{class_name}"
    if each.section == "backbone":
        is_path = name.startswith((".", "/", "~")) or os.path.exists(each.place.folder / name)  # noqa: PTH110
        return absolute(name, each.place) if is_path else name.lower()
    spelled = {known.replace("_", ""): known for known in (*DATASETS, *SCENARIOS, *builtin_names())}
    return spelled.get(name.lower().replace("-", "").replace("_", ""), name)


def _unknown_key(owner: type[Settings], name: str | None, each: Assignment) -> InputError:
    hint = suggest(each.key, owner.fields())
    if not hint.startswith("Did") and each.key in TrainSettings.fields():
        hint = f"Did you mean 'train.{each.key}'?"
    return each.place.error(f"unknown key '{each.dotted}'{f' for {name}' if name else ''}. {hint}")


def _nearest_dotted(dotted: str) -> str:
    learners = [LearnerCode(name).settings_class() for name in builtin_names()]
    owners = [DATASETS.values(), [BackboneSettings], SCENARIOS.values(), learners, [TrainSettings]]
    keys = {f"{s}.{key}" for s, classes in zip(SECTIONS, owners, strict=True) for c in classes for key in c.fields()}
    hint = suggest(dotted, [key for key in keys if key.endswith(f".{dotted.lower()}")] or keys)
    return hint if len(hint) < 100 else f"Keys begin with {', '.join(SECTIONS)}."
