"""Learners whose hooks change their parameters, one way each. The tests load this as a user's file."""

import copy
import random
from collections import Counter, UserDict, defaultdict, deque
from dataclasses import dataclass, replace
from functools import reduce
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Learner, Phase
from clsweep.learners.parts import Head
from clsweep.learners.settings import HeadSettings


def doubled(features):
    return 2 * features


class Block(nn.Module):
    def __init__(self, width, scale):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, 4), nn.GELU(), nn.LayerNorm(4), nn.Linear(4, width))
        self.scale, self.activations, self.dtype = scale, (F.gelu, doubled), torch.float32
        self.register_buffer("shift", torch.rand(width), persistent=False)

    def forward(self, features):
        first, second = self.activations
        return features + self.scale * second(first(self.layers(features.to(self.dtype)))) + self.shift


class Base(Learner):
    settings: HeadSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head, self.prompts = Head(self.vit.width, setup.classes), nn.ParameterList()

    def new_prompt(self):
        return nn.Parameter(torch.zeros(1, self.vit.width))

    def edits(self, batch):
        return [Tokens(5, torch.cat(list(self.prompts)))] if len(self.prompts) else []

    def logits(self, encoded):
        return self.head(encoded)

    def newest(self):
        """A parameter that the last task has added or thawed."""
        return self.prompts[-1]

    def after_update(self, encoded, targets):
        self.log(newest=self.newest().detach().flatten()[-1])


class AppendsPrompts(Base):
    def begin_task(self, task):
        self.prompts.requires_grad_(False).append(self.new_prompt())


class BeginsEmpty(AppendsPrompts):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head = None

    def begin_task(self, task):
        super().begin_task(task)
        self.head = self.head or Head(self.vit.width, self.setup.classes)


class ReplacesItsHead(Base):
    def begin_task(self, task):
        self.teacher, self.head = self.head.requires_grad_(False), nn.Linear(self.vit.width, self.setup.classes)

    def logits(self, encoded):
        return self.head(encoded) + self.teacher(encoded)

    def newest(self):
        return self.head.bias


class Concatenates(Base):
    def begin_task(self, task):
        self.prompts = nn.ParameterList([torch.cat([*self.prompts, self.new_prompt()])])


class Resizes(Base):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.prompts.append(self.new_prompt())

    def begin_task(self, task):
        self.prompts[0].data = torch.cat([self.prompts[0], self.new_prompt()])


class Thaws(Base):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.prompts.extend(self.new_prompt() for _ in range(setup.tasks)).requires_grad_(False)

    def begin_task(self, task):
        self.prompts.requires_grad_(False)[task.index].requires_grad_()


class GrowsWithinATask(Base):
    def before_step(self, rows, data):
        if len(self.prompts) < 4:
            self.prompts.append(self.new_prompt())


class AddsModulesAndCounts(Base):
    """In the manner of LAMDA-PILOT, with plain attributes."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.blocks, self.task, self.known, self.sizes = nn.ModuleDict(), -1, torch.zeros(()), np.zeros(0)

    def begin_task(self, task):
        self.task += 1
        self.known.data += len(task.new_classes)
        self.sizes = np.append(self.sizes, len(task.rows))
        self.blocks[f"task{self.task}"] = Block(self.vit.width, 1 / (self.task + 1))
        self.current = {"block": self.blocks[f"task{self.task}"]}

    def logits(self, encoded):
        return self.head(self.current["block"](encoded)) * self.known * self.sizes.sum() / 200

    def newest(self):
        return self.blocks[f"task{self.task}"].layers[-1].bias


@dataclass
class Ledger:
    images: int = 0


class Span(NamedTuple):
    classes: range
    means: np.ndarray


class KeepsAllSorts(AppendsPrompts):
    """Its logits depend on each."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.sizes, self.offsets, self.seen = defaultdict(list), defaultdict(lambda: 0.5), Counter()
        self.recent, self.ledger, self.totals = deque(maxlen=2), Ledger(), np.zeros((2, 3)).T
        self.latest = self.task = self.stopwatch = None

    def begin_task(self, task):
        super().begin_task(task)
        self.task, self.stopwatch = task, random.Random()  # never used, so its loss does no harm
        self.sizes[task.index % 2].append(len(task.rows))
        self.offsets[task.index] += 1
        self.seen.update(task.new_classes.tolist())
        self.ledger.images += len(task.rows)
        self.totals[task.index, 1] = 1
        self.recent.append(Span(range(task.index + 1), np.full(2, task.index, "f4")))
        normal = torch.distributions.MultivariateNormal(torch.rand(2), torch.eye(2))
        self.latest = SimpleNamespace(normal=normal, ledger=Ledger(3), by_key={1: torch.ones(()), "1": torch.zeros(())})

    def logits(self, encoded):
        parts = [sum(map(sum, self.sizes.values())), sum(self.offsets.values()), self.seen.total(), self.ledger.images]
        parts += [self.totals[:, 1].sum(), *(len(each.classes) + each.means.sum() for each in self.recent)]
        parts += [self.latest.normal.mean.sum(), self.latest.ledger.images, self.latest.by_key[1], self.task.index]
        return self.head(encoded) * sum(map(float, parts)) / 100


