"""How much of a stage's work is done, and how long the rest will take at the pace seen so far."""

import heapq
from dataclasses import dataclass, field
from datetime import timedelta

#: An ETA needs so many seconds of training, or fewer once this share of the work is done.
_SECONDS_BEFORE_AN_ETA, _FEWEST_SECONDS_BEFORE_AN_ETA, _SHARE_BEFORE_AN_ETA = 5, 1, 0.1
#: Reports come in bunches. The work between two of one bunch took a time that nobody saw.
_SECONDS_A_BUNCH = 0.1
#: Until a job has done about this share of its work, the pace of all jobs says more about it than its own.
_SHARE_FOR_OWN_PACE = 0.05
#: With more runs than this waiting for each slot, the slots end together for all that matters.
_RUNS_A_SLOT_TO_SCHEDULE = 8
#: Working an ETA out takes a look at every job.
_SECONDS_BETWEEN_ETAS = 0.5
#: Each time that the work has grown by this factor, the oldest part of it is forgotten.
_GROWTH_TO_FORGET = 4


class _Pace:
    """Seconds and work, less their beginning. That is slow, while caches fill and other slots have yet to start."""

    def __init__(self) -> None:
        self.seconds = self.work = 0.0
        self._oldest = (0.0, 0.0)

    def add(self, seconds: float, work: float) -> None:
        self.seconds, self.work = self.seconds + seconds, self.work + work
        if self.work >= _GROWTH_TO_FORGET * self._oldest[1]:
            self.seconds, self.work = self.seconds - self._oldest[0], self.work - self._oldest[1]
            self._oldest = self.seconds, self.work


@dataclass(eq=False)
class _Job:
    """Runs that report together."""

    open: set[str]
    first_at: float
    last_at: float
    pace: _Pace = field(default_factory=_Pace)


class StageProgress:
    """Work is in any unit. Each call takes the time, so that no clock is read here."""

    def __init__(self) -> None:
        self.open: set[str] = set()
        #: By run: a whole one's work, and the shares of it that it is to do and has done.
        self._costs: dict[str, float] = {}
        self._goals: dict[str, float] = {}
        self._shares: dict[str, float] = {}
        self._paused: set[str] = set()
        self._unasked = 0
        self._job_of: dict[str, _Job] = {}
        self._most_jobs = 1
        self._asked = self._done = 0.0
        #: Of all slots together, and of a job on average.
        self._whole_pace, self._job_pace = _Pace(), _Pace()
        self._first_at: float | None = None
        self._last_at = 0.0
        self._eta, self._eta_at = 0.0, float("-inf")

    def expect(self, costs: dict[str, float], until: float, unasked: int) -> None:
        self._asked += sum(cost * max(0, until - self._goals.get(key, 0)) for key, cost in costs.items())
        self._goals |= {key: max(until, self._goals.get(key, 0)) for key in costs}
        self._costs |= costs
        self._unasked = unasked
        self.open |= costs.keys()
        self._paused.difference_update(costs)

    def advance(self, run_ids: tuple[str, ...], share: float, now: float) -> None:
        if not (keys := self.open.intersection(run_ids)):
            return
        if self._first_at is None:
            self._first_at = self._last_at = now
        job = self._job_of.get(next(iter(keys)))
        if job is None or job.open != keys:
            for key in keys:
                self._leave_job(key)
            self._job_of |= dict.fromkeys(keys, job := _Job(keys, now, now))
        self._credit(job, sum(self._reach(key, share) for key in keys), now)

    def end(self, run_id: str, is_paused: bool, has_failed: bool, now: float) -> None:
        gain = self._reach(run_id, 1.0)
        if (job := self._leave_job(run_id)) and not has_failed:
            self._credit(job, gain, now)
        self.open.remove(run_id)
        self._paused |= {run_id} if is_paused else set()

    @property
    def fraction(self) -> float:
        return self._done / self._total

    def describe(self, now: float) -> str:
        ended = len(self._costs) - len(self.open) - len(self._paused)
        state = f"{self.fraction:.0%}, {ended} of {len(self._costs)} runs done"
        state += f", {len(self._paused)} paused" if self._paused else ""
        return state if (eta := self.seconds_left(now)) is None else f"{state}, ETA {timedelta(seconds=round(eta))}"

    def seconds_left(self, now: float) -> float | None:
        """The pace of all slots together holds while all are busy. Near the end, the last job to finish decides."""
        wait = _FEWEST_SECONDS_BEFORE_AN_ETA if self.fraction >= _SHARE_BEFORE_AN_ETA else _SECONDS_BEFORE_AN_ETA
        if self._first_at is None or self._whole_pace.work <= 0 or now - self._first_at < wait:
            return None
        if now - self._eta_at >= _SECONDS_BETWEEN_ETAS or not self.open:
            left, last = max(0.0, self._total - self._done), self._until_the_last_job_ends()
            is_all_running = len(self._job_of) == len(self.open) and not self._unasked
            together = 0.0 if is_all_running else left * self._whole_pace.seconds / self._whole_pace.work
            self._eta, self._eta_at = max(together, last), now
        return self._eta

    def _until_the_last_job_ends(self) -> float:
        """If each waiting run goes to the first slot that is free."""
        pace, ends = self._job_pace.seconds / self._job_pace.work, []
        for job in set(self._job_of.values()):
            assumed = _SHARE_FOR_OWN_PACE * sum(self._costs[key] for key in job.open)
            own_pace = (job.pace.seconds + assumed * pace) / (job.pace.work + assumed)
            ends.append(own_pace * sum(map(self._left, job.open)))
        self._most_jobs = max(self._most_jobs, len(ends))
        ends = sorted(ends + [0.0] * (self._most_jobs - len(ends)))
        if len(self.open) - len(self._job_of) <= _RUNS_A_SLOT_TO_SCHEDULE * self._most_jobs:
            for work in sorted(map(self._left, self.open - self._job_of.keys()), reverse=True):
                heapq.heapreplace(ends, ends[0] + pace * work)
        return max(ends)

    def _reach(self, run_id: str, share: float) -> float:
        """Gives the work gained, which is below 0 for a run that went back to a checkpoint."""
        reached = min(share, self._goals[run_id])
        gain = self._costs[run_id] * (reached - self._shares.get(run_id, 0))
        self._done += gain
        self._shares[run_id] = reached
        return gain

    def _credit(self, job: _Job, gain: float, now: float) -> None:
        if now - job.first_at >= _SECONDS_A_BUNCH and gain > 0:  # a resumed run's first report is a leap
            job.pace.add(now - job.last_at, gain)
            self._job_pace.add(now - job.last_at, gain)
            self._whole_pace.add(now - self._last_at, gain)
            job.last_at = self._last_at = now

    def _leave_job(self, run_id: str) -> _Job | None:
        if job := self._job_of.pop(run_id, None):
            job.open.remove(run_id)
        return job

    def _left(self, run_id: str) -> float:
        return self._costs[run_id] * (self._goals[run_id] - self._shares.get(run_id, 0))

    @property
    def _total(self) -> float:
        """A run that is still to be proposed counts as an average one."""
        return max(1e-9, self._asked * (1 + self._unasked / max(1, len(self._costs))))
