"""Arguments that may hold a secret. Slurm keeps a job's script, and every user sees its command line.

So they travel in the job's environment, which a requeue keeps, and the script names only their variables.
"""

import os
import re

#: `env:NAME` stands for the value of that variable.
FROM_ENVIRONMENT = "env:"


def may_hold_a_secret(text: str) -> bool:
    """Whether it has a URL with credentials or a query, however those are escaped."""
    return re.search(r"://.*[@?]", text, re.DOTALL) is not None


class Withheld:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}

    def flags(self, flag: str, *values: str | None, every_one: bool = False) -> list[str]:
        return [
            f"{flag}={self._stand_in(flag, place, value) if every_one or may_hold_a_secret(value) else value}"
            for place, value in enumerate(values, 1)
            if value is not None
        ]

    def _stand_in(self, flag: str, place: int, value: str) -> str:
        """The user's own variable if there is one, so that a printed script works as it is."""
        own = (name for name, held in os.environ.items() if held == value and re.fullmatch(r"[A-Za-z]\w*", name))
        name = next(own, f"CLSWEEP_{flag.lstrip('-').replace('-', '_').upper()}_{place}")
        self.variables[name] = value
        return FROM_ENVIRONMENT + name
