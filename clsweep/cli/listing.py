"""What `clsweep list` prints."""

import dataclasses
import textwrap
from collections.abc import Iterable

from rich.console import Console

from clsweep.experiment.catalogue import bundled_experiments, sections, summary
from clsweep.experiment.names import DEFAULT_NAMES
from clsweep.experiment.reader import read_file
from clsweep.experiment.values import bounds, words
from clsweep.learners.settings import LearnerSettings
from clsweep.scenarios.settings import ScenarioSettings
from clsweep.settings import Settings

_WIDEST = 120
_KEY_WIDTH, _DEFAULT_WIDTH = 22, 12
_MEANING_COLUMN = _KEY_WIDTH + _DEFAULT_WIDTH + 6
_SIGNS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_PROTOCOLS = {"online": "online", "task_aware": "task-aware"}
_REMARKS = {"train": "the scenario, the learner and the data set may replace these defaults"}


def print_catalogue(console: Console) -> None:
    console.print("Each key is followed by its default, its meaning and [the values that it takes].")
    for section, owners in sections().items():
        remark = _REMARKS.get(section) if section in owners else f"by default {DEFAULT_NAMES[section]}"
        console.print(f"\n{section}{f' ({remark})' if remark else ''}", style="bold")
        first, *others = owners.values()
        shared = [key for key, field in first.fields().items() if all(o.fields().get(key) is field for o in others)]
        _print_keys(console, first, shared)
        for name, owner in owners.items() if others else ():
            _print_entry(console, f"{name}{_protocols(owner)}", summary(owner))
            _print_keys(console, owner, (key for key in owner.fields() if key not in shared))
            _print_space(console, name, owner)
    console.print("\nexperiments (`clsweep init NAME` copies one)", style="bold")
    for name, path in bundled_experiments().items():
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
        meaning = field.metadata["description"] + (f" [{accepted}]" if accepted else "")
        lead = f"    {key:<{_KEY_WIDTH}} {default:<{_DEFAULT_WIDTH}} "
        if len(lead) > _MEANING_COLUMN:
            console.print(lead.rstrip())
            lead = " " * _MEANING_COLUMN
        _print_wrapped(console, lead, meaning)


def _print_wrapped(console: Console, lead: str, text: str) -> None:
    indent = " " * len(lead)
    width = max(min(console.width, _WIDEST), len(indent) + 30)
    console.print(textwrap.fill(text, width, initial_indent=lead, subsequent_indent=indent, break_long_words=False))
