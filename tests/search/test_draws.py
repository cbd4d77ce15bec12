"""A trial gets only values that its space allows, and none for a key that something else has fixed."""

from decimal import Decimal

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from clsweep.errors import InputError
from clsweep.search.sampler import Sampler, rounded
from clsweep.search.state import SearchState
from tests.kit import ONLINE
from tests.search.kit import BASE

UNDER_SGD = {"train.optimizer": {"sgd": {"train.lr": [0.3, 0.5]}, "adam": {}}}
DEEPER = {"train.optimizer": {"sgd": {"learner.head": {"linear": {"train.lr": [0.3, 0.5]}, "cosine": {}}}, "adam": {}}}
SIZES = st.floats(1e-300, 1e300) | st.floats(0, 1)


def drawn(search, count=12):
    """The settings of the challengers' runs."""
    return [
        run.settings() for each in Sampler(search, []).propose([], [], count)[1:] for run in search.runs(each.params)
    ]


@given(SIZES, st.floats(1e-15, 1e6), st.floats(0, 1), st.booleans())
@example(0.9999, 9e-5, 0.99, False)
def test_a_rounded_draw_stays_in_its_range_and_near_where_it_fell(low, relative_width, share, is_negative):
    high = low + relative_width * (low or 1)
    low, high = (-high, -low) if is_negative else (low, high)
    draw = min(high, low + share * (high - low))
    value = rounded(draw, low, high, None)
    assert low <= value <= high
    assert abs(value - draw) <= (high - low) / 100


@given(st.decimals(-1000, 1000, places=6), st.decimals("0.000001", 100, places=6), st.integers(0, 10**5))
def test_a_rounded_draw_is_exactly_on_its_step(low, step, steps):
    assume(step > 0)
    draw = float(low) + steps * float(step)
    assert Decimal(repr(rounded(draw, float(low), float(low + 10**5 * step), float(step)))) == low + steps * step


@pytest.mark.parametrize("sampler", ["gp", "tpe", "nsga2"])
@pytest.mark.parametrize(
    ("key", "limits"),
    [
        ("train.momentum", {"low": 0.9999, "high": 0.99999}),
        ("train.momentum", {"low": 0.99999, "high": 0.999999, "log": True}),
        ("train.momentum", {"low": 0.90005, "high": 0.99999, "step": 0.00125}),
        ("train.lr", {"low": 1.23456e-300, "high": 1.23457e-300}),
        ("train.lr", {"low": 1.00001e-30, "high": 9.99999e30, "log": True}),
        ("train.buffer", {"low": 100_001, "high": 2_000_000_000, "step": 12_345}),
    ],
)
def test_every_trial_lies_in_its_range_and_on_its_step(planned, sampler, key, limits):
    search = planned(BASE | {"train.optimizer": "sgd"}, space={key: limits}, sampler=sampler).experiment.search
    ranked = (proposing := Sampler(search, [])).propose([], [], 5)
    values = [trial.params[key] for trial in (*ranked[1:], *proposing.propose(ranked[::-1], [], 4))]
    assert len(set(values)) == 8
    assert all(limits["low"] <= value <= limits["high"] for value in values)
    if step := limits.get("step"):
        assert not any((Decimal(repr(v)) - Decimal(repr(limits["low"]))) % Decimal(repr(step)) for v in values)


def test_choices_that_differ_only_in_a_late_digit_are_all_tried(planned):
    choices = [0.9999991, 0.9999992, 0.9999993]
    search = planned(BASE | {"train.optimizer": "sgd"}, space={"train.momentum": choices}).experiment.search
    assert sorted(each["train.momentum"] for each in drawn(search, 4)) == choices


@pytest.mark.parametrize(
    "outline",
    [
        {"space": {"learner.margin": [0.05, 0.123456]}},
        {"across": {"learner.margin": [0.9, 0.123456]}},
        {"space": {"learner.margin": {"low": 0.01, "high": 0.9, "at_most": "learner.gamma"}, "learner.gamma": [0.3]}},
    ],
    ids=["below the range", "in a later scenario", "itself bounded"],
)
def test_no_trial_exceeds_its_bound(planned, outline):
    space = {"learner.alpha": {"low": 0.1, "high": 0.9, "at_most": "learner.margin"}} | outline.get("space", {})
    every = drawn(planned(ONLINE, **outline | {"space": space}).experiment.search, 8)
    assert len(every) >= 7
    assert all(0.1 <= each["learner.alpha"] <= each["learner.margin"] for each in every)


