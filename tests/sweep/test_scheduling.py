from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clsweep.engine.events import Progressed
from clsweep.errors import InputError
from clsweep.experiment.file import Resources
from clsweep.planning.capacity import Nodes, fit
from clsweep.planning.requests import Request
from clsweep.planning.states import RunStates
from clsweep.store.commands import SECONDS_TO_LAPSE
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.sweep.claims import Claims
from clsweep.sweep.queue import RequestQueue
from clsweep.sweep.sources import Fixed
from clsweep.sweep.sweep import Sweep
from tests.kit import ONLINE

GB = 1e9
AWS = [Nodes(0, 0), Nodes(8, 1, count=4)]


def fake_runs(sizes):
    return [
        SimpleNamespace(key=(group, i), cohort_key=group, cheap_keys=())
        for group, size in enumerate(sizes)
        for i in range(size)
    ]


def play(sizes, slots, cohort_size=None, joining=0):
    """Runs of cost 1 on a clock. Some slots join once the first job has ended. Gives the cohorts, and the end."""
    queue, running, cohorts, now = RequestQueue(lambda run: 1, cohort_size), [], [], 0
    queue.add(list(map(Request, fake_runs(sizes))))
    while queue or running:
        for began, cohort in running:
            queue.progressed([each.run.key for each in cohort], (now - began) / len(cohort))
        started = queue.cut(slots - len(running), slots, [each for _, cohort in running for each in cohort])
        running, cohorts = running + [(now, cohort) for cohort in started], cohorts + started
        began, cohort = running.pop(min(range(len(running)), key=lambda at: running[at][0] + len(running[at][1])))
        now = began + len(cohort)
        slots, joining = slots + joining, 0
    return [[each.run for each in cohort] for cohort in cohorts], now


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(1, 9), st.none() | st.integers(1, 9))
def test_each_run_starts_once_in_a_cohort_of_its_own_kind(sizes, slots, cohort_size):
    cohorts, _ = play(sizes, slots, cohort_size)
    assert sorted(run.key for cohort in cohorts for run in cohort) == [run.key for run in fake_runs(sizes)]
    assert all(len({run.cohort_key for run in each}) == 1 and len(each) <= (cohort_size or 32) for each in cohorts)


@given(st.lists(st.integers(1, 32), min_size=1, max_size=20), st.integers(1, 9))
def test_slots_end_nearly_together(sizes, slots):
    assert play(sizes, slots)[1] <= 1.25 * sum(sizes) / slots + 1


@pytest.mark.parametrize(
    ("sizes", "slots", "expected"),
    [([8, 8, 8], 2, [8, 8, 4, 4]), ([8], 4, [2, 2, 2, 2]), ([8] * 4, 2, [8] * 4), ([2, 8, 6], 2, [8, 6, 2])],
)
def test_a_cohort_is_cut_only_to_keep_a_slot_busy(sizes, slots, expected):
    assert list(map(len, play(sizes, slots)[0])) == expected


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(1, 9))
def test_the_queue_counts_the_cohorts_that_it_will_give(sizes, cohort_size):
    queue, requests = RequestQueue(lambda run: 1, cohort_size), list(map(Request, fake_runs(sizes)))
    queue.add(requests[::2])
    queue.cut(1, 1, None)
    queue.add(requests[1::2])
    assert len(queue) == len(queue.cut(1000, 1, None))
    assert len(queue) == 0


def test_a_job_costs_a_long_queue_no_more_than_a_short_one(monkeypatch):
    def looks_for_a_job(cohorts):
        (queue := RequestQueue(lambda run: 1, None)).add(list(map(Request, fake_runs([2] * cohorts))))
        looks = []
        monkeypatch.setattr(queue, "_cost_left", lambda request: looks.append(request) or 1)
        queue.cut(1, 1, [])
        return len(looks)

    assert looks_for_a_job(1000) == looks_for_a_job(10)


def test_slots_that_join_late_take_what_has_not_started():
    assert play([8] * 5, slots=1, joining=7)[1] == 8 + 4


@pytest.mark.parametrize(
    ("resources", "nodes", "runs", "expected"),
    [
        ({}, [Nodes(2, 0, 24 * GB)], 16, (2, 1, 0)),
        ({}, [Nodes(16, 0, 64 * GB)], 2, (2, 8, 0)),
        ({}, [Nodes(16, 0, 8 * GB)], 100, (2, 8, 0)),  # memory holds two jobs, which then share the cores
        ({}, AWS, 100, (4, 4, 1)),
        ({"gpus_per_worker": 0.25}, AWS, 100, (16, 2, 0.25)),
        ({"workers": 2}, AWS, 100, (2, 4, 1)),
        ({"gpus_per_worker": 0}, AWS, 100, (32, 1, 0)),
    ],
)
def test_capacity(resources, nodes, runs, expected):
    capacity = fit(Resources(**resources), nodes, runs, update_bytes=GB)
    assert (capacity.jobs, capacity.cpus, capacity.gpus) == expected


@pytest.mark.parametrize(
    ("resources", "nodes"),
    [
        ({"workers": 5}, AWS),
        ({"cpus_per_worker": 9}, AWS),
        ({"gpus_per_worker": 1}, [Nodes(8, 0)]),
        ({}, [Nodes(0, 0)]),
    ],
)
def test_a_request_that_can_never_be_met_is_refused(resources, nodes):
    with pytest.raises(InputError, match="can never give"):
        fit(Resources(**resources), nodes, 10, GB)


