import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from tests.learners.exemplar_kit import at_task, mixed_batch


@pytest.fixture(scope="module")
def driver(world):
    return at_task(world, "lucir_pp", 2)


def test_the_ranking_loss_is_0_without_old_samples(driver):
    assert driver.learner.ranking_loss(torch.zeros(8, 6), driver.update(task=2).targets("seen")) == 0


def test_the_ranking_loss_is_the_mean_over_old_samples_and_their_new_rivals(driver):
    targets = replace(driver.update(task=2).targets("seen"), labels_B=torch.tensor([0, 5]))
    cosines = torch.tensor([[0.6, 0.9, 0.9, 0.9, 0.4, -0.5], [0.0] * 6])
    assert driver.learner.ranking_loss(cosines, targets).item() == pytest.approx((0.5 - 0.6 + 0.4 + 0) / 2)


def test_rescaling_a_class_weight_changes_no_logit(driver):
    before, heads = driver.logits(driver.stream.rows[:4]), driver.learner.network.heads
    with torch.no_grad():
        heads.old[1] *= 7
        heads.newest[5] *= 0.1
    torch.testing.assert_close(driver.logits(driver.stream.rows[:4]), before)


def test_stage_1_ranks_without_sigma_and_reads_no_factor(driver):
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
def test_a_task_of_at_most_ten_images_a_class_skips_stage_1(world, images, skip, names):
    driver = at_task(world, "lucir_pp", 0, {"dataset.train_per_class": images, "learner.skip_small_tasks": skip})
    assert [phase.name for phase in driver.member.phases(driver.task(0))] == names
