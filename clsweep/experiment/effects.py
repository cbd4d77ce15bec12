"""Keys that the user wrote, and that have no effect on any run that they reach."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from clsweep.experiment.reader import FilePosition
from clsweep.experiment.values import words
from clsweep.runs.run import OF_THE_OTHER_PROTOCOL, Run
from clsweep.settings import Settings


def has_effect(run: Run, dotted: str) -> bool:
    section = dotted.partition(".")[0]
    # A source's keys stay out of a run's id too, but only because its fingerprint stands for them.
    if section in ("dataset", "backbone"):
        return section == "dataset" or run.learner.uses_vit
    return dotted not in run.unread


def with_value(run: Run, dotted: str, value: Any) -> Run:
    """Unchecked, to see what another value would change."""
    section, _, key = dotted.partition(".")
    settings = getattr(run, section)
    return replace(run, **{section: settings.from_values(settings.values() | {key: value})})


class Effects:
    def __init__(self) -> None:
        #: For each written key, a run on which it has no effect; None once it has had one on any.
        self._idle: dict[tuple[str, FilePosition], Run | None] = {}

    def record(self, run: Run, dotted: str, place: FilePosition) -> None:
        if self._idle.setdefault((dotted, place), run) is not None and has_effect(run, dotted):
            self._idle[dotted, place] = None

    def notes(self, searched: Collection[str] = ()) -> Iterator[str]:
        """A search may give a key its effect, by varying another."""
        for (dotted, place), run in self._idle.items():
            if run is None:
                continue
            cause, deciding = _cause(run, dotted)
            if not any(key in searched and not key.endswith(".name") for key in deciding):
                yield f"{place.label}: {dotted} has no effect {cause}"


def _cause(run: Run, dotted: str) -> tuple[str, list[str]]:
    """The end of the note, and the keys that might give this one an effect."""
    section, _, key = dotted.partition(".")
    scenario, learner, settings = run.scenario, run.learner, getattr(run, section)
    if section == "backbone":
        return f"on {learner.name}, which brings its own network. Remove it.", []
    if dotted in OF_THE_OTHER_PROTOCOL[scenario.task_aware]:
        return f"in {scenario.name}, which is {'task-aware' if scenario.task_aware else 'online'}. Remove it.", []
    if dotted in learner.inert_in(scenario.task_aware):
        return f"on {learner.name} in {scenario.name}. Remove it.", []
    others = {f"{section}.{other}": other for other in settings.fields() if other not in (key, "name")}
    switches = [name for name, other in others.items() if _could_wake(settings, other, key)]
    if not switches:
        return f"beside the other {section} settings. Remove it.", list(others)
    value = str(settings.values()[others[switches[0]]]).lower().removesuffix(".0")
    return f"while {switches[0]} is {value}. Remove it, or change {switches[0]}.", switches


def _could_wake(settings: Settings, switch: str, key: str) -> bool:
    field = settings.fields()[switch]
    value = getattr(settings, field.name)
    others: list[Any] = [not value] if isinstance(value, bool) else [*words(type(settings), switch)]
    others += [field.default] if isinstance(field.default, int | float | None) else []
    return any(key not in replace(settings, **{field.name: other}).inert() for other in others)
