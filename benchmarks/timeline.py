"""`clsweep` for `benchmarks.sweep`. Its last line says when the first update came, and each ETA that was shown."""

import atexit
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from clsweep.backends.job import Job
from clsweep.engine.events import Event, Progressed


@dataclass(frozen=True)
class Stamped(Progressed):
    """An event reaches the driver up to a second late."""

    at: float = 0.0


class StampingJob(Job):
    def perform(self, workers: Any, announce: Callable[[Event], None], *rest: Any) -> None:
        def stamp(event: Event) -> None:
            announce(Stamped(**vars(event), at=time.time()) if isinstance(event, Progressed) else event)

        super().perform(workers, stamp, *rest)


def run() -> None:
    from clsweep import cli
    from clsweep.sweep import machines
    from clsweep.sweep.display import Display

    updates: list[float] = []
    states: list[tuple[float, float, float | None]] = []
    observe = Display.observe

    def watch(display: Display, event: Event, name: Callable[[str], str]) -> None:
        observe(display, event, name)
        if isinstance(event, Stamped):
            updates.append(event.at)
        states.append((time.time(), display.progress.fraction, display.progress.seconds_left(time.monotonic())))

    Display.observe, machines.Job = watch, StampingJob  # type: ignore[method-assign,assignment,misc]
    atexit.register(lambda: print(json.dumps({"first_update": min(updates, default=None), "states": states})))
    cli.main()


if __name__ == "__main__":
    from benchmarks import timeline  # workers find its classes only under this name

    timeline.run()
