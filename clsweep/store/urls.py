"""Sources at URLs and in the Hugging Face hub: how to reach them, and their stamps."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, TypeVar

import fsspec

from clsweep.errors import InputError
from clsweep.settings import digest
from clsweep.store import filesystems
from clsweep.store.redaction import redact, scrub
from clsweep.store.stamps import Filter
from clsweep.store.walk import Entry, is_hidden

T = TypeVar("T")
#: What fsspec says of a file.
Details = dict[str, Any]

#: A server must answer soon. After that a download may take any time, so long as it keeps moving.
ANSWER_SECONDS = 6.0
STALL_SECONDS = 15.0

#: Each file system has its own names for these.
_CHECKSUMS = ("ETag", "etag", "Content-MD5", "Digest", "md5Hash", "crc32c", "sha", "blob_id", "CRC")
_TIMES = ("Last-Modified", "LastModified", "last_modified", "mtime", "modify", "modificationTime", "created")
#: A stamp ends in one of these where the server tells no versions. Only a small source is then fetched to show results.
_SMALL, _LARGE, _MOST_BYTES_IF_SMALL = "-small", "-large", 16 << 20
#: Python's own web server queues five connections, and drops the rest.
_REQUESTS_AT_ONCE = 5
_SECONDS_BEFORE_A_RETRY = 60

_silent_since: dict[str, float] = {}


class Unreachable(InputError):
    """The message is the cause alone."""


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def connect(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    options: dict[str, Any] = {}
    if is_http(url):
        import aiohttp  # a bare GPU machine reads local sources without it

        timeout = aiohttp.ClientTimeout(total=None, connect=ANSWER_SECONDS, sock_read=STALL_SECONDS)
        options["client_kwargs"] = {"timeout": timeout, "trust_env": True}
    return filesystems.open_filesystem(url, options)


def describe(filesystem: fsspec.AbstractFileSystem, path: str) -> Details:
    return dict(filesystem.info(path, **({"timeout": ANSWER_SECONDS} if is_http(path) else {})))


def is_folder(filesystem: fsspec.AbstractFileSystem, path: str) -> bool:
    return redact(path).endswith("/") if is_http(path) else describe(filesystem, path)["type"] == "directory"


def files_below(filesystem: fsspec.AbstractFileSystem, root: str) -> Iterator[tuple[str, Details]]:
    """Each with its path from `root`."""
    # `find` would pass over a folder that it cannot list.
    for _folder, _subfolders, listed in filesystem.walk(root, detail=True, on_error="raise"):
        for details in listed.values():
            name = details["name"].removeprefix(root.rstrip("/"))
            if not name.endswith("/"):  # an object store's marker of a folder
                yield name, details


def version(details: Details) -> list[str]:
    """What changes when the file does. Empty if the server says nothing of the kind."""
    return _values(details, _CHECKSUMS) or _values(details, _TIMES)


def stamp(url: str, is_read: Filter) -> str:
    """Two hashes with a dash between them: of the files' names and sizes, and of their versions."""
    try:
        for link in url.split("::"):  # importing a client takes seconds, which are not the server's
            fsspec.get_filesystem_class(link.partition("://")[0])
        filesystem, root, is_many = _with_timeout(url, partial(_first_contact, url))
        found = dict(files_below(filesystem, root)) if is_many else {"": describe(filesystem, root)}
        names = sorted(name for name in found if not is_many or _counts(name, is_read))
        if not names:
            raise Unreachable("it holds none of its files")
        files = [found[name] for name in names]
        if is_many and is_http(url):  # a listing has only the names
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                files = list(pool.map(partial(describe, filesystem), [each["name"] for each in files]))
        sizes: list[Any] = [details.get("size") for details in files]
        if all(map(version, files)) and not any(map(_was_just_modified, files)):
            return f"{digest([names, sizes])}-{digest(list(map(version, files)))}"
        is_small = None not in sizes and sum(sizes) <= _MOST_BYTES_IF_SMALL
        return digest([names, sizes]) + (_SMALL if is_small else _LARGE)
    except Unreachable:
        raise
    except Exception as error:  # each file system has its own exception types
        raise Unreachable(cause_of(error, url)) from None


def is_versionless(stamp: str) -> bool:
    """Such a stamp vouches for nothing."""
    return stamp.endswith((_SMALL, _LARGE))


def is_costly_to_check(stamp: str) -> bool:
    return stamp.endswith(_LARGE)


def has_other_sizes(stamp: str, earlier: str) -> bool:
    """Only a URL's stamp can tell."""
    return "-" in stamp and stamp.partition("-")[0] != earlier.partition("-")[0]


def hub_stamp(repository: str) -> str:
    """Its latest commit."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        url = hf_hub_url(repository, "config.json")
        return str(_with_timeout(url, partial(get_hf_file_metadata, url)).commit_hash)
    except Exception as error:  # the client's own, and those of its HTTP library
        raise Unreachable(cause_of(error, repository).splitlines()[0]) from None


def underlying(error: BaseException) -> BaseException:
    """fsspec reports a web server that cannot be reached, too, as a missing file."""
    return underlying(error.__cause__) if isinstance(error, FileNotFoundError) and error.__cause__ else error


def cause_of(error: BaseException, url: str) -> str:
    """In words that give away nothing secret of `url`."""
    error = underlying(error)
    if isinstance(error, FileNotFoundError):
        return "there is no such file or folder"
    if isinstance(error, TimeoutError):
        return "the server did not answer in time"
    return scrub(str(error) or type(error).__name__, url).rstrip(".")


def _first_contact(url: str) -> tuple[fsspec.AbstractFileSystem, str, bool]:
    filesystem, root = connect(url)
    if is_http(url):
        describe(filesystem, root)
    return filesystem, root, is_folder(filesystem, root)


def _with_timeout(url: str, call: Callable[[], T]) -> T:
    """Clients retry for minutes, each with its own options. A server that was silent just now is not asked again."""
    server, answer = "/".join(redact(url).split("/")[:3]), Future[T]()
    if time.monotonic() < _silent_since.get(server, float("-inf")) + _SECONDS_BEFORE_A_RETRY:
        raise TimeoutError

    def ask() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()  # an executor's thread would hold up the exit
    try:
        return answer.result(ANSWER_SECONDS)
    except TimeoutError:
        _silent_since[server] = time.monotonic()
        raise


def _was_just_modified(details: Details) -> bool:
    """A web server's dates are in whole seconds, so a file of this very second can change and keep its date."""
    with suppress(KeyError, ValueError):
        return 0 <= time.time() - parsedate_to_datetime(details["Last-Modified"]).timestamp() < 1
    return False


def _counts(name: str, is_read: Filter) -> bool:
    parts = tuple(name.strip("/").split("/"))
    return not any(map(is_hidden, parts)) and is_read(Entry(parts, name, "file"))


def _values(details: Details, keys: tuple[str, ...]) -> list[str]:
    return [str(details[key]) for key in keys if details.get(key)]
