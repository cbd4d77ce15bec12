"""What an export must not tell, and text without it."""

import builtins
import os
import pwd
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from clsweep.errors import InputError
from clsweep.store.redaction import redact

REDACTED = "redacted"

#: Names of accounts and machines that identify nobody, and that an experiment uses in other senses.
_COMMON = {"root", "home", "user", "admin", "test", "tmp", "data", "train", "runner", "localhost", "gpu", "cpu"}
_SHORTEST_NAME, _SHORTEST_SECRET = 3, 8
#: A shorter text turns up in a tensor's bytes by chance.
_SHORTEST_IN_BYTES, _TEXT_IN_BYTES = 6, re.compile(rb"[ -~]{24,}")
_SECRET_VARIABLE = re.compile(r"TOKEN|SECRET|PASSWORD|_KEY")
_REST = r"[^\s'\"`<>()\[\]{},;|\\]"
_PAPERS = re.compile(r"https?://(www\.)?(arxiv\.org|doi\.org|openreview\.net|openaccess\.thecvf\.com)/[\w./?=-]*")
_IN_CODE = (
    rf"\b(\w+::)*[A-Za-z][\w+]*://{_REST}+",
    rf"(?<![\w./<>*)\]}}~-])(~[\w.-]*|/(?!dev/|proc/)[\w.@-]+)/{_REST}+",
    r"\b[A-Z]:\\+\w+\\[^\s'\"]*",
    r"\b(hf_|gh[pousr]_|github_pat_|sk-|AKIA|ASIA)[A-Za-z0-9]{16,}\w*",
    r"(?i:password|secret|token|(api|access)_?key)\w*['\"]?\]? *[=:] *['\"][^\s'\"]{8,}['\"]",
)
#: In code these would be attributes and matrix products.
_IN_PROSE = (
    r"(?<![\w.+-])[\w.+-]+@[A-Za-z][\w-]*((\.[A-Za-z][\w-]+)+|(?=:\S))",
    r"(?<![\w.-])(?!(learner|scenario|dataset|tables|self|model)\.)"
    r"([\w-]+\.)+(com|org|net|edu|gov|io|ai|ac\.\w\w|edu\.\w\w|local|internal|lan|example)\b(?![.(]\w)",
    r"\b\d{1,3}(\.\d{1,3}){3}\b",
    r"(?i:password|passwd|secret|token|(api|access)[_ ]?key)\w* *[=:] *[^\s'\"]{6,}",
)


class Privacy:
    def __init__(self, secrets: Iterable[str], kept: Iterable[str]) -> None:
        """`kept` are the words, paths and URLs that the user has declared public."""
        self._kept = [each.lower() for each in kept]
        secrets = [*secrets, *(value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))]
        known = {*_own_names(), *(each for each in secrets if len(each) >= _SHORTEST_SECRET)}
        self._words = sorted((each for each in known if not self.is_public(each)), key=lambda each: (-len(each), each))
        self._names = "|".join(rf"(?<![^\W_])(?i:{re.escape(each)})(?![^\W\d_])" for each in self._words) or "(?!)"
        self._code = re.compile("|".join([*_IN_CODE, self._names]))
        self._prose = re.compile("|".join([*_IN_CODE, *_IN_PROSE, self._names]))
        #: By the absolute path or URL of what the experiment names, its place in the export.
        self.places: dict[str, str] = {}

    def is_public(self, text: str) -> bool:
        """A URL's credentials never are."""
        is_url = "://" in text
        is_kept = any(text.lower().startswith(each) if "/" in each else text.lower() == each for each in self._kept)
        return bool(_PAPERS.fullmatch(text)) or (is_kept and not (is_url and redact(text) != text))

    def without_names(self, text: str) -> str:
        return re.sub(self._names, REDACTED, text)

    def prose(self, text: str) -> str:
        """A path of the experiment's becomes its place in the export."""
        for place in sorted(self.places, key=len, reverse=True) if "/" in text else ():
            if place in text:
                text = re.sub(
                    rf"(?<![\w./]){re.escape(place)}(?![\w.-])", self.places[place].replace("\\", r"\\"), text
                )
        return self._prose.sub(lambda found: found[0] if self.is_public(found[0]) else REDACTED, text)

    def found_in_code(self, line: str) -> str | None:
        found = (each[0] for each in self._code.finditer(line) if not self.is_public(each[0]))
        return next(found, None)

    def found_in_bytes(self, content: bytes) -> str | None:
        known = (each for each in (*self._words, *self.places, str(Path.home())) if len(each) >= _SHORTEST_IN_BYTES)
        found = [each for each in known if os.fsencode(each) in content and not self.is_public(each)]
        texts = (self.found_in_code(each[0].decode()) for each in _TEXT_IN_BYTES.finditer(content))
        return found[0] if found else next(filter(None, texts), None)


def refusal(where: str, found: str, why: str) -> InputError:
    advice = "" if redact(found) != found else " If it is public, pass it to --keep."
    return InputError(f"{where} holds {redact(found)!r}, which may tell whose it is. {why}{advice}")


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A record with each key and each text changed."""
    if isinstance(value, dict):
        return {change(key): with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _own_names() -> list[str]:
    host = socket.gethostname()
    names = [host, host.partition(".")[0], Path.home().name, os.environ.get("USER", ""), os.environ.get("LOGNAME", "")]
    with suppress(KeyError):  # a container's user may have no entry
        account = pwd.getpwuid(os.getuid())
        names += [account.pw_name, account.pw_gecos.partition(",")[0]]
    return [each for each in names if len(each) >= _SHORTEST_NAME and each.lower() not in {*_COMMON, *dir(builtins)}]
