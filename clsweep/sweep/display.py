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

#: A log's lines lie this share of the command's age apart, within these limits.
_SHARE_BETWEEN_LINES, _FEWEST_SECONDS_BETWEEN_LINES, _MOST_SECONDS_BETWEEN_LINES = 0.05, 10, 600
_SECONDS_BETWEEN_TICKS = 0.5
_SECONDS_BEFORE_AN_ETA = 5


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
        self._progress = _Progress()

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
        """These runs, at these costs for a whole one, will train on a share of their streams. More may be to come."""
        is_new = title != self._title and not self._progress.open
        self._progress = _Progress() if is_new else self._progress
        self._progress.expect(costs, until, unasked)
        if is_new:
            self._title = title
            self._show(title, 0, f"{counted(len(costs), 'run')}, starting", at_once=True)
        if not self.console.is_interactive:
            self._log.keep_ticking()

    def observe(self, event: Event, name: Callable[[str], str]) -> None:
        progress = self._progress
        if isinstance(event, Progressed):
            progress.advance(event.run_ids, event.fraction)
        elif isinstance(event, Ended | Paused) and event.run_id in progress.open:
            if isinstance(event, Ended) and event.failure:
                self.log(f"{name(event.run_id)} failed: {event.failure}")
            progress.end(event.run_id, is_paused=isinstance(event, Paused))
        else:
            return
        self._show(self._title, progress.fraction, str(progress))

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


class _Progress:
    def __init__(self) -> None:
        self.open: set[str] = set()
        #: By run: a whole one's cost, how far it is to go, and how far it has come.
        self._costs: dict[str, float] = {}
        self._goals: dict[str, float] = {}
        self._fractions: dict[str, float] = {}
        self._paused: set[str] = set()
        self._unasked = 0
        #: Work asked for, work done, and the part of it that was seen being done, since `_first_at`.
        self._asked = self._done = self._watched = 0.0
        self._first_at: float | None = None

    def expect(self, costs: dict[str, float], until: float, unasked: int) -> None:
        self._asked += sum(cost * max(0, until - self._goals.get(key, 0)) for key, cost in costs.items())
        self._goals |= {key: max(until, self._goals.get(key, 0)) for key in costs}
        self._costs, self._unasked = self._costs | costs, unasked
        self.open |= costs.keys()
        self._paused -= costs.keys()

    def advance(self, run_ids: tuple[str, ...], fraction: float) -> None:
        self._first_at = self._first_at or time.monotonic()
        for key in self.open.intersection(run_ids):
            reached = min(fraction, self._goals[key])
            gain = self._costs[key] * (reached - self._fractions.get(key, 0))
            self._done += gain
            self._watched += gain if key in self._fractions else 0  # a resumed run's first report is a leap
            self._fractions[key] = reached

    def end(self, run_id: str, is_paused: bool) -> None:
        self.advance((run_id,), 1.0)
        self.open.remove(run_id)
        self._paused |= {run_id} if is_paused else set()

    @property
    def fraction(self) -> float:
        return self._done / self._total

    @property
    def _total(self) -> float:
        """A run that is still to be proposed counts as an average one."""
        return max(1e-9, self._asked * (1 + self._unasked / max(1, len(self._costs))))

    def __str__(self) -> str:
        ended = len(self._costs) - len(self.open) - len(self._paused)
        state = f"{self.fraction:.0%}, {ended} of {len(self._costs)} runs done"
        state += f", {len(self._paused)} paused" if self._paused else ""
        age = time.monotonic() - (self._first_at or time.monotonic())
        if self._watched > 0 and age > _SECONDS_BEFORE_AN_ETA:
            state += f", ETA {timedelta(seconds=round(max(0.0, self._total - self._done) * age / self._watched))}"
        return state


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
