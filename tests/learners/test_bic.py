import pytest
import torch

from clsweep.errors import InputError
from clsweep.learners.parts import distillation
from tests.learners.by_hand import changed
from tests.learners.exemplar_kit import Traced, at_task, mixed_batch, tiny


@pytest.fixture(scope="module")
def traced(world):
    return Traced(world, "bic", {"learner.exemplars": 5, "learner.held_out": 2})


def test_stage_2_changes_exactly_two_numbers_and_stage_1_neither(traced):
    assert (0, "bias") not in traced.after
    for task in (1, 2):
        first, second = traced.after[task, "main"], traced.after[task, "bias"]
        assert changed(first, second) == {"alpha", "beta"}
        assert (first["alpha"].item(), first["beta"].item()) == (1, 0)


def test_held_out_samples_reach_stage_2_and_never_stage_1(traced):
    held_out = set(traced.rows[2, "bias"])
    assert traced.loader.labels_N[list(held_out)].bincount().tolist() == [2] * 6
    assert {row for task in range(3) for row in traced.rows[task, "main"]} == {*traced.stream.rows.tolist()} - held_out
    assert traced.loader.labels_N[traced.learner.exemplar_rows].bincount().tolist() == [3] * 6


def test_each_head_keeps_its_own_correction(traced):
    encoded = traced.loader.encode(traced.learner, traced.stream.rows[:4])
    ends = [traced.after[0, "main"], traced.after[1, "bias"], traced.after[2, "bias"]]
    alpha, beta = (torch.stack([state[name] for state in ends]).repeat_interleave(2) for name in ("alpha", "beta"))
    expected = alpha * traced.learner.network.heads(encoded.features_BD) + beta
    torch.testing.assert_close(traced.learner.logits(encoded), expected)


def test_stage_1_weighs_a_corrected_teacher_by_the_share_of_old_classes(world):
    driver = at_task(world, "bic", 2)
    learner, (encoded, targets) = driver.learner, mixed_batch(driver, 2)
    learner.old_alpha_C.fill_(3)
    logits, teacher = learner.logits(encoded), 3 * learner.teacher.heads(encoded.teacher_BD)
    expected = targets.cross_entropy(logits) / 3 + 2 / 3 * distillation(logits[:, :4], teacher[:, :4])
    torch.testing.assert_close(learner.loss(encoded, targets), expected)


def test_a_class_of_one_image_trains_on_it(world):
    driver = at_task(world, "bic", 0, {"scenario.order": "one_shot"})
    assert torch.equal(driver.member.phases(driver.task(0))[0].rows, driver.stream.tasks[0])


def test_holding_out_every_exemplar_is_refused(world):
    with pytest.raises(InputError, match="leaves none to rehearse"):
        world.run(tiny("bic"), {"learner.exemplars": 2, "learner.held_out": 2})