@pytest.mark.parametrize("nested", [UNDER_SGD, DEEPER], ids=["nested", "deeper"])
@pytest.mark.parametrize("is_outer_first", [True, False])
def test_a_nested_key_takes_the_place_of_the_same_key_further_out(planned, nested, is_outer_first):
    outer = {"train.lr": {"low": 0.001, "high": 0.002}}
    search = planned(space=outer | nested if is_outer_first else nested | outer, sampler="random").experiment.search
    for each in (every := drawn(search, 24)):
        is_under = each["train.optimizer"] == "sgd" and (nested is UNDER_SGD or each["learner.head"] == "linear")
        assert (each["train.lr"] >= 0.3) == is_under
    assert {each["train.lr"] for each in every} > {0.3, 0.5}


@pytest.mark.parametrize(
    "space",
    [UNDER_SGD | {"train.lr": [0.001, 0.002]}, {"train.lr": [0.001, 0.002]} | UNDER_SGD],
    ids=["outer last", "outer first"],
)
def test_it_still_does_once_an_override_has_made_the_choice(planned, space):
    search = planned(space=space, overrides=["train.optimizer=sgd"]).experiment.search
    assert {each["train.lr"] for each in drawn(search, 3)} == {0.3, 0.5}


def test_records_in_which_the_nested_key_was_lost_are_of_another_search(planned, monkeypatch):
    def folders():
        plans = planned(space=UNDER_SGD | (outer := {"train.lr": [0.001, 0.002]})), planned(space=outer | UNDER_SGD)
        return [SearchState(plan, plan.experiment.search).folder for plan in plans]

    now = folders()
    monkeypatch.setattr("clsweep.search.state._nests_a_later_key", lambda _: False)
    assert [new == old for new, old in zip(now, folders(), strict=True)] == [False, True]


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ({"space": UNDER_SGD | {"learner.head": {"linear": {"train.lr": [1, 2]}}}}, "nested under both"),
        ({"space": {"learner.head": {"linear": {"learner.head": ["cosine"]}}}}, "nested under itself"),
        ({"space": DEEPER, "across": {"train.lr": [1, 2]}}, "in both `space` and `across`"),
    ],
)
def test_a_key_with_two_claims_of_equal_rank_is_refused(planned, outline, message):
    with pytest.raises(InputError, match=message):
        planned(**outline)


@pytest.mark.parametrize("space", [UNDER_SGD, DEEPER], ids=["nested", "deeper"])
@pytest.mark.parametrize("by", ["rows", "columns", "grid", "on", "--set"])
def test_no_nested_key_changes_what_a_cell_sets(planned, space, by):
    table = {"tune": {"space": space} | ({"on": {"train.lr": 0.001}} if by == "on" else {})}
    table |= {by: {"Slow": {"train.lr": 0.001}}} if by in ("rows", "columns") else {}
    table |= {by: {"train.lr": [0.001]}} if by == "grid" else {}
    [search] = planned(tables={"t": table}, overrides=["train.lr=0.001"] * (by == "--set")).experiment.searches
    assert {(each["train.optimizer"], each["train.lr"]) for each in drawn(search, 8)} == {
        ("sgd", 0.001),
        ("adam", 0.001),
    }


def test_a_row_that_makes_a_choice_is_tuned_on_that_choices_own_keys(planned):
    rows = {name: {"train.optimizer": name} for name in ("sgd", "adam")}
    sgd, adam = planned(tables={"t": {"rows": rows, "tune": {"space": UNDER_SGD}}}).experiment.searches
    assert {(each["train.optimizer"], each["train.lr"]) for each in drawn(sgd, 9)} == {("sgd", 0.3), ("sgd", 0.5)}
    assert all(each["train.optimizer"] == "adam" and each["train.lr"] <= 0.05 for each in drawn(adam, 5))


def test_a_key_that_another_searched_key_gives_its_effect_is_tuned(planned):
    space = {"train.optimizer": ["adam", "sgd"], "train.momentum": [0.5, 0.9]}
    [search] = planned(tables={"t": {"tune": {"space": space}}}).experiment.searches
    assert space.keys() <= set(search.keys)


def test_a_trial_must_also_be_valid_on_the_cell_that_it_is_tuned_for(planned):
    tune = {"on": {"learner.pool_size": 20}, "space": {"learner.top_k": {"low": 1, "high": 20}}, "sampler": "random"}
    [search] = planned(ONLINE | {"learner.pool_size": 4}, tables={"t": {"tune": tune}}).experiment.searches
    assert 1 < max(each["learner.top_k"] for each in drawn(search, 6)) <= 4
