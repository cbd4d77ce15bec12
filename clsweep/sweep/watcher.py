"""Everyone who follows a sweep without steering it: the display, and the tracker that feeds MLflow."""

from collections.abc import Callable
from itertools import groupby

from clsweep.engine.events import Event, FeaturesStored, Noted
from clsweep.planning.requests import Request
from clsweep.runs.run import Run
from clsweep.sweep.display import Display
from clsweep.tracking.tracker import Tracker


class Watcher:
    def __init__(self, display: Display, tracker: Tracker, cost: Callable[[Run], float]) -> None:
        self._display, self._tracker, self._cost = display, tracker, cost
        self._names: dict[str, str] = {}
        self._topics: set[str] = set()

    def begin(self, asked: list[Request], pending: list[Request], unasked: int) -> None:
        self._tracker.expect(asked)
        self._names |= {each.run.key: each.labels["name"] for each in asked if each.run.key not in self._names}
        for (stage, until), alike in groupby(pending, lambda request: (request.stage, request.until)):
            self._display.begin(stage, {each.run.key: self._cost(each.run) for each in alike}, until, unasked)

    def observe(self, event: Event) -> None:
        if isinstance(event, FeaturesStored):
            return
        if not isinstance(event, Noted):
            self._tracker.observe(event)
            self._display.observe(event, self._names.__getitem__)
        elif event.topic not in self._topics:
            self._topics.add(event.topic)
            self.log(event.message)

    def log(self, message: str) -> None:
        self._display.log(message)
