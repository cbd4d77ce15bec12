import pytest
import torch

from clsweep.backbones.edits import Prefix
from tests.kit import TASK_AWARE
from tests.learners.by_hand import Driver

HIDE = TASK_AWARE | {"learner.name": "hide_prompt", "learner.align_epochs": 2, "learner.predictor_epochs": 1}


@pytest.fixture(scope="module")
def trained(world):
    driver = Driver(world, HIDE, {"learner.centres": 3})
    states = driver.record("end_task")
    driver.train()
    return driver, states


def test_earlier_prompts_stay_bit_identical_and_the_next_starts_from_the_last(trained):
    _, states = trained
    for task, state in enumerate(states):
        assert torch.equal(state["finished"], states[-1]["finished"][: task + 1])
        assert torch.equal(state["prompt"], state["finished"][-1])
    assert not torch.equal(*states[1]["finished"])


def test_each_image_of_a_batch_gets_its_own_routes_prefixes_and_all_seen_classes_compete(trained, monkeypatch):
    driver, _ = trained
    learner, rows, routes = driver.learner, torch.arange(4), torch.tensor([2, 0, 1, 0])
    monkeypatch.setattr(learner, "route", lambda features: routes)
    together = driver.logits(rows)
    assert together.isfinite().all()
    for row, route, logits in zip(rows[:, None], routes, together, strict=True):
        edits = [Prefix(block, prefix) for block, prefix in enumerate(learner.finished[route])]
        torch.testing.assert_close(learner.head(driver.plain(row).encode(edits))[0], logits)


def test_an_unseen_class_names_no_task(world):
    learner = Driver(world, HIDE).learner
    learner.task_of_class_C[:3] = torch.tensor([0, 1, 0])
    learner.predictor.head.bias.data[:] = torch.tensor([0, 10, 0, 99, 99, 99])
    assert learner.route(torch.ones(1, learner.vit.width)).tolist() == [1]


def test_the_predictor_is_independent_of_the_prompts(world, trained):
    other = Driver(world, HIDE, {"learner.centres": 3, "train.lr": 0.05, "learner.contrast_weight": 1})
    other.train()
    first, second = trained[0].learner, other.learner
    assert not torch.equal(first.finished, second.finished)
    torch.testing.assert_close(first.predictor.state_dict(), second.predictor.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("images", [1, 4])
def test_a_class_of_few_images_has_fewer_centres_and_is_still_aligned(world, images):
    keys = {"dataset.train_per_class": images, "scenario.rho": 1, "train.precision": "bf16"}
    driver = Driver(world, HIDE, keys)
    driver.train()
    assert len(driver.learner.centres_KD) == 6 * images
    for gaussians in (driver.learner.prompted, driver.learner.unprompted):
        assert gaussians.labels_G.bincount().tolist() == [images] * 6
