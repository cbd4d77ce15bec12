"""A small file that a learner starts from. Like a user's code, it counts in a run's id and travels with it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from clsweep.errors import SettingError

_LARGEST = 64_000_000


@dataclass(frozen=True)
class Attachment:
    #: The dotted key that names the file.
    key: str
    sha256: str
    #: None in a run that was made again from the store. Its trained tensors need no initial ones.
    content: bytes | None = field(default=None, compare=False, repr=False)

    @classmethod
    def read(cls, key: str, path: str) -> "Attachment":
        if "://" in path:
            raise SettingError(key, "it takes a local path. Download the file first.")
        if not Path(path).is_file():
            raise SettingError(key, f"{path} {'is not a file' if Path(path).exists() else 'does not exist'}.")
        try:
            with Path(path).open("rb") as file:
                content = file.read(_LARGEST + 1)
        except OSError as error:
            raise SettingError(key, f"cannot read {path}: {error.strerror}.") from None
        if len(content) > _LARGEST:
            raise SettingError(key, f"{path} is over {_LARGEST // 10**6} MB. Save the one tensor that is wanted.")
        return cls(key, hashlib.sha256(content).hexdigest(), content)
