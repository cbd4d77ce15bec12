"""Records a command in the store as it runs, and keeps MLflow up to date from there.

Each has a thread of its own, so a slow or dead server delays neither the training nor the record.
"""

import getpass
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from clsweep.engine.events import Ended, Evaluated, Event, Paused, Progressed
from clsweep.errors import StoreError, counted
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request
from clsweep.report.formats.markdown import as_markdown, escape
from clsweep.report.model import Report
from clsweep.report.text import conclusions
from clsweep.runs.run import Run
from clsweep.settings import digest
from clsweep.slurm.environment import own_job
from clsweep.store import commands
from clsweep.store.commands import (
    Command,
    CommandState,
    command_path,
    curve_of,
    extended,
    now,
    paused_runs,
    read_commands,
)
from clsweep.store.files import Record
from clsweep.store.redaction import redact
from clsweep.store.sweeps import record_run_list, save_attachments, sweep_key
from clsweep.tracking.location import explain, is_shared, tracking_uri
from clsweep.tracking.sweeps import SweepReader
from clsweep.tracking.view import inert_keys

if TYPE_CHECKING:
    from clsweep.tracking.sync import SweepSync

Attach = Callable[[Report, Path], None]
_SECONDS_BETWEEN_WRITES, _SECONDS_BETWEEN_REMOTE_WRITES, _SECONDS_BETWEEN_ATTEMPTS = 2, 10, 30
#: MLflow takes seconds of a core to start, which the first job needs more. It waits for that, but no longer than this.
_SECONDS_FOR_THE_FIRST_JOB = 30
#: The end of a command writes so many runs to MLflow, and more only for so long. `ui` or `sync` writes the rest.
_RUNS_AT_THE_END, _SECONDS_AT_THE_END = 100, 5
#: While MLflow is far behind, what is training gets its turn after so many.
_RUNS_AT_A_TIME = 500
#: A command that finds a larger sweep done draws no figures, unless they replace some that are out of date.
_RUNS_QUICK_TO_DRAW = 200
#: The longest that the end of a command waits for a server, and that an interrupted one waits at all.
_SECONDS_FOR_A_SERVER, _SECONDS_WHEN_STOPPED = 60, 5
_SCALAR = re.compile(r"""(["'])(.*?)\1|[^\s,{}\[\]"']+""")


