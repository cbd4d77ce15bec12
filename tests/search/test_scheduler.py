"""The pure scheduler, under any timing."""

import json
import math
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clsweep.search.ranking import best_first
from clsweep.search.rules import Rules, Rung, pauses, rules_of
from clsweep.search.scheduler import Scheduler
from clsweep.search.trials import Trial

RUNGS = [Rung(0.2, 1), Rung(0.6, 1), Rung(1.0, 1), Rung(1.0, 3)]


def numbering(scheduler):
    """Proposes trials that know only their number, and the ranking that they were proposed from."""

    def propose(ranked, _running, count):
        first = len(scheduler.trials)
        return [Trial(number, {"after": [each.number for each in ranked]}) for number in range(first, first + count)]

    return propose


def play(rules, slots, quality, timing, restarts=False, record=()):
    """Trials end in a random order. `quality` gives a trial's objectives, or None to fail it."""
    scheduler = Scheduler(rules)
    record = scheduler.decide(record)
    while scheduler.finalists is None:
        free = max(0, slots - len(scheduler.running))
        record += (decided := scheduler.ask(free, slots, numbering(scheduler)))
        if free and scheduler.trials_left and not rules.barrier:
            assert {"propose", "promote"} & {each["do"] for each in decided}, "a slot was left idle"
        if scheduler.running:
            number = timing.choice(scheduler.running)
            values, streams = quality(number), rules.streams(scheduler.rung[number])
            record += scheduler.tell(number, [[*values, 0]] * streams) if values else scheduler.fail(number, "diverged")
        if restarts:
            before, scheduler = scheduler, Scheduler(rules)
            scheduler.decide(json.loads(json.dumps(record)))
            assert (scheduler.trials, scheduler.running) == (before.trials, before.running)
    return scheduler, record


