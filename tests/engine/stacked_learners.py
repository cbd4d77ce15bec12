"""Learners whose passes join a stack, and that then do something awkward. The tests load this as a user's file."""

import random

import numpy as np
import torch
from torch import nn

from clsweep.backbones.edits import Adapter, LowRank, Prefix, Tokens
from clsweep.learners.base import Learner
from clsweep.learners.parts import Head
from clsweep.learners.settings import HeadSettings


def noise():
    return 1 + (torch.rand(()) + random.random() + np.random.randn()) / 100


class Plain(Learner):
    """It draws before and after its pass, and its prompt gets gradients by several ways."""

    settings: HeadSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head, self.updates = Head(self.vit.width, setup.classes), 0
        self.pool = nn.Parameter(torch.randn(3, 4, self.vit.width))

    def edits(self, batch):
        chosen_BK = batch.features_BD[:, :3].argmax(dim=1, keepdim=True)
        scaled = (self.pool[1].T * noise()).T
        return [Tokens(1, self.pool, chosen_BK=chosen_BK), Tokens(2, scaled, kept=True), Prefix(3, self.pool[1:])]

    def logits(self, encoded):
        return self.head(encoded) * noise()

    def loss(self, encoded, targets):
        self.updates += 1
        return super().loss(encoded, targets) + self.pool.square().mean()


class Adapts(Plain):
    def edits(self, batch):
        down, up = self.pool[0], self.pool[1].T / 10
        return [LowRank(4, "q", down, up, 0.5), Adapter(5, down, up, down_bias=self.pool[2, :, 0])]


class UsesItsFeatures(Plain):
    def encode(self, batch):
        with torch.autocast("cpu", torch.bfloat16, enabled=False), torch.no_grad():
            length = super().encode(batch).norm(dim=1, keepdim=True)
        return torch.cat([super().encode(batch)]) / length


class _Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, features):
        return features.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient * noise()


class HandsThemToAFunction(Plain):
    def encode(self, batch):
        return _Reversed.apply(super().encode(batch))


class ChangesThemLater(Plain):
    def loss(self, encoded, targets):
        return super().loss(_Reversed.apply(encoded.mul_(2)), targets)


class SwapsItsWeights(Plain):
    def encode(self, batch):
        self.pool.data.neg_()
        features = super().encode(batch)
        self.pool.data.neg_()
        return features


class TakesItsOwnGradients(Plain):
    def loss(self, encoded, targets):
        [gradient] = torch.autograd.grad(encoded.square().sum(), self.pool, retain_graph=True)
        return super().loss(encoded, targets) * (1 + gradient.abs().mean())


class IgnoresThem(Plain):
    def loss(self, encoded, targets):
        return targets.cross_entropy(self.logits(encoded.detach()))


class EncodesUnderAutocast(Plain):
    def encode(self, batch):
        edits = self.edits(batch)
        with torch.autocast("cpu", torch.bfloat16):
            return batch.encode(edits)


class OpensItsBackboneLate(Plain):
    def encode(self, batch):
        features = super().encode(batch)
        if self.updates == 3:
            self.vit.model.norm.weight.data.mul_(2)
        return features


# Each of the rest fails, once its passes are being stacked.


class ReachesPastItsPool(Plain):
    def edits(self, batch):
        first, *others = super().edits(batch)
        return [Tokens(1, self.pool, chosen_BK=first.chosen_BK + 3 * (self.updates > 2)), *others]


class RaisesInItsLoss(Plain):
    def loss(self, encoded, targets):
        return super().loss(encoded, targets) * (1 // (self.updates < 3))


class TurnsToNaN(Plain):
    def after_update(self, encoded, targets):
        self.pool.mul_(torch.nan if self.updates > 2 else 1)
