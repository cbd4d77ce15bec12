"""Layers of overrides become a run. Later wins: defaults, the file, a row or column, the profile, `--set`."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.errors import InputError, ScenarioMismatch, SettingError
from clsweep.experiment.dropped import LOCATIONS, DroppedKey
from clsweep.experiment.effects import Effects, has_effect
from clsweep.experiment.names import DEFAULT_NAMES, builtin_owners, canonical_name, nearest_dotted, nearest_key
from clsweep.experiment.reader import FilePosition, YamlMapping
from clsweep.experiment.values import checked
from clsweep.learners.registry import LearnerCode
from clsweep.plugins.attachments import Attachment
from clsweep.plugins.code import Code
from clsweep.runs.run import SECTIONS, Run, dataset_info, train_defaults
from clsweep.scenarios.settings import ScenarioSettings
from clsweep.settings import Settings

_PLACES_SHOWN = 3


class Contradiction(InputError):
    """A value of the right kind that does not go with the run's other settings, or with its data."""


class CannotRun(Contradiction):
    """The learner of `run` has a `need` that its scenario does not meet."""

    run: Run
    need: str


@dataclass(frozen=True, eq=False)
class Assignment:
    section: str
    #: None resets the whole section.
    key: str | None
    value: Any
    place: FilePosition
    #: One of a list of values. It meets every swept name, and need not be a key of each.
    is_swept: bool = False

    @property
    def dotted(self) -> str:
        return self.section if self.key is None else f"{self.section}.{self.key}"

    @property
    def is_naming(self) -> bool:
        return self.key is None or (self.key == "name" and self.section in DEFAULT_NAMES)


#: What one mapping assigns.
Overlay = tuple[Assignment, ...]
#: Layers of one rank: a cell's `set`, row and column; a profile; or every `--set`.
Level = tuple[Overlay, ...]


def assignment(dotted: str, value: Any, place: FilePosition, is_swept: bool = False) -> Assignment:
    section, _, key = dotted.strip().lower().partition(".")
    if section not in SECTIONS or not key:
        raise place.error(f"'{dotted}' is not a key of a run. {nearest_dotted(dotted)}")
    return Assignment(section, key, value, place, is_swept)


def is_run_key(written: str) -> bool:
    return written.lower().partition(".")[0] in SECTIONS


def dotted_keys(block: YamlMapping) -> YamlMapping:
    """`learner: {gamma: 1}` becomes `learner.gamma: 1`, and `learner: mvp` becomes `learner.name: mvp`."""
    flat = YamlMapping(block.place, is_merged=block.is_merged)
    for written, value, place in block.entries():
        name = written.lower()
        if name not in SECTIONS or value is None:
            flat.add(name, value, place)
        elif name in DEFAULT_NAMES and not isinstance(value, YamlMapping):
            flat.add(f"{name}.name", value, place)
        else:
            for key, item, at in block.block(written).lowered().entries():
                flat.add(f"{name}.{key}", item, at)
    return flat


def read_layer(block: YamlMapping) -> Overlay:
    return tuple(
        Assignment(key, None, None, place) if key in SECTIONS else assignment(key, value, place)
        for key, value, place in dotted_keys(block).entries()
    )


@dataclass
class Section:
    """One section of one run: values that are each valid, and may yet contradict one another."""

    owner: type[Settings]
    values: dict[str, Any] = field(default_factory=dict)
    #: By dotted key.
    places: dict[str, FilePosition] = field(default_factory=dict)
    #: What a later name dropped and nothing set again, of the keys that the owner has too: each with its value.
    lost: list[tuple[Assignment, Any]] = field(default_factory=list)
    _built: dict[str, Settings] = field(default_factory=dict)

    def build(self, section: str, defaults: dict[str, Any] | None = None) -> Any:
        """Cells that share a section share its settings too, which are then compared by identity."""
        if (known := repr(defaults)) not in self._built:
            values = (defaults or {}) | self.values
            for key, declared in self.owner.fields().items():
                if declared.default is dataclasses.MISSING is declared.default_factory and key not in values:
                    raise SettingError(f"{section}.{key}", "it has no default, so give it a value.")
            settings = self.owner.from_values(values)
            settings.check()
            self._built[known] = settings
        return self._built[known]

    def dropped(self, run: Run) -> Iterator[DroppedKey]:
        for each, value in self.lost:
            actual = getattr(run, each.section).values()[each.key]
            if actual != value and has_effect(run, each.dotted):
                yield DroppedKey.of(each.dotted, value, each.place, self.values["name"], actual, each.is_swept)


