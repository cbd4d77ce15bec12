"""A file at a URL becomes a file in the workspace. A download that breaks goes on from where it was."""

import uuid
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import fsspec

from clsweep.data.io.workspace import Workspace, writing_scratch
from clsweep.errors import ClsweepError
from clsweep.settings import digest
from clsweep.store import filesystems, urls
from clsweep.store.cache import cache_folder

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")
#: Places in a file, each with the bytes there.
Blocks = Generator[tuple[int, bytes], None, None]

#: The wait doubles with each attempt in a row that brings nothing new.
FIRST_WAIT_SECONDS = 0.5
_MOST_FRUITLESS_ATTEMPTS = 7
#: A server that has not answered at all is most often one that this machine cannot reach.
_MOST_UNANSWERED_ATTEMPTS = 2
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_BLOCK_BYTES = 1 << 20


def download(url: str, workspace: Workspace, checksum: str | None = None) -> Path:
    """With a `checksum`, which the caller checks, a later command resumes even if the server tells no version."""
    transfer = _Transfer(url, workspace, checksum)
    return retried(transfer.attempt, lambda: transfer.progress)


def retried(attempt: Callable[[], T], progress: Callable[[], int | None] = lambda: 0) -> T:
    """Try again after a passing error, for as long as `progress` grows. It is None until the server has answered."""
    import tenacity  # a bare GPU machine reads local sources without it

    furthest, fruitless = 0, 0

    def is_hopeless(state: "RetryCallState") -> bool:
        nonlocal furthest, fruitless
        now, error = progress(), state.outcome.exception() if state.outcome else None
        furthest, fruitless = max(furthest, now or 0), 0 if (now or 0) > furthest else fruitless + 1
        has_answered = now is not None or (error is not None and _status(error) is not None)
        return fruitless >= (_MOST_FRUITLESS_ATTEMPTS if has_answered else _MOST_UNANSWERED_ATTEMPTS)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=is_hopeless,
        wait=lambda _: FIRST_WAIT_SECONDS * 2**fruitless,
        reraise=True,
    )(attempt)


class _Transfer:
    def __init__(self, url: str, workspace: Workspace, checksum: str | None) -> None:
        self._url, self._workspace, self._checksum = url, workspace, checksum
        #: The most bytes that have been here at once. None until the server has answered.
        self.progress: int | None = None

    def attempt(self) -> Path:
        filesystem, path = urls.connect(self._url)
        details = urls.describe(filesystem, path)
        size, self.progress = details.get("size"), self.progress or 0
        with writing_scratch():
            partial = self._partial_file(details)
        done = partial.stat().st_size
        self._workspace.progress("Downloading", done, size)
        if size is None or done < size:
            read = _http_blocks if urls.is_http(path) else _blocks
            # Each block goes to its own place, so two commands that share the file write the same bytes there.
            with partial.open("r+b") as file, closing(read(filesystem, path, done, details)) as blocks:
                for start, block in blocks:
                    with writing_scratch():
                        file.seek(start)
                        file.write(block)
                        file.flush()
                    self.progress = max(self.progress, done := start + len(block))
                    self._workspace.progress("Downloading", done, size)
        if size is not None and done < size:
            raise ConnectionError("the connection broke before the end of the file")
        whole = self._workspace.folder / uuid.uuid4().hex
        if not partial.exists() or partial.replace(whole).stat().st_size != done or size not in (None, done):
            raise ConnectionError("the file changed while it was downloaded")
        return whole

    def _partial_file(self, details: urls.Details) -> Path:
        """Its name holds the file's version, so that parts of two versions are never joined."""
        version, size = urls.version(details) or self._checksum, details.get("size")
        folder = cache_folder() / "downloads" if version and size else self._workspace.folder
        folder.mkdir(exist_ok=True)
        partial = folder / f"{digest(self._url)}-{digest([version, size])}.part"
        for other in folder.glob(f"{digest(self._url)}-*.part"):
            if other != partial or not (version or size):
                other.unlink(missing_ok=True)
        partial.touch(mode=0o600)
        return partial


def _blocks(filesystem: fsspec.AbstractFileSystem, path: str, start: int, _details: urls.Details) -> Blocks:
    with filesystem.open(path) as remote:
        remote.seek(start)
        while block := remote.read(_BLOCK_BYTES):
            yield start, block
            start += len(block)


def _http_blocks(filesystem: fsspec.AbstractFileSystem, url: str, start: int, details: urls.Details) -> Blocks:
    """fsspec's client tells neither whether the server sent the part asked for, nor the last bytes before a break."""
    import requests
    import urllib3

    headers = {**filesystem.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
        validators = (details.get("ETag", "W/"), details.get("Last-Modified", "W/"))
        if strong := [each for each in validators if not each.startswith("W/")]:
            headers["If-Range"] = strong[0]
    try:
        limits = urls.ANSWER_SECONDS, urls.STALL_SECONDS
        with requests.get(url, headers=headers, stream=True, timeout=limits) as response:
            response.raise_for_status()
            if response.status_code != requests.codes.partial_content:
                start = 0
            elif not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                raise ValueError("the server sent another part of the file than was asked for")
            while block := response.raw.read1(_BLOCK_BYTES, decode_content=True):
                yield start, block
                start += len(block)
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise TimeoutError from None
    except (requests.ConnectionError, urllib3.exceptions.HTTPError):
        raise ConnectionError("the connection broke before the end of the file") from None


def _may_pass(error: BaseException) -> bool:
    if (status := _status(error)) is not None:
        return status in _PASSING_STATUSES
    lasting = (ClsweepError, FileNotFoundError, PermissionError, ValueError, ImportError, filesystems.ServerTimeout)
    return isinstance(error := urls.underlying(error), Exception) and not isinstance(error, lasting)


def _status(error: BaseException) -> int | None:
    """Of aiohttp's error, or of requests'."""
    error = urls.underlying(error)
    return getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
