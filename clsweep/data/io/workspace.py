"""What one preparation holds until it ends: scratch files, open archives, notes, and where progress goes."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

from clsweep.data.notes import Notes
from clsweep.errors import StoreError
from clsweep.store.cache import cache_folder

T = TypeVar("T")

#: What is being done, how much of it is done, and the total if that is known.
ProgressCallback = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Workspace:
    folder: Path
    progress: ProgressCallback
    _stack: ExitStack
    notes: Notes = field(default_factory=Notes)

    def keep(self, resource: AbstractContextManager[T]) -> T:
        return self._stack.enter_context(resource)

    def copy(self, stream: IO[bytes], what: str, total: int | None) -> Path:
        """Write a stream to a new scratch file. Progress counts bytes."""
        path = self.folder / uuid.uuid4().hex
        with writing_scratch():
            copy = path.open("wb")
        with copy:
            self.progress(what, 0, total)
            while block := stream.read(1 << 20):
                with writing_scratch():
                    copy.write(block)
                    copy.flush()
                self.progress(what, copy.tell(), total)
        return path


@contextmanager
def open_workspace(progress: ProgressCallback) -> Iterator[Workspace]:
    with ExitStack() as stack:
        # The system's temporary folder is often small, or in memory.
        with writing_scratch():
            cache_folder().mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".prepare-", dir=cache_folder()))
        yield Workspace(Path(folder), progress, stack)


@contextmanager
def writing_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot write the cache in {cache_folder()}: {error}. CLSWEEP_CACHE moves it.") from None
