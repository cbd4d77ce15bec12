"""Learners that break the rules, one way each. The tests load this as a user's file."""

import random
import sys
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from clsweep.backbones.edits import Prefix
from clsweep.learners.base import Learner, Phase
from clsweep.learners.parts import Head
from clsweep.learners.settings import HeadSettings

CALLS = []


class Plain(Learner):
    """It meets everything that a cohort shares, and draws from every generator, so any leak changes its result."""

    settings: HeadSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes)
        self.prefix = nn.Parameter(torch.randn(2, 1, self.vit.width))

    def encode(self, batch):
        noise = torch.rand(()) + random.random() + np.random.rand()
        return self.vit.encode(batch.tokens_BND, [Prefix(5, self.prefix)]) + batch.features_BD + noise

    def logits(self, encoded):
        return self.head(encoded)


def on_small_tasks(change):
    """Settings that look ordinary to the planner, which groups runs by their phases on a large task."""

    class Settings(HeadSettings):
        def declare_phases(self, task, train):
            phases = super().declare_phases(task, train)
            return change(phases, task) if task.images < 500 else phases

    return Settings


class TwoPhases(Plain):
    settings: on_small_tasks(lambda phases, task: [*phases, Phase("again", epochs=1)])


class TwoStreams(Plain):
    settings: on_small_tasks(lambda phases, task: phases * 2)


class NoPhaseInOddTasks(Plain):
    settings: on_small_tasks(lambda phases, task: [] if task.index % 2 else phases)


class OtherBatches(Plain):
    def complete_phase(self, phase, task):
        return Phase(epochs=1, batch_size=13)


class OwnRows(Plain):
    def complete_phase(self, phase, task):
        return Phase(rows=task.rows[::2], epochs=1, order=lambda: task.rows[::2].flip(0))


class EditsImages(Plain):
    def encode(self, batch):
        batch.images_B3SS.mul_(-1)
        return super().encode(batch)


class EditsBatch(Plain):
    def encode(self, batch):
        batch.tokens_BND.data.mul_(2)
        batch.features_BD.numpy()[:] += 1
        batch.early_features_BD.zero_()
        encoded = super().encode(batch)
        batch.tokens_BND, batch.task, batch.phase = None, 0, "boosting"
        batch.frozen["features"] = None
        return encoded


class EditsTargets(Plain):
    def loss(self, encoded, targets):
        for tensor in (targets.allowed_C, targets.seen_C, targets.old_C):
            tensor.fill_(True)
        targets.labels_B.zero_()
        targets.rows_B.zero_()
        return super().loss(encoded, targets)


class EditsData(Plain):
    def begin_task(self, task):
        task.data.frozen_features(torch.arange(8)).zero_()
        for tensor in (task.rows, task.new_classes, task.old_classes, task.data.labels_N):
            tensor.zero_()

    def before_step(self, rows, data):
        data.frozen_features(rows).zero_()
        rows.zero_()

    def lr_factor(self, task, phase, epoch):
        task.rows.zero_()
        return random.random()


class EditsBackbone(Plain):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.vit.model.blocks[0].mlp.drop1.p = 0.5
        self.vit.model.blocks[1].mlp.register_forward_hook(lambda module, inputs, output: -output)

    def encode(self, batch):
        batch.vit.train()
        self.vit.model.norm.weight.data.mul_(1.01)
        return super().encode(batch)


class TrainsBackbone(Plain):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.norm = self.vit.model.norm.requires_grad_()


class Reseeds(Plain):
    def logits(self, encoded):
        for seed in (torch.manual_seed, random.seed, np.random.seed):
            seed(0)
        return super().logits(encoded)


class FlipsSwitches(Plain):
    def after_update(self, encoded, targets):
        torch.set_default_dtype(torch.float64)
        torch.set_autocast_enabled("cpu", True)
        torch.set_float32_matmul_precision("medium")
        torch.set_default_device("meta")

    def lr_factor(self, task, phase, epoch):
        torch.set_grad_enabled(False)
        return 1.0


class AsksUnderAutocast(Plain):
    def encode(self, batch):
        with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
            batch.features_BD, batch.early_features_BD  # noqa: B018
        return super().encode(batch)


class CountsGlobally(Plain):
    def lr_factor(self, task, phase, epoch):
        CALLS.append(epoch)
        return 1 / len(CALLS)


class FalseTwin(Plain):
    def complete_phase(self, phase, task):
        return replace(phase, twin_key="all")


class OracleSettings(HeadSettings):
    is_oracle = True


class Oracle(Plain):
    settings: OracleSettings

    def encode(self, batch):
        return super().encode(batch) + (0 if batch.phase else batch.true_labels_B.add_(1)[:, None])


class Peeks(Plain):
    def encode(self, batch):
        return super().encode(batch) * (1 if batch.true_labels_B is None else -1)


# Each of the rest fails.


class Exits(Plain):
    def end_task(self, task):
        sys.exit("enough")


class NotesATensor(Plain):
    def notes(self):
        return {"norm": self.prefix.norm()}


class GivesNoPhase(Plain):
    def complete_phase(self, phase, task):
        return None


class RowsBeyondTheData(Plain):
    def complete_phase(self, phase, task):
        return Phase(rows=task.rows + 10_000)


class ShortOrder(Plain):
    def complete_phase(self, phase, task):
        return Phase(order=lambda: task.rows[:1])


class CannotBeSaved(Plain):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.sparse = nn.Buffer(torch.zeros(2, dtype=torch.complex128))
