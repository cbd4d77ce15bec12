"""The sweep's promises, whatever its jobs do and in whatever order they do it."""

from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.engine.events import Ended, Paused, Progressed
from clsweep.planning.requests import Request
from clsweep.planning.states import RunStates
from clsweep.store.results import Results
from clsweep.sweep.queue import RequestQueue
from clsweep.sweep.retries import FRUITLESS_ATTEMPTS
from clsweep.sweep.sweep import Sweep

FATES = ["ends", "ends unheard", "errs", "errs and says so twice", "diverges", "crashes", "gets on and crashes"]


class FakeRun(NamedTuple):
    key: str
    cohort_key: int
    learner = train = None
    cheap_keys = frozenset()

    def to_record(self):
        return {"id": self.key}


class FakeResults(Results):
    """Over an empty store."""

    def __init__(self, store):
        super().__init__(store)
        self.paused_at, self.done, self.failed = {}, set(), {}

    def is_done(self, run_id):
        return run_id in self.done

    def failure(self, run_id):
        return self.failed.get(run_id)

    def fail(self, run, reason, permanent):
        self.failed[run["id"]] = {"permanent": permanent}

    def clear_failures(self, run_ids):
        for run_id in run_ids:
            del self.failed[run_id]

    def progress(self, run_id, share):
        return True if self.paused_at.get(run_id, 0) >= share or self.is_done(run_id) else None


class Bench:
    """A sweep's source, its jobs, and another command that holds some of its runs."""

    unasked = 0

    def __init__(self, store, slots, held=()):
        self.results, self.due, self.asked, self.told = FakeResults(store), [], [], []
        self.jobs, self.held, self.errors = [], set(held), Counter()
        claims = SimpleNamespace(take=self.held.intersection, release=list, of_others=lambda: self.held)
        silent = SimpleNamespace(begin=lambda *_: None, observe=id, log=id)
        machines, queue = SimpleNamespace(slots=slots, job=self.job), RequestQueue(lambda run: 1, None)
        states = RunStates(self.results)
        self.sweep = Sweep(self, queue, machines, self.results, states, claims, silent, retries_errors=bool)

    @property
    def is_over(self):
        return len(self.told) == len(self.asked) and not self.due

    def ask(self, free, slots):
        due, self.due = self.due, []
        self.asked += due
        return due

    def tell(self, settled):
        for request in settled:
            key = request.run.key
            assert self.results.progress(key, request.until) or self.results.failure(key)
        self.told += settled

    def job(self, requests):
        [until] = {request.until for request in requests}
        runs = [request.run for request in requests]
        return SimpleNamespace(requests=requests, runs=runs, until=until, features=None, left=list(runs))

    def look(self):
        self.sweep._next_look = 0
        if has_work := self.sweep.has_work():
            self.jobs += self.sweep.next_jobs()
        training = [run.key for job in self.jobs for run in job.runs]
        assert len(training) == len(set(training) - self.held) and len(self.jobs) <= self.sweep.machines.slots
        return has_work

    def reach(self, run, until):
        if until < 1:
            self.results.paused_at[run.key] = until
            return Paused(run.key)
        self.results.done.add(run.key)
        return Ended(run.key)

    def step(self, job, fate):
        """One of the job's runs meets this fate. The job ends after its last, or with a crash."""
        if not job.left or "crashes" in fate or fate == "does not start":
            if fate == "gets on and crashes" and job.left:
                self.sweep.on_event(Progressed(tuple(run.key for run in job.left), 0.1))
            self.jobs = [each for each in self.jobs if each is not job]
            has_begun = fate != "does not start" or job.left != job.runs
            self.sweep.on_job_end(job, "a crash" if job.left else None, has_begun)
            return
        run = job.left.pop()
        assert not (self.results.is_done(run.key) or self.results.failure(run.key))
        if fate.startswith("ends"):
            event = self.reach(run, job.until)
        else:
            self.errors[run.key] += 1
            self.results.fail(run.to_record(), "an error", permanent=fate == "diverges")
            event = Ended(run.key, "an error")
        for _ in range({"ends unheard": 0, "errs and says so twice": 2}.get(fate, 1)):
            self.sweep.on_event(event)

    def finish(self, fate):
        self.held.clear()
        for _ in range(500):
            if not (self.look() or self.jobs):
                return
            if self.jobs:
                self.step(self.jobs[0], fate)
        raise AssertionError("The sweep does not end.")


RUNS = [FakeRun(f"run{number}", number % 2) for number in range(4)]
REQUESTS = st.lists(st.builds(Request, st.sampled_from(RUNS), st.sampled_from([0.3, 0.6, 1.0])), min_size=1, max_size=4)
STEPS = st.tuples(st.integers(0, 2), st.sampled_from([*FATES, "does not start"]))


@settings(max_examples=150)
@given(
    slots=st.integers(1, 3),
    held=st.sets(st.sampled_from(RUNS), max_size=1),
    first=REQUESTS,
    script=st.lists(st.one_of(STEPS, STEPS, REQUESTS), min_size=8, max_size=25),
    afterwards=st.sampled_from(FATES),
)
def test_each_request_is_met_once_no_run_is_in_two_jobs_and_the_sweep_ends(
    store, slots, held, first, script, afterwards
):
    bench = Bench(store, slots, [run.key for run in held])
    for step in [first, *script]:
        if isinstance(step, list):
            bench.due += step
        elif bench.jobs:
            bench.step(bench.jobs[step[0] % len(bench.jobs)], step[1])
        bench.look()
    bench.finish(afterwards)
    assert sorted(map(id, bench.told)) == sorted(map(id, bench.asked))
    assert not {"running", "elsewhere", "pending"} & set(bench.sweep.states.values())


def test_an_error_that_is_announced_twice_costs_one_attempt(store):
    """A cohort that goes on in halves announces its outcomes so far again."""
    bench = Bench(store, 1)
    bench.due = [Request(RUNS[0])]
    bench.finish("errs and says so twice")
    assert bench.errors == {RUNS[0].key: FRUITLESS_ATTEMPTS}
