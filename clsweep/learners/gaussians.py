"""Gaussians that stand in for past features, and the training of a head on draws from them.

G Gaussians, N features, B batch, D width, C classes.
"""

import copy
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from clsweep.learners.parts import cosine_decay

_RIDGE = 1e-4
_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.0005


class Gaussians(nn.Module):
    """Each has a class, and a full covariance or only a variance for each coordinate."""

    def __init__(self, width: int, full: bool) -> None:
        super().__init__()
        self.full = full
        self.means_GD: Tensor = nn.Buffer(torch.zeros(0, width))
        #: Square roots of the covariances: Cholesky factors, or deviations.
        self.roots: Tensor = nn.Buffer(torch.zeros((0, width, width) if full else (0, width)))
        self.labels_G: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.labels_G)

    def add(self, groups: list[tuple[int, Tensor]]) -> None:
        """One more for each label and its features."""
        means_GD = torch.stack([features_ND.mean(dim=0) for _, features_ND in groups])
        roots = torch.stack([self._root(features_ND.cpu().double()).float() for _, features_ND in groups])
        self.means_GD = torch.cat([self.means_GD, means_GD])
        self.roots = torch.cat([self.roots, roots.to(means_GD.device)])
        self.labels_G = torch.cat([self.labels_G, self.labels_G.new_tensor([label for label, _ in groups])])

    def batches(self, steps: int, size: int, scales_G1: Tensor | float = 1.0) -> Iterable[tuple[Tensor, Tensor]]:
        """Features and labels, sampled from a shuffled pool with `size` draws about each scaled mean."""
        device, width = self.means_GD.device, self.means_GD.shape[1]
        # Drawn on the CPU, since a GPU would draw other numbers.
        picks_N = torch.randperm(len(self) * size)[: steps * size].to(device)
        sources_N = picks_N // size
        if self.full:
            offsets_ND = (torch.randn(len(self), size, width).to(device) @ self.roots.mT).flatten(0, 1)[picks_N]
        else:
            offsets_ND = torch.randn(len(picks_N), width).to(device) * self.roots[sources_N]
        features_ND = (scales_G1 * self.means_GD)[sources_N] + offsets_ND
        return zip(features_ND.split(size), self.labels_G[sources_N].split(size), strict=True)

    def _root(self, features_ND: Tensor) -> Tensor:
        centred_ND = features_ND - features_ND.mean(dim=0)
        if not self.full:
            return (centred_ND.square().mean(dim=0) + _RIDGE).sqrt()
        covariance_DD = centred_ND.T @ centred_ND / max(1, len(centred_ND) - 1)
        # It can fail only on features that are not finite, which the engine then reports as a divergence.
        return torch.linalg.cholesky_ex(covariance_DD + _RIDGE * torch.eye(len(covariance_DD))).L


def align(
    head: nn.Module,
    draw_epoch: Callable[[], Iterable[tuple[Tensor, Tensor]]],
    loss: Callable[[Tensor, Tensor], Tensor],
    epochs: int,
    lr: float,
) -> None:
    """Train `head` by SGD on a cosine schedule. `loss` is given a batch's logits and labels."""
    trained = copy.deepcopy(head).requires_grad_()
    optimizer = torch.optim.SGD(trained.parameters(), lr, _MOMENTUM, weight_decay=_WEIGHT_DECAY)
    with torch.enable_grad():
        for epoch in range(epochs):
            optimizer.param_groups[0]["lr"] = lr * cosine_decay(epoch, epochs)
            for features_BD, labels_B in draw_epoch():
                optimizer.zero_grad()
                loss(trained(features_BD), labels_B).backward()
                optimizer.step()
    head.load_state_dict(trained.state_dict())
