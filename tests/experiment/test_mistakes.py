import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.errors import InputError
from clsweep.experiment.catalogue import sections
from clsweep.experiment.file import TOP_LEVEL_KEYS, load_experiment, read_dataset
from clsweep.experiment.space import SEARCH_KEYS
from clsweep.experiment.table_layout import TABLE_KEYS
from clsweep.planning.plan import Plan


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lerner: mvp", "Did you mean 'learner'?"),
        ("seed: 1", "Did you mean 'seeds'?"),
        ("lr: 1", "Did you mean 'train.lr'?"),
        ("workers: 2", "Did you mean 'resources.workers'?"),
        ("trials: 2", "Did you mean 'search.trials'?"),
        ("learner.lr: 1", "Did you mean 'train.lr'?"),
        ("train.gamma: 1", "Did you mean 'learner.gamma'?"),
        ("learner: {pool-size: 3}", "Did you mean 'pool_size'?"),
        ("learner: {lambda: 1}", "It is a key of dap"),
        ("learner: mpv", "Did you mean 'mvp'?"),
        ("dataset: cifar1000", "Did you mean 'cifar100'?"),
        ("scenario: tcl", "Did you mean 'ticl'?"),
        ("train.optimizer: adamw", "Did you mean 'adam'?"),
        ("profiles: {unused: {lerner: mvp}}", "Did you mean 'learner'?"),
        ("profiles: {a: {profiles: {}}}", "at the top of the file"),
        ("train: adam", "`key: value` pairs"),
        ("train.lr: 0", "a number above 0, not 0"),
        ("train.lr: .nan", "a number above 0"),
        ("train.lr: true", "not true"),
        ("train.lr: [1, 2]", "To sweep a key"),
        ("learner: [mvp, l2p]", "To sweep a key"),
        ("scenario: {name: ticl, order: [descending, ascending]}", "To sweep a key"),
        ("scenario: {name: ticl, order: [1, 0]}", "scenario.tasks is 10, and it lists 2"),
        ("scenario: {name: ticl, order: []}", "it lists 0"),
        ("scenario: {name: ticl, tasks: 3, order: [3, 1, 2]}", "from 0 for the largest to 2 for the smallest"),
        ("scenario: {name: ticl, tasks: 3, order: [0, 0, -1]}", "lacks 1"),
        ("train.updates: 1.5", "a whole number"),
        ("train.updates: 1e12", "The largest is 2,147,483,647"),
        *((f"learner.alpha: {each}", "must be a number") for each in ("9" * 400, "0x" + "f" * 5000, "0x_", "!!int ''")),
        ("name: {a: b}", "name must be text"),
        ("seeds: []", "one or more"),
        ("seeds: [1, 1]", "different"),
        ("seeds: -1", "at least 0"),
        ("learner.top_k: 11", "more than the pool's 10"),
        ("learner: dap", "needs a task-aware scenario"),
        ("dataset: folder", "needs the path"),
        ("resources: {workers: 2, gpus_per_worker: 0.5}", "a whole GPU each"),
        ("dataset.source: missing", "missing does not exist"),
        ("backbone: ./missing", "missing does not exist"),
        ("learner: missing.py:Mine", "cannot read"),
        ("dataset.source: ''", "must be text"),
        *((f"dataset.source: {each}", "not a usable path") for each in ("a" * 5000, '"a\\0"', "~no-such-user/a")),
        ("train: *missing", "undefined alias"),
        ("train: {<<: 1}", "only a mapping can be merged"),
        ("[a]: 1", "a key must be a word"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_gets_its_place_its_cause_and_the_nearest_key(refusal, line, cause):
    message = refusal(f"description: first\n{line}")
    assert message.startswith("e.yaml:2: ") and cause in message


def test_a_contradiction_is_blamed_on_its_own_row(refusal):
    rows = "tables:\n t:\n  rows:\n   a: {dataset: {name: folder, source: .}}\n   b: {dataset: folder}"
    assert refusal(rows).startswith("e.yaml:5: dataset.source")


def test_a_missing_path_is_not_blamed_on_another_row(refusal):
    rows = "tables:\n t:\n  rows:\n   a: {dataset.source: missing}\n   b: {dataset.source: .}"
    assert refusal(rows).startswith("e.yaml:4 or e.yaml:5: dataset.source: missing does not exist")


@pytest.mark.parametrize("override", ["train.lr", "train.lr=", "=1", "train.lr=[1", "name=\udcff", "profiles.a={}"])
def test_a_wrong_set_flag_is_named(refusal, override):
    assert refusal("seeds: 1", override).startswith(f"--set {override.partition('=')[0]}: ")


def test_a_wrong_profile_is_named(refusal):
    assert refusal("profiles: {demo: {}}", profile="dmeo") == "e.yaml has no profile 'dmeo'. Did you mean 'demo'?"


def test_preparing_data_refuses_keys_that_it_would_ignore():
    with pytest.raises(InputError, match="only `dataset` keys"):
        read_dataset("digits", None, ["train.lr=1"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mien.yaml", "Did you mean 'mine.yaml'?"),
        ("mvp_ablation.yaml", "clsweep init mvp_ablation"),
        (".", "directory"),
        ("mine.yaml", "holds `key: value` pairs"),
        ("a" * 300, "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_file_is_named(tmp_path, name, cause):
    (tmp_path / "mine.yaml").write_text("# empty\n")
    with pytest.raises(InputError) as caught:
        load_experiment(tmp_path / name)
    assert str(caught.value).startswith(f"{tmp_path / name}: ") and cause in str(caught.value)


SETTINGS = {"dataset": {"name": "digits"}, "learner": {"name": "mvp", "gamma": 1}, "train.lr": 1, "seeds": [1]}
TABLE = {"title": "T", "set": {"train.updates": 1}, "rows": {"a": {"learner": "l2p"}}, "grid": {"train.lr": [1]}}
TABLE |= {"columns": {"train.buffer": [0]}, "metrics": ["a_auc"], "extremes": True, "published": {"a": [1]}}
SPACE = {"learner.name": {"mvp": {"learner.gamma": [1, {"low": 2, "high": 3}]}, "l2p": {}}, "train.lr": [1, 2]}
SEARCH = {"space": SPACE, "across": {"scenario.tasks": [2]}, "objective": "a_auc", "trials": 2}
WHOLE = [
    SETTINGS | {"name": "n", "resources": {"workers": 2}, "profiles": {"p": {"seeds": 2, key: {}}}, key: value}
    for key, value in (("tables", {"t": TABLE}), ("search", SEARCH))
]
DOTTED = sorted({f"{s}.{key}" for s, owners in sections().items() for o in owners.values() for key in o.fields()})
WORDS = st.sampled_from(
    [*sections(), *TOP_LEVEL_KEYS, *TABLE_KEYS, *SEARCH_KEYS, "low", "high", "mvp", "none", "", "."]
)
KEYS = WORDS | st.sampled_from(DOTTED) | st.text(max_size=4)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | KEYS
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2), max_leaves=4
)
SHAPES = [None, True, "word", [], [[None]], [{}], {}, {"a": None}, {"a": {"b": 1}}]


def paths(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [each for key, item in items for each in [(*path, key), *paths(item, (*path, key))]]


def changed(document, path, value):
    parent = document = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return json.dumps(document)


@pytest.fixture
def loads_or_refuses(load, store, tmp_path):
    def attempt(text, *overrides, profile=None):
        try:
            plan = Plan(load(text, *overrides, profile=profile), store)
            plan.check()
        except InputError as error:
            assert str(error).startswith((str(tmp_path / "e.yaml"), "--set"))
        else:
            assert plan.templates() and plan.experiment.seeds

    return attempt


@pytest.mark.slow
@pytest.mark.parametrize("document", WHOLE, ids=["tables", "search"])
def test_every_shape_at_every_place_loads_or_is_refused(load, loads_or_refuses, document):
    load(json.dumps(document), profile="p")
    for path in paths(document):
        for shape in SHAPES:
            loads_or_refuses(changed(document, path, shape), profile="p" if path[0] == "profiles" else None)


@pytest.mark.slow
@settings(max_examples=100)
@given(st.data(), st.sampled_from(WHOLE), VALUES)
def test_any_value_at_any_key_loads_or_is_refused(loads_or_refuses, data, document, value):
    path = data.draw(st.sampled_from(paths(document)) | st.tuples(KEYS))
    loads_or_refuses(changed(document, path, value), profile="p" if path[0] == "profiles" else None)
    loads_or_refuses(json.dumps(document), f"{'.'.join(map(str, path))}={json.dumps(value)}")


@settings(max_examples=100)
@given(st.binary(max_size=12) | st.text("\n\t :-,{}[]&*!|>'\"%#<?\\a0", max_size=16).map(str.encode))
def test_any_bytes_load_or_are_refused(loads_or_refuses, content):
    loads_or_refuses(content)
    loads_or_refuses(b"train:\n  lr: " + content)
    loads_or_refuses("seeds: 1", f"name={content.decode(errors='surrogateescape')}")