class Network(nn.Module):
    def __init__(self, vit):
        super().__init__()
        self.backbone, self.fc, self.options = vit, None, UserDict(unread=True)

    def grow(self, classes):
        self.fc = nn.Linear(self.backbone.width, classes)

    def forward(self, tokens):
        return self.fc(self.backbone.encode(tokens, []))


class CopiesItsNetwork(Base):
    """The copy has a backbone of its own."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.network, self.old_network = Network(self.vit), None

    def begin_task(self, task):
        if task.index:
            self.old_network = copy.deepcopy(self.network).requires_grad_(False)
        self.network.grow(self.vit.width)

    def encode(self, batch):
        return sum(each(batch.tokens_BND) for each in (self.network, self.old_network) if each is not None)

    def newest(self):
        return self.network.fc.bias


class AddsItsNetwork(CopiesItsNetwork):
    def __init__(self, settings, setup):
        Base.__init__(self, settings, setup)
        self.network = self.old_network = None

    def begin_task(self, task):
        self.network = self.network or Network(self.vit)
        self.network.grow(self.vit.width)


class CopiesItself(AppendsPrompts):
    teacher = None

    def end_task(self, task):
        vars(self)["teacher"] = None
        vars(self)["teacher"] = copy.deepcopy(self).requires_grad_(False)

    def logits(self, encoded):
        return self.head(encoded) + (0 if self.teacher is None else self.teacher.head(encoded))


class ThawsTheBackbone(Base):
    def begin_task(self, task):
        self.norm = self.vit.model.norm.requires_grad_()

    def encode(self, batch):
        return self.vit.encode(batch.tokens_BND, [])

    def newest(self):
        return self.norm.bias


class ThawsALayerInHalfPrecision(ThawsTheBackbone):
    def begin_task(self, task):
        self.unused = self.vit.model.patch_embed.requires_grad_()
        self.layer = self.vit.model.blocks[-1].mlp.fc1.requires_grad_()
        self.norm = self.vit.model.norm.requires_grad_()


class CountsSteps(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1})

    @torch.no_grad()
    def step(self, closure=None):
        for parameter in self.param_groups[0]["params"]:
            steps = self.state[parameter]["steps"] = self.state[parameter].get("steps", 0) + 1
            parameter -= self.param_groups[0]["lr"] / steps * parameter.grad.sign()


class SeveralOptimizers(AppendsPrompts):
    def make_optimizer(self):
        return [super().make_optimizer(self.head.parameters()), CountsSteps([self.prompts[-1]])]


class TwoPhases(HeadSettings):
    def declare_phases(self, task, train):
        return [Phase(epochs=1), Phase("prompt", epochs=1)]


class AnOptimizerForEachPhase(AppendsPrompts):
    settings: TwoPhases

    def complete_phase(self, phase, task):
        if phase.name == "prompt":
            return replace(phase, optimizer=lambda: (CountsSteps([self.prompts[-1]]),))
        return replace(phase, optimizer=lambda: self.make_optimizer(self.head.parameters()))


# Each of the rest fails.


class UsesWhatIsLost(AppendsPrompts):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.scales = {}

    def begin_task(self, task):
        super().begin_task(task)
        self.scales[task.index] = lambda logits: logits * 2

    def logits(self, encoded):
        return reduce(lambda logits, scale: scale(logits), self.scales.values(), self.head(encoded))


class ForgetsItsPrompts(AppendsPrompts):
    def make_optimizer(self):
        return super().make_optimizer(self.head.parameters())


class ForgetsThemInEveryPhase(AppendsPrompts):
    def complete_phase(self, phase, task):
        return Phase(epochs=1, optimizer=lambda: self.make_optimizer(self.head.parameters()))


class KeepsAPlainList(Base):
    def begin_task(self, task):
        self._modules.pop("prompts", None)
        self.prompts = [self.new_prompt()]


class LeavesTheBackboneLoose(ThawsTheBackbone):
    def begin_task(self, task):
        self.vit.model.norm.requires_grad_()

    def newest(self):
        return self.head.bias


class AddsALambda(AddsModulesAndCounts):
    def begin_task(self, task):
        super().begin_task(task)
        self.current["block"].activations = (lambda features: features, doubled)


class ReturnsNoOptimizer(AppendsPrompts):
    def make_optimizer(self):
        super().make_optimizer()
