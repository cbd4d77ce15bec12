"""A member never affects another, whatever its hooks do."""

import random
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep import torch_flags
from clsweep.engine.isolation import Encoding, PrivateBatch
from clsweep.engine.member import Member
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.runs.run import cohorts_of
from clsweep.store.results import Results
from tests.engine import misbehaving
from tests.kit import ONLINE, TASK_AWARE, outcome

BRIEF = {"scenario.tasks": 2, "train.batch_size": 12, "train.cutmix": 0, "dataset.train_per_class": 8}
PROTOCOLS = {
    "online": ONLINE | BRIEF | {"train.updates": 2, "train.buffer": 6, "train.augment": "none"},
    "task_aware": TASK_AWARE | BRIEF | {"train.epochs": 1, "dataset.test_per_class": 4},
}
BUILT_IN = {
    "online": ["l2p", "mvp", "dualprompt", "coda_prompt", "singleprompt", "lwf", "simplecil", "finetune"],
    "task_aware": ["l2p", "dualprompt", "coda_prompt", "simplecil", "finetune"],
}
FAILURES = {
    "Exits": "SystemExit: enough",
    "NotesATensor": "`notes` must return",
    "GivesNoPhase": "must give Phase objects",
    "RowsBeyondTheData": "names a row beyond",
    "ShortOrder": "order has 1 rows",
    "CannotBeSaved": "complex128",
}
OWN = [
    name for name, each in vars(misbehaving).items() if isinstance(each, type) and issubclass(each, misbehaving.Plain)
]


def run_of(world, protocol, name, head="linear"):
    learner = {"learner.name": f"{Path(misbehaving.__file__)}:{name}" if name in OWN else name}
    return world.run(PROTOCOLS[protocol], learner, {} if name == "simplecil" else {"learner.head": head})


def endings(world, runs, store=None):
    """Each run's outcome, or the reason for its failure."""
    store = store or world.store()
    train_runs(runs, RunWriter(store))
    failures = [Results(store).failure(run.id) for run in runs]
    return [failed["reason"] if failed else outcome(store, run.id) for run, failed in zip(runs, failures, strict=True)]


@pytest.fixture(scope="module")
def alone(world):
    return cache(lambda run: endings(world, [run])[0])


def global_state():
    return torch_flags.current(), random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def check_together(world, alone, runs):
    assert len(cohorts_of(runs)) == 1
    expected, before = list(map(alone, runs)), global_state()
    assert endings(world, runs) == expected
    assert global_state() == before


@pytest.mark.slow
@pytest.mark.parametrize("name", OWN)
def test_no_learner_disturbs_those_after_it(world, alone, name):
    culprit = run_of(world, "online", name)
    check_together(world, alone, [culprit, *(run_of(world, "online", each, "cosine") for each in ("mvp", "Plain"))])
    assert FAILURES[name] in alone(culprit) if name in FAILURES else alone(culprit).metrics["a_last"] is not None


@pytest.mark.parametrize("name", ["CountsGlobally", "FalseTwin", "EditsBackbone"])
def test_two_runs_of_one_learner_do_not_disturb_each_other(world, alone, name):
    check_together(world, alone, [run_of(world, "task_aware", name, head) for head in ("linear", "cosine")])


@pytest.mark.slow
@settings(max_examples=15)
@given(st.sampled_from(list(PROTOCOLS)), st.data())
def test_every_member_of_any_mix_ends_as_it_does_alone(world, alone, protocol, data):
    own = data.draw(st.lists(st.sampled_from(OWN), min_size=2, max_size=4, unique=True))
    built_in = data.draw(st.lists(st.sampled_from(BUILT_IN[protocol]), min_size=1, max_size=2, unique=True))
    check_together(world, alone, [run_of(world, protocol, name) for name in data.draw(st.permutations(own + built_in))])


def test_each_member_is_updated_as_often_as_its_own_phases_say(world, monkeypatch):
    updates, step = {}, Member.step

    def counting(member, *arguments):
        name = type(member.learner).__name__
        updates[name] = updates.get(name, 0) + 1
        step(member, *arguments)

    monkeypatch.setattr(Member, "step", counting)
    runs = [run_of(world, "online", name) for name in ("TwoStreams", "l2p")]
    world.train(*runs)
    steps = sum(-(-len(rows) // 12) for rows in world.context(runs[0]).loader.stream.tasks)
    assert updates == {"TwoStreams": 4 * steps, "L2P": 2 * steps}


@pytest.mark.slow
def test_members_with_different_phases_resume_exactly(world, alone):
    runs, store = [run_of(world, "online", name) for name in ("TwoStreams", "l2p", "OtherBatches")], world.store()

    class Killed(BaseException):
        pass

    def save_then_die(steps):
        if next(steps) == 3:
            raise Killed
        return True

    for kills in count():
        try:
            train_runs(runs, RunWriter(store, preempted=lambda steps=count(1): save_then_die(steps)))  # noqa: B008
            break
        except Killed:
            assert kills < 50
    assert kills >= 3
    assert [outcome(store, run.id) for run in runs] == list(map(alone, runs))


def test_a_member_that_edits_its_images_gets_the_features_of_the_edited_ones(world):
    run = run_of(world, "online", "EditsImages")
    context, rows = world.context(run), torch.arange(4)
    shared, vit = context.loader.plain(context.loader.images, rows, oracle=False), context.setup.vit
    batch = PrivateBatch(shared, Encoding(context.member(run).learner, torch_flags.current()))
    batch.images_B3SS.mul_(-1)
    assert torch.equal(batch.features_BD, vit.encode(vit.embed(-shared.images_B3SS)))
    assert not torch.equal(batch.features_BD, shared.features_BD)


def test_the_stored_feature_similarity_is_the_mean_cosine_between_classes(world):
    run, store = world.run(ONLINE, {"learner.name": "simplecil"}), world.store()
    world.train(run, store=store)
    context = world.context(run)
    images = context.evaluator.images
    features = context.loader.plain(images, torch.arange(len(images)), oracle=False).features_BD
    cosines = torch.cosine_similarity(features[:, None], features, dim=-1)
    expected = cosines[images.labels_N[:, None] != images.labels_N].mean().item()
    assert Results(store).results([run.id])[run.id]["feature_similarity"] == pytest.approx(expected, abs=1e-5)
