"""Everyone who follows a sweep without steering it: the display, MLflow, and the store's list of the sweep's runs."""

from collections.abc import Callable

from clsweep.engine.events import Event, FeaturesStored, Noted
from clsweep.planning.waves import Wave
from clsweep.runs import Run
from clsweep.store.sweeps import record_wave
from clsweep.sweep.display import Display
from clsweep.tracking.tracker import Tracker


class Watcher:
    def __init__(self, display: Display, tracker: Tracker, cost: Callable[[Run], float]) -> None:
        self._display, self._tracker, self._cost = display, tracker, cost
        self.has_trained = False
        self._names: dict[str, str] = {}
        self._topics: set[str] = set()

    def begin(self, wave: Wave, pending: list[Run], unasked: int) -> None:
        tracker = self._tracker
        if records := [record for record in wave.records() if record["id"] not in self._names]:
            record_wave(tracker.store, tracker.title, tracker.description, records)
            tracker.expect(records)
            self._names |= {record["id"]: record["labels"]["name"] for record in records}
        if pending:
            self.has_trained = True
            self._display.begin(wave.title, {run.key: self._cost(run) for run in pending}, wave.until, unasked)

    def observe(self, event: Event) -> None:
        if isinstance(event, FeaturesStored):
            return
        if not isinstance(event, Noted):
            self._tracker.observe(event)
            self._display.observe(event, self._names.__getitem__)
        elif event.topic not in self._topics:
            self._topics.add(event.topic)
            self.say(event.message)

    def say(self, message: str) -> None:
        self._display.say(message)
