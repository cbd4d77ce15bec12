"""What commit a4b0bcc stored opens whole: a table, both kinds of search, a tuned table and users' learners."""

import json

import pytest
from ruamel.yaml import YAML

import clsweep
from clsweep.report.output import render
from tests.released.stores import assert_still_says, report_of, unpack
from tests.store.lab import command

SEARCHES = ["async", "rounds", "no_schedule", "two_objectives"]
FINISHED = ["table", *SEARCHES, "tuned", "old_hooks"]


@pytest.fixture
def kept(tmp_path):
    return unpack("a4b0bcc", tmp_path)


@pytest.fixture
def expected(kept):
    return json.loads((kept / "expected.json").read_text())


def assert_reads_as_it_did(kept, expected, name):
    report = report_of(kept, name)
    assert_still_says(json.loads(render(report, "json")), expected["reports"][name])
    if name in SEARCHES:
        parse = YAML(typ="safe").load
        assert_still_says(parse(render(report, "winner")), parse(expected["winners"][name]))


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", [*FINISHED, "unfinished_rounds"])
def test_its_runs_trials_winners_and_curves_read_as_they_did_and_reading_writes_nothing(kept, expected, name):
    before = files_of(kept / "store")
    assert_reads_as_it_did(kept, expected, name)
    curves = clsweep.load_experiment(kept / f"{name}.yaml", store=kept / "store").curves()
    assert sorted(curves.to_csv().splitlines()) == sorted(expected["curves"][name].splitlines())
    assert files_of(kept / "store") == before


def test_every_run_is_listed_and_none_is_superseded(kept):
    stored = {path.stem for folder in ("results", "failures") for path in (kept / "store" / folder).iterdir()}
    assert set(clsweep.load_runs(store=kept / "store").id) == stored


@pytest.mark.slow
def test_it_verifies_and_a_copy_of_it_reads_alike(kept, expected):
    assert "is sound" in command("store", "verify", "--store", kept / "store")
    command("store", "copy", (kept / "store").rename(kept / "original"), kept / "store")
    for name in expected["reports"]:
        assert_reads_as_it_did(kept, expected, name)


def test_its_models_predict_as_they_did_without_the_users_files(kept, expected):
    for name in ("own.py", "old_hooks.py"):
        (kept / name).unlink()
    for run_id, logits in expected["logits"].items():
        model = clsweep.load_model(run_id, store=kept / "store", trust_code=True)
        assert model.logits([kept / "image.png"])[0].tolist() == pytest.approx(logits, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FINISHED if name != "tuned"])
def test_running_an_experiment_again_trains_nothing_and_changes_no_number(kept, expected, name, starts, no_figures):
    clsweep.load_experiment(kept / f"{name}.yaml", store=kept / "store").run(in_process=True, quiet=True)
    assert starts == []
    assert_reads_as_it_did(kept, expected, name)


@pytest.mark.slow
def test_a_search_that_stopped_every_trial_but_the_defaults_resumes_the_best_and_retrains_nothing(
    kept, starts, no_figures
):
    results, paused = files_of(kept / "store/results"), {path.name for path in (kept / "store/checkpoints").iterdir()}
    clsweep.load_experiment(kept / "tuned.yaml", store=kept / "store").run(in_process=True, quiet=True)
    now = files_of(kept / "store/results")
    assert results.items() < now.items()
    assert {path.stem for path in now.keys() - results.keys()} <= paused
    assert all(start.step for start in starts)


@pytest.mark.slow
def test_its_interrupted_search_goes_on_with_the_trials_that_it_had_proposed(kept, expected, no_figures):
    clsweep.load_experiment(kept / "unfinished_rounds.yaml", store=kept / "store").run(in_process=True, quiet=True)
    now, then = (
        json.loads(render(report_of(kept, "unfinished_rounds"), "json")),
        expected["reports"]["unfinished_rounds"],
    )
    assert [trial["params"] for trial in now["trials"]] == [trial["params"] for trial in then["trials"]]
    assert_still_says(now["trials"][:3], then["trials"][:3])
    assert now["winner"] is not None


@pytest.mark.parametrize(("name", "pauses"), [("async", [0.4]), ("tuned", [0.2, 0.6]), ("rounds", [])])
def test_its_searches_keep_their_rungs_and_their_sampler(kept, name, pauses):
    for state in report_of(kept, name).search_states:
        assert [rung.share for rung in state.rules.rungs if rung.share < 1] == pauses
        assert (state.as_begun.sampler, state.rules.running_means, bool(state.trials)) == ("tpe", (), True)
