"""A user's class with the text of its code. It is named `path/to/file.py:Class`, or by a package's entry point."""

import functools
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from clsweep.errors import InputError, SettingError, suggest
from clsweep.plugins import failures, trust
from clsweep.plugins.importer import Importer
from clsweep.plugins.modules import Modules, gather, meaning
from clsweep.settings import digest

PluginKind = Literal["learner", "scenario", "dataset", "metric"]
T = TypeVar("T")

_CODES: WeakKeyDictionary[type, "Code"] = WeakKeyDictionary()


def is_file(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def installed(kind: PluginKind) -> EntryPoints:
    return entry_points(group=f"clsweep.{kind}s")


def code_of(loaded: type) -> "Code | None":
    """None for a class of clsweep's own."""
    return _CODES.get(loaded)


@dataclass(frozen=True)
class Code:
    kind: PluginKind
    name: str
    #: They stand for the class in run ids, and carry a file's project to the workers and into the store.
    modules: Modules

    @classmethod
    def find(cls, kind: PluginKind, name: str, builtin: Iterable[str]) -> "Code":
        """For a name that the user gave. From now on a file's code also runs for stored runs that had the same."""
        code = cls.read(kind, name, builtin)
        if is_file(name) and kind != "metric":  # no run keeps a metric
            own_name = f"{Path(name.rpartition(':')[0]).absolute()}:{code.short_name}"
            trust.record_trusted(code.identity, own_name, code.modules)
        return code

    @classmethod
    def read(cls, kind: PluginKind, name: str, builtin: Iterable[str] = ()) -> "Code":
        """A file is only parsed. An installed package is imported."""
        key, path = f"{kind}.name", Path(name.rpartition(":")[0])
        if not is_file(name) and name not in installed(kind).names:
            hint = "Write FILE.py:CLASS." if name.endswith(".py") else suggest(name, [*builtin, *installed(kind).names])
            raise SettingError(key, f"there is no {kind} '{name}'. {hint}")
        try:
            return cls(kind, name, gather(path.parent, path.name) if is_file(name) else _of_a_package(kind, name))
        except SettingError:
            raise
        except InputError as error:
            raise SettingError(key, str(error)) from None
        except SyntaxError as error:
            raise SettingError(key, f"{name} does not load: SyntaxError: {error}") from None
        except (OSError, ValueError, RecursionError) as error:
            raise SettingError(key, f"cannot read {getattr(error, 'filename', path)}: {error}") from None

    @property
    def short_name(self) -> str:
        return self.name.rpartition(":")[2]

    @functools.cached_property
    def identity(self) -> str:
        """Equal for code that does the same, wherever it lies and whatever its comments say."""
        (_, first), *others = self.modules
        return f"{self.short_name}@{digest([meaning(first), {path: meaning(text) for path, text in others}])}"

    def load(self, base: type[T], anew: bool = False) -> type[T]:
        """With `anew` a file's modules are run again, so that nothing in their globals or classes is shared."""
        found = _load.__wrapped__(self) if anew and is_file(self.name) else _load(self)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise SettingError(f"{self.kind}.name", f"{self.name} is not a subclass of {base.__name__}.")
        _CODES[found] = self
        return found


def _of_a_package(kind: PluginKind, name: str) -> Modules:
    module = sys.modules[_load(Code(kind, name, ())).__module__]
    file, parts = Path(str(module.__file__)), module.__name__.split(".")
    folder = file.parents[len(parts) - (file.name != "__init__.py")]
    return gather(folder, file.relative_to(folder).as_posix(), only_package=parts[0])


@functools.cache
def _load(code: Code) -> Any:
    if not is_file(code.name):
        with _loading(code):
            point = installed(code.kind)[code.name]
            failures.installed_packages.add(point.module.partition(".")[0])
            return point.load()
    module = run_file(code)
    if code.short_name not in vars(module):
        classes = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        cause = f"{code.name.rpartition(':')[0]} defines no {code.short_name}. {suggest(code.short_name, classes)}"
        raise SettingError(f"{code.kind}.name", cause)
    return vars(module)[code.short_name]


def run_file(code: Code) -> ModuleType:
    with _loading(code):
        return Importer(str(Path(code.name.rpartition(":")[0]).parent), code.modules).run()


@contextmanager
def _loading(code: Code) -> Iterator[None]:
    try:
        with _keeping_switches(code):
            yield
    except (Exception, SystemExit) as error:  # the user's own code, which can raise anything
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == code.name.rpartition(":")[0]]
        where = f" at line {lines[-1]}" if lines else ""
        raise SettingError(
            f"{code.kind}.name", f"{code.name} does not load{where}: {failures.describe_briefly(error)}"
        ) from None


def _keeping_switches(code: Code) -> Any:
    if code.kind == "metric" and "torch" not in sys.modules:  # a report should not wait for torch
        return nullcontext()
    from clsweep.torch_flags import scoped_flags

    return scoped_flags()
