import math

import pytest
import torch
import torch.nn.functional as F

from clsweep.backbones.edits import Prefix
from clsweep.errors import InputError
from tests.kit import ONLINE, TASK_AWARE
from tests.learners.by_hand import Driver, changed

CODA = {"learner.name": "coda_prompt", "learner.components": 13}
KINDS = ("keys", "attention", "prompts")
ROWS = torch.arange(0, 96, 12)


@pytest.mark.parametrize(("scenario", "group"), [(ONLINE, 0), (TASK_AWARE, 1)], ids=["online", "task_aware"])
def test_cross_entropy_alone_trains_the_current_keys_and_attention(world, scenario, group):
    driver = Driver(world, scenario, CODA)
    driver.learner.begin_task(driver.task(1))
    trained = {name for name, gradient in driver.gradients(driver.update(task=1)).items() if gradient.any()}
    assert trained == {"head.weight", "head.bias", *(f"{kind}.{group}" for kind in KINDS)}


def test_a_prefix_is_the_papers_weighted_sum(world):
    driver = Driver(world, ONLINE, CODA)
    learner, batch, prefixes = driver.learner, driver.plain(ROWS), []
    learner.keys[0].data *= 3  # as after training, when they are no longer of unit length
    for block, (keys, attention, prompts) in enumerate(zip(*learner.active(0), strict=True)):
        weights = F.cosine_similarity(batch.features_BD[:, None] * attention, keys, dim=-1)
        prefixes.append(Prefix(block, torch.einsum("bm,msld->bsld", weights, prompts.view(13, 2, 4, -1))))
    torch.testing.assert_close(learner.encode(batch), learner.vit.encode(batch.tokens_BND, prefixes))


def test_past_components_stay_fixed_and_new_ones_start_nearly_orthonormal_to_them(world):
    driver = Driver(world, TASK_AWARE, CODA, {"train.weight_decay": 0.01, "learner.orthogonality_weight": 0.1})
    starts, ends = driver.record("begin_task"), driver.record("end_task")
    driver.train()
    for task, (start, end) in enumerate(zip(starts, ends, strict=True)):
        own = {f"{kind}.{task}" for kind in KINDS}
        assert changed(start, end) == {"head.weight", "head.bias", *own}
        assert not own & changed(end, ends[-1])
        for kind in KINDS:
            so_far = torch.cat([start[f"{kind}.{each}"] for each in range(task + 1)], dim=1)
            expected = torch.eye(4 * (task + 1))[-4:].expand(5, -1, -1)
            # Training has moved the past rows a little from being orthogonal, which the release disregards.
            torch.testing.assert_close(so_far[:, -4:] @ so_far.mT, expected, atol=0.05 if task else 1e-5, rtol=0)


def test_future_components_cannot_affect_the_output(world):
    driver = Driver(world, TASK_AWARE, CODA)
    before = driver.logits(ROWS)
    driver.learner.begin_task(driver.task(1))
    assert torch.equal(driver.logits(ROWS), before)
    driver.loader.task = 1
    assert not torch.equal(driver.logits(ROWS), before)


def test_the_penalty_sums_over_blocks_and_kinds(world):
    driver = Driver(world, ONLINE, CODA, {"learner.orthogonality_weight": 0.1})
    update = driver.update()
    orthonormal = driver.backward(update).loss
    driver.learner.keys[0].data *= 2  # no cosine changes, and each block's XXᵀ − I becomes 3I
    assert driver.backward(update).loss - orthonormal == pytest.approx(0.1 * 5 * 9 / 13, abs=1e-5)


def test_more_components_than_dimensions_still_have_unit_length(world):
    keys = Driver(world, ONLINE, CODA, {"learner.components": 100}).learner.keys[0]
    torch.testing.assert_close(keys.norm(dim=-1), torch.ones(5, 100))


@pytest.mark.parametrize(("epochs", "last"), [(1, 1), (2, 1), (20, math.cos(0.495 * math.pi * 18 / 19))])
def test_the_rate_falls_on_a_cosine_that_lags_by_an_epoch(world, epochs, last):
    learner = Driver(world, TASK_AWARE, CODA, {"train.epochs": epochs}).learner
    assert [learner.lr_factor(None, None, epoch) for epoch in (0, epochs - 1)] == pytest.approx([1, last])


@pytest.mark.parametrize(("size", "updates"), [(10, [10] * 6), (40, [32] * 2)])
def test_a_dropped_short_batch_holds_other_images_each_epoch_and_spares_a_small_task(world, size, updates):
    keys = {"learner.drop_short_batch": True, "train.batch_size": size, "scenario.rho": 1, "train.epochs": 2}
    driver = Driver(world, TASK_AWARE, CODA, keys)
    met = driver.record("after_update", lambda encoded, targets: (targets.task, targets.rows_B))
    driver.train()
    batches = [rows for task, rows in met if task == 0]
    assert list(map(len, batches)) == updates
    assert set(torch.cat(batches).tolist()) == set(driver.stream.tasks[0].tolist())


def test_it_refuses_fewer_components_than_tasks(world):
    with pytest.raises(InputError, match="each of 3 tasks"):
        world.run(TASK_AWARE, CODA, {"learner.components": 2})
