"""Notes on keys that have no effect, and on a lone seed."""

from dataclasses import replace

import pytest

from clsweep.experiment.catalogue import bundled_experiments, sections
from clsweep.experiment.effects import has_effect
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from tests.experiment.views import runs

GAMMA = "learner.gsf: false\nsearch: {space: {learner.gamma: [1, 2], %s}}"


@pytest.fixture
def notes(load, tmp_path):
    return lambda *given, **more: [note.replace(f"{tmp_path}/", "") for note in load(*given, **more).notes]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("name: e\ntrain.epochs: 3", "e.yaml:2: train.epochs has no effect in si_blurry, which is online. Remove it."),
        ("{scenario: ticl, learner: dap, train.buffer: 9}", "train.buffer has no effect in ticl, which is task-aware"),
        ("train.momentum: 0.5", "while train.optimizer is adam. Remove it, or change train.optimizer."),
        ("learner: {gsf: false, gamma: 1}", "learner.gamma has no effect while learner.gsf is false"),
        ("scenario: {disjoint_ratio: 1, blurry_ratio: 0.2}", "while scenario.disjoint_ratio is 1."),
        ("{learner: simplecil, train.lr: 1}", "train.lr has no effect on simplecil in si_blurry"),
        ("{scenario: ticl, learner: podnet, backbone.image_size: 32}", "brings its own network"),
        ("tables: {t: {rows: {A: {}, B: {learner: {afs: false, margin: 0.1}}}}}", "learner.margin has no effect"),
        (GAMMA % "train.lr: [1, 2]", "learner.gamma has no effect while learner.gsf is false"),
        ("seeds: 1\nsearch: {space: {train.lr: [1, 2]}, halving: 2, first_rung: 1}", "halving has no effect with one"),
        ("seeds: 5", "`seeds: 5` is one seed, not 5 of them. For more, write [1, 2, 3, 4, 5]."),
        ("seeds: '42'", "If one is meant, write [42]."),
    ],
)
def test_one_note_gives_the_place_the_cause_and_the_remedy(notes, text, note):
    [given] = notes(text)
    assert given.startswith("e.yaml:") and note in given


def test_an_override_is_noted_where_it_was_written(notes):
    assert notes("name: e", "train.epochs=2")[0].startswith("--set train.epochs: train.epochs has no effect")
    assert (
        "learner.gamma has no effect" in notes("{learner.gamma: 1, profiles: {p: {learner.gsf: no}}}", profile="p")[0]
    )


@pytest.mark.parametrize(
    "text",
    [
        "learner.gamma: 1\ntables: {t: {rows: {A: {}, B: {learner.gsf: false}}}}",
        "train.lr: 1\ntables: {t: {rows: {A: {learner: simplecil}}}, u: {}}",
        "train.momentum: 0.5\nsearch: {space: {train.optimizer: [adam, sgd]}}",
        "{learner: simplecil, search: {space: {learner.name: [simplecil, l2p], train.lr: [1, 2]}}}",
        GAMMA % "learner.gsf: [true, false]",
        "train.epochs: null",
        "{dataset: {name: folder, source: ., side: 8}, backbone: {name: test_vit, weights: a, checkpoint_key: ema}}",
        *("seeds: 1", "seeds: 0", "seeds: [5]"),
    ],
)
def test_a_key_with_an_effect_on_any_run_is_not_noted(notes, text):
    assert notes(text) == []


@pytest.mark.parametrize("name", sections()["learner"])
def test_a_key_has_an_effect_just_when_it_is_in_the_id(load, name):
    for protocol in sections()["learner"][name].protocols:
        [run] = runs(load(f"{{learner: {name}, scenario: {'ticl' if protocol == 'task_aware' else 'si_blurry'}}}"))
        for dotted in run.settings():
            section, _, key = dotted.partition(".")
            if section in ("scenario", "learner", "train") and key != "name":
                settings = getattr(run, section)
                changed = replace(run, **{section: replace(settings, **{settings.fields()[key].name: 12345})})
                assert has_effect(run, dotted) == (changed.configuration != run.configuration), dotted


@pytest.mark.parametrize("profile", [None, "demo", "cpu"])
def test_the_bundled_files_are_quiet(store, profile):
    for path in bundled_experiments().values():
        Plan(experiment := load_experiment(path, profile), store).check()
        assert [note for note in experiment.notes if "would vary" not in note and "misa: without" not in note] == []
