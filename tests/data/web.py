"""A web server on loopback whose files and failings a test sets."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32


@dataclass
class Site:
    url: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    #: The header by which it tells a file's version, if any.
    validator: str | None = "ETag"
    #: Of every file. Otherwise each content has a date of its own.
    date: float | None = None
    serves_ranges: bool = True
    #: What befalls the next downloads: a status, or ("cut" | "stall", bytes sent before), or a function to call first.
    troubles: list = field(default_factory=list)
    is_silent: bool = False
    sent: int = 0
    requests: int = 0
    ended: threading.Event = field(default_factory=threading.Event)


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._begin()

    def do_GET(self):
        site = self.server.site
        trouble = site.troubles.pop(0) if site.troubles else None
        if isinstance(trouble, int):
            return self.send_error(trouble)
        if callable(trouble):
            trouble = trouble()
        how, most = trouble or (None, None)
        body = self._begin()[:most]
        site.sent += len(body)
        with suppress(ConnectionError):
            self.wfile.write(body)
        return site.ended.wait(5 if how == "stall" else 0)

    def _begin(self):
        site, name = self.server.site, self.path[1:].partition("?")[0]
        site.requests += 1
        if site.is_silent:
            site.ended.wait(20)
            return b""
        name += "/" * (name not in site.files and not name.endswith("/"))
        below = {"".join(each[len(name) :].partition("/")[:2]) for each in site.files if each.startswith(name)}
        body = "".join(f'<a href="{each}">' for each in below).encode() if name.endswith("/") else site.files.get(name)
        if not body:
            self.send_error(404)
            return b""
        date = site.date or crc32(body) % 10**9
        version = {"ETag": f'"{crc32(body)}"', "Last-Modified": formatdate(date, usegmt=True)}.get(site.validator)
        is_part = site.serves_ranges and "Range" in self.headers and self.headers.get("If-Range", version) == version
        start = int(self.headers["Range"][6:-1]) if is_part else 0
        self.send_response(206 if is_part else 200)
        self.send_header("Content-Length", str(len(body) - start))
        if is_part:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        if version:
            self.send_header(site.validator, version)
        if name.endswith("/"):
            self.send_header("Content-Type", "text/html")
        self.end_headers()
        return body[start:]

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site = site = Site(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.ended.set()
            server.shutdown()
