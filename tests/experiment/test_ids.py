from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clsweep.experiment.names import builtin_owners
from clsweep.experiment.values import bounds, words
from clsweep.learners.prompts.settings import MVPSettings
from clsweep.settings import setting
from tests.experiment.views import runs

MVP, DAP = "train.precision: fp32\n", "train.precision: fp32\nscenario: ticl\nlearner: dap\n"
#: The fingerprint stands for what these give.
SOURCE_KEYS = ("dataset.train_split", "dataset.test_split", "dataset.skip_unreadable")


@pytest.fixture
def run_of(load):
    def run_of(text, *overrides):
        return replace(runs(load(text, *overrides))[0], data_fingerprint="data", weights_fingerprint="weights")

    return run_of


@pytest.mark.parametrize(
    ("text", "seed", "validation", "known"),
    [
        (MVP, 1, 0.0, "beadb165cc714d6f"),
        (MVP + "learner: {gsf: false}\ntrain.buffer: 2000", 2, 0.0, "badb4e5b688727c3"),
        (DAP + "learner.lambda: 0.5", 3, 0.1, "f3414196906b3360"),
    ],
)
def test_known_ids_outlive_releases(run_of, text, seed, validation, known):
    """A change here makes every user train everything again. A new key needs a `neutral` value."""
    as_released = f"train.normalize={'none' if 'ticl' in text else 'dataset'}"
    assert run_of(text, as_released).with_seed(seed, validation).id == known


@pytest.mark.parametrize(
    ("text", "same"),
    [
        (MVP, "learner.gamma=2"),
        (MVP, "learner={name: MVP, gamma: '2.0'}"),
        (MVP, "name=another"),
        (MVP, "resources={workers: 2, cohort_size: 3}"),
        (MVP, "dataset.source=elsewhere"),
        (MVP, "backbone.name=a/copy"),
        (MVP, "train.epochs=9"),
        (MVP, "train.momentum=0.5"),
        (MVP + "learner.gsf: false", "learner.gamma=5"),
        (DAP, "train.updates=9"),
    ],
)
def test_what_cannot_change_a_result_stays_out_of_the_id(run_of, text, same):
    assert run_of(text, same).id == run_of(text).id is not None


def another_value(owner, key, value):
    if choices := [word for word in words(owner, key) if word not in (value, "auto", "task")]:
        return choices[0]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    return value / 2 if isinstance(value, float) and value else max(bounds(owner, key).get("ge", 0) * 20, 1)


@pytest.mark.parametrize(
    ("text", "inert"),
    [
        (MVP, {"epochs", "momentum"}),
        (DAP, {"updates", "buffer", "eval_every", "eval_parts", "measure_cost", "momentum"}),
    ],
    ids=["mvp", "dap"],
)
def test_every_other_key_changes_the_id(run_of, text, inert):
    base = run_of(text)
    unchanged, ids = set(), []
    for dotted, value in base.settings().items():
        section, _, key = dotted.partition(".")
        if key not in ("name", "source", "weights", "checkpoint_key") and dotted not in SOURCE_KEYS:
            ids.append(run_of(text, f"{dotted}={another_value(type(getattr(base, section)), key, value)}").id)
            unchanged |= {key} if ids[-1] == base.id else set()
    assert unchanged == inert
    assert len(set(ids)) == len(ids) - len(inert) + 1


def test_names_seeds_splits_and_fingerprints_change_the_id(run_of):
    base = run_of(MVP)
    online = [name for name, owner in builtin_owners("learner").items() if "online" in owner.protocols]
    others = [
        *(run_of(MVP + "train.buffer: 500", f"learner={name}") for name in online),
        *(run_of(MVP, name) for name in ("scenario=i_blurry", "dataset=cifar10")),
        *(base.with_seed(*arguments) for arguments in [(2,), (1, 0.1), (1, 0.2)]),
        *(replace(base, **{field: "other"}) for field in ("data_fingerprint", "weights_fingerprint")),
    ]
    assert len({run.id for run in (base, *others)}) == len(others) + 1


def test_an_id_waits_for_the_fingerprints_and_the_precision(run_of):
    base = run_of(MVP)
    waiting = [replace(base, data_fingerprint=None), replace(base, weights_fingerprint=None), run_of("seeds: 1")]
    assert [run.id for run in waiting] == [None] * 3


@given(st.floats(0, 10), st.floats(0, 10))
def test_ids_are_equal_just_when_the_values_are(run_of, first, second):
    in_a_row = run_of(f"{MVP}tables: {{t: {{rows: {{r: {{learner: {{gamma: '{first!r}'}}}}}}}}}}")
    assert in_a_row.id == run_of(MVP, f"learner.gamma={first!r}").id
    assert (in_a_row.id == run_of(MVP, f"learner.gamma={second!r}").id) == (first == second)


def test_a_later_key_stays_out_of_the_id_at_its_neutral_value(run_of):
    class NextRelease(MVPSettings):
        dropout: float = setting(0.1, "a new key, whose default is not the old behaviour", neutral=0.0)

    base = run_of(MVP)
    assert replace(base, learner=NextRelease(name="mvp", dropout=0.0)).id == base.id
    assert replace(base, learner=NextRelease(name="mvp")).id != base.id
