"""Feeds the released programs' tiny inputs through the real cohort loop."""

from dataclasses import replace

import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.evaluation import Evaluator
from clsweep.engine.loader import BatchLoader
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.stream import Stream
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers
from clsweep.learners.base import Setup


class FloatImages:
    """Stands for both the images and the transforms: the vectors go to the backbone as they are."""

    augment, size = "none", 16

    def __init__(self, images, labels):
        self.images, self.labels_N = images, labels

    def take(self, rows):
        return self.images[rows]

    def for_testing(self, images):
        return images

    def for_training(self, images, places, whole):
        return images


def stage_of(vit, run, images, labels, task_sizes, classes):
    data, rows = FloatImages(images, labels.long()), torch.arange(len(labels))
    loader = BatchLoader(
        data, Stream(list(rows.split(task_sizes)), data.labels_N, classes), data, vit, Workers(), run.seed
    )
    setup = Setup(vit, classes, len(task_sizes), run.scenario.task_aware, images.shape[-1], run.train)
    return CohortContext(setup, loader, Evaluator(loader, data, rows), rows)


def train_recording(context, member, store):
    """The loss of each update, and the first update's gradients."""
    losses, first_gradients, backward = [], {}, member.backward

    def recording(*arguments):
        gradients = yield from backward(*arguments)
        if not losses:
            named = member.learner.named_parameters()
            first_gradients.update({name: p.grad.clone() for name, p in named if p.grad is not None})
        losses.append(gradients.loss)
        return gradients

    member.backward = recording
    context.cohort([member], RunWriter(store)).train(Position())
    return torch.stack(losses), first_gradients


def logits_of(context, learner, images):
    batch = context.loader.plain(FloatImages(images, None), torch.arange(len(images)), oracle=False)
    with torch.no_grad():
        return learner.logits(learner.encode(batch))


def in_stored_order(learner):
    complete = learner.complete_phase
    learner.complete_phase = lambda phase, task: replace(complete(phase, task), order=lambda: task.rows)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected.to(actual.dtype).view_as(actual), atol=1e-4, rtol=0)
