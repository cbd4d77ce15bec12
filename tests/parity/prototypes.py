"""The stream, and the seeded draws, that the released programs of the prototype learners were given."""

from itertools import count

import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.journal import Journal
from clsweep.learners.batch import Batch
from tests.kit import TASK_AWARE, build_run
from tests.learners.vectors import in_stored_order, logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage

TASKS, SIZES, CLASSES, TOKENS = [[0, 1, 2], [3, 4, 5], [6, 7, 8]], [20, 14, 9], 9, 17
TUNING = {"learner.bottleneck": 8, "train.lr": 2, "train.epochs": 4, "train.batch_size": 8}


class Replay:
    def __init__(self, keys, sizes=SIZES):
        run = build_run(TASK_AWARE | keys)
        labels = [inputs.task_labels(f"task {index}", TASKS[index], size) for index, size in enumerate(sizes)]
        self.stage = parity_stage(run, labels, CLASSES)
        self.member = self.stage.member(run)
        self.learner = self.member.learner
        in_stored_order(self.learner)

    def seed_adapters(self, monkeypatch, tasks):
        """They start from the seeded tensors in each of these tasks."""
        adapters, own_begin_task, draws = self.learner.adapters, self.learner.begin_task, count()

        def begin_task(task):
            own_begin_task(task)
            if task.index in tasks:
                for name, each in (("down", adapters.down_KRD), ("head", adapters.head_CD)):
                    each.copy_(inputs.uniform(f"{name} {task.index}", *each.shape) / each.shape[-1] ** 0.5)

        def uniform(batch, tokens, width):  # our last block computes only the first token
            return inputs.uniform(f"dropout {next(draws)}", batch.share[1], TOKENS, width, low=0)[:, :tokens]

        self.learner.begin_task = begin_task
        monkeypatch.setattr(Batch, "uniform", uniform)

    def train(self, store):
        """The loss of each update, if it has any, and the last logits."""
        losses = None
        if self.member.trains:
            losses, _ = train_recording(self.stage, self.member, store)
        else:
            self.stage.cohort([self.member], Journal(store)).train(Position())
        return losses, logits_of(self.stage, self.learner, inputs.images("test", torch.arange(CLASSES)))
