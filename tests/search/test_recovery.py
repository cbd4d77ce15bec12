"""No passing error, damaged record or small budget decides a search."""

import json
from collections import Counter

import pytest
import torch

from clsweep.errors import StoreError
from clsweep.report.formats.latex import as_latex_appendix
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.sweep.retries import FRUITLESS_ATTEMPTS
from tests.search.kit import BASE, drive

pytestmark = pytest.mark.slow

BEST = 0.03
SMALL = {"space": {"train.lr": [1e-4, 2e-4, BEST]}, "trials": 3, "seeds": [1, 2]}
SCHEDULES = pytest.mark.parametrize("schedule", ["async", "rounds"])
#: Where the best trial meets its error.
PLACES = {
    "first rung": lambda member: member.run.seed == 1,
    "later": lambda member: member.run.seed == 1 and len(member.history.evaluations) > 4,
    "further seed": lambda member: member.run.seed == 2,
    "finals": lambda member: not member.run.validation,
}


def at(place, error, times=None):
    met = Counter()

    def error_of(member):
        if member.run.train.lr == BEST and PLACES[place](member) and met.total() != times:
            met[member.run.key] += 1
            return error
        return None

    return error_of, met


def winner(report):
    assert report.is_complete
    return report.search_state.finalists[0].params["train.lr"]


@pytest.mark.parametrize(
    ("schedule", "place", "error"),
    [
        ("async", "first rung", OSError(5, "Input/output error")),
        ("async", "later", MemoryError()),
        ("async", "further seed", torch.OutOfMemoryError("CUDA out of memory")),
        ("async", "finals", RuntimeError("DefaultCPUAllocator: can't allocate memory")),
        ("rounds", "first rung", StoreError("Cannot read the store.")),
        ("rounds", "further seed", OSError(116, "Stale file handle")),
    ],
)
def test_an_error_that_passes_is_outlasted_within_the_command(planned, trouble, schedule, place, error):
    error_of, met = at(place, error, times=2)
    trouble(error_of)
    report = drive(planned(schedule=schedule, **SMALL))
    assert (winner(report), met.total(), report.failures) == (BEST, 2, {})


@pytest.mark.parametrize(
    ("schedule", "place", "error"),
    [
        ("async", "first rung", OSError("the disk is away")),
        ("async", "later", MemoryError("the disk is away")),
        ("rounds", "first rung", OSError("the disk is away")),
        ("rounds", "further seed", OSError("the disk is away")),
    ],
)
def test_an_error_that_lasts_is_shown_and_each_command_tries_again_a_few_times(
    planned, trouble, updates, schedule, place, error
):
    error_of, met = at(place, error)
    trouble(error_of)
    plan = planned(schedule=schedule, **SMALL)
    for command in (1, 2):
        report = drive(plan)
        assert winner(report) != BEST
        assert command * FRUITLESS_ATTEMPTS <= met.total() <= command * 3 * FRUITLESS_ATTEMPTS
    for text in (render(report, name) for name in ("table", "md", "latex", "json")):
        assert "the disk is away" in text and "a winner may change" in text
    trouble(lambda _: None)
    assert winner(drive(plan)) == winner(Report(plan)) == BEST
    assert "a winner may change" not in render(Report(plan), "md")


@SCHEDULES
def test_a_verdict_on_a_result_that_only_looked_absent_is_put_right_without_training_it_again(
    planned, updates, monkeypatch, schedule
):
    plan = planned(schedule=schedule, **SMALL)
    hidden = plan.bind(plan.experiment.search.runs({"train.lr": BEST})[0], 2, 0.25).key
    result = type(plan.results).result
    with monkeypatch.context() as patch:
        patch.setattr(type(plan.results), "result", lambda self, key: None if key == hidden else result(self, key))
        assert winner(drive(plan)) != BEST
    assert winner(drive(plan)) == BEST
    assert set(updates.values()) == {1}


def test_settings_that_always_kill_their_job_do_not_keep_a_search_from_ending(planned, trouble):
    trouble(lambda member: MemoryError() if member.run.train.lr > 1e-4 else None)
    plan = planned(space={"train.lr": [1e-4, 0.01, 0.02, 0.03]}, trials=4, batch=4)
    drive(plan)
    for _ in range(2):
        assert winner(report := drive(plan)) == 1e-4
    assert "every other trial failed" in render(report, "md")


def test_a_tuned_cell_tries_again_too_and_its_table_gives_the_cause(planned, trouble):
    tune = {"trials": 3, "validation": 0.25, "final_seeds": 1}
    tune["space"] = SMALL["space"] | {"train.logit_mask": None, "learner.head": None}
    trouble(at("first rung", OSError("the disk is away"))[0])
    report = drive(plan := planned(tables={"t": {"tune": tune}}))
    assert "failed: OSError: the disk is away." in as_latex_appendix(report)
    trouble(lambda _: None)
    assert drive(plan).search_states[0].finalists[0].params == {"train.lr": BEST}


@SCHEDULES
def test_a_metric_that_is_not_a_number_is_a_cause_that_the_report_shows(planned, tmp_path, schedule):
    source = "from clsweep.metrics import Metric\nclass Ratio(Metric):\n  def measure(self, h): return float('nan')\n"
    (tmp_path / "ratio.py").write_text(source)
    report = drive(planned(schedule=schedule, objective=f"{tmp_path}/ratio.py:Ratio", **SMALL | {"seeds": [1]}))
    assert not report.is_complete
    assert all("NaN" in trial.failure for trial in report.search_state.trials)
    assert "Trials 0, 1, 2 failed: ratio has no value" in render(report, "table")


@SCHEDULES
def test_nothing_better_is_found_only_once_a_challenger_has_been_trained_to_its_end(planned, schedule):
    report = drive(planned(BASE | {"train.lr": BEST}, schedule=schedule, **SMALL))
    states = {trial.params["train.lr"]: trial.state for trial in report.search_state.trials}
    assert (states.pop(BEST), sorted(states.values())) == ("complete", ["complete", "pruned"])
    assert "found nothing better" in render(report, "md")
    alone = drive(planned(store=report.plan.store, schedule=schedule, **SMALL | {"trials": 1, "sampler_seed": 1}))
    assert "no other settings were tried" in render(alone, "md")


@SCHEDULES
def test_a_damaged_record_costs_no_other_search_and_no_training_and_the_next_command_mends_it(
    planned, updates, schedule
):
    outline = SMALL | {"schedule": schedule, "batch": 2, "seeds": [1]}
    other = drive(planned(**outline | {"sampler_seed": 1})).plan
    search_state = drive(plan := planned(store=other.store, **outline)).search_state
    paths = sorted(path for path in plan.store.sizes(search_state.folder) if path[-6].isdigit())
    damages = [b"", b'{"format": 1, "decisions": [{"do": "stop", "trial": 99}], "trials": [{}]}', None]
    for path, content in zip([paths[0], paths[len(paths) // 2], paths[-2]], damages, strict=True):
        plan.store.remove(path) if content is None else plan.store.write_bytes(path, content)
        assert Report(other).is_complete
        assert json.loads(render(Report(plan), "json"))["winner"] in (None, search_state.finalists[0].number)
        assert [trial.params for trial in drive(plan).search_state.trials] == [
            trial.params for trial in search_state.trials
        ]
        assert winner(Report(plan)) == BEST
    assert set(updates.values()) == {1}
