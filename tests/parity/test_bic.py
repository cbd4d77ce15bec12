import torch

from tests.parity.baseline_kit import RESNET, WithExemplars

BIAS = {"learner.held_out": 1, "learner.bias_epochs": 4}


def test_it_matches_long_tailed_cil(world, store):
    ours = WithExemplars(world, "bic", RESNET, BIAS).train(store)
    ours.assert_matches("task_aware", correction=torch.stack([ours.learner.alpha, ours.learner.beta]))
