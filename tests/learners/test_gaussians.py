import pytest
import torch
import torch.nn.functional as F

from clsweep.learners.gaussians import Gaussians, align
from clsweep.learners.parts import Head
from clsweep.randomness import seeded


@pytest.fixture(autouse=True)
def _seeded():
    with seeded(0):
        yield


def drawn(gaussians, *arguments):
    return map(torch.cat, zip(*gaussians.batches(*arguments), strict=True))


@pytest.mark.parametrize("full", [True, False])
def test_draws_have_their_classs_scaled_mean_and_its_covariance(full):
    groups = [(label, torch.randn(4, 3) @ torch.randn(3, 3) / 2 + label) for label in (7, 2)]
    gaussians, scales = Gaussians(3, full), torch.tensor([[0.5], [1.0]])
    for group in groups:
        gaussians.add([group])
    features, labels = drawn(gaussians, 2, 20_000, scales)
    for (label, own), scale in zip(groups, scales, strict=True):
        draws, expected = features[labels == label], own.T.cov() if full else own.var(dim=0, correction=0).diag()
        assert len(draws) == 20_000
        torch.testing.assert_close(draws.mean(dim=0), scale * own.mean(dim=0), atol=0.03, rtol=0)
        torch.testing.assert_close(draws.T.cov(), expected, atol=0.02, rtol=0.04)


@pytest.mark.parametrize("full", [True, False])
def test_one_feature_gives_only_the_ridge(full):
    gaussians = Gaussians(3, full)
    gaussians.add([(0, torch.ones(1, 3))])
    features, _ = drawn(gaussians, 1, 5000)
    torch.testing.assert_close(features.T.cov(), 1e-4 * torch.eye(3), atol=1e-5, rtol=0)


def test_alignment_trains_a_frozen_head_with_gradients_off_and_leaves_it_frozen():
    gaussians, head = Gaussians(3, full=False), Head(3, 3).requires_grad_(False)
    gaussians.add(
        [(label, mean + 0.1 * torch.randn(9, 3)) for label, mean in zip((2, 0, 1), torch.eye(3), strict=True)]
    )
    with torch.no_grad():
        align(head, lambda: gaussians.batches(3, 16), F.cross_entropy, epochs=5, lr=0.5)
    assert head(torch.eye(3)).softmax(dim=-1)[range(3), [2, 0, 1]].min() > 0.7
    assert not any(each.requires_grad or each.grad is not None for each in head.parameters())
