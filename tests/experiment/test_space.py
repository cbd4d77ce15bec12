import pytest

from clsweep.experiment.space import RangeSettings
from clsweep.search.sampler import Sampler

BY_LEARNER = "{learner.name: {mvp: {learner.gamma: [1, 3]}, l2p: {learner.key_weight: [1, 3]}}}"


def text_of(space, more=""):
    return f"search:\n  sampler: random\n  space: {space}\n{more}"


def options(space):
    return {each.key: [(o.value, options(o.nested)) if o.nested else o.value for o in each.options] for each in space}


def proposed(search, *keys):
    """The values of these keys in the runs of the first trials, after the defaults."""
    trials = Sampler(search, []).propose([], [], 7)[1:]
    return {tuple(search.runs(trial.params)[0].settings().get(key) for key in keys) for trial in trials}


def test_ranges_and_choices(load):
    space = "{train.lr: {low: 1e-4, high: 1, log: true}, learner.top_k: {Low: '1', HIGH: 9, step: 2}, learner.gsf: no}"
    search = load(text_of(space)).search
    assert options(search.space) == {
        "train.lr": [RangeSettings(low=1e-4, high=1, log=True)],
        "learner.top_k": [RangeSettings(low=1, high=9, step=2)],
        "learner.gsf": [False],
    }
    assert [search.is_integer(key, {}) for key in search.keys] == [False, True, False]
    assert search.objectives == ["a_auc"]


def test_a_choice_of_a_word_or_a_range(load):
    search = load(text_of("{learner.lambda: [dynamic, {low: 0, high: 1}]}", "learner: dap\nscenario: ticl")).search
    assert options(search.space) == {"learner.lambda": ["dynamic", RangeSettings(low=0, high=1)]}
    assert [search.runs({"learner.lambda": each})[0].learner.lambda_ for each in ("dynamic", 0.3)] == ["dynamic", 0.3]
    assert search.objectives == ["a_avg"]


def test_choices_as_typed_make_the_same_search(load):
    clean = "{learner.name: [mvp, l2p], train.lr: [0.001, 1.0], train.augment: [none]}"
    typed = "{Train: {LR: ['1e-3', 1, 1.0], augment: None}, learner: [MVP, L2P]}"
    assert repr(options(load(text_of(typed)).search.space)) == repr(options(load(text_of(clean)).search.space))


def test_a_key_beside_a_list_of_learners_is_for_those_that_have_it(load):
    search = load(text_of("{learner.gamma: [1, 3], learner.name: [mvp, l2p]}")).search
    assert proposed(search, "learner.name", "learner.gamma") == {("mvp", 1), ("mvp", 3), ("l2p", None)}


def test_each_learner_brings_its_own_keys(load):
    found = proposed(load(text_of(BY_LEARNER)).search, "learner.name", "learner.gamma", "learner.key_weight")
    assert found == {("mvp", 1, None), ("mvp", 3, None), ("l2p", None, 1), ("l2p", None, 3)}


def test_a_learner_can_bring_the_scenario_that_it_needs(load):
    space = "{learner.name: {mvp: {scenario.name: i_blurry}, dap: {scenario.name: ticl}}}"
    search = load(text_of(space, "  objective: a_last")).search
    assert proposed(search, "learner.name", "scenario.name") == {("mvp", "i_blurry"), ("dap", "ticl")}


def test_a_value_may_contradict_a_default_that_is_searched_too(load):
    search = load(text_of("{learner.top_k: [1, 15], learner.pool_size: [5, 20]}")).search
    assert proposed(search, "learner.top_k", "learner.pool_size") == {(1, 5), (1, 20), (15, 20)}


def test_every_choice_of_data_is_known_beforehand(load, tmp_path):
    space = (
        "{dataset.name: {digits: , folder: {dataset.source: [a, b], dataset.side: [8, 16]}}, dataset.classes: [5, 9]}"
    )
    found = {
        (run.dataset.name, *list(run.dataset.origin().values())[1:3]) for run in load(text_of(space)).search.variants()
    }
    folders = {("folder", f"{tmp_path}/{source}", side) for source in "ab" for side in (8, 16)}
    assert found == {("cifar100", None), ("digits", None), *folders}


