"""What becomes of a search that a4b0bcc ran in rounds. `tests/released` checks that it reads as it did."""

import json

import pytest

from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.search.decisions import read_trials
from clsweep.store.files import Store
from tests.released.stores import unpack
from tests.search.kit import drive

FILES = pytest.mark.parametrize("name", ["rounds", "no_schedule", "two_objectives"])


@pytest.fixture
def old(tmp_path):
    unpack("a4b0bcc", tmp_path)

    def plan(name, *overrides):
        return Plan(load_experiment(tmp_path / f"{name}.yaml", None, overrides), Store(tmp_path / "store"))

    return plan


def outcome(report):
    return report.search_state.folder, report.search_state.trials, report.search_state.finalists


@FILES
def test_running_it_again_only_adds_its_log_after_which_the_store_alone_has_its_trials(old, updates, name):
    before = Report(old(name))
    state, searches = before.search_state, before.plan.store.names("searches")
    rounds = {path: state.store.read_bytes(path) for path in state.store.sizes(state.folder) if path.endswith(".json")}
    assert outcome(drive(old(name))) == outcome(before)
    assert (updates, state.store.names("searches")) == ({}, searches)
    assert {path: state.store.read_bytes(path) for path in rounds} == rounds
    stored = read_trials(state.store, state.folder.removeprefix("searches/"))
    assert [trial.params for trial in stored] == [trial.params for trial in state.trials]
    assert stored[state.finalists[0].number].status == "winner"


@pytest.mark.slow
@FILES
def test_a_larger_budget_extends_it_and_a_smaller_one_leaves_the_later_trials_out(old, updates, name):
    before = Report(old(name))
    count = len(before.search_state.trials)
    assert Report(old(name, "search.trials=2")).search_state.trials == before.search_state.trials[:2]
    longer = drive(old(name, f"search.trials={count + 2}"))
    assert (longer.is_complete, len(longer.search_state.trials)) == (True, count + 2)
    assert [trial.params for trial in longer.search_state.trials[:count]] == [
        trial.params for trial in before.search_state.trials
    ]
    assert before.results.keys().isdisjoint(key for key, _ in updates)


def test_only_a_file_that_asks_for_async_means_another_search(old):
    assert Report(old("no_schedule", "search.schedule=async")).search_state.trials == []
    assert outcome(Report(old("no_schedule", "search.schedule=rounds"))) == outcome(Report(old("no_schedule")))


@pytest.mark.slow
def test_fresh_replaces_it_for_good_but_only_once_the_new_search_has_ended(old, trouble):
    before = outcome(Report(old("no_schedule")))
    trouble(lambda _: KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        drive(old("no_schedule"), fresh=True)
    assert outcome(Report(old("no_schedule"))) == before
    trouble(lambda _: None)
    for _ in range(2):
        fresh = drive(old("no_schedule"), fresh=True)
        assert outcome(Report(old("no_schedule"))) == outcome(fresh)
        assert (fresh.is_complete, fresh.search_state.rules.barrier) == (True, False)


@pytest.mark.parametrize("damage", [b"", {"trials": 3}, {"trials": [{"number": 0}]}, None])
def test_a_damaged_round_costs_no_training(old, updates, damage):
    before = Report(old("no_schedule")).search_state
    path = f"{before.folder}/scores-0.json"
    content = json.dumps({"format": 1, **damage}).encode() if isinstance(damage, dict) else damage
    before.store.remove(path) if content is None else before.store.write_bytes(path, content)
    after = drive(old("no_schedule")).search_state
    assert [trial.params for trial in after.trials] == [trial.params for trial in before.trials]
    assert (after.finalists, updates) == (before.finalists, {})
