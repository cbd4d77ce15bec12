"""Learners whose passes join a stack, and that then do something awkward. The tests load this as a user's file."""

import random
from collections import namedtuple

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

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


class WatchesItsGradients(Plain):
    """A backward pass that ran twice would count twice."""

    def loss(self, encoded, targets):
        self.kept, self.sizes = encoded * 2, []
        self.kept.retain_grad()
        encoded.register_hook(lambda gradient: self.sizes.append(gradient.norm()))
        return super().loss(self.kept, targets)

    def after_update(self, encoded, targets):
        self.log(retained=self.kept.grad.norm(), hooked=sum(self.sizes))
        del self.kept


class DrawsOnEitherSideOfTheBackbone(Plain):
    def edits(self, batch):
        return [Tokens(1, _Reversed.apply(self.pool[0]))]

    def loss(self, encoded, targets):
        return super().loss(_Reversed.apply(encoded), targets)


class CheckpointsItsHead(Plain):
    def loss(self, encoded, targets):
        return targets.cross_entropy(checkpoint(self.head, encoded, use_reentrant=True))


Pair = namedtuple("Pair", "features_BD other_BD")


class CheckpointsItsPass(Plain):
    def encode(self, batch):
        def both():
            return batch.encode(self.edits(batch)), batch.features_BD * self.pool[0, 0].sin()

        return Pair(*checkpoint(both, use_reentrant=False))

    def logits(self, encoded):
        return self.head(encoded.features_BD + encoded.other_BD)


class EncodesTwice(CheckpointsItsPass):
    def encode(self, batch):
        return Pair(batch.encode(self.edits(batch)), batch.encode(self.edits(batch)))


class CheckpointsAClosure(Plain):
    def encode(self, batch):
        features = super().encode(batch)
        return checkpoint(lambda: features.sin(), use_reentrant=False)


class CopiesThemByAFactory(CheckpointsItsPass):
    """`torch.tensor` asks no subclass."""

    def encode(self, batch):
        features = batch.encode(self.edits(batch))
        return Pair(features, torch.tensor(features))


def _scaled(features):
    return features / torch.tensor(features).norm(dim=1, keepdim=True)


class HandsThemToAHelperInLaterTasks(Plain):
    def encode(self, batch):
        return _scaled(super().encode(batch)) if batch.task else super().encode(batch)


def _with_a_copy(features):
    return Pair(features, torch.tensor(features))


class ReturnsThemFromAHelperThatCopiesThem(CheckpointsItsPass):
    def encode(self, batch):
        return _with_a_copy(batch.encode(self.edits(batch)))


_scripted = torch.jit.CompilationUnit("def squashed(features):\n    return features.tanh()\n")


class HandsThemToTorchScript(CheckpointsItsPass):
    def encode(self, batch):
        features = batch.encode(self.edits(batch))
        return Pair(features, _scripted.squashed(features))


class BeginsToQueryWithAPass(Plain):
    def edits(self, batch):
        edits = super().edits(batch)
        if self.updates > 2:
            self.log(query=torch.tensor(batch.encode(edits)).sum())
        return edits


class NamesThemAndReturnsThem(CheckpointsItsPass):
    def encode(self, batch):
        features = Plain.encode(self, batch)
        other = batch.features_BD.tanh()
        return Pair(features, other_BD=other)


class HandsThemToATransform(CheckpointsItsPass):
    def encode(self, batch):
        features = batch.encode(self.edits(batch))
        return Pair(features, torch.func.grad(lambda each: each.sin().sum())(features))


class UsesThemOnOneWorker(Plain):
    """As one does that looks at some samples only."""

    def edits(self, batch):
        return [Tokens(1, self.pool[0])]

    def encode(self, batch):
        features = super().encode(batch)
        return features.clone() if batch.phase is not None and batch.share[0][0] > 0 else features


class KeepsThem(Plain):
    def loss(self, encoded, targets):
        self.kept = encoded
        return super().loss(encoded, targets)


# Each of the rest fails, once its passes are being stacked.


class ReachesPastItsPool(Plain):
    def encode(self, batch):
        first, *others = self.edits(batch)
        return batch.encode([Tokens(1, self.pool, chosen_BK=first.chosen_BK + 3 * (self.updates > 2)), *others])


class RaisesInItsBackwardPass(Plain):
    def edits(self, batch):
        tokens = self.pool * 1
        if tokens.requires_grad:
            tokens.register_hook(lambda gradient: gradient * (1 // (self.updates < 3)))
        first, *others = super().edits(batch)
        return [Tokens(1, tokens, chosen_BK=first.chosen_BK), *others]


class RaisesInItsLoss(Plain):
    def loss(self, encoded, targets):
        return super().loss(encoded, targets) * (1 // (self.updates < 3))


class TurnsToNaN(Plain):
    def after_update(self, encoded, targets):
        self.pool.mul_(torch.nan if self.updates > 2 else 1)
