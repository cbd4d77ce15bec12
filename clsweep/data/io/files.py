"""A file of a source, the same whether it lies in a folder, in an archive or at a URL."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from clsweep.errors import ClsweepError, InputError
from clsweep.store.stamps import IMAGE_SUFFIXES, PARQUET_SUFFIXES
from clsweep.store.urls import cause_of

#: Images and pickles are read whole, and an archive can hide a huge file in a few bytes.
MAX_FILE_BYTES = 512 << 20


class TransferError(InputError):
    """A remote file did not arrive, which says nothing against the file."""


@dataclass(frozen=True, slots=True)
class File:
    #: The path below the source's root, as `parts_of` gives it.
    parts: tuple[str, ...]
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    #: Why it cannot be opened, if the listing showed that already.
    obstacle: str | None = None
    #: Where it lies on this machine, unless it is in an archive or at a URL.
    path: Path | None = None

    @property
    def place(self) -> str:
        return "/".join(self.parts)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.parts[-1])[1].lower()

    @property
    def is_image(self) -> bool:
        return self.suffix in IMAGE_SUFFIXES

    @property
    def is_parquet(self) -> bool:
        return self.suffix in PARQUET_SUFFIXES

    def read(self) -> bytes:
        if self.obstacle:
            raise InputError(f"Cannot read {self.place}: {self.obstacle}.")
        if self.size > MAX_FILE_BYTES:
            raise InputError(f"{self.place} has {self.size >> 20} MiB; the limit is {MAX_FILE_BYTES >> 20} MiB.")
        with reading(self.place), self.open() as opened:
            return opened.read()

    def lines(self) -> list[str]:
        """The lines that are not blank."""
        with reading(self.place):
            text = composed(self.read().decode("utf-8-sig"))
        return [line.strip() for line in text.splitlines() if line.strip()]


def composed(name: str) -> str:
    """macOS writes an accent as a character of its own, and other systems do not."""
    return unicodedata.normalize("NFC", name)


def parts_of(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[/\\]", composed(path)) if part not in ("", "."))


@contextmanager
def reading(place: str, url: str = "") -> Iterator[None]:
    """Turn any failure into an `InputError` that names the place and gives away nothing secret of `url`."""
    try:
        yield
    except ClsweepError:
        raise
    except Exception as error:  # each file system, archive format and decoder has its own exception types
        raise InputError(f"Cannot read {place}: {cause_of(error, url)}.") from None
