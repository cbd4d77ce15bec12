"""Everyone who follows a sweep without steering it: the display, and the tracker that feeds MLflow."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

from clsweep.engine.events import Event, FeaturesStored, Noted, Progressed
from clsweep.estimate.work import Work
from clsweep.planning.requests import Request
from clsweep.sweep.display import Display
from clsweep.tracking.tracker import Tracker


class Watcher:
    def __init__(self, display: Display, tracker: Tracker, work: Work, largest_cohort: int) -> None:
        self._display, self._tracker, self._work, self._largest_cohort = display, tracker, work, largest_cohort
        #: By run, the first request for it.
        self._requests: dict[str, Request] = {}
        self._topics: set[str] = set()

    def begin(self, asked: list[Request], pending: list[Request], unasked: int) -> None:
        self._tracker.expect(asked)
        self._requests |= {each.run.key: each for each in asked if each.run.key not in self._requests}
        for (stage, until), alike in groupby(pending, lambda request: (request.stage, request.until)):
            runs = [each.run for each in alike]
            sizes = Counter(run.cohort_key for run in runs)
            costs = {run.key: self._work.of(run, min(sizes[run.cohort_key], self._largest_cohort)) for run in runs}
            self._display.begin(stage, costs, self._work.share_done(runs[0], until), unasked)

    def observe(self, event: Event) -> None:
        if isinstance(event, FeaturesStored):
            return
        if not isinstance(event, Noted):
            self._tracker.observe(event)
            self._display.observe(self._in_work(event), lambda run_id: self._requests[run_id].labels["name"])
        elif event.topic not in self._topics:
            self._topics.add(event.topic)
            self.log(event.message)

    def _in_work(self, event: Event) -> Event:
        """A job tells its share of the stream, and the display shows its share of the work."""
        if not (isinstance(event, Progressed) and event.run_ids):
            return event
        return replace(event, fraction=self._work.share_done(self._requests[event.run_ids[0]].run, event.fraction))

    def log(self, message: str) -> None:
        self._display.log(message)