@given(
    st.integers(1, 40),
    st.integers(1, 20),
    st.integers(2, 4),
    st.integers(1, 8),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_whatever_the_timing_the_best_wins_the_defaults_finish_and_the_record_is_the_state(
    trials, slots, halving, batch, barrier, draw
):
    qualities = draw.sample(range(trials), trials)
    rules = Rules(
        [Rung(share, 2 * streams) for share, streams in RUNGS], [0, 0], [1], trials, halving, batch, barrier=barrier
    )
    scheduler, record = play(rules, slots, lambda number: [qualities[number]], draw, restarts=True)
    assert len(scheduler.trials) == trials
    assert scheduler.finalists == [qualities.index(trials - 1)]
    assert scheduler.trials[0].state == scheduler.trials[scheduler.finalists[0]].state == "complete"
    assert {trial.state for trial in scheduler.trials} <= {"complete", "pruned"}
    promotions = Counter(each["trial"] for each in record if each["do"] == "promote")
    assert all(len(trial.scores) == promotions[trial.number] + 1 for trial in scheduler.trials)


@given(
    st.integers(1, 30),
    st.integers(1, 4),
    st.integers(1, 8),
    st.integers(1, 64),
    st.sampled_from([[1], [1, -1]]),
    st.integers(),
)
def test_with_a_barrier_neither_slots_nor_timing_nor_restarts_change_a_decision(
    trials, halving, batch, slots, signs, seed
):
    def search_state(slots, timing, restarts):
        scored = Counter()

        def quality(number):  # it changes from rung to rung, with ties and failures
            scored[number] += 1
            draw = random.Random(f"{seed} {number} {scored[number]}")
            return None if draw.random() < 0.1 else [draw.randint(0, 5) for _ in signs]

        rules = Rules(RUNGS, [0], signs, trials, halving, batch, finalists=3, barrier=True)
        scheduler, record = play(rules, slots, quality, random.Random(timing), restarts)
        return scheduler.trials, [each for each in record if each["do"] not in ("score", "fail")]

    assert search_state(slots, seed + 1, restarts=True) == search_state(1, seed, restarts=False)


@pytest.mark.parametrize("signs", [[1], [1, -1]], ids=["one objective", "two"])
def test_most_trials_stop_early_and_some_before_the_search_ends(signs):
    def quality(number):
        return [random.Random(f"{number} {at}").random() for at in range(len(signs))]

    scheduler, record = play(Rules(RUNGS, [0], signs, 200), 8, quality, random.Random(0))
    depths, kinds = Counter(len(trial.scores) for trial in scheduler.trials), [each["do"] for each in record]
    assert depths[1] > 100 > 5 * depths[4]
    assert "propose" in kinds[kinds.index("stop") :]
    assert scheduler.finalists == [max(range(200), key=lambda number: quality(number)[0])]


@given(st.sets(st.integers(0, 11)), st.randoms(use_true_random=False))
def test_failed_trials_never_win_and_never_hold_the_search_up(failing, draw):
    scheduler, _ = play(Rules(RUNGS, [0], [1], 12), 4, lambda number: None if number in failing else [number], draw)
    assert scheduler.finalists == sorted(set(range(12)) - failing)[-1:]


@given(st.integers(2, 12), st.integers(1, 4), st.sets(st.integers(1, 11)), st.randoms(use_true_random=False))
def test_the_best_challenger_that_does_not_fail_is_trained_to_its_end_though_the_defaults_lead(
    trials, slots, failing_late, draw
):
    scored = Counter()

    def quality(number):
        scored[number] += 1
        return None if number in failing_late and scored[number] > 1 + number % 3 else [-number]

    scheduler, _ = play(Rules(RUNGS, [0], [1], trials), slots, quality, draw, restarts=True)
    sound = [number for number in range(1, trials) if number not in failing_late]
    complete = [trial.number for trial in scheduler.trials[1:] if trial.state == "complete"]
    assert (scheduler.finalists, bool(complete)) == ([0], bool(sound))
    assert failing_late or complete[0] == 1


@given(st.integers(2, 20), st.integers(0, len(RUNGS) - 1), st.randoms(use_true_random=False))
def test_a_failed_trial_that_gets_its_score_after_all_can_still_win(trials, rung, draw):
    rules, best, scored = Rules(RUNGS, [0], [1], trials), trials - 1, Counter()

    def quality(number):
        scored[number] += 1
        return None if (number, scored[number]) == (best, rung + 1) else [number]

    scheduler, record = play(rules, 3, quality, draw)
    assert scheduler.finalists != [best]
    record += scheduler.tell(best, [[best, 0]] * rules.streams(rung))
    assert play(rules, 3, quality, draw, restarts=True, record=record)[0].finalists == [best]


@pytest.mark.parametrize(("slots", "size"), [(1, 8), (16, 8), (64, 4), (512, 1)])
def test_cohorts_are_full_unless_that_would_leave_slots_idle(slots, size):
    scheduler = Scheduler(Rules([Rung(0.2, 4), Rung(1.0, 4)], [0] * 4, [1], 64))
    assert len(scheduler.ask(1, slots, numbering(scheduler))) == size


@given(st.integers(0, 2**16), st.floats(0.001, 1000), st.floats(-50, 50), st.booleans())
def test_no_data_sets_range_decides_the_order(seed, scale, shift, worst):
    gains = np.random.default_rng(seed).normal(size=(12, 4, 2))
    stretched = gains.copy()
    stretched[:, 1::2] = scale * gains[:, 1::2] + shift
    orders = (best_first(each, [0, 1, 0, 1], worst).tolist() for each in (gains, stretched))
    assert next(orders) == next(orders)


def test_an_objective_with_no_value_yet_leaves_the_order_to_the_accuracy():
    gains = np.array([[[math.nan, 10]], [[math.nan, 30]], [[math.nan, 20]]])
    assert best_first(gains, [0], False).tolist() == [1, 2, 0]
    gains[0, 0, 0] = -99
    assert best_first(gains, [0], False).tolist() == [0, 1, 2]


@given(st.floats(0.001, 1), st.integers(1, 5), st.none() | st.integers(1, 20))
def test_pauses_rise_within_the_stream_and_fall_on_known_tasks_ends(first, halving, tasks):
    shares = pauses(first, halving, tasks)
    assert shares == sorted(set(shares))
    assert all(0 < share < 1 for share in shares)
    assert tasks is None or all(share * tasks == pytest.approx(max(2, round(share * tasks))) for share in shares)


@pytest.mark.parametrize(("running_means", "promoted"), [([0], 2), ([], 1)])
def test_a_mean_so_far_is_ranked_by_where_the_accuracy_is_taking_it(running_means, promoted):
    scheduler = Scheduler(Rules(RUNGS, [0], [1], 3, running_means=running_means))
    scheduler.ask(1, 1, numbering(scheduler))
    for number, scores in enumerate([[10, 10], [60, 40], [55, 58]]):
        scheduler.tell(number, [scores])
    scheduler.ask(1, 1, None)
    assert scheduler.running == [0, promoted]
    assert [trial.scores for trial in scheduler.trials] == [[[10]], [[60]], [[55]]]


@pytest.mark.parametrize(
    ("keys", "early"),
    [
        ({"across": {"scenario.blurry_ratio": [0.1, 0.5]}}, 1),
        ({"across": {"scenario.blurry_ratio": [0.1, 0.5]}, "aggregate": "worst"}, 2),
        ({"across": {"dataset.train_per_class": [10, 12]}}, 2),
    ],
    ids=["the mean", "the worst", "other data"],
)
def test_one_scenario_stands_for_all_until_the_end_where_it_can(planned, keys, early):
    rungs = rules_of(planned(**keys).experiment.search, seeds=2).rungs
    assert rungs == [(0.3, early), (0.6, early), (1, 2), (1, 4)]


@given(st.integers(2, 12), st.integers(1, 6), st.booleans(), st.randoms(use_true_random=False))
def test_a_key_that_acts_only_after_the_first_pause_is_still_tuned(trials, slots, barrier, draw):
    qualities, scored = draw.sample(range(trials), trials), Counter()

    def quality(number):
        scored[number] += 1
        return [qualities[number] if scored[number] > 1 else 7]

    scheduler, _ = play(Rules(RUNGS, [0], [1], trials, barrier=barrier), slots, quality, draw)
    assert scheduler.finalists == [qualities.index(trials - 1)]
