"""`clsweep init`: a bundled experiment becomes the user's own."""

import os
from pathlib import Path

from clsweep.errors import InputError, suggest
from clsweep.experiment.catalogue import bundled_experiments
from clsweep.experiment.schema import schema_text

SCHEMA_FILE = "schema.json"
MODELINE = f"# yaml-language-server: $schema={SCHEMA_FILE}\n"
_SUFFIXES = (".yaml", ".yml")


def copy_experiment(name: str, destination: Path) -> list[str]:
    """Copy it to a YAML file or into a folder, with the schema beside it. Returns what to tell the user."""
    bundled, stem = bundled_experiments(), name.lower().removesuffix(".yaml").replace("-", "_")
    if stem not in bundled:
        raise InputError(f"There is no bundled experiment '{name}'. {suggest(stem, bundled)}")
    target = Path(os.path.expanduser(destination))  # noqa: PTH111 (Path's own raises for an unknown user)
    if target.suffix.lower() not in _SUFFIXES:
        target /= bundled[stem].name
    text = bundled[stem].read_text(encoding="utf-8")
    if not _create(target, MODELINE + text.removeprefix(MODELINE)):
        raise InputError(f"{target} exists already, and is left as it is. Give another path.")
    schema = target.with_name(SCHEMA_FILE)
    if _create(schema, schema_text()):
        return [f"Wrote {target}, and {schema} for your editor."]
    return [f"Wrote {target}.", f"{schema} is left as it is. `clsweep schema` prints the current one."]


def _create(path: Path, text: str) -> bool:
    """False if something is there already."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            return False
    except OSError as error:
        cause = f"{path.parent} is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot write {path}: {cause}.") from None
    return True
