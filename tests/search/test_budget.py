"""Budgets in runs' worth of training and in GPU-hours."""

import json
import math
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.search.rules import Rules
from clsweep.search.scheduler import Scheduler
from tests.search.kit import BASE, simulate
from tests.search.test_scheduler import RUNGS, numbering, play

WHOLE_TRIAL = 3


def spent(scheduler):
    return sum(scheduler.rules.training(len(trial.scores)) for trial in scheduler.trials)


def noise(draw):
    return lambda _: [draw.random()]


@settings(max_examples=30)
@given(
    st.floats(2 * WHOLE_TRIAL, 40), st.integers(1, 20), st.integers(1, 4), st.booleans(), st.booleans(), st.integers()
)
def test_no_timing_overdraws_a_budget_and_it_ends_with_a_contest(runs, slots, halving, barrier, improves, seed):
    rules, draw = Rules(RUNGS, [0], [1], 10**5, halving, barrier=barrier, max_runs=runs), random.Random(seed)
    scheduler, record = play(rules, slots, (lambda number: [number]) if improves else noise(draw), draw)
    assert runs - 2 * WHOLE_TRIAL < spent(scheduler) <= runs + 1e-6
    assert {trial.state for trial in scheduler.trials} <= {"complete", "pruned"}
    assert scheduler.trials[0].state == scheduler.trials[scheduler.finalists[0]].state == "complete"
    assert any(trial.state == "complete" for trial in scheduler.trials[1:])
    again = Scheduler(rules)
    again.decide(json.loads(json.dumps(record)))
    assert again.ask(slots, slots, numbering(again)) == []


def test_a_larger_budget_extends_the_search():
    draw = random.Random(0)
    first, record = play(Rules(RUNGS, [0], [1], 10**5, max_runs=12), 2, noise(draw), draw)
    longer = Scheduler(rules := Rules(RUNGS, [0], [1], 10**5, max_runs=30))
    record = longer.decide(record) + longer.ask(2, 2, numbering(longer))
    longer, _ = play(rules, 2, noise(draw), draw, record=record)
    assert spent(first) <= 12 < 24 < spent(longer) <= 30


@settings(max_examples=20)
@given(st.sampled_from([120, 300, 900]), st.sampled_from([0.5, 1, 2]), st.integers(1, 30), st.integers())
def test_a_cheap_and_a_dear_method_use_the_same_gpu_hours(seconds_a_run, gpus, slots, seed):
    rules, draw = Rules(RUNGS, [0], [1], 10**5, max_gpu_hours=3 * gpus), random.Random(seed)
    scheduler = Scheduler(rules)
    while scheduler.finalists is None:
        scheduler.ask(max(0, slots - len(scheduler.running)), slots, numbering(scheduler))
        if scheduler.running:
            rung = scheduler.rung[number := draw.choice(scheduler.running)]
            scores = [[draw.random(), 0]] * rules.streams(rung)
            scheduler.tell(number, scores, seconds_a_run * rules.training(rung + 1), gpus)
    hours = spent(scheduler) * seconds_a_run / 3600
    assert math.isclose(scheduler.budget.gpu_hours, hours * gpus)
    assert 3 - 2 * WHOLE_TRIAL * seconds_a_run / 3600 < hours <= 3 + 1e-6


def test_a_budget_in_hours_ends_a_search_whose_trials_all_fail():
    scheduler, _ = play(Rules(RUNGS, [0], [1], 10**5, max_gpu_hours=1), 4, lambda _: None, random.Random(0))
    assert (scheduler.finalists, len(scheduler.trials) < 40) == ([], True)


def test_a_files_hours_are_counted_by_its_share_of_a_gpu(planned):
    def trials(share):
        plan = planned(BASE | {"resources.gpus_per_worker": share}, trials=None, first_rung=1, max_gpu_hours=5.1 / 3600)
        state, _ = simulate(plan, lambda run: dict.fromkeys(["a_auc", "a_last"], run.train.lr))  # a run takes a second
        return len(state.trials)

    assert (trials(1), trials(0.5)) == (5, 10)
