"""Which clsweep this is, exactly. Commits share a version number, and an installed package has no git history."""

import hashlib
from functools import cache
from pathlib import Path

from clsweep import __version__


@cache
def code_version() -> str:
    """The version, with a hash of the package's source as its local part, such as 0.1.0+3fa2c81e."""
    return f"{__version__}+{source_hash(Path(__file__).parent)}"


def source_hash(package: Path) -> str:
    """The same for a checkout and for its wheel, which also holds the bundled experiments."""
    modules = {path.relative_to(package).as_posix(): path for path in package.rglob("[!.]*.py")}
    content = hashlib.sha256()
    for name in sorted(name for name in modules if not name.startswith("bundled/")):
        content.update(name.encode() + b"\0" + modules[name].read_text("utf-8").encode() + b"\0")
    return content.hexdigest()[:8]