class Tracker:
    def __init__(self, plan: Plan, uri: str | None, attach: Attach) -> None:
        self._plan, self._store, self._uri, self._attach = plan, plan.store, tracking_uri(uri), attach
        self._key = sweep_key(plan.experiment.title)
        earlier = sorted(read_commands(self._store, self._key).values(), key=lambda each: each.started)
        self.command = _new_command(plan, earlier)
        self._earlier = [each for each in earlier if each.sweep == self.command.sweep]
        self._asked: set[str] = set()
        self._lock, self._writing, self._has_news = threading.Lock(), threading.Lock(), False
        self._is_over, self._may_sync = threading.Event(), threading.Event()
        self._problem: str | None = None
        self._save()
        self._syncer = threading.Thread(target=self._keep_syncing, name="mlflow", daemon=True)

    def start(self) -> None:
        threading.Thread(target=self._keep_saving, name="clsweep-command", daemon=True).start()
        # SQLite cannot be shared between machines. There `clsweep ui` follows the store by itself.
        if self._uri or not (own_job() or (self._store.is_local and is_shared(self._store.local_path()))):
            self._syncer.start()

    def expect(self, requests: Iterable[Request]) -> None:
        self._record_runs([_record(each.run, each.labels) for each in requests if each.run.key not in self._asked])

    def observe(self, event: Event) -> None:
        runs = self.command.runs
        self._may_sync.set()
        with self._lock:
            if isinstance(event, Progressed):
                for run_id in (each for each in event.run_ids if runs.get(each, {}).get("state") != "running"):
                    self._set(run_id, state="running")
            elif isinstance(event, Evaluated):
                curve = extended(runs.get(event.run_id, {}).get("curve", []), new := curve_of(event.history))
                self._set(event.run_id, state="running", curve=curve, evaluated=new[-1]["time"])
            elif isinstance(event, Paused) and event.run_id in runs:
                self._set(event.run_id, state="paused")
            elif isinstance(event, Ended) and event.run_id in runs:
                self._set(event.run_id, **({"state": "failed"} if event.failure else {"state": "done", "curve": []}))

    def close(self, state: CommandState, report: Report | None = None) -> str | None:
        """Gives what the user should know, if MLflow lacks anything."""
        messages = []
        try:
            if report is not None:
                self._conclude(report, state)
        except Exception as error:  # the runs are done, and their tables must still be printed
            messages.append(f"The report for MLflow could not be made: {error}")
        finally:
            self._save(state)
        if self._syncer.is_alive():
            is_hurried = state == "stopped" or report is None
            self._syncer.join(_SECONDS_WHEN_STOPPED if is_hurried else _SECONDS_FOR_A_SERVER if self._uri else None)
        if problem := "it is slow to answer" if self._syncer.is_alive() else self._problem:
            messages.append(f"MLflow is behind the store ({problem}). `clsweep sync` fills it in.")
        return " ".join(messages) or None

    def _set(self, run_id: str, **fields: object) -> None:
        """An entry is replaced whole, so a copy of `runs` can be saved while events come in."""
        time = now()
        started = fields.get("evaluated", time)
        entry = self.command.runs.get(run_id, {"started": started, "curve": []})
        self.command.runs[run_id], self._has_news = entry | fields | {"updated": time}, True

    def _record_runs(self, records: list[Record]) -> None:
        if records:
            name = record_run_list(
                self._store, self.command.title, self.command.description, records, self.command.sweep
            )
            self._asked.update(record["id"] for record in records)
            with self._lock:
                self.command.run_lists, self._has_news = [*self.command.run_lists, name], True

    def _conclude(self, report: Report, state: CommandState) -> None:
        has_own = bool(self._plan.experiment.own_metrics)  # only this process can compute them
        self._record_runs(
            [
                _record(run, report.labels[run.key]) | ({"own_metrics": report.own_metrics(run)} if has_own else {})
                for run in report.runs
                if has_own or run.key not in self._asked
            ]
        )
        has_trained = bool(self.command.runs)
        seen = {run_id for each in (*self._earlier, self.command) for run_id in each.runs}
        paused = paused_runs(self._store, self._asked - seen - report.results.keys())
        with self._lock:
            self.command.runs |= paused
        self.command.summary = summary = _summary(report)
        name = (
            f"{self.command.sweep}-{digest([summary, sorted(each['artifacts'] for each in report.results.values())])}"
        )
        if not self._store.exists(f"reports/{name}.zip"):
            if state == "stopped":  # there may be no time for figures, and the next command makes them
                return
            is_outdated = any(each.attachments for each in self._earlier)
            if not (has_trained or is_outdated or len(report.runs) <= _RUNS_QUICK_TO_DRAW):
                return
            with tempfile.TemporaryDirectory() as folder:
                self._attach(report, Path(folder))
                save_attachments(self._store, name, Path(folder))
        self.command.attachments = name
        self._save()
        for outdated in {each.attachments for each in self._earlier} - {None, name}:
            self._store.remove(f"reports/{outdated}.zip")

    def _save(self, state: CommandState = "running") -> None:
        with self._writing:
            if self._is_over.is_set():
                return
            with self._lock:
                self.command.updated = max(now(), self.command.updated + 1)
                self.command.state, self._has_news = state, False
                record = vars(replace(self.command, runs=dict(self.command.runs)))
            with suppress(StoreError):  # the next one may get through, and the results do not depend on it
                self._store.write(command_path(self._key, self.command.id), record)
            if state != "running":
                self._is_over.set()
                self._may_sync.set()

    def _keep_saving(self) -> None:
        while not self._is_over.wait(
            _SECONDS_BETWEEN_WRITES if self._store.is_local else _SECONDS_BETWEEN_REMOTE_WRITES
        ):
            if self._has_news or now() - self.command.updated > 1000 * commands.SECONDS_BETWEEN_HEARTBEATS:
                self._save()

    def _keep_syncing(self) -> None:
        sync, pause = None, 0.0
        self._may_sync.wait(_SECONDS_FOR_THE_FIRST_JOB)
        while not self._is_over.wait(pause):
            began = time.monotonic()
            try:
                sync = sync or self._open_sync()
                left = sync.update(
                    has_time=lambda written: written < _RUNS_AT_A_TIME and not self._is_over.is_set()
                ).left
                pause = 0 if left else max(_SECONDS_BETWEEN_WRITES, time.monotonic() - began)
            except Exception:  # whatever MLflow does, training goes on
                sync, pause = None, _SECONDS_BETWEEN_ATTEMPTS
        self._sync_at_the_end(sync)

    def _sync_at_the_end(self, sync: "SweepSync | None") -> None:
        """Another command of this sweep may be writing the same runs, and the last to look removes the twins."""
        deadline, problem = time.monotonic() + _SECONDS_AT_THE_END, None

        def has_time(written: int) -> bool:
            return written < _RUNS_AT_THE_END or time.monotonic() < deadline

        is_alone = False
        for _ in range(3):
            try:
                others = read_commands(self._store, self._key).values()
                is_alone = not self._uri or sum(each.updated >= self.command.started for each in others) < 2
                (sync := sync or self._open_sync()).reread()
                # While this command trained, `ui` may have written states that it never saw.
                synced = sync.update(not is_alone or bool(self.command.runs), has_time)
                problem = f"by {counted(synced.left, 'run')}" if synced.left else None
                if synced.left or not synced.written:
                    break
            except Exception as error:
                sync, problem = None, explain(error, self._uri)
            if is_alone:
                break
        self._problem = problem

    def _open_sync(self) -> "SweepSync":
        from clsweep.tracking.sync import SweepSync  # MLflow takes seconds to import

        return SweepSync(SweepReader(self._store, self._key), self.command.sweep, self._uri)