def test_a_configuration_runs_in_each_scenario(load):
    text = text_of("{train.lr: [1, 2]}", "  across: {scenario.tasks: [2, 3]}")
    assert [(run.train.lr, run.scenario.tasks) for run in load(text).search.runs({"train.lr": 2})] == [(2, 2), (2, 3)]
    flattened = load(text, "scenario.tasks=4")
    assert len(flattened.search.across) == 1 and "`across` would vary" in flattened.notes[0]


@pytest.mark.parametrize("override", ["learner.gamma=1", "learner=l2p", "learner=null"])
def test_a_key_that_an_override_fixes_is_not_searched(load, refusal, override):
    experiment = load(text_of("{learner.gamma: [1, 3], train.lr: [1, 2]}"), override)
    assert experiment.search.keys == ["train.lr"]
    assert "gives learner.gamma one value" in experiment.notes[0]
    assert "gives learner.gamma one value" in refusal(text_of("{learner.gamma: [1, 3]}"), override)


@pytest.mark.parametrize(
    ("space", "override", "key"),
    [
        (BY_LEARNER, "learner=L2P", "learner.key_weight"),
        ("{learner.name: [mvp, l2p], learner.key_weight: [1, 3]}", "learner=l2p", "learner.key_weight"),
        ("{learner.gsf: {true: {learner.gamma: [1, 3]}, false: }}", "learner.gsf=true", "learner.gamma"),
    ],
)
def test_a_fixed_choice_keeps_its_own_keys(load, space, override, key):
    assert proposed(load(text_of(space), override).search, key) == {(1,), (3,)}


def test_an_override_reaches_into_a_range(load):
    search = load(text_of("{train.lr: {low: 1, high: 2}}"), "search.space.train.lr.high=5").search
    assert options(search.space) == {"train.lr": [RangeSettings(low=1, high=5)]}


@pytest.mark.parametrize(
    ("space", "more", "cause"),
    [
        ("{}", "", "at least one key"),
        ("{learner.gama: [1, 2]}", "", "Did you mean 'gamma'?"),
        ("{gamma: [1, 2]}", "", "Did you mean 'learner.gamma'?"),
        ("{learner.gamma: []}", "", "has no values"),
        ("{learner.gamma: [1, -1]}", "", "at least 0, not -1"),
        ("{learner.alpha: {low: 0, high: 2}}", "", "at most 1"),
        ("{learner.gamma: {min: 0, max: 1}}", "", "high, log, low, step"),
        ("{learner.gamma: {low: null, high: 1}}", "", "needs `low` and `high`"),
        ("{learner.gamma: {low: 1, high: 1}}", "", "low below high"),
        ("{learner.gamma: {low: 0, high: 1, log: true}}", "", "low above 0"),
        ("{learner.gamma: {low: 0, high: 1, step: 2}}", "", "longer than the range"),
        ("{learner.top_k: {low: 1, high: 5, step: 1.5}}", "", "its step must be one too"),
        ("{learner.mask: {low: 0, high: 1}}", "", "not a range"),
        ("{learner.name: {low: 0, high: 1}}", "", "not a range"),
        ("{dataset.side: {low: 8, high: 16}}", "dataset: {name: folder, source: .}", "not a range"),
        ("{learner.name: [mvp, dap]}", "", "dap cannot run in si_blurry"),
        ("{learner.name: [er, l2p], learner.gamma: [1, 2]}", "", "It is a key of mvp"),
        ("{learner.name: {mvp: {learner.gamma: 1}, l2p: {learner.gamma: 1}}}", "", "'learner.gamma' for l2p"),
        ("{train.lr: [1, 2]}", "  across: {train.lr: [1, 2]}", "in both `space` and `across`"),
        ("{train.lr: [1, 2]}", "  objective: plasticity", "plasticity cannot be measured"),
        ("{train.lr: [1, 2]}", "  trails: 5", "Did you mean 'trials'?"),
        ("{train.lr: [1, 2]}", "tables: {t: {from: serach}}", "`from` can be {table: search}"),
    ],
)
def test_a_wrong_search_is_refused_before_any_trial(refusal, space, more, cause):
    message = refusal(text_of(space, more))
    assert message.startswith("e.yaml:") and cause in message
