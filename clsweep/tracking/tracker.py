"""The driver's line to MLflow: a thread of its own, so that a slow or dead server delays no training."""

import queue
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clsweep.engine.events import Ended, Evaluated, Event
from clsweep.store.files import Record, Store
from clsweep.store.redaction import scrub
from clsweep.store.sweeps import record_wave, save_attachments, sweep_key

if TYPE_CHECKING:
    from clsweep.tracking.mirror import Mirror

_SECONDS_BETWEEN_ATTEMPTS = 30
#: The longest that the end of a command waits for a server. What is left, `clsweep sync` fills in.
_SECONDS_FOR_A_SERVER = 60


class Tracker:
    def __init__(self, store: Store, uri: str | None, title: str, description: str) -> None:
        self.store, self.uri, self.title, self.description = store, uri, title, description
        self._runs: dict[str, Record] = {}
        self._started: set[str] = set()
        self._ended: queue.SimpleQueue[Record] = queue.SimpleQueue()
        self._actions: queue.SimpleQueue[tuple[Callable[[Mirror], None], bool]] = queue.SimpleQueue()
        self._problem: str | None = None
        self._thread = threading.Thread(target=self._work, name="mlflow", daemon=True)
        self._thread.start()

    def expect(self, runs: list[Record]) -> None:
        self._runs |= {run["id"]: run for run in runs}

    def observe(self, event: Event) -> None:
        if isinstance(event, Evaluated):
            self._started.add(event.run_id)
            self._actions.put((lambda mirror: mirror.log_curves(self._runs[event.run_id], event.history), False))
        elif isinstance(event, Ended):
            self._ended.put(self._runs[event.run_id])
            self._actions.put((self._settle_ended, False))

    def close(self, status: str) -> str | None:
        """Fill in whatever was missed. Gives the reason if MLflow is still behind the store."""

        def finish(mirror: "Mirror") -> None:
            if status != "KILLED":
                mirror.settle(list(self._runs.values()))
                mirror.attach_report()
            mirror.close(status, self._started)

        self._actions.put((finish, True))
        self._thread.join(5 if status == "KILLED" else _SECONDS_FOR_A_SERVER if self.uri else None)
        return "it is slow to answer" if self._thread.is_alive() else self._problem

    def _settle_ended(self, mirror: "Mirror") -> None:
        if runs := [self._ended.get() for _ in range(self._ended.qsize())]:
            mirror.settle_ended(runs)

    def _work(self) -> None:
        from clsweep.tracking.mirror import Mirror

        mirror, retry_at, is_last = None, 0.0, False
        while not is_last:
            action, is_last = self._actions.get()
            if time.monotonic() < retry_at and not is_last:
                continue  # the store has it, and the last action brings it over
            try:
                mirror = mirror or Mirror(self.store, self.uri, self.title, self.description)
                action(mirror)
                self._problem = None
            except Exception as error:  # whatever MLflow does, training goes on
                mirror, retry_at = None, time.monotonic() + _SECONDS_BETWEEN_ATTEMPTS
                self._problem = explain(error, self.uri)


def explain(error: Exception, uri: str | None) -> str:
    text = str(error) or type(error).__name__
    return (scrub(text, uri) if uri else text).splitlines()[0][:200]


def open_tracker(plan: Any, uri: str | None, attach: Callable[[Any, Path], None]) -> Any:
    """The driver's whole interface to MLflow: `follow`, `close`, and what the watcher calls."""
    from clsweep.tracking.relay import tracker_for

    experiment, store = plan.experiment, plan.store
    description = experiment.description or f"The sweep of {experiment.path.name}."
    tracker: Any = tracker_for(store, uri, experiment.title, description)
    close = tracker.close

    def conclude(state: str, report: Any = None) -> str | None:
        problem = None
        if state != "stopped" and report is not None:
            records = [{**run.to_record(), "labels": report.labels[run.key]} for run in report.runs]
            if experiment.own_metrics:
                own = zip(records, report.runs, strict=True)
                records = [record | {"own_metrics": report.own_metrics(run)} for record, run in own]
                record_wave(store, experiment.title, description, records)
            tracker.expect(records)
            try:
                with tempfile.TemporaryDirectory() as folder:
                    attach(report, Path(folder))
                    save_attachments(store, sweep_key(experiment.title), Path(folder))
            except Exception as error:
                problem = f"The report for MLflow could not be made: {error}"
        behind = close({"finished": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}[state])
        return f"MLflow is behind the store ({behind}). `clsweep sync` fills it in." if behind else problem

    tracker.follow, tracker.close = lambda searches: None, conclude
    return tracker
