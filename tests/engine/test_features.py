"""Frozen features in the store, and what else an evaluation reuses."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.backbones.edits import Adapter, Prefix, Tokens
from clsweep.backbones.vit import ViT
from clsweep.check.synthetic import CLASSES, TEST_PER_CLASS, TRAIN_PER_CLASS
from clsweep.engine.evaluation_cache import EvaluationCache, content
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers
from clsweep.learners.baselines.linear_probe import LinearProbe
from clsweep.learners.registry import LearnerCode
from clsweep.runs.feature_sets import declared_sets
from clsweep.store.results import Results
from tests.kit import ONLINE, TASK_AWARE

PLAIN = {"train.augment": "none", "train.cutmix": 0, "train.updates": 1}
PROBE = ONLINE | PLAIN | {"learner.name": "linear_probe"}
IMAGES = CLASSES * (TRAIN_PER_CLASS + TEST_PER_CLASS)


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that enters the backbone."""
    sizes, embed = [], ViT.embed
    monkeypatch.setattr(ViT, "embed", lambda vit, images: sizes.append(len(images)) or embed(vit, images))
    return sizes


def shards(store):
    return sorted(store.local_path("features").glob("*/*.safetensors"))


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["linear_probe", "simplecil", "mvp", "l2p"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_result_does_not_depend_on_who_computed_the_features(world, learner, precision):
    keys = ONLINE | PLAIN | {"learner.name": learner, "train.precision": precision}
    store, run = world.store(), world.run(keys)
    world.train(world.run(keys, {"train.batch_size": 5, "dataset.classes": 4}, seed=2, validation=0.25), store=store)
    assert shards(store)
    assert world.train(run, store=store) == world.train(run)


def test_each_image_is_encoded_once_and_then_the_backbone_is_never_loaded(world, embedded, monkeypatch):
    store, crop = world.store(), {"train.test_view": "crop", "train.normalize": "none"}
    world.train(world.run(PROBE, crop), store=store)
    assert sum(embedded) == IMAGES
    monkeypatch.setattr(ViT, "_build", lambda _: pytest.fail("the backbone was loaded"))
    later = [
        world.run(PROBE, crop, seed=2),
        world.run(PROBE, crop, validation=0.25),
        world.run(TASK_AWARE, crop, {"learner.name": "simplecil"}),
        world.run(TASK_AWARE, crop, {"learner.name": "ranpac", "learner.projection_size": 50}),
    ]
    world.train(*later, store=store)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"train.test_view": "whole"},
        {"train.test_view": "crop"},
        {"train.augment": "resized_crop"},
        {"train.normalize": "none"},
        {"train.normalize": "dataset"},
        {"train.precision": "bf16"},
        {"backbone.image_size": 24},
        {"dataset.train_per_class": 7},
    ],
    ids=str,
)
def test_features_of_other_pixels_are_never_read(world, change):
    store, run = world.store(), world.run(PROBE, change)
    world.train(world.run(PROBE), store=store)
    before = shards(store)
    assert world.train(run, store=store) == world.train(run)
    assert len(shards(store)) > len(before)


def test_large_images_are_encoded_in_smaller_batches_to_the_same_features(world, embedded, monkeypatch):
    def features():
        return CohortContext.load(world.store(), run, Workers()).loader.frozen_features(torch.arange(96))

    run = world.run(PROBE)
    usual = features()
    embedded.clear()
    monkeypatch.setattr("clsweep.engine.features._MOST_PIXELS_ON_A_CPU", 5 * run.backbone.image_size**2)
    torch.testing.assert_close(features(), usual, atol=1e-5, rtol=1e-5)
    assert max(embedded) == 5


def test_stored_features_are_those_of_the_plain_pass(world):
    context = world.context(world.run(PROBE))
    loader, rows = context.loader, torch.tensor([70, 3, 3, 41, 95])
    plain = loader.vit.encode(loader.vit.embed(loader.transforms.for_testing(loader.images.take(rows))))
    torch.testing.assert_close(loader.frozen_features(rows), plain, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]])
def test_a_damaged_shard_is_computed_again(world, damage):
    store, run = world.store(), world.run(PROBE)
    expected = world.train(run, store=store)
    whole = (path := shards(store)[0]).read_bytes()
    path.write_bytes(damage(whole))
    Results(store).forget([run.id])
    assert world.train(run, store=store) == expected
    assert path.read_bytes() == whole


