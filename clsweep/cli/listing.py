"""What `clsweep list` prints."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from rich.console import Console

from clsweep.data.settings import DATASETS
from clsweep.errors import InputError, suggest
from clsweep.experiment.catalogue import bundled_experiments, details, sections, summary
from clsweep.experiment.names import DEFAULT_NAMES, letters
from clsweep.experiment.reader import read_file
from clsweep.experiment.values import bounds, words
from clsweep.learners.registry import LearnerCode
from clsweep.learners.settings import LearnerSettings
from clsweep.plugins.code import installed, is_file
from clsweep.scenarios.settings import ScenarioSettings
from clsweep.settings import Settings

_LEGEND = "Each key is followed by its default, its meaning and [the values that it takes]."
_WIDEST = 120
_KEY_WIDTH, _DEFAULT_WIDTH = 22, 12
_MEANING_COLUMN = _KEY_WIDTH + _DEFAULT_WIDTH + 6
_SIGNS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_PROTOCOLS = {"online": "online", "task_aware": "task-aware"}
_REMARKS = {"train": "the scenario, the learner and the data set may replace these defaults"}


def print_catalogue(console: Console) -> None:
    console.print(f"{_LEGEND}\n`clsweep list NAME` describes one thing, with its limits and departures.")
    for section in sections():
        _print_section(console, section)
    _print_experiments(console)


def print_one(console: Console, written: str) -> None:
    """A section, one of a section's names, a bundled experiment, or a user's learner."""
    catalogue, experiments = sections(), bundled_experiments()
    entries = [(section, name, owner) for section, owners in catalogue.items() for name, owner in owners.items()]
    known = [*catalogue, *(name for _, name, _ in entries), "experiments", *experiments]
    spellings = {letters(f"{name}s"): name for name in catalogue} | {letters(name): name for name in known}
    name = spellings.get(letters(written.strip()), written)
    if name == "experiments":
        _print_experiments(console)
    elif name in experiments:
        _print_experiment(console, name, experiments[name])
    elif name in catalogue:
        console.print(_LEGEND)
        _print_section(console, name)
    elif name in known:
        for entry in (entry for entry in entries if entry[1] == name):
            _print_alone(console, *entry)
    elif is_file(name) or name.endswith(".py") or name in installed("learner").names:
        from clsweep.check.subjects import subjects_of  # it imports torch

        if not (learners := [each.name for each in subjects_of(name) if each.kind == "learner"]):
            raise InputError(f"{written} has no learner to describe.")
        for each in learners:
            _print_alone(console, "learner", each, LearnerCode.find(each).settings_class())
    else:
        raise InputError(f"There is nothing called {written!r} to describe. {suggest(written, known)}")


def _print_section(console: Console, section: str) -> None:
    owners = sections()[section]
    remark = _REMARKS.get(section) if section in owners else f"by default {DEFAULT_NAMES[section]}"
    console.print(f"\n{section}{f' ({remark})' if remark else ''}", style="bold")
    first, *others = owners.values()
    shared = [key for key, field in first.fields().items() if all(o.fields().get(key) is field for o in others)]
    _print_keys(console, first, shared)
    for name, owner in owners.items() if others else ():
        _print_entry(console, f"{name}{_protocols(owner)}", summary(owner))
        _print_keys(console, owner, (key for key in owner.fields() if key not in shared))
        _print_space(console, name, owner)


def _print_alone(console: Console, section: str, name: str, owner: type[Settings]) -> None:
    console.print(_LEGEND)
    _print_entry(console, f"{section}: {name}{_protocols(owner)}", summary(owner))
    _print_keys(console, owner, owner.fields())
    _print_space(console, name, owner)
    if issubclass(owner, LearnerSettings) and name in sections()["learner"]:
        _print_train_defaults(console, owner(name=name))
    for before, text in pairwise(["", *details(owner)]):
        if not (before.startswith("- ") and text.startswith("- ")):
            console.print()
        _print_wrapped(console, *(("    - ", text[2:]) if text.startswith("- ") else ("    ", text)))
    if section == "learner":
        _print_methods(console, LearnerCode.find(name))


def _print_train_defaults(console: Console, learner: LearnerSettings) -> None:
    """Those on the default data set, and then what other data sets change."""
    for protocol in learner.protocols:
        task_aware = protocol == "task_aware"
        inert, by_dataset = learner.inert_in(task_aware), dict[str, list[str]]()
        for name, dataset in DATASETS.items():
            defaults = learner.train_defaults(task_aware, dataset(name=name))
            by_dataset[name] = [f"{key} {value}" for key, value in defaults.items() if f"train.{key}" not in inert]
        usual, names_by_change = by_dataset[DEFAULT_NAMES["dataset"]], dict[str, list[str]]()
        for name, settings in by_dataset.items():
            if change := ", ".join(each for each in settings if each not in usual):
                names_by_change.setdefault(change, []).append(name)
        if usual:
            _print_wrapped(console, "    ", f"{_PROTOCOLS[protocol].capitalize()}, `train` has {', '.join(usual)}.")
        for change, names in names_by_change.items():
            _print_wrapped(console, "      ", f"On {', '.join(names)}: {change}.")


def _print_methods(console: Console, code: LearnerCode) -> None:
    """It comes last, since only this imports torch."""
    learner, imported = code.learner_class(), ""
    if code.is_builtin:
        imported = f" `from clsweep.learners import {learner.__name__}, {code.settings_class().__name__}`"
    console.print()
    _print_wrapped(console, "  ", f"To vary it, subclass it:{imported}" if imported else "To vary it, subclass it.")
    names = getattr(learner, "overridable", ())
    _print_wrapped(console, "  ", f"Override any method of `Learner`{', or one of these.' if names else '.'}")
    if fields := getattr(inspect.signature(learner.encode).return_annotation, "_fields", ()):
        _print_wrapped(console, "  ", f"`encoded` has {', '.join(fields)}.")
    for name in names:
        method = getattr(learner, name)
        console.print(f"\n    {name}({', '.join(inspect.signature(method).parameters)})", style="cyan")
        _print_wrapped(console, "      ", (inspect.getdoc(method) or "").partition("\n")[0])


def _print_experiments(console: Console) -> None:
    console.print("\nexperiments (`clsweep init NAME` copies one)", style="bold")
    for name, path in bundled_experiments().items():
        _print_experiment(console, name, path)


def _print_experiment(console: Console, name: str, path: Path) -> None:
    document = read_file(path)
    profiles = ", ".join(document.block("profiles")) or "none"
    _print_entry(console, name, f"{document.get('description', '')} Profiles: {profiles}.")


def _protocols(owner: type[Settings]) -> str:
    if issubclass(owner, ScenarioSettings):
        return f" ({_PROTOCOLS['task_aware' if owner.task_aware else 'online']})"
    if not issubclass(owner, LearnerSettings):
        return ""
    return f" ({', '.join(_PROTOCOLS[protocol] for protocol in owner.protocols)})"


def _print_space(console: Console, name: str, owner: type[Settings]) -> None:
    if issubclass(owner, LearnerSettings):
        if reason := owner.needs_new_classes_because:
            _print_wrapped(console, "    ", f"It cannot run where classes recur, as in domain, because {reason}.")
        settings, task_aware = owner(name=name), "online" not in owner.protocols
        keys = [key for key in settings.default_space(task_aware) if key not in settings.inert_in(task_aware)]
        _print_wrapped(console, "    ", f"A tuned table searches {', '.join(keys) or 'nothing'}.")


def _print_entry(console: Console, name: str, text: str) -> None:
    console.print(f"\n  {name}", style="cyan")
    _print_wrapped(console, "    ", text.strip())


def _print_keys(console: Console, owner: type[Settings], keys: Iterable[str]) -> None:
    for key in keys:
        field = owner.fields()[key]
        if field.default is dataclasses.MISSING:
            continue
        default = str(field.default).lower() if isinstance(field.default, bool | None) else str(field.default)
        limits = ", ".join(f"{_SIGNS[name]} {limit:,}" for name, limit in bounds(owner, key).items())
        accepted = " | ".join(filter(None, [limits, *words(owner, key)]))
        meaning = field.metadata.get("description", "") + (f" [{accepted}]" if accepted else "")
        lead = f"    {key:<{_KEY_WIDTH}} {default:<{_DEFAULT_WIDTH}} "
        if len(lead) > _MEANING_COLUMN:
            console.print(lead.rstrip())
            lead = " " * _MEANING_COLUMN
        _print_wrapped(console, lead, meaning)


def _print_wrapped(console: Console, lead: str, text: str) -> None:
    indent = " " * len(lead)
    width = max(min(console.width, _WIDEST), len(indent) + 30)
    console.print(textwrap.fill(text, width, initial_indent=lead, subsequent_indent=indent, break_long_words=False))
