"""What `clsweep list` prints."""

import dataclasses

from rich.console import Console

from clsweep.experiment.catalogue import bundled_experiments, sections
from clsweep.experiment.reader import read_file
from clsweep.experiment.values import expectation
from clsweep.settings import Settings


def print_catalogue(console: Console) -> None:
    for section, owners in sections().items():
        console.print(f"\n{section}", style="bold")
        for name, owner in owners.items():
            if name != section:
                console.print(f"  {name}: {(owner.__doc__ or '').strip().splitlines()[0]}", style="cyan")
            for line in _keys(owner):
                console.print(f"    {line}")
    console.print("\nexperiments", style="bold")
    for name, path in bundled_experiments().items():
        document = read_file(path)
        console.print(f"  {name}: {document['description']} Profiles: {', '.join(document['profiles'])}.")


def _keys(owner: type[Settings]) -> list[str]:
    lines = []
    for key, field in owner.fields().items():
        if field.default is not dataclasses.MISSING:
            default = str(field.default).lower() if isinstance(field.default, bool | None) else field.default
            lines.append(f"{key} = {default}  ({field.metadata.get('description')}; {expectation(owner, key)})")
    return lines