class InTurn:
    """Each list of runs is asked for once the one before has ended, as a search would."""

    unasked = 0

    def __init__(self, lists):
        self.sources = [Fixed(list(map(Request, runs))) for runs in lists]

    @property
    def is_over(self):
        return all(source.is_over for source in self.sources)

    def ask(self, free, slots):
        return next((source.ask(free, slots) for source in self.sources if not source.is_over), [])

    def tell(self, settled):
        for source in self.sources:
            source.tell(settled)


def sweep_of(store, claims, lists, slots=1, cohort_size=None):
    def job(requests):
        return SimpleNamespace(requests=requests, runs=[each.run for each in requests], until=1, features=None)

    silent, results = SimpleNamespace(begin=lambda *_: None, observe=id, log=id), Results(store)
    queue, machines = RequestQueue(lambda run: 1, cohort_size), SimpleNamespace(slots=slots, job=job)
    return Sweep(InTurn(lists), queue, machines, results, RunStates(results), claims, silent)


def dispatched(store, perform, *lists):
    """On one slot. `perform(run)` is the share that a job with that run reaches, or None if it does not begin."""
    started = []
    with closing(Claims(store)) as claims:
        sweep = sweep_of(store, claims, lists)
        while sweep.has_work():
            [job] = sweep.next_jobs()
            started.append(job.runs)
            shares = list(map(perform, job.runs))
            reached = min(share or 0 for share in shares)
            sweep.on_event(Progressed(tuple(run.id for run in job.runs), reached))
            for run in job.runs if reached == 1 else ():
                store.write(f"results/{run.id}.json", {**run.to_record(), "metrics": {}, "artifacts": ""})
            sweep.on_job_end(job, None if reached == 1 else "the node was lost", has_begun=None not in shares)
    return started


@pytest.mark.parametrize(("cohort_size", "jobs"), [(None, 6), (4, 2), (8, 1)])
def test_no_more_machines_are_asked_for_than_the_cohorts_can_fill(world, store, cohort_size, jobs):
    runs = [world.run(ONLINE, {"train.lr": rate / 10}) for rate in range(1, 7)]
    with closing(Claims(store)) as claims:
        sweep = sweep_of(store, claims, [runs], 32, cohort_size)
        assert len(sweep.next_jobs()) == jobs
        assert sweep.next_jobs() == []
        assert set(sweep.states.values()) == {"running"}


def test_a_job_whose_workers_do_not_start_costs_its_runs_no_attempt(world, store):
    run, shares = world.run(ONLINE), iter([None] * 5 + [1])
    assert dispatched(store, lambda _: next(shares), [run]) == [[run]] * 6
    assert Results(store).is_done(run.id)


@pytest.mark.parametrize(("progress", "attempts"), [([], 3), ([0.1, 0.2, 0.3, 0.4], 7), ([0.5] * 9, 4)])
def test_a_crashing_job_is_retried_for_as_long_as_it_gets_further(world, store, progress, attempts):
    run, reached = world.run(ONLINE), iter(progress)
    assert dispatched(store, lambda _: next(reached, 0), [run]) == [[run]] * attempts
    assert Results(store).failure(run.id)["reason"] == "the node was lost"


def test_a_run_that_kills_its_process_fails_alone_and_the_sweep_goes_on(world, store):
    *cohort, later = (world.run(ONLINE, {"train.lr": rate}) for rate in (0.1, 0.2, 0.3, 0.4))
    dispatched(store, lambda run: int(run is not cohort[1]), cohort, [later])
    assert [Results(store).outcomes().status(run.id) for run in (*cohort, later)] == ["done", "failed", "done", "done"]


def test_when_every_job_dies_the_machines_are_blamed_and_nothing_further_is_asked_for(world, store):
    *cohort, later = (world.run(ONLINE, {"train.lr": rate}) for rate in (0.1, 0.2, 0.3, 0.4))
    assert [later] not in dispatched(store, lambda _: 0, cohort, [later])


def test_the_next_command_retries_errors_but_not_divergence(world, store):
    erred, diverged = world.run(ONLINE), world.run(ONLINE, seed=2)
    Results(store).fail(erred.to_record(), "an error", permanent=False)
    Results(store).fail(diverged.to_record(), "diverged", permanent=True)
    assert dispatched(store, lambda _: 1, [erred, diverged]) == [[erred]]


def test_the_results_are_listed_once_however_many_jobs_end(world, store, monkeypatch):
    listed, versions = [], Store.versions
    monkeypatch.setattr(Store, "versions", lambda self, folder: listed.append(folder) or versions(self, folder))
    assert len(dispatched(store, lambda _: 1, *([world.run(ONLINE, seed=seed)] for seed in range(5)))) == 5
    assert listed == ["results"]


def test_a_claim_holds_while_its_command_lives_and_lapses_when_it_does_not(store):
    with closing(Claims(store)) as first, closing(Claims(store)) as second:
        assert first.take({"a", "b"}) == set()
        assert second.take({"b", "c"}) == {"b"}
        assert first.take({"c"}) == {"c"}
        record = store.read(f"drivers/{store.names('drivers')[0]}")
        others = {
            "far": {"host": "another"},
            "silent": {"host": "another", "renewed": record["renewed"] - SECONDS_TO_LAPSE - 1},
            "dead": {"born": record["born"] - 100},
        }
        for name, changes in others.items():
            store.write(f"drivers/{name}.json", record | changes | {"claims": [name]})
        assert first.take(others) == {"far"}
    assert store.names("drivers") == ["far.json"]
