import torch

from tests.kit import ONLINE
from tests.learners.by_hand import Driver

LWF = {**ONLINE, "learner.name": "lwf"}


def test_distillation_pulls_from_the_second_update_of_the_second_step(world):
    driver = Driver(world, LWF)
    learner, update = driver.learner, driver.update(torch.arange(12, 20), task=2)

    def distillations_gradient():
        features, targets = update.batch.features_BD, update.targets("seen")
        extra = learner.loss(features, targets) - targets.cross_entropy(learner.logits(features))
        return torch.autograd.grad(extra, learner.head.weight)[0].abs().max()

    driver.step(update)
    assert distillations_gradient() < 1e-6
    learner.after_step(None, None)
    assert distillations_gradient() < 1e-6
    driver.step(update)
    assert distillations_gradient() > 1e-4


def test_with_one_update_a_step_it_is_a_linear_probe(world):
    # SGD, because Adam would magnify the rounding that is all the gradient of an unseen class.
    shared = {"train.updates": 1, "train.cutmix": 0, "train.optimizer": "sgd"}
    lwf, probe = world.train(world.run(LWF, shared), world.run(LWF, shared, {"learner.name": "linear_probe"}))
    torch.testing.assert_close(lwf.tensors, probe.tensors)
