"""The experiments that come with clsweep."""

from pathlib import Path

import clsweep


def bundled_experiments() -> dict[str, Path]:
    package = Path(clsweep.__file__).parent
    # A wheel holds them inside the package; a checkout, beside it.
    files = [*package.glob("bundled/*.yaml")] or [*package.parent.glob("experiments/*.yaml")]
    return {path.stem: path for path in sorted(files)}
