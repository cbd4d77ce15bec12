import json

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from clsweep.experiment.catalogue import bundled_experiments
from clsweep.experiment.file import TOP_LEVEL_KEYS
from clsweep.experiment.schema import experiment_schema, schema_text
from clsweep.experiment.space import SEARCH_KEYS
from clsweep.experiment.table_layout import TABLE_KEYS
from tests.experiment.views import ROOT

SCHEMA = experiment_schema()


def errors(text):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(YAML(typ="safe", pure=True).load(text))]


def test_the_committed_schema_is_current():
    is_current = (ROOT / "experiments/schema.json").read_text() == schema_text()
    assert is_current, "run: clsweep schema > experiments/schema.json"


def test_it_is_a_schema_of_every_key():
    Draft7Validator.check_schema(SCHEMA)
    assert json.loads(schema_text()) == SCHEMA
    assert set(TOP_LEVEL_KEYS) <= set(SCHEMA["properties"])
    assert set(SCHEMA["definitions"]["search"]["properties"]) == set(SEARCH_KEYS)
    assert set(SCHEMA["definitions"]["tables"]["additionalProperties"]["properties"]) == set(TABLE_KEYS)


@pytest.mark.parametrize("name", bundled_experiments())
def test_bundled_experiments_fit_it(name):
    assert errors(bundled_experiments()[name].read_bytes()) == []


@pytest.mark.parametrize(
    "text",
    [
        "learner: {name: 'mine.py:Mine', tether: 1}\ntables: {t: {grid: {learner.tether: [1, 2]}}}",
        "learner: l2p\nseeds: 1\ntrain: {clip_norm: none, lr: null}\nresources.workers: 2",
        "tables: {t: {columns: {Small: {train.buffer: 5}}}, u: {grid: {learner: [mvp, l2p]}}}",
        "search: {space: {learner.name: {mvp: {learner.gamma: {low: 0, high: 1}}, l2p: }}, objective: [a_auc]}",
    ],
)
def test_other_valid_forms_fit_it(text):
    assert errors(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "lerner: mvp",
        "learner: {name: l2p, gamma: 1}",
        "learner: {gamma: -1}",
        "learner: {name: mvp, alpha: 2}",
        "dataset: cifar1000",
        "train: {optimizer: adamw}",
        "train.updates: 1.5",
        "tables: {t: {grid: {train.lr: [1, 0]}}}",
        "tables: {t: {rows: {a: {train.lrr: 1}}}}",
        "tables: {t: {metrics: [a_auk]}}",
        "search: {space: {train.lr: {low: 1}}}",
        "profiles: {p: {seeds: [-1]}}",
    ],
)
def test_it_marks_what_loading_refuses(refusal, text):
    assert errors(text) and refusal(text, profile="p" if "profiles" in text else None)
