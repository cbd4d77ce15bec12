"""Drives one learner on the tiny world, an update at a time or through the real loop."""

import pytest
import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.run_writer import RunWriter
from clsweep.learners.base import Task


class Driver:
    def __init__(self, world, *layers):
        self.world, self.run = world, world.run(*layers)
        self.context = world.context(self.run)
        self.member = self.context.member(self.run)
        self.learner, self.loader, self.stream = self.member.learner, self.context.loader, self.context.loader.stream

    def task(self, index):
        old, seen = (self.stream.seen(self.stream.starts[each]) for each in (index, index + 1))
        return Task(index, self.stream.tasks[index], seen[len(old) :], old, self.loader)

    def update(self, rows=None, task=0):
        """A training batch at the end of a task: by default, its first rows."""
        self.loader.task = task
        rows = self.stream.tasks[task][:8] if rows is None else rows
        return self.loader.update(rows, "main", self.stream.starts[task + 1], (task,))

    def backward(self, update):
        with pytest.raises(StopIteration) as end:  # alone, it waits for no stack
            next(self.member.backward(update))
        return end.value.value

    def gradients(self, update):
        """By name, with zeros for the parameters that get none."""
        self.learner.zero_grad()
        self.backward(update)
        named = self.learner.named_parameters()
        return {name: torch.zeros_like(each) if each.grad is None else each.grad.clone() for name, each in named}

    def step(self, update):
        self.learner.zero_grad()
        self.member.step(self.backward(update), update, self.task(self.loader.task), 0)

    def plain(self, rows):
        return self.loader.plain(self.loader.images, rows, oracle=False)

    @torch.no_grad()
    def logits(self, rows):
        return self.learner.logits(self.learner.encode(self.plain(rows)))

    def state(self):
        return {name: tensor.clone() for name, tensor in self.learner.state_dict().items()}

    def record(self, hook, observe=None):
        """A list that gains an observation, by default the state, after each call of a hook."""
        seen, original = [], getattr(self.learner, hook)

        def recording(*arguments):
            result = original(*arguments)
            seen.append(self.state() if observe is None else observe(*arguments))
            return result

        recording.__name__ = hook  # the engine derives the hook's seed from it
        setattr(self.learner, hook, recording)
        return seen

    def train(self):
        self.context.cohort([self.member], RunWriter(self.world.store())).train(Position())
        assert len(self.member.history.task_ends) == self.run.scenario.tasks, "the run failed"


def changed(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


def nonzero_rows(gradient):
    return set(gradient.reshape(len(gradient), -1).any(dim=1).nonzero().flatten().tolist())
