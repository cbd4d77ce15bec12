"""Opens fsspec file systems, with limits on how long an S3 server may stay silent.

s3fs and botocore each retry a request that times out, one within the other, which multiplies to half an hour. Their
retries are right for a server that answers "slow down", so they stay, and a circuit breaker ends them in a silence.
"""

import math
import socket
import time
from typing import Any

import fsspec

#: For one attempt; and in all, after the first attempt has failed.
SECONDS_TO_ANSWER, SECONDS_OF_RETRIES = 15.0, 40.0
#: Longer than any pause between two attempts.
_SECONDS_OPEN = 20.0
#: A request that waits for a connection has no time limit, so there are connections for all.
CONNECTIONS = 64


def open_filesystem(url: str, options: dict[str, Any]) -> tuple[fsspec.AbstractFileSystem, str]:
    """Like `fsspec.url_to_fs`. The user's own options win."""
    options = {"use_listings_cache": False, **options}  # a cached listing would hide what other writers add
    if is_s3 := url.startswith(("s3://", "s3a://")):
        limits = {
            "read_timeout": SECONDS_TO_ANSWER,
            "max_pool_connections": CONNECTIONS,
            "connector_args": {"socket_factory": _socket},
        }
        options["config_kwargs"] = limits | (fsspec.config.conf.get("s3", {}) | options).get("config_kwargs", {})
    filesystem, path = fsspec.url_to_fs(url, **options)
    if is_s3:
        breaker, events = _CircuitBreaker(), filesystem.connect().meta.events
        # fsspec shares a file system among equal stores, and the ids keep it to one breaker.
        events.register("before-send.s3", breaker.admit, unique_id="clsweep-admit")
        events.register("before-send.s3", _send_at_once, unique_id="clsweep-send")
        events.register("response-received.s3", breaker.observe, unique_id="clsweep-observe")
    return filesystem, path


class ServerTimeout(Exception):
    """No library retries it."""


class _CircuitBreaker:
    """Once it is open, requests fail at once for a while, so that a command's clean-up does not wait all over again."""

    def __init__(self) -> None:
        self._first_failure = self._last_failure = -math.inf
        self._cause = ""

    def admit(self, **_: Any) -> None:
        is_open = self._last_failure - self._first_failure > SECONDS_OF_RETRIES
        if is_open and time.monotonic() - self._last_failure < _SECONDS_OPEN:
            raise ServerTimeout(f"The server has stopped answering. {self._cause}")

    def observe(self, exception: Exception | None = None, **_: Any) -> None:
        if exception is None:
            self._first_failure = self._last_failure = -math.inf
        elif not isinstance(exception, ServerTimeout):
            if (now := time.monotonic()) - self._last_failure > 3 * _SECONDS_OPEN:  # another outage
                self._first_failure = now
            self._last_failure, self._cause = now, str(exception)


def _send_at_once(request: Any, **_: Any) -> None:
    """aiohttp would wait for the server's "100 Continue" with no time limit. The header is not signed."""
    request.headers.pop("Expect", None)


def _socket(address: tuple[Any, ...]) -> socket.socket:
    """The read timeout starts once a request is sent. This one ends an upload that the server has stopped reading."""
    connection = socket.socket(*address[:3])
    if option := getattr(socket, "TCP_USER_TIMEOUT", None):
        connection.setsockopt(socket.IPPROTO_TCP, option, int(1000 * SECONDS_TO_ANSWER))
    return connection
