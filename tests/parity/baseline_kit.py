"""Trains a baseline on `baseline_inputs`, and compares it with its vector."""

from dataclasses import replace

import pytest
import torch

from tests.learners.vectors import assert_close, logits_of, train_recording
from tests.parity import baseline_inputs as given
from tests.parity.kit import parity_stage, released

ONLINE = {"scenario.name": "si_blurry", "scenario.tasks": 3, "train.batch_size": 8}
TASK_AWARE = {"scenario.name": "ticl", "scenario.tasks": 3, "train.batch_size": 12, "train.epochs": 2}
#: At its own rate a ResNet turns rounding into another run. The large decay makes up for the few steps.
RESNET = {"train.lr": 0.003, "train.weight_decay": 0.05, "learner.exemplars": 4}


class Replica:
    """Our side of a vector."""

    def __init__(self, world, name, tasks, *layers):
        self.name, run = name, world.run({"learner.name": name}, *layers)
        self.stage = parity_stage(run, tasks, given.CLASSES)
        self.stage.feed.cutmix = run.train.cutmix
        self.member = self.stage.member(run)
        self.learner = self.member.learner
        self._fix_epoch_orders()

    def _fix_epoch_orders(self):
        complete = self.learner.complete_phase

        def in_order(phase, task):
            phase = complete(phase, task)
            rows = task.rows if phase.rows is None else phase.rows
            return phase if phase.stream else replace(phase, order=lambda: self.epoch_order(rows))

        self.learner.complete_phase = in_order

    def epoch_order(self, rows):
        return rows[given.epoch_order(rows)]

    def after_begin_task(self, action):
        original = self.learner.begin_task

        def begin_task(task):
            original(task)
            action(task)

        self.learner.begin_task = begin_task

    def train(self, store):
        self.losses, _ = train_recording(self.stage, self.member, store)
        assert len(self.member.history.task_ends) == 3, "the run failed"
        return self

    def assert_matches(self, case, **others):
        logits = logits_of(self.stage, self.learner.eval(), given.TEST_IMAGES)[:, : given.CLASSES - 1]
        ours, theirs = {"losses": self.losses, "logits": logits, **others}, released(self.name, case)
        assert ours.keys() == theirs.keys()
        for name, numbers in theirs.items():
            assert_close(ours[name], numbers)


class OneHead(Replica):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.after_begin_task(self._start_rows)

    def _start_rows(self, task):
        """A program that grows its head draws each task's rows as it begins, so no weight decay has reached them."""
        classes = task.new_classes if self.stage.setup.task_aware else slice(None if task.index == 0 else 0)
        values = given.head(self.learner.vit.width + 1)[classes]
        self.learner.head.weight[classes], self.learner.head.bias[classes] = values[:, :-1], values[:, -1]


class Online(OneHead):
    def __init__(self, world, name, *layers, sizes=(24, 16, 16)):
        super().__init__(world, name, given.blurry_tasks(*sizes), ONLINE, *layers)

    def epoch_order(self, rows):
        return rows

    def train(self, store):
        draws = given.Draws()

        def rand(size, generator=None, dtype=None):
            if generator is not None:
                return draws.reservoir_shares(size)
            # Rainbow Memory's scores rise, so it evicts the first slot that it may.
            return draws.share() if size == () else torch.linspace(0, 1, size)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "rand", rand)
            patch.setattr(torch, "randint", lambda side, _: torch.tensor([draws.pixel(side), draws.pixel(side)]))
            patch.setattr(torch, "randperm", lambda count, generator=None: draws.permutation(count))
            return super().train(store)


class WithExemplars(Replica):
    def __init__(self, world, name, *layers, sizes=(22, 33, 22)):
        super().__init__(world, name, given.disjoint_tasks(*sizes), TASK_AWARE, *layers)
        backbone, heads = self.learner.network.backbone, self.learner.network.heads
        if not self.learner.settings.uses_vit:
            backbone.load_state_dict(given.resnet_weights(backbone.state_dict()), strict=False)
        self.after_begin_task(lambda task: heads.newest.copy_(given.head(*heads.newest.shape[1:])))

    def train(self, store):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "randperm", lambda count: torch.arange(count).roll(1))
            return super().train(store)

    def assert_matches(self, case, **others):
        super().assert_matches(case, exemplars=self.learner.exemplar_rows.sort().values, **others)
