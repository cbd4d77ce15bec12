"""A proxy that admits only those who have a token, as Jupyter does. MLflow's server has no such door."""

import asyncio
import hashlib
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import ClientError, ClientSession, ClientTimeout, DummyCookieJar, UnixConnector, web

#: They speak of one connection, or are for the gate alone.
_NOT_PASSED_ON = {"connection", "keep-alive", "transfer-encoding", "upgrade", "expect", "authorization", "cookie"}
_REFUSAL = "This MLflow is private. Open the whole address that was printed as it started, with its token.\n"


@contextmanager
def gate(listener: socket.socket, upstream: Path, token: str) -> Iterator[None]:
    """Passes requests on to the Unix socket `upstream`, on a thread of its own."""
    closed = threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(_serve(listener, upstream, token, closed)), daemon=True)
    thread.start()
    try:
        yield
    finally:
        closed.set()
        thread.join()


async def _serve(listener: socket.socket, upstream: Path, token: str, closed: threading.Event) -> None:
    async with ClientSession(
        connector=UnixConnector(str(upstream)),
        timeout=ClientTimeout(),
        cookie_jar=DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=["Accept-Encoding", "Content-Type"],
    ) as session:
        runner = web.ServerRunner(web.Server(_Door(session, token).answer, access_log=None), shutdown_timeout=1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.to_thread(closed.wait)
        await runner.cleanup()


class _Door:
    def __init__(self, session: ClientSession, token: str) -> None:
        self._session, self._token = session, token
        # A browser shares cookies among a host's ports, and another tunnel may end at the next one.
        self._cookie = f"clsweep-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        is_in_address = self._is_token(request.query.get("token"))
        if not (is_in_address or self._has_header(request) or self._has_cookie(request)):
            return web.Response(status=403, text=_REFUSAL)
        response = web.StreamResponse()
        if is_in_address:
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="Lax")
            if request.path == "/" and "text/html" in request.headers.get("Accept", ""):  # out of the address bar
                response.set_status(303)
                response.headers["Location"] = "/"
                return response
        try:
            await self._pass_on(request, response)
        except (ClientError, ConnectionError):
            if not response.prepared:
                return web.Response(status=502, text="MLflow does not answer.\n")
            if request.transport:  # or half of a file would pass for all of it
                request.transport.abort()
        return response

    async def _pass_on(self, request: web.BaseRequest, response: web.StreamResponse) -> None:
        address = request.rel_url.without_query_params("token").raw_path_qs
        async with self._session.request(
            request.method,
            f"http://localhost{address}",
            headers=[each for each in request.headers.items() if each[0].lower() not in _NOT_PASSED_ON],
            data=request.content if request.body_exists else None,
            allow_redirects=False,
        ) as reply:
            response.set_status(reply.status)
            response.headers.extend(each for each in reply.headers.items() if each[0].lower() not in _NOT_PASSED_ON)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)

    def _has_header(self, request: web.BaseRequest) -> bool:
        """MLflow's client sends MLFLOW_TRACKING_TOKEN in this way."""
        return self._is_token(request.headers.get("Authorization", "").partition(" ")[2])

    def _has_cookie(self, request: web.BaseRequest) -> bool:
        """A browser also sends it for a page on another local port, which may be another user's."""
        origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site", "none")
        is_own_page = (origin is None or origin.partition("://")[2] == request.host) and site in ("none", "same-origin")
        is_a_link = request.method == "GET" and request.path == "/"
        return (is_own_page or is_a_link) and self._is_token(request.cookies.get(self._cookie))

    def _is_token(self, text: str | None) -> bool:
        return text is not None and text.isascii() and secrets.compare_digest(text, self._token)
