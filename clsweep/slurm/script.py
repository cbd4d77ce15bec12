"""The batch script of a sweep."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clsweep.errors import InputError

#: `env:NAME` stands for the value of that variable.
FROM_ENVIRONMENT = "env:"
_CPUS_A_GPU = 4
_SETS_CPUS = re.compile(r"-c|--(cpus-per-|mincpus|exclusive)")
_SETS_TASKS = re.compile(r"-n|--ntasks|--tasks-per-node")
_REFUSED = {
    "--wrap": "the script is clsweep's own",
    "--array": "one job shares the runs among its nodes",
    "-a": "one job shares the runs among its nodes",
    "--address": "the job makes its own Ray cluster",
    "--in-process": "the job makes its own Ray cluster",
}
#: An option of Slurm's, and its value if that is a word of its own.
SlurmOption = tuple[str, ...]


def may_hold_a_secret(text: str) -> bool:
    """Whether it has a URL with credentials or a query, however those are escaped."""
    return re.search(r"://.*[@?]", text, re.DOTALL) is not None


class SecretArguments:
    """Arguments that may hold a secret. Slurm keeps a job's script, and every user sees its command line.

    So they travel in the job's environment, which a requeue keeps, and the script names only their variables.
    """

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


@dataclass(frozen=True)
class BatchScript:
    name: str
    options: list[SlurmOption]
    folder: Path
    command: list[str]
    #: What the command reads from its environment.
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        """Given to sbatch too, because its environment variables win over a script's lines."""
        return [word for option in (*self.options, *self._export) for word in option]

    @property
    def script(self) -> str:
        name = re.sub(r"[^\w.]+", "-", self.name)
        # A requeued job writes to the same log. Later lines win, so the user's come last.
        defaults = [(f"--job-name={name}",), ("--requeue",), ("--open-mode=append",)]
        if not any(_SETS_TASKS.match(option[0]) for option in self.options):
            defaults.append(("--ntasks-per-node=1",))
        lines = [f"#SBATCH {' '.join(map(_quoted, option))}" for option in (*defaults, *self.options, *self._export)]
        body = [f"cd {shlex.quote(str(self.folder))} || exit", f"exec {shlex.join(self.command)}"]
        return "\n".join(["#!/bin/sh", *lines, *body, ""])

    @property
    def _export(self) -> list[SlurmOption]:
        """Where the user or the site holds the environment back, the command's own variables still go."""
        chosen = ["=".join(option) for option in self.options if option[0].partition("=")[0] == "--export"]
        listed = chosen[-1].partition("=")[2] if chosen else os.environ.get("SBATCH_EXPORT", "ALL")
        names = [each for each in listed.split(",") if each.upper() not in ("NONE", "NIL", "")]
        if not self.variables or "ALL" in map(str.upper, names):
            return []
        return [(f"--export={','.join([*names, *self.variables])}",)]


def slurm_options(nodes: int | None, gpus: str | None, time: str | None, others: Sequence[str]) -> list[SlurmOption]:
    """For sbatch or srun."""
    named = {"--nodes": nodes, "--gpus-per-node": gpus, "--time": time}
    own = [f"{name}={value}" for name, value in named.items() if value is not None]
    if gpus is not None and not re.fullmatch(r"([\w.-]+:)?\d+(,([\w.-]+:)?\d+)*", gpus):
        raise InputError(f"--gpus-per-node takes a number, or a type and a number such as a100:4, not '{gpus}'.")
    if time is not None and not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}|(?i:unlimited|infinite)", time):
        raise InputError(f"--time takes minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, not '{time}'.")
    if others and not others[0].startswith("-"):
        raise _stray(others[0])
    count = sum(int(kind.rpartition(":")[2]) for kind in gpus.split(",")) if gpus else 0
    if count and not any(map(_SETS_CPUS.match, others)):  # Slurm's own default is one CPU for the whole node
        has_tasks = any(map(_SETS_TASKS.match, others))
        own.append(f"--cpus-per-gpu={_CPUS_A_GPU}" if has_tasks else f"--cpus-per-task={_CPUS_A_GPU * count}")
    return _grouped([*own, *others])


def _grouped(words: Sequence[str]) -> list[SlurmOption]:
    options: list[SlurmOption] = []
    for word in words:
        if may_hold_a_secret(word):
            raise InputError(
                "Slurm keeps and shows its options, so they cannot hold a URL with credentials or a query."
                " Export it in your shell, whose environment the job inherits."
            )
        if re.search(r"[\n\r]", word):
            raise InputError(f"An option for Slurm cannot hold a line break: {word!r}.")
        if (name := word.partition("=")[0]) in _REFUSED:
            raise InputError(f"{name} cannot be given here: {_REFUSED[name]}.")
        if word.startswith("-"):
            options.append((word,))
        elif len(options[-1]) == 1 and "=" not in options[-1][0]:
            options[-1] += (word,)
        else:
            raise _stray(word)
    return options


def _stray(word: str) -> InputError:
    return InputError(f"'{word}' is neither an option for Slurm nor the value of one.")


def _quoted(word: str) -> str:
    """sbatch reads these lines, not a shell. It takes a backslash as an escape within any quotes."""
    return word if re.fullmatch(r"[\w%+,./:=@-]+", word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
