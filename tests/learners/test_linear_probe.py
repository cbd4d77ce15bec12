from clsweep.backbones.vit import ViT
from clsweep.check.synthetic import CLASSES
from tests.kit import ONLINE, TASK_AWARE
from tests.learners.by_hand import Driver, changed, nonzero_rows

PROBE = {**ONLINE, "learner.name": "linear_probe"}


def test_a_step_trains_only_the_head_rows_of_seen_classes(world):
    driver = Driver(world, PROBE)
    seen, update = driver.task(0).new_classes.tolist(), driver.update()
    assert 1 < len(seen) < CLASSES
    assert nonzero_rows(driver.gradients(update)["head.weight"]) == set(seen)
    backbone = {name: each.clone() for name, each in driver.loader.vit.model.state_dict().items()}
    driver.step(update)
    assert not changed(backbone, driver.loader.vit.model.state_dict())
    assert set(driver.state()) == {"head.weight", "head.bias"}


def test_learners_on_frozen_features_share_their_backbone_passes(world, monkeypatch):
    passes, encode = [], ViT.encode
    monkeypatch.setattr(ViT, "encode", lambda *arguments: passes.append(1) or encode(*arguments))
    shared = {"train.buffer": 16, "train.cutmix": 0, "train.updates": 1}
    names = ("linear_probe", "simplecil", "lwf", "er", "ranpac")
    runs = [world.run(ONLINE, shared, {"learner.name": name}) for name in names[:-1]]
    runs.append(world.run(ONLINE, shared, {"learner.name": names[-1], "learner.projection_size": 20}))
    alone = world.train(*runs[:2])
    for_two = len(passes)
    assert world.train(*runs)[:2] == alone
    assert len(passes) == 2 * for_two


def test_task_aware_it_trains_only_the_tasks_own_rows_of_the_head(world):
    driver = Driver(world, TASK_AWARE, {"learner.name": "linear_probe"})
    gradients = driver.gradients(driver.update(task=1))
    assert set(gradients) == {"head.weight", "head.bias"}
    assert nonzero_rows(gradients["head.weight"]) == set(driver.task(1).new_classes.tolist())
