"""A description in MLflow is one text, which clsweep shares with its users. Its own part lies between two comments."""

import re

from clsweep.settings import digest

NOTE = "mlflow.note.content"
_LONGEST = 8000
_OURS = re.compile(r"<!-- clsweep (\w+): write your notes above -->\s*(.*?)\s*<!-- /clsweep -->", re.DOTALL)
_CUT = "\n\nThere is no room for the rest. `tables.md`, among the artifacts, has it all."


def users_part(note: str) -> str:
    """A part of ours that has been edited is the user's from then on."""
    return _OURS.sub(lambda found: "" if digest(found[2]) == found[1] else found[2], note.replace("\r\n", "\n")).strip()


def joined(users: str, ours: str) -> str:
    """Ours gives way where there is no room for both."""
    room, ours = _LONGEST - len(users) - 100, ours.strip()
    if len(ours) > room:
        ours = (ours[: max(0, room - len(_CUT))].rpartition("\n")[0].strip() + _CUT).strip()
    if len(ours) > room:
        return users
    return f"{users}\n\n<!-- clsweep {digest(ours)}: write your notes above -->\n\n{ours}\n\n<!-- /clsweep -->".lstrip()
