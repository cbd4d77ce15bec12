"""Runs a project's modules from their texts. Each load has its own, so two projects may both have a `utils.py`."""

import builtins
import linecache
import sys
import types
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from clsweep.plugins.modules import NEVER_SHADOWED, Modules, package_of
from clsweep.settings import digest
from clsweep.store.migrations.imports import provide_moved

PREFIX = "clsweep_user_"


class Importer:
    def __init__(self, folder: str, modules: Modules) -> None:
        self._folder, self._texts, self._root = folder, dict(modules), PREFIX + digest(modules)
        self._paths = {_parts_of(path): path for path in self._texts}
        self._names = {parts[:count] for parts in self._paths for count in range(len(parts) + 1)}
        self._loaded: dict[tuple[str, ...], types.ModuleType] = {}
        self._first = _parts_of(modules[0][0])

    def run(self) -> types.ModuleType:
        return self._module(self._first)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> types.ModuleType:
        """The project's `__import__`."""
        parts = tuple(name.split(".")) if name else ()
        if level:
            package = package_of((globals or {})["__clsweep_path__"])
            if level > len(package) + 1:
                raise ImportError("only modules in the file's own folder, or below it, can be imported")
            parts = (*package[: len(package) + 1 - level], *parts)
        elif not self._is_own(parts[0]):
            provide_moved(name, fromlist or ())
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = self._module(parts)
        for each in fromlist or ():
            if (*parts, each) in self._names and not hasattr(module, each):
                setattr(module, each, self._module((*parts, each)))
        return module if fromlist else self._loaded[parts[:1]]

    def _is_own(self, name: str) -> bool:
        """A lone file may be named after the package that it uses."""
        return len(self._texts) > 1 and (name,) in self._names and name not in NEVER_SHADOWED

    def _module(self, parts: tuple[str, ...]) -> types.ModuleType:
        if parts not in self._names:
            raise ModuleNotFoundError(f"No module named '{'.'.join(parts)}'")
        parent = self._module(parts[:-1]) if parts else None
        if parts not in self._loaded:
            # Dataclasses and type hints look a class's module up by its name.
            name = ".".join([self._root, *parts])
            self._loaded[parts] = sys.modules[name] = types.ModuleType(name)
            if parts in self._paths:
                self._execute(self._loaded[parts], self._paths[parts])
            if parent is not None:
                setattr(parent, parts[-1], self._loaded[parts])
        return self._loaded[parts]

    def _execute(self, module: types.ModuleType, path: str) -> None:
        text, file = self._texts[path], str(PurePath(self._folder, path))
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)  # a worker may lack the file
        own_builtins = {**vars(builtins), "__import__": self._import}
        vars(module).update(__file__=file, __clsweep_path__=path, __builtins__=own_builtins)
        exec(compile(text, file, "exec", dont_inherit=True), vars(module))


def _parts_of(path: str) -> tuple[str, ...]:
    parts: Sequence[str] = path.removesuffix(".py").split("/")
    return tuple(parts[:-1] if parts[-1] == "__init__" else parts)
