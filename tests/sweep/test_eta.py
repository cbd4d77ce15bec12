"""The ETA of simulated sweeps, against the time that they really had left."""

from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clsweep.estimate.work import Work
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request
from clsweep.sweep.progress import StageProgress
from clsweep.sweep.queue import RequestQueue
from tests.kit import ONLINE, TASK_AWARE

#: A run of cost 1 takes so many seconds, and a job reports in each.
SECONDS = 60


def ratios(cohorts, slots, cohort_size=None, resumed_at=0.0, misjudged=()):
    """Each ETA after the first tenth, over the truth. A cohort is the number of its runs and the cost of each."""
    runs = [
        SimpleNamespace(key=f"{group} {at}", cohort_key=group, cost=cost, cheap_keys=(), twin_key=None)
        for group, (size, cost) in enumerate(cohorts)
        for at in range(size)
    ]
    queue, progress = RequestQueue(lambda run: run.cost, cohort_size), StageProgress()
    queue.add(list(map(Request, runs)))
    progress.expect({run.key: run.cost for run in runs}, 1.0, 0)
    jobs, etas, now = [], [], 0
    while progress.open:
        running = [request for cohort, _ in jobs for request in cohort]
        jobs += [(cohort, resumed_at) for cohort in queue.cut(slots - len(jobs), slots, running)]
        now, before, jobs = now + 1, jobs, []
        for cohort, share in before:
            keys, slower = tuple(each.run.key for each in cohort), 3 if cohort[0].run.cohort_key in misjudged else 1
            share += 1 / (SECONDS * slower * sum(each.run.cost for each in cohort))
            queue.progressed(keys, share)
            progress.advance(keys, share, now)
            jobs += [(cohort, share)] * (share < 1)
            for key in keys if share >= 1 else ():
                progress.end(key, False, False, now)
        etas.append((now, progress.seconds_left(now)))
    return [eta / (now - at) for at, eta in etas if 0.1 * now <= at <= 0.8 * now and at > 5]


@given(
    st.lists(st.tuples(st.integers(1, 6), st.sampled_from([1, 2, 8])), min_size=1, max_size=6),
    st.integers(1, 8),
    st.sampled_from([None, 1]),
)
@example([(1, 1)] * 5, 4, None)  # one job is left over
@example([(1, 1)] * 17, 8, None)
@example([(1, 8), (1, 1), (1, 1)], 3, None)  # one outlasts the others
def test_the_eta_is_within_a_third_whatever_the_jobs_and_slots(cohorts, slots, cohort_size):
    assert all(2 / 3 <= ratio <= 4 / 3 for ratio in ratios(cohorts, slots, cohort_size))


def test_a_running_job_is_judged_by_its_own_pace():
    assert all(2 / 3 <= ratio <= 4 / 3 for ratio in ratios([(1, 2)] * 4, 4, misjudged=[0]))


def test_work_of_an_earlier_command_sets_no_pace():
    assert all(0.9 <= ratio <= 1.1 for ratio in ratios([(2, 2)] * 2, 2, resumed_at=0.6))


@pytest.mark.parametrize("waiting", [0, 20])
def test_a_slow_beginning_is_forgotten(waiting):
    progress = StageProgress()
    progress.expect(dict.fromkeys(map(str, range(1 + waiting)), 1.0), 1.0, 0)
    for now, share in [(0, 0), (10, 0.001), *((10 + percent, percent / 100) for percent in range(1, 11))]:
        progress.advance(("0",), share, now)
    assert progress.seconds_left(20) == pytest.approx(90 + 100 * waiting, rel=0.05)


def test_a_run_that_fails_sets_no_pace():
    progress = StageProgress()
    progress.expect({"a": 1.0, "b": 1.0}, 1.0, 0)
    for now in (0, 10):
        progress.advance(("a",), now / 100, now)
    progress.end("a", False, True, 10)
    assert progress.seconds_left(10) == pytest.approx(100)


def work_and_run(world, tmp_path, *settings):
    plan = Plan(load_experiment(world.experiment(tmp_path / "e.yaml", *settings, seeds=[1])), world.store())
    return Work(plan), plan.table_runs[0]


@pytest.mark.parametrize(
    "scenario", [ONLINE, TASK_AWARE | {"scenario.rho": 1, "learner.name": "l2p"}], ids=["online", "task by task"]
)
def test_work_grows_with_the_stream_and_faster_as_more_classes_are_tested(world, tmp_path, scenario):
    work, run = work_and_run(world, tmp_path, scenario)
    shares = [work.share_done(run, step / 20) for step in range(21)]
    assert (shares[0], shares[-1], shares) == (0, 1, sorted(set(shares)))
    assert shares[10] < 0.5


def test_a_learner_that_trains_only_its_first_task_has_done_most_of_its_work_by_then(world, tmp_path):
    work, run = work_and_run(
        world,
        tmp_path,
        TASK_AWARE,
        {
            "scenario.rho": 1,
            "learner.name": "ranpac",
            "learner.adapt": True,
            "learner.projection_size": 50,
            "train.epochs": 20,
        },
    )
    assert work.share_done(run, 1 / run.tasks) > 0.7
