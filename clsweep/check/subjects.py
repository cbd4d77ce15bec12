"""From what the user typed to the classes that it names."""

import inspect
from pathlib import Path
from typing import NamedTuple

from clsweep.data.settings import OwnDataset
from clsweep.errors import InputError, SettingError, suggest
from clsweep.learners.base import Learner
from clsweep.learners.registry import BUILTIN
from clsweep.metrics import Metric
from clsweep.plugins.code import Code, PluginKind, installed, is_file, run_file
from clsweep.scenarios.settings import ScenarioSettings

_BASES: dict[PluginKind, type] = {
    "learner": Learner,
    "scenario": ScenarioSettings,
    "dataset": OwnDataset,
    "metric": Metric,
}


class Subject(NamedTuple):
    kind: PluginKind
    #: As an experiment file would give it.
    name: str

    def __str__(self) -> str:
        return self.name.rpartition(":")[2]


def subjects_of(written: str) -> list[Subject]:
    """Of a whole file, each class that it defines and that no other of them builds on."""
    if not (is_file(written) or written.endswith(".py")):
        names = {kind: {*installed(kind).names, *(BUILTIN if kind == "learner" else ())} for kind in _BASES}
        if named := [Subject(kind, written) for kind in _BASES if written in names[kind]]:
            return named
        raise InputError(f"{written} is neither a .py file nor a known name. {suggest(written, names['learner'])}")
    file, _, wanted = written.rpartition(":") if is_file(written) else (written, "", "")
    path = Path(file).expanduser().resolve()
    try:
        module = run_file(Code.find("learner", f"{path}:{wanted}", ()))
    except SettingError as error:
        raise InputError(error.cause.replace(f"{path}:{wanted}", file)) from None
    classes = {name: each for name, each in vars(module).items() if inspect.isclass(each)}
    if not wanted:
        own = [each for each in classes.values() if each.__module__ == module.__name__]
        classes = {
            each.__name__: each
            for each in own
            if not any(other is not each and issubclass(other, each) for other in own)
        }
    found = [
        Subject(kind, f"{path}:{name}")
        for name, each in classes.items()
        for kind, base in _BASES.items()
        if issubclass(each, base) and wanted in ("", name)
    ]
    if not found:
        what = f"{wanted} as a" if wanted else "any"
        raise InputError(f"{file} does not define {what} subclass of Learner, ScenarioSettings, OwnDataset or Metric.")
    return found
