"""What each `clsweep run` asked for and how it went: all that MLflow shows beyond the results.

commands/KEY/ID.json   written by its own command alone, and renewed while that lives. KEY stands for the title
"""

import os
import socket
import time
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime
from operator import itemgetter
from typing import Literal, Self

import psutil

from clsweep.history import History
from clsweep.store.files import Record, Store
from clsweep.store.results import Results

CommandState = Literal["running", "finished", "failed", "stopped"]
#: The machines' clocks must agree to well within the difference.
SECONDS_BETWEEN_HEARTBEATS, SECONDS_TO_LAPSE = 30, 120


@dataclass
class Command:
    """Times are in milliseconds since 1970."""

    id: str
    #: The commands of one experiment file are one sweep. Files that share a title are different sweeps.
    sweep: str
    title: str
    description: str
    started: int
    updated: int
    state: CommandState = "running"
    #: The experiment file's `path`, its `digest`, and its path `from_store` if the store is a folder.
    file: Record = field(default_factory=dict)
    #: What follows `clsweep run`, without the store.
    arguments: list[str] = field(default_factory=list)
    user: str = ""
    process: Record = field(default_factory=dict)
    #: Those that its tables show or its search aims at.
    metrics: list[str] = field(default_factory=list)
    #: The files in `sweeps/KEY/` that list its runs.
    run_lists: list[str] = field(default_factory=list)
    #: By id, each run that it trained: when that `started` and was last `updated`, its `state` (running, paused, done
    #: or failed), the time that it was last `evaluated`, and its `curve` until a result holds that.
    runs: dict[str, Record] = field(default_factory=dict)
    #: Once it has ended: its report as Markdown, and the name of the report's files in `reports/`.
    summary: str | None = None
    attachments: str | None = None

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**{each.name: record[each.name] for each in fields(cls) if each.name in record})

    @property
    def has_died(self) -> bool:
        """Whether it was killed before it could say how it ended."""
        return self.state == "running" and not is_alive(self.process, self.updated / 1000)


def command_path(key: str, command_id: str) -> str:
    return f"commands/{key}/{command_id}.json"


def read_commands(store: Store, key: str, known: dict[str, Command] | None = None) -> dict[str, Command]:
    """By id, less the damaged. Those of `known` that have ended cannot change, and are not read again."""
    ids = [name.removesuffix(".json") for name in store.names(f"commands/{key}")]
    commands = {each: known[each] for each in ids if known and each in known and known[each].state != "running"}
    records = store.read_valid(command_path(key, each) for each in ids if each not in commands)
    return commands | {record["id"]: Command.from_record(record) for record in records.values()}


def curve_of(history: History) -> list[Record]:
    """The numbers of each evaluation, by name."""
    curve = []
    for each in history.evaluations:
        values = {"task_end_accuracy" if each.task_end else "anytime_accuracy": history.accuracy(each)}
        values |= {f"accuracy.{domain}": history.domain_accuracy(each, domain) for domain in each.by_domain}
        values |= {"loss": each.loss, **each.scalars, **each.notes}
        numbers = {name: float(value) for name, value in values.items() if isinstance(value, int | float)}
        curve.append({"samples": each.samples, "task_end": each.task_end, "time": each.time, "values": numbers})
    return curve


def extended(curve: list[Record], later: list[Record]) -> list[Record]:
    """A run that goes on from a checkpoint makes some evaluations again."""
    place_of = itemgetter("samples", "task_end")
    kept = min((bisect_left(curve, place_of(each), key=place_of) for each in later), default=len(curve))
    by_place = {place_of(each): each for each in (*curve[kept:], *later)}
    return curve[:kept] + [by_place[place] for place in sorted(by_place)]


def paused_runs(store: Store, run_ids: set[str]) -> dict[str, Record]:
    """As `Command.runs` has them. Their histories lie beside checkpoints, which `gc` frees and a copy leaves out."""
    results, runs = Results(store), {}
    for run_id in sorted(run_ids & results.started()) if run_ids else ():
        with suppress(LookupError, TypeError):  # it has not been paused, or its record is damaged
            curve = curve_of(History.from_record((results.paused(run_id) or {})["history"]))
            first, last = curve[0]["time"], curve[-1]["time"]
            runs[run_id] = {"started": first, "updated": last, "evaluated": last, "state": "paused", "curve": curve}
    return runs


def finished_at(outcome: Record) -> int | None:
    """Of a result or a failure."""
    written = outcome.get("provenance", {}).get("finished_at")
    return round(1000 * datetime.fromisoformat(written).timestamp()) if written else None


def now() -> int:
    return time.time_ns() // 1_000_000


def this_process() -> Record:
    return {"host": _host(), "pid": os.getpid(), "born": psutil.Process().create_time()}


def is_alive(process: Record, heartbeat: float) -> bool:
    """`process` is what `this_process` gave, and `heartbeat` its last sign of life, in seconds since 1970."""
    if now() / 1000 - heartbeat > SECONDS_TO_LAPSE:
        return False
    if process.get("host") != _host():
        return True
    try:
        found = psutil.Process(process["pid"])
        return abs(found.create_time() - process["born"]) < 2 and found.status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)  # another user's


def _host() -> str:
    """Containers may share a name, but not their processes."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.stat('/proc/self/ns/pid').st_ino}"  # noqa: PTH116
    return socket.gethostname()
