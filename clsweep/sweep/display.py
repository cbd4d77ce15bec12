"""Progress: a live bar in a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import timedelta
from typing import Any, TextIO, cast

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from clsweep.engine.events import Ended, Event, Paused, Progressed
from clsweep.errors import counted
from clsweep.sweep.progress import StageProgress

#: A log's lines lie this share of the command's age apart, within these limits.
_SHARE_BETWEEN_LINES, _FEWEST_SECONDS_BETWEEN_LINES, _MOST_SECONDS_BETWEEN_LINES = 0.05, 10, 600
_SECONDS_BETWEEN_TICKS = 0.5


class Display:
    def __init__(self, console: Console) -> None:
        self.console = console
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[state]}", markup=False),
        )
        self._bar = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not console.is_interactive,
        )
        self._streams: ExitStack | None = None
        self._is_mid_line = False
        self._task = self._bar.add_task("", state="", visible=False)
        self._title, self._log = "", _Log(console)
        self.progress = StageProgress()

    def log(self, message: str) -> None:
        self.console.print(message)

    def close(self) -> None:
        self._log.close()
        if self.console.is_interactive:
            self._bar.stop()
        if self._streams is not None:
            self._streams.close()
            self._streams = None

    def preparing(self, what: str, done: int, total: int | None) -> None:
        self._show(what, done / total if total else None, f"{done:,}" + (f" of {total:,}" if total else ""))

    def begin(self, title: str, costs: dict[str, float], until: float = 1.0, unasked: int = 0) -> None:
        """These runs, at these costs for a whole one, will do a share of their work. More may be to come."""
        is_new = title != self._title and not self.progress.open
        self.progress = StageProgress() if is_new else self.progress
        self.progress.expect(costs, until, unasked)
        if is_new:
            self._title = title
            self._show(title, 0, f"{counted(len(costs), 'run')}, starting", at_once=True)
        if not self.console.is_interactive:
            self._log.keep_ticking()

    def observe(self, event: Event, name: Callable[[str], str]) -> None:
        progress, now = self.progress, time.monotonic()
        if isinstance(event, Progressed):
            progress.advance(event.run_ids, event.fraction, now)
        elif isinstance(event, Ended | Paused) and event.run_id in progress.open:
            if failure := isinstance(event, Ended) and event.failure:
                self.log(f"{name(event.run_id)} failed: {failure}")
            progress.end(event.run_id, isinstance(event, Paused), bool(failure), now)
        else:
            return
        self._show(self._title, progress.fraction, progress.describe(now))

    def _show(self, title: str, fraction: float | None, state: str, at_once: bool = False) -> None:
        if self.console.is_interactive:
            self._start_bar()
            self._bar.update(self._task, description=title, total=1, completed=fraction or 0, state=state, visible=True)
        else:
            self._log.show(f"{title}: {state}", at_once)

    def _start_bar(self) -> None:
        """Any other output takes the bar away until the next event, so a debugger's prompt is never drawn over."""
        if self._streams is None:
            self.console.file = self.console.file  # or it would follow `sys.stdout`
            self._streams = ExitStack()
            self._streams.enter_context(redirect_stdout(cast(TextIO, _Watched(sys.stdout, self._give_way))))
            self._streams.enter_context(redirect_stderr(cast(TextIO, _Watched(sys.stderr, self._give_way))))
        if not self._is_mid_line:
            self._bar.start()

    def _give_way(self, text: str) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        self._is_mid_line = not text.endswith("\n") if text else self._is_mid_line


class _Watched:
    """A stream that says what it is about to write."""

    def __init__(self, stream: TextIO, before_write: Callable[[str], None]) -> None:
        self._stream, self._before_write = stream, before_write

    def write(self, text: str) -> int:
        self._before_write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Log:
    """The latest state as a line now and then: often at first, and seldom in a sweep of days."""

    def __init__(self, console: Console) -> None:
        self._console, self._latest, self._printed = console, "", ""
        self._started_at = self._printed_at = time.monotonic()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, name="clsweep-progress", daemon=True)

    def show(self, line: str, at_once: bool) -> None:
        with self._lock:
            self._latest = line
            self._print_if_due(at_once)

    def keep_ticking(self) -> None:
        """No event comes while a job starts or a long evaluation runs, and a silent log looks hung."""
        if self._ticker.ident is None:
            self._ticker.start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()

    def _tick(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_TICKS):
            with self._lock:
                self._print_if_due()

    def _print_if_due(self, at_once: bool = False) -> None:
        now = time.monotonic()
        age = now - self._started_at
        pause = min(max(_SHARE_BETWEEN_LINES * age, _FEWEST_SECONDS_BETWEEN_LINES), _MOST_SECONDS_BETWEEN_LINES)
        if not self._closed.is_set() and (at_once or now - self._printed_at >= pause):
            elapsed = f" ({timedelta(seconds=round(age))} elapsed)" if self._latest == self._printed else ""
            self._console.print(self._latest + elapsed)  # which flushes
            self._printed, self._printed_at = self._latest, now