def open_tracker(plan: Plan, uri: str | None, attach: Attach) -> Tracker:
    """`attach` writes a report's files into a folder."""
    (tracker := Tracker(plan, uri, attach)).start()
    return tracker


def _new_command(plan: Plan, earlier: list[Command]) -> Command:
    experiment, path = plan.experiment, plan.experiment.path.resolve()
    file: Record = {"path": str(path)}
    if plan.store.is_local:
        file["from_store"] = os.path.relpath(path, plan.store.local_path())
    with suppress(OSError):
        file["digest"] = digest(path.read_bytes().hex())
    arguments = [str(path), *(["--profile", experiment.profile] if experiment.profile else [])]
    arguments += [word for each in experiment.overrides for word in ("--set", _redacted(each))]
    shown = [*(table.metrics for table in experiment.tables), *(search.objectives for search in experiment.searches)]
    user = ""
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return Command(
        uuid.uuid4().hex,
        _sweep_id(plan, file, earlier),
        experiment.title,
        experiment.description or f"The sweep of {path.name}.",
        started := now(),
        started,
        file=file,
        arguments=arguments,
        user=user,
        process=commands.this_process(),
        metrics=list(dict.fromkeys(str(metric) for metrics in shown for metric in metrics)),
    )


def _redacted(assignment: str) -> str:
    """A list or a mapping may hold several URLs, and must still be YAML afterwards."""
    if not re.match(r"""[^=]*=\s*[\[{"']""", assignment):
        return redact(assignment)
    return _SCALAR.sub(lambda at: f"{at[1]}{redact(at[2])}{at[1]}" if at[1] else redact(at[0]), assignment)


def _sweep_id(plan: Plan, file: Record, earlier: list[Command]) -> str:
    """A file goes on with the sweep that it began, also after an edit, or a move with its store or without it."""
    for sign in ("path", "from_store", "digest"):
        for each in reversed(earlier):
            is_alike = sign in file and each.file.get(sign) == file[sign]
            if is_alike and not (sign == "digest" and os.path.exists(each.file["path"])):  # noqa: PTH110
                return each.sweep
    key = sweep_key(plan.experiment.title)
    if not earlier and plan.store.names(f"sweeps/{key}"):  # an earlier release knew a sweep by its title alone
        return key
    return digest([key, file["path"]])


def _record(run: Run, labels: dict[str, str]) -> Record:
    return {**run.to_record(), "labels": labels, "inert": inert_keys(run)}


def _summary(report: Report) -> str:
    """The report without its heading, and with a search's winner first."""
    winner = list(map(escape, conclusions(report)))
    blocks = as_markdown(report).strip().split("\n\n")[1:]
    return "\n\n".join([*winner, *(block for block in blocks if block not in winner)])[:8000]
