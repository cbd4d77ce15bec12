import pytest
import torch
import torch.nn.functional as F

from clsweep.check.synthetic import CLASSES
from tests.kit import ONLINE, TASK_AWARE
from tests.learners.by_hand import Driver

SIMPLECIL = {"learner.name": "simplecil"}


@pytest.mark.parametrize(
    "scenario",
    [ONLINE, {**ONLINE, "scenario.disjoint_ratio": 0, "scenario.blurry_ratio": 0.5, "train.batch_size": 5}, TASK_AWARE],
    ids=["online", "recurring classes", "task-aware"],
)
def test_any_order_and_batching_gives_the_class_means(world, scenario):
    driver = Driver(world, scenario, SIMPLECIL)
    driver.train()
    rows = driver.stream.rows
    features, labels = driver.plain(rows).features_BD, driver.loader.labels_N[rows]
    means = torch.stack([features[labels == label].mean(dim=0) for label in range(CLASSES)])
    torch.testing.assert_close(driver.logits(rows), F.cosine_similarity(features[:, None], means, dim=-1))


@pytest.mark.parametrize(("scenario", "keys"), [(ONLINE, {}), (TASK_AWARE, {"train.batch_size": 3})])
def test_keys_that_only_serve_updates_change_neither_the_id_nor_the_result(world, scenario, keys):
    updates = {"train.lr": 1, "train.buffer": 9, "train.updates": 1, "train.epochs": 1, "train.cutmix": 1, **keys}
    plain, other = world.run(scenario, SIMPLECIL), world.run(scenario, SIMPLECIL, updates)
    assert plain.id == other.id
    assert world.train(plain) == world.train(other)