class Resolver:
    def __init__(self, file: Overlay, overrides: Iterable[Level], place: FilePosition) -> None:
        self.file, self.overrides, self.place = file, tuple(overrides), place
        self.effects = Effects()
        #: Of all the runs that it has resolved.
        self.every_dropped: dict[DroppedKey, None] = {}
        #: On the files that values name, such as a column that is not used.
        self.file_notes: list[str] = []
        self._places: dict[str, dict[FilePosition, None]] = {}
        self._used: set[tuple[str, FilePosition]] = set()
        self._unknown: dict[tuple[str, FilePosition], InputError] = {}
        self._code = functools.cache(LearnerCode.find)
        self._attachment = functools.cache(Attachment.read)
        self._plugin = functools.cache(lambda section, name: Code.find(section, name, builtin_owners(section)))
        self._name = functools.cache(lambda each: canonical_name(each.section, each.value, each.place))
        self._checked: Callable[..., Any] = functools.cache(
            lambda owner, each: checked(owner, each.dotted, each.value, each.place, self.file_notes)
        )
        self._apply = functools.lru_cache(1024)(self._applied)  # most cells of a table share most sections

    def resolve(self, *cell: Overlay, overridden: bool = True) -> Run:
        """The run, with seed 1, that these layers give between the file's settings and the overrides."""
        own = {section: self.section(section, *cell, overridden=overridden) for section in SECTIONS}
        try:
            dataset, backbone, scenario, learner = (own[section].build(section) for section in SECTIONS[:4])
            scenario = scenario.fitted(dataset_info(dataset, None))
            train = own["train"].build("train", train_defaults(dataset, scenario, learner))
            attached = tuple(self._attachment(*each) for each in learner.attached_paths(scenario.task_aware).items())
            run = Run(dataset, backbone, scenario, learner, train, self._code(learner.name), attachments=attached)
            run.check()
        except SettingError as error:
            places = {key: [place] for section in own.values() for key, place in section.places.items()}
            refusal = self._contradiction(error, places)
            if isinstance(error, ScenarioMismatch):
                refusal = CannotRun(*refusal.args)
                refusal.run, refusal.need = run, error.need
            raise refusal from None
        for section in own.values() if overridden else ():
            for dotted, place in section.places.items():
                if dotted.partition(".")[2] in section.values:  # null asks for nothing
                    self.effects.record(run, dotted, place)
            self.every_dropped |= dict.fromkeys(section.dropped(run))
        return run

    def dropped(self, run: Run, *cell: Overlay) -> list[DroppedKey]:
        """What the run of these layers lacks of the keys that were written for it."""
        return [each for section in DEFAULT_NAMES for each in self.section(section, *cell).dropped(run)]

    def section(self, section: str, *cell: Overlay, overridden: bool = True) -> Section:
        return self._apply(section, _within(section, cell), overridden)

    def pins(self, dotted: str, cell: Overlay = ()) -> Assignment | None:
        """The override that undoes whatever value this cell gives the key, if one does."""
        section = dotted.partition(".")[0]
        own = [each for level in self.overrides for layer in _within(section, level) for each in layer]
        named = [each for each in (*self.file, *cell) if each.section == section and each.is_naming]
        for each in reversed(own):
            if each.dotted == dotted or each.key is None:
                return each
            if each.is_naming and self._name(each) != (self._name(named[-1]) if named else DEFAULT_NAMES[section]):
                return each
        return None

    def check_keys_are_known(self) -> None:
        """A key that some runs lack is inert for them. One that every run lacks is a mistake."""
        for written, error in self._unknown.items():
            if written not in self._used:
                raise error

    @contextmanager
    def located(self) -> Iterator[None]:
        """Add the places where the key of a `SettingError` got a value for any run."""
        try:
            yield
        except SettingError as error:
            raise self._contradiction(error, {key: list(places) for key, places in self._places.items()}) from None

    def _contradiction(self, error: SettingError, places: dict[str, list[FilePosition]]) -> Contradiction:
        found = places.get(error.key) or places.get(f"{error.key.partition('.')[0]}.name") or [self.place]
        labels = " or ".join(place.label for place in found[:_PLACES_SHOWN])
        return Contradiction(f"{labels}{' or later' if found[_PLACES_SHOWN:] else ''}: {error}")

    def _applied(self, section: str, cell: Level, overridden: bool) -> Section:
        name, named_at = DEFAULT_NAMES.get(section), self.place
        # With each, whether it was written together with the section's name, and so must be one of its keys.
        assigned: dict[Assignment, bool] = {}
        lost: dict[str, Assignment] = {}
        for rank, level in enumerate(((self.file,), cell, *(self.overrides if overridden else ()))):
            loose: dict[Assignment, bool] = {}  # a row's keys hold for a column's learner, and the reverse
            for layer in _within(section, level):
                naming = sorted((each for each in layer if each.is_naming), key=lambda each: each.key is not None)
                for each in naming:
                    renamed = self._name(each) if section in DEFAULT_NAMES else None
                    if renamed != name or each.key is None:
                        loose = {} if each.key is None else loose
                        dropped = {one: is_strict for one, is_strict in assigned.items() if one not in loose}
                        self._check_dropped(section, name, named_at, dropped)
                        lost |= {one.dotted: one for one in dropped}
                        lost = {} if each.key is None else lost  # null asks for just that
                        assigned = dict(loose)
                    name, named_at = renamed, each.place
                for each in layer:
                    if not each.is_naming:
                        assigned[each] = rank == 0 or (bool(naming) and not each.is_swept)
                        loose |= {} if assigned[each] else {each: False}
        result = self._read(section, name, named_at, assigned)
        for dotted, each in lost.items():
            is_its_key = each.key in result.owner.fields() and dotted not in LOCATIONS
            if is_its_key and each.value is not None and dotted not in result.places:
                result.lost.append((each, self._as_read_by(result.owner, each)))
        for dotted, place in result.places.items():
            self._places.setdefault(dotted, {})[place] = None
        return result

    def _as_read_by(self, owner: type[Settings], each: Assignment) -> Any:
        with suppress(InputError):  # it was written for another owner, whose key may take other values
            return self._checked(owner, each)
        return each.value

    def _check_dropped(
        self, section: str, name: str | None, named_at: FilePosition, dropped: dict[Assignment, bool]
    ) -> None:
        """A mistake is one even where another name takes its place."""
        if dropped:
            with suppress(Contradiction):  # a learner that is replaced need not be on this machine
                self._read(section, name, named_at, dropped)

    def _read(
        self, section: str, name: str | None, named_at: FilePosition, assigned: dict[Assignment, bool]
    ) -> Section:
        result = Section(self._owner(section, name, named_at))
        if name is not None:
            result.values["name"] = name
        if name is not None and named_at is not self.place:
            result.places[f"{section}.name"] = named_at
        for each, is_strict in assigned.items():
            key, written = str(each.key), (each.dotted, each.place)
            if key in result.owner.fields():
                self._used.add(written)
                result.places[each.dotted] = each.place
                result.values.pop(key, None)
                if each.value is not None:
                    result.values[key] = self._checked(result.owner, each)
            elif is_strict or written not in self._unknown:
                whose = "" if section in builtin_owners(section) else f" for {name}"
                error = each.place.error(
                    f"unknown key '{each.dotted}'{whose}. {nearest_key(section, key, result.owner)}"
                )
                if is_strict:
                    raise error
                self._unknown[written] = error
        return result

    def _owner(self, section: str, name: str | None, named_at: FilePosition) -> type[Settings]:
        try:
            if section == "learner":
                return self._code(name).settings_class()
            owners = builtin_owners(section)
            if owner := owners.get(section) or owners.get(str(name)):
                return owner
            return self._plugin(section, name).load(DatasetSettings if section == "dataset" else ScenarioSettings)
        except SettingError as error:
            raise self._contradiction(error, {error.key: [named_at]}) from None


def _within(section: str, level: Level) -> Level:
    return tuple(own for layer in level if (own := tuple(each for each in layer if each.section == section)))
