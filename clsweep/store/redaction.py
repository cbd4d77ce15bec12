"""URLs and error messages, made fit to print or store. Nothing here guesses which values are secret."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

HIDDEN = "***"
#: In these, a name before the @ is a container's.
_AZURE = {"abfs", "abfss", "az"}
_ADDRESS_AND_PORT = re.compile(r"(localhost|\d+(\.\d+){3}|\[[\da-f:]+\])(:\d+)?", re.IGNORECASE)
_CHAIN = re.compile(r"::(?=(?:\w+::)*[\w+]+://)")
_URL = re.compile(r"[^\s'\"]+://[^\s'\"]+")


def redact(url: str) -> str:
    """A URL without its credentials and query."""
    return "::".join(shown for shown, _ in map(_split, _CHAIN.split(url))) if "://" in url else url


def scrub(text: str, url: str, options: Mapping[str, Any] | None = None) -> str:
    """Another library's message, less every storage option's value and every URL's credentials and query."""
    hidden = [piece for link in _CHAIN.split(url) for piece in _split(link)[1]] + list(_values(options or {}))
    text = text.replace(url, redact(url))
    forms = {form for value in hidden for form in (value, unquote(value), quote(value, safe=""), repr(value)[1:-1])}
    for form in sorted(filter(None, forms), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", HIDDEN, text)
    return redact_urls(text)


def redact_urls(text: str) -> str:
    return _URL.sub(lambda found: redact(found[0]), text)


def _split(url: str) -> tuple[str, list[str]]:
    """What may be shown, and the pieces that may not. A password may hold any of / ? # and @ unescaped."""
    scheme, separator, rest = url.partition("://")
    start, credentials = re.split("[/?]", rest)[0], ""
    may_have_password = ":" in start and not _ADDRESS_AND_PORT.fullmatch(start)
    if "@" in rest and (may_have_password or ("@" in start and scheme not in _AZURE)):
        # With no password, a later @ belongs to the path.
        credentials = (rest if may_have_password else start).rpartition("@")[0]
        rest = rest[len(credentials) + 1 :]
    place, _, query = rest.partition("?")
    pieces = [credentials, *re.split("[:/?#@]", credentials), query, *re.findall("=([^&]+)", query)]
    if "?" in credentials:  # the @ may just as well lie within the query
        return f"{scheme}{separator}{HIDDEN}", [*pieces, place]
    return f"{scheme}{separator}{place}", pieces


def _values(option: Any) -> Iterator[str]:
    if isinstance(option, Mapping | list | tuple):
        for each in option.values() if isinstance(option, Mapping) else option:
            yield from _values(each)
    elif option is not None and not isinstance(option, bool):
        text = option.decode(errors="replace") if isinstance(option, bytes) else str(option)
        yield from (text, *text.split(), *_split(text)[1])
