from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clsweep.engine.events import Progressed
from clsweep.errors import InputError
from clsweep.experiment.file import Resources
from clsweep.planning.backlog import Backlog
from clsweep.planning.capacity import Nodes, fit
from clsweep.planning.requests import Request
from clsweep.planning.sources import InWaves
from clsweep.store.files import Store
from clsweep.store.results import Results
from clsweep.sweep.backend import JobEnded
from clsweep.sweep.claims import SECONDS_TO_LAPSE, Claims
from clsweep.sweep.dispatcher import Dispatcher
from clsweep.sweep.ledger import Ledger
from tests.kit import ONLINE

GB = 1e9
AWS = [Nodes(0, 0), Nodes(8, 1, count=4)]


def fake_runs(sizes):
    return [SimpleNamespace(key=(group, i), cohort_key=group) for group, size in enumerate(sizes) for i in range(size)]


def play(sizes, slots, cohort_size=None, joining=0):
    """Runs of cost 1 on a clock. Some slots join once the first job has ended. Gives the cohorts, and the end."""
    backlog, running, lots, now = Backlog(lambda run: 1, cohort_size), [], [], 0
    backlog.add(Request(run) for run in fake_runs(sizes))
    while backlog or running:
        for began, lot in running:
            backlog.progressed([run.key for run in lot.runs], (now - began) / len(lot.runs))
        started = backlog.cut(slots - len(running), slots, is_all=True)
        running, lots = running + [(now, lot) for lot in started], lots + started
        began, lot = running.pop(min(range(len(running)), key=lambda at: running[at][0] + len(running[at][1].runs)))
        backlog.ended(lot.orders)
        now = began + len(lot.runs)
        slots, joining = slots + joining, 0
    return [lot.runs for lot in lots], now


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


class Scripted:
    """One slot, on which `perform(run)` says what becomes of a job with that run: a share reached, or 1 for done."""

    def __init__(self, store, perform):
        self.store, self.perform, self.started, self.listings = store, perform, [], 0
        self.backend, self.slots, self.capacity = self, 1, None

    def job(self, lot):
        return SimpleNamespace(lot=lot, features=None)

    def free_slots(self, capacity, wanted):
        return 1

    def start(self, job):
        self.started.append(job)

    def wait(self, observe):
        job = self.started[-1]
        reached = min(map(self.perform, job.lot.runs))
        observe(Progressed(tuple(run.id for run in job.lot.runs), reached))
        for run in job.lot.runs if reached == 1 else ():
            self.store.write(f"results/{run.id}.json", {**run.to_record(), "metrics": {}, "artifacts": ""})
        return [JobEnded(job, None if reached == 1 else "the node was lost")]


def dispatched(store, perform, *waves):
    machines, silent = Scripted(store, perform), SimpleNamespace(begin=lambda *_: None, observe=id, say=id)
    source = InWaves(iter(list(map(Request, runs)) for runs in waves))
    with closing(Claims(store)) as claims:
        Dispatcher(source, Backlog(lambda run: 1, None), machines, Ledger(Results(store)), claims, silent).run()
    return [job.lot.runs for job in machines.started]


@pytest.mark.parametrize(("cohort_size", "slots"), [(None, 6), (4, 2), (8, 1)])
def test_no_more_slots_are_asked_for_than_the_cohorts_can_fill(world, store, cohort_size, slots):
    machines, silent = Scripted(store, lambda _: 1), SimpleNamespace(begin=lambda *_: None, observe=id, say=id)
    machines.slots, asked = 32, []
    machines.free_slots = lambda _, wanted: asked.append(wanted) or 1
    source = InWaves(iter([[Request(world.run(ONLINE, {"train.lr": rate / 10})) for rate in range(1, 7)]]))
    backlog, ledger = Backlog(lambda run: 1, cohort_size), Ledger(Results(store))
    with closing(Claims(store)) as claims:
        Dispatcher(source, backlog, machines, ledger, claims, silent).run()
    assert max(asked) == slots


@pytest.mark.parametrize(("progress", "attempts"), [([], 3), ([0.1, 0.2, 0.3, 0.4], 7), ([0.5] * 9, 4)])
def test_a_crashing_job_is_retried_for_as_long_as_it_gets_further(world, store, progress, attempts):
    run, reached = world.run(ONLINE), iter(progress)
    assert dispatched(store, lambda _: next(reached, 0), [run]) == [[run]] * attempts
    assert Results(store).failure(run.id)["reason"] == "the node was lost"


def test_a_run_that_kills_its_process_fails_alone_and_the_sweep_goes_on(world, store):
    *cohort, later = (world.run(ONLINE, {"train.lr": rate}) for rate in (0.1, 0.2, 0.3, 0.4))
    dispatched(store, lambda run: int(run is not cohort[1]), cohort, [later])
    assert [Results(store).outcomes().status(run.id) for run in (*cohort, later)] == ["done", "failed", "done", "done"]


def test_when_every_job_dies_the_machines_are_blamed_and_no_further_wave_is_asked_for(world, store):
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
