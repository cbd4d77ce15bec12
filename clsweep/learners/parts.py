"""Pieces that several learners are built from."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_COSINE_TEMPERATURE = 0.1


class Head(nn.Module):
    """Features to logits: `linear`, or `cosine`, which has no bias."""

    def __init__(self, width: int, classes: int, kind: str = "linear") -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(classes, width))
        self.bias = nn.Parameter(torch.zeros(classes)) if kind == "linear" else None

    def forward(self, features_BD: Tensor) -> Tensor:
        if self.bias is None:
            return pairwise_cosine(features_BD, self.weight) / _COSINE_TEMPERATURE
        return F.linear(features_BD, self.weight, self.bias)


def uniform_parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1))


def pairwise_cosine(rows_AD: Tensor, columns_BD: Tensor) -> Tensor:
    return F.normalize(rows_AD, dim=-1) @ F.normalize(columns_BD, dim=-1).T


def cosine_distance(first: Tensor, second: Tensor) -> Tensor:
    """1 − cos along the last axis."""
    return 1 - F.cosine_similarity(first, second, dim=-1)


def cosine_decay(epoch: int, epochs: int) -> float:
    """The learning rate's factor, from 1 down towards 0."""
    return (1 + math.cos(math.pi * epoch / epochs)) / 2


def coda_cosine_decay(epoch: int, epochs: int) -> float:
    """The schedule of CODA-Prompt's program, in which the first two epochs both have the full learning rate."""
    return math.cos(99 * math.pi * max(0, epoch - 1) / (200 * max(1, epochs - 1)))


def distillation(logits_BC: Tensor, teacher_BC: Tensor, temperature: float = 2.0) -> Tensor:
    """Hinton et al. (2015), with no factor of T². Pass only the classes to distil: a masked logit would give NaN."""
    return F.cross_entropy(logits_BC / temperature, (teacher_BC / temperature).softmax(dim=-1))
