"""The loop of a sweep: ask the source for runs, cut them into jobs, start those, and tell the source how they ended.

It remembers nothing that the store does not, beyond this command. Nothing that it calls calls back.
"""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from clsweep.engine.events import Ended, Event, FeaturesStored, Noted, Paused, Progressed
from clsweep.planning.backlog import Backlog, Lot
from clsweep.planning.requests import Request
from clsweep.planning.sources import Source
from clsweep.sweep.backend import JobEnded
from clsweep.sweep.claims import Claims
from clsweep.sweep.crashes import Crashes
from clsweep.sweep.feature_jobs import FeatureJobs
from clsweep.sweep.ledger import Ledger
from clsweep.sweep.machines import Machines
from clsweep.sweep.stop import Stop
from clsweep.sweep.watcher import Watcher

_SECONDS_BETWEEN_LOOKS = 2


@dataclass
class Dispatcher:
    source: Source
    backlog: Backlog
    machines: Machines
    ledger: Ledger
    claims: Claims
    watcher: Watcher
    stop: Stop = field(default_factory=Stop)
    features: FeatureJobs = field(default_factory=lambda: FeatureJobs(None, lambda *_: None))
    #: By run id, whether an error is worth another attempt at once. A search would otherwise decide without that run.
    retries_errors: Callable[[str], bool] = lambda _: False
    _crashes: Crashes = field(init=False)
    #: Runs that have met an error, and start again once their job has ended.
    _erred: set[str] = field(default_factory=set)
    _running: int = 0
    #: Orders for runs that another order, or another command, is training.
    _behind: list[Request] = field(default_factory=list)
    _elsewhere: list[Request] = field(default_factory=list)
    _next_look: float = 0.0

    def __post_init__(self) -> None:
        self._crashes = Crashes(known=self.ledger.failed_before)

    def run(self) -> None:
        while self._has_work() and not self.stop.is_due():
            backend, slots = self.machines.backend, self.machines.slots
            wanted = self._running + len(self.features) + self.backlog.most_cohorts + self.source.unasked
            free = backend.free_slots(self.machines.capacity, max(1, min(slots, wanted)))
            self._ask(free, slots)
            for share in self.features.cut(free):
                backend.start(replace(self.machines.job(Lot([])), features=share))
            free = 0 if self.features else free
            for lot in self._claimed(self.backlog.cut(free, slots, is_all=not self.source.unasked)):
                backend.start(self.machines.job(lot))
                self._running += 1
            self._tell(backend.wait(self._observe))

    def _has_work(self) -> bool:
        self._look_elsewhere()
        self._ask(0, 0)
        may_try_others = self.source.unasked and not self._crashes.leave_no_doubt
        if self._crashes.suspects and not (self._running or self.backlog or self._elsewhere or may_try_others):
            if self._crashes.point_at_the_machines:  # a search must not judge configurations by that
                return False
            self._settle(self._crashes.convict())
            self._ask(0, 0)
        return not self.source.is_over

    def _ask(self, free: int, slots: int) -> None:
        free = 0 if self._crashes.leave_no_doubt else free
        while asked := self.source.ask(max(0, free - len(self.backlog)), slots):
            unmet = self.ledger.unmet(asked)
            self.watcher.begin(asked, unmet, self.source.unasked)
            again: list[Request] = []
            first: dict[str, Request] = {}
            for request in unmet:
                again += [request] if first.setdefault(request.run.key, request) is not request else []
            self._behind += again
            self._admit(asked, list(first.values()))

    def _admit(self, orders: list[Request], unmet: list[Request]) -> None:
        waiting = {order.run.key for order in unmet}
        self._behind += [order for order in unmet if order.run.key in self.backlog]
        self.backlog.add([order for order in unmet if order.run.key not in self.backlog])
        self.features.expect((order.run for order in unmet), lambda: self.machines.slots)
        self.source.tell([order for order in orders if order.run.key not in waiting])

    def _claimed(self, lots: list[Lot]) -> list[Lot]:
        refused = self.claims.take(run.key for lot in lots for run in lot.runs)
        if taken := [order for lot in lots for order in lot.orders if order.run.key in refused]:
            self.backlog.ended(taken)
            self._elsewhere += taken
            self._observe(Noted("claims", "Another command is training some of these runs. The two share the rest."))
        kept = (Lot([run for run in lot.runs if run.key not in refused], lot.until) for lot in lots)
        return [lot for lot in kept if lot.runs]

    def _look_elsewhere(self) -> None:
        if self._elsewhere and time.monotonic() > self._next_look:
            # Two commands that both stepped back must not try again in step.
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS * random.SystemRandom().uniform(0.5, 1.5)
            held, orders = self.claims.of_others(), self._elsewhere
            left = self.ledger.left_by(orders)
            self._elsewhere = [order for order in left if order.run.key in held]
            for order in (order for order in orders if order not in left):
                self.watcher.observe(Ended(order.run.key) if order.until == 1 else Paused(order.run.key))
            for order in (order for order in orders if order not in self._elsewhere):
                self._admit([order], [order] if order in left else [])

    def _observe(self, event: Event) -> None:
        if isinstance(event, FeaturesStored):
            self.features.progressed(event.images)
        if isinstance(event, Progressed):
            self.backlog.progressed(event.run_ids, event.fraction)
        if isinstance(event, Ended) and event.failure and self._is_tried_again(event.run_id):
            self._erred.add(event.run_id)
            event = Noted(event.failure, f"A run of a search is tried again after an error: {event.failure}")
        self.ledger.observe(event)
        self.watcher.observe(event)

    def _is_tried_again(self, run_id: str) -> bool:
        is_open = run_id in self.backlog and self.retries_errors(run_id) and not self.ledger.has_diverged(run_id)
        return is_open and self._crashes.attempts_left(run_id, self.backlog.reached(run_id)) > 0

    def _tell(self, ended: list[JobEnded]) -> None:
        settled = []
        for job, cause in ended:
            if job.features is not None:
                self.features.ended(job.features, has_failed=cause is not None)
                continue
            erred = [order for order in job.lot.orders if order.run.key in self._erred]
            orders = [order for order in job.lot.orders if order.run.key not in self._erred]
            left = self.ledger.left_by(orders)
            self._running -= 1
            self.backlog.ended(job.lot.orders)
            self._try_again(erred)
            self.claims.release(run.key for run in job.lot.runs)
            met = [order for order in orders if order not in left]
            self.backlog.progressed((order.run.key for order in met), job.lot.until)
            settled += met if left else [*met, *self._crashes.convict()]
            self._recover(left, cause or "its process died")
        self._settle(settled)

    def _try_again(self, erred: list[Request]) -> None:
        self.ledger.results.clear_failures(keys := [order.run.key for order in erred])
        self._erred.difference_update(keys)
        self.backlog.add(erred)

    def _recover(self, left: list[Request], cause: str) -> None:
        verdicts = [self._crashes.judge(order, self.backlog.reached(order.run.key)) for order in left]
        for order, verdict in zip(left, verdicts, strict=True):
            if verdict == "given up":
                self.ledger.results.fail(order.run.to_record(), cause, permanent=False)
                self._observe(Ended(order.run.key, cause))
            else:
                self.backlog.add([order], alone=verdict == "alone")
        if set(verdicts) - {"given up"}:
            self.watcher.say(f"A job stopped ({cause}), and goes on from its checkpoints.")

    def _settle(self, settled: list[Request]) -> None:
        if settled:
            self.source.tell(settled)
            behind, self._behind = self._behind, []
            for order in behind:
                self._admit([order], self.ledger.unmet([order]))