def test_a_learners_autocast_does_not_reach_the_store(world, monkeypatch):
    def peek(learner, task):
        with torch.autocast("cpu", torch.bfloat16):
            task.data.encode(learner, task.rows)

    clean, touched = world.store(), world.store()
    world.train(world.run(PROBE), store=clean)
    monkeypatch.setattr(LinearProbe, "begin_task", peek)
    world.train(world.run(PROBE), store=touched)
    assert [path.read_bytes() for path in shards(clean)] == [path.read_bytes() for path in shards(touched)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear_probe", "simplecil", "mvp", "l2p", "dap", "singleprompt", "finetune"])
@pytest.mark.parametrize("augment", ["none", "crop_flip"])
def test_a_run_reads_the_sets_that_it_declares(world, name, augment):
    scenario = ONLINE if "online" in LearnerCode(name).settings_class().protocols else TASK_AWARE
    run = world.run(scenario, PLAIN, {"learner.name": name, "train.augment": augment, "scenario.tasks": 1})
    world.train(run, store=(store := world.store()))
    read = {(f"features/{path.parent.name}", path.name.partition("-")[0]) for path in shards(store)}
    assert read == {(each.folder, each.split) for each in declared_sets(run)}


@settings(max_examples=8)
@given(parts=st.integers(2, 60), seen=st.integers(1, CLASSES))
def test_the_parts_cover_the_test_set_once_and_share_out_each_class(world, parts, seen):
    evaluator = world.context(world.run(ONLINE, {"train.eval_parts": parts})).evaluator
    totals = torch.tensor([evaluator.part_totals(seen, part) for part in range(parts)])
    assert totals.sum(dim=0).tolist() == evaluator.totals[:seen]
    assert (totals.max(dim=0).values - totals.min(dim=0).values).max() <= 1
    assert [sum(len(each.labels_B) for each in evaluator.batches(seen, False, part)) for part in range(parts)] == (
        totals.sum(dim=1).tolist()
    )


def test_parts_change_only_the_anytime_evaluations(world, embedded):
    keys = ONLINE | {"train.updates": 1, "train.eval_every": 8, "learner.name": "singleprompt"}
    [whole], for_whole = world.train(world.run(keys)), sum(embedded)
    embedded.clear()
    [parted] = world.train(world.run(keys, {"train.eval_parts": 4}))
    assert parted.model == whole.model
    assert [each for each in parted.evaluations if each.task_end] == [
        each for each in whole.evaluations if each.task_end
    ]
    assert 0 < abs(parted.metrics["a_auc"] - whole.metrics["a_auc"]) < 8
    assert sum(embedded) < 0.65 * for_whole


def test_unchanged_edits_are_not_evaluated_again_and_that_changes_nothing(world, monkeypatch):
    # The last anytime evaluation falls on the last task's end.
    run, passes, encode = world.run(ONLINE, {"learner.name": "singleprompt", "train.updates": 1}), [], ViT.encode
    monkeypatch.setattr(ViT, "encode", lambda *arguments, **named: passes.append(1) or encode(*arguments, **named))
    recalled, fewer = world.train(run), len(passes)
    monkeypatch.setattr(EvaluationCache, "find", lambda *_: None)
    assert world.train(run) == recalled
    assert len(passes) - fewer > fewer


def test_only_what_decides_the_features_is_recalled():
    def is_recalled(first, second):
        return content([first]) is not None and content([first]) == content([second])

    pool, other, zeroth, first = torch.zeros(2, 2, 3, 4), torch.zeros(2, 2, 3, 4), *torch.tensor([[[0]], [[1]]])
    other[1] = 1
    assert is_recalled(Prefix(0, pool, chosen_BK=zeroth), Prefix(0, other, chosen_BK=zeroth))
    assert not is_recalled(Prefix(0, pool, chosen_BK=first), Prefix(0, other, chosen_BK=first))
    assert not is_recalled(Prefix(0, other, chosen_BK=zeroth), Prefix(0, other, chosen_BK=first))
    assert not is_recalled(Prefix(0, pool), Prefix(1, pool))
    assert not is_recalled(Tokens(0, pool[0]), Tokens(0, pool[0], kept=True))
    assert is_recalled(Adapter(0, pool, pool), Adapter(0, pool, pool))
    assert not is_recalled(*[Adapter(0, pool, pool, activation=torch.nn.PReLU())] * 2)


def test_blocks_before_the_first_edit_are_run_once_for_all_evaluations(world, monkeypatch):
    monkeypatch.setattr(LinearProbe, "edits", lambda learner, _: [Tokens(3, learner.head.weight)])
    run, sizes, entering = world.run(PROBE, {"train.eval_every": 8}), [], ViT.entering
    monkeypatch.setattr(ViT, "entering", lambda vit, block, tokens: sizes.append(1) or entering(vit, block, tokens))
    kept, fewer = world.train(run), len(sizes)
    monkeypatch.setattr("clsweep.engine.evaluation._KEPT_TOKEN_BYTES", 0)
    assert world.train(run) == kept
    assert len(sizes) - fewer > fewer
