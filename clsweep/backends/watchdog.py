"""A user's learner that does not return is named, and its job is given up so that the other runs can go on.

checkpoints/ID/stuck.json   the run has held up a job. From now on it trains alone, after the others
"""

import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType

from clsweep.engine import calls
from clsweep.engine.events import Event, Noted
from clsweep.errors import StoreError
from clsweep.plugins import failures
from clsweep.runs.run import Run
from clsweep.store.files import Store
from clsweep.store.results import Results, checkpoint_folder

#: Time is counted in looks, so that a process that was suspended is not taken for a stuck one.
SECONDS_BETWEEN_LOOKS = 1.0
#: After so long in one call a run is named, and gives way to the others if the call is for one batch.
SECONDS_UNTIL_STUCK = 600.0


def stuck_among(store: Store, runs: Iterable[Run]) -> set[str]:
    own = {run.key for run in runs if not run.code.is_builtin}
    return {key for key in (own & Results(store).started() if own else ()) if store.exists(_marker(key))}


@dataclass(frozen=True)
class Watchdog:
    store: Store
    announce: Callable[[Event], None]
    stopping: Callable[[], bool]
    #: How long a call may go on once the job is to stop.
    grace_seconds: float
    #: Ends the job, from the watchdog's thread. It is called at every look until the call has ended.
    give_up: Callable[[], None]

    @contextmanager
    def watching(self) -> Iterator[None]:
        has_ended = threading.Event()
        thread = threading.Thread(target=self._watch, args=[has_ended], name="clsweep-watchdog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()

    def _watch(self, has_ended: threading.Event) -> None:
        call, seconds, overrun, is_given_up = None, 0.0, 0.0, False
        while not has_ended.wait(SECONDS_BETWEEN_LOOKS):
            if calls.current is not call:
                call, seconds, overrun, is_given_up = calls.current, 0.0, 0.0, False
            if call is None or _is_debugged(call):
                continue
            before, seconds = seconds, seconds + SECONDS_BETWEEN_LOOKS
            overrun += SECONDS_BETWEEN_LOOKS * self.stopping()
            if not is_given_up and (overrun >= self.grace_seconds or before < SECONDS_UNTIL_STUCK <= seconds):
                is_given_up = self._report(call, seconds, must_end=overrun >= self.grace_seconds)
            if is_given_up:
                self.give_up()

    def _report(self, call: calls.Call, seconds: float, must_end: bool) -> bool:
        """Whether the job is to be given up. A run that has given way once is waited for, as it may be merely slow."""
        run, ends = call.run, must_end
        with suppress(StoreError):
            ends = must_end or (call.is_of_one_batch and not self.store.exists(_marker(run.key)))
            if ends:
                self.store.write(_marker(run.key), {"purpose": call.purpose})
        [place] = failures.lines_among(reversed(_stack(call)))[-1:] or [call.purpose]
        name = f"Run {run.key} ({run.learner.name.rpartition(':')[2]}, seed {run.seed})"
        sequel = (
            "The others go on from their checkpoints, and it trains alone after them." if ends else "Still waiting."
        )
        self.announce(Noted(f"stuck {run.key} {ends}", f"{name} is stuck: {seconds:.0f} s at {place}\n{sequel}"))
        return ends


def _stack(call: calls.Call) -> list[tuple[FrameType, int]]:
    """Innermost first."""
    frame = sys._current_frames().get(call.thread)
    return [] if frame is None else list(traceback.walk_stack(frame))


def _is_debugged(call: calls.Call) -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in _stack(call))
    return any(module == "bdb" or "pydevd" in module for module in modules)


def _marker(run_id: str) -> str:
    return f"{checkpoint_folder(run_id)}/stuck.json"
