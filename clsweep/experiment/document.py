"""What a file says beside a run's settings, such as its tables and seeds, and how overrides change that."""

from typing import Any

from clsweep.errors import suggest
from clsweep.experiment.names import DEFAULT_NAMES
from clsweep.experiment.reader import FilePosition, YamlMapping, given_twice
from clsweep.experiment.resolver import is_run_key

# A run's key stays whole in these, dot and all.
_OF_RUN_KEYS = ("space", "across", "grid", "columns", "set", "on")
#: Lower-case keys, from the top of the file.
_Path = tuple[str, ...]


class Document:
    def __init__(self, written: YamlMapping) -> None:
        self.root = YamlMapping(written.place)
        self._removed: set[_Path] = set()
        for dotted, value, place in written.entries():
            self._set(self.root, (), dotted, value, place, is_override=False)

    def override(self, changes: YamlMapping) -> None:
        """Mappings merge, null removes, and anything else replaces."""
        for dotted, value, place in changes.entries():
            self._set(self.root, (), dotted, value, place, is_override=True)

    def _set(
        self, block: YamlMapping, path: _Path, dotted: str, value: Any, place: FilePosition, is_override: bool
    ) -> None:
        key, tail = _first_key(block, path, dotted)
        if not tail:
            self._put(block, path, key, value, place, is_override)
            return
        if not isinstance(block.get(key), YamlMapping):
            self._put(block, path, key, YamlMapping(place), place, is_override)
        block.is_merged |= is_override
        self._set(block[key], (*path, key.lower()), tail, value, place, is_override)

    def _put(
        self, block: YamlMapping, path: _Path, key: str, value: Any, place: FilePosition, is_override: bool
    ) -> None:
        block.is_merged |= is_override
        key, own_path = _spelling(block, key) or key, (*path, key.lower())
        is_bare_name = key.lower() in DEFAULT_NAMES and not isinstance(block.get(key), YamlMapping | None)
        if is_override and is_bare_name and isinstance(value, YamlMapping):
            # `learner: l2p` is short for `learner: {name: l2p}`, so an override of another key must keep the name.
            block[key] = YamlMapping(block.places[key], [("name", block[key], block.places[key])])
        if isinstance(value, YamlMapping) and isinstance(block.get(key), YamlMapping):
            for inner, item, at in value.entries():
                self._put(block[key], own_path, inner, item, at, is_override)
        elif not is_override and block.get(key) is not None:
            raise given_twice(".".join(own_path), block.places[key], place)
        elif is_override and value is None and not _has_fixed_keys(path):
            # A misspelt name would leave in place what was meant to go.
            if key not in block and own_path not in self._removed:
                raise place.error(f"there is no '{key}' to remove. {suggest(key, block)}")
            block.pop(key, None)
            self._removed.add(own_path)
        else:
            block.put(key, value, place)


def _has_fixed_keys(path: _Path) -> bool:
    """There null stands for the default, and whoever reads the keys refuses unknown ones."""
    match path:
        case () | ("resources" | "search",) | ("tables", _) | ("tables", _, "tune") | ("tables", _, "rows", _, "tune"):
            return True
    return False


def _spelling(block: YamlMapping, key: str) -> str | None:
    return key if key in block else next((known for known in block if known.lower() == key.lower()), None)


def _first_key(block: YamlMapping, path: _Path, dotted: str) -> tuple[str, str]:
    """The key of `block` that `dotted` starts with, and the rest. A key may hold dots itself."""
    lowered = dotted.lower() + "."
    known = max((key for key in block if lowered.startswith(key.lower() + ".")), key=len, default=None)
    if known is not None:
        return _spelling(block, dotted[: len(known)]) or known, dotted[len(known) + 1 :]
    if path and path[-1] in _OF_RUN_KEYS and is_run_key(dotted):
        return dotted, ""
    first, _, tail = dotted.partition(".")
    return first, tail
