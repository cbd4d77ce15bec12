"""EEIL++ and LUCIR++, and the balancing stage that they share."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from clsweep.learners.distillation.eeil_pp import head_distillation
from clsweep.learners.distillation.plus_plus import balanced_order
from clsweep.randomness import seeded
from tests.learners.by_hand import changed
from tests.learners.exemplar_kit import Traced, at_task, mixed_batch


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(0, 1000))
def test_classes_are_sampled_evenly_and_so_are_the_rows_of_each(sizes, seed):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    with seeded(seed):
        order = balanced_order(torch.arange(len(labels)), labels)

    assert len(order) == len(labels)
    assert all(len(visit.unique()) == 1 for visit in labels[order].split(4))
    by_class = labels[order].bincount(minlength=len(sizes))
    assert by_class.max() - by_class.min() <= 4
    assert all(each.max() - each.min() <= 1 for each in order.bincount(minlength=len(labels)).split(sizes))


@pytest.mark.parametrize(("name", "before"), [("eeil_pp", "finetune"), ("lucir_pp", "main")])
def test_the_stage_trains_only_the_seen_factors_and_the_newest_head(world, name, before):
    traced = Traced(world, name)
    first, second = traced.after[1, before], traced.after[1, "balance"]
    assert changed(first, second) == {"factors_C", "network.heads.newest"}
    assert (second["factors_C"] != first["factors_C"]).tolist() == [True] * 4 + [False] * 2
    assert torch.equal(traced.after[2, before]["factors_C"], second["factors_C"])

    encoded = traced.loader.encode(traced.learner, traced.stream.rows[:4])
    unscaled = traced.learner.network.heads(encoded.features_BD)
    assert torch.equal(traced.learner.logits(encoded), traced.learner.factors_C * unscaled)


def test_the_rates_fall_on_a_cosine_and_the_factors_get_a_tenth(world):
    driver = at_task(world, "eeil_pp", 0, {"learner.balance_epochs": 30})
    task = driver.task(0)
    _, balance = driver.member.phases(task)
    assert [group["lr"] for group in balance.optimizer().param_groups] == pytest.approx([0.1, 0.01])
    assert [driver.learner.lr_factor(task, balance, epoch) for epoch in (0, 10, 20)] == pytest.approx([1, 0.75, 0.25])


#: Three old heads, one of a single class. Class 6 is new.
HEADS = [[4, 0, 2], [1, 5], [3]]
IN_HEAD = torch.tensor([[label in head for label in range(7)] for head in HEADS])


@given(st.integers(0, 1000), st.sampled_from(HEADS), st.floats(-20, 20))
def test_eeil_distillation_is_each_heads_binary_cross_entropy_and_ignores_a_heads_offset(seed, shifted, offset):
    logits, teacher = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(seed))
    odds = [[(each[:, head] / 2).softmax(dim=-1) for each in (logits, teacher)] for head in HEADS]
    expected = sum(F.binary_cross_entropy(*pair) for pair in odds)
    logits[:, shifted] += offset
    torch.testing.assert_close(head_distillation(logits, teacher, IN_HEAD), expected)


def test_eeil_distillation_begins_in_the_second_task(world):
    extras = []
    for task in (0, 1):
        driver = at_task(world, "eeil_pp", task)
        encoded, targets = mixed_batch(driver, task)
        extras.append(driver.learner.loss(encoded, targets) - targets.cross_entropy(driver.learner.logits(encoded)))
    assert extras[0] == 0
    assert extras[1] > 0.1


def test_eeil_fine_tuning_takes_the_exemplars_and_as_many_new_images(world):
    driver = at_task(world, "eeil_pp", 1)
    _, finetune, _ = driver.member.phases(driver.task(1))
    is_new = torch.isin(finetune.rows, driver.stream.tasks[1])
    assert torch.equal(finetune.rows[~is_new], driver.learner.exemplar_rows)
    assert len(finetune.rows[is_new].unique()) == 6
    assert finetune.optimizer().defaults["lr"] == 0.001


@pytest.fixture(scope="module")
def driver(world):
    return at_task(world, "lucir_pp", 2)


def test_lucir_the_ranking_loss_is_0_without_old_samples(driver):
    assert driver.learner.ranking_loss(torch.zeros(8, 6), driver.update(task=2).targets("seen")) == 0


def test_lucir_the_ranking_loss_is_the_mean_over_old_samples_and_their_new_rivals(driver):
    targets = replace(driver.update(task=2).targets("seen"), labels_B=torch.tensor([0, 5]))
    cosines = torch.tensor([[0.6, 0.9, 0.9, 0.9, 0.4, -0.5], [0.0] * 6])
    assert driver.learner.ranking_loss(cosines, targets).item() == pytest.approx((0.5 - 0.6 + 0.4 + 0) / 2)


def test_lucir_rescaling_a_class_weight_changes_no_logit(driver):
    before, heads = driver.logits(driver.stream.rows[:4]), driver.learner.network.heads
    with torch.no_grad():
        heads.old[1] *= 7
        heads.newest[5] *= 0.1
    torch.testing.assert_close(driver.logits(driver.stream.rows[:4]), before)


def test_lucir_stage_1_ranks_without_sigma_and_reads_no_factor(driver):
    learner, (encoded, targets) = driver.learner, mixed_batch(driver, 2)
    torch.nn.init.constant_(learner.network.heads.sigma, 4)
    torch.nn.init.constant_(learner.factors_C, 9)
    cosines = F.cosine_similarity(encoded.features_BD[:, None], learner.network.heads.weights[:, 0], dim=-1)
    flat = 5 * math.sqrt(4 / 2) * (1 - F.cosine_similarity(*encoded)).mean()
    expected = targets.cross_entropy(4 * cosines) + flat + learner.ranking_loss(cosines, targets)
    torch.testing.assert_close(learner.loss(encoded, targets), expected)


@pytest.mark.parametrize(
    ("images", "skip", "names"),
    [(10, True, ["balance"]), (11, True, ["main", "balance"]), (10, False, ["main", "balance"])],
)
def test_lucir_a_task_of_at_most_ten_images_a_class_skips_stage_1(world, images, skip, names):
    driver = at_task(world, "lucir_pp", 0, {"dataset.train_per_class": images, "learner.skip_small_tasks": skip})
    assert [phase.name for phase in driver.member.phases(driver.task(0))] == names
