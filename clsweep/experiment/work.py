"""Estimates of what runs cost, from sizes alone. They guide packing and `plan`, and never touch a result."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from clsweep.experiment.plan import Plan
from clsweep.runs import Run, cohorts_of

#: A pass of ViT-B/16 at 224, the unit in which a learner with its own network states its cost.
_VIT_B_FLOPS = 35e9
#: In Si-Blurry most classes arrive early: this share of the test set is in an average evaluation.
_SEEN_SHARE = 0.71
#: Numbers that a block keeps for the backward pass, for each token and unit of width.
_ACTIVATIONS = 14
#: The width and depth that a word in a ViT's name stands for.
_SIZES = {"tiny": (192, 12), "small": (384, 12), "base": (768, 12), "large": (1024, 24), "huge": (1280, 32)}


class _Shape(NamedTuple):
    patch_size: int
    width: int
    depth: int


@dataclass(frozen=True)
class Work:
    #: FLOPs that each member of a cohort pays, and those that the cohort pays once.
    own: float
    shared: float
    #: Bytes for the backbone and one update.
    memory: float


def estimate(plan: Plan, run: Run) -> Work | None:
    """None while a size is neither in the store nor evident from a name."""
    counts, shape = _counts(plan, run), _shape(plan, run) if run.learner.uses_vit else None
    if counts is None or (shape is None and run.learner.uses_vit):
        return None
    train, scenario, (available, testable) = run.train, run.scenario, counts
    samples = sum(scenario.stream_counts(available))
    scored = run.validation * sum(available) or sum(testable)
    batch = train.batch_size + (0 if scenario.task_aware else min(train.buffer, train.batch_size))
    if scenario.task_aware:
        trained, tested = float(samples * train.epochs), scored * (scenario.tasks + 1) / 2
    else:
        trained = samples * train.updates * batch / train.batch_size
        tested = scored * _SEEN_SHARE * (samples // train.eval_every + scenario.tasks)
    if train.linear_probe:
        tested += scenario.tasks * (sum(available) + scored)
    flops, memory = _VIT_B_FLOPS, 2e9
    if shape is not None:
        tokens, width = (run.backbone.image_size // shape.patch_size) ** 2 + 1, shape.width
        flops = shape.depth * tokens * width * (24 * width + 4 * tokens)
        memory = 4 * shape.depth * width * (12 * width + _ACTIVATIONS * batch * tokens)
    in_training, in_testing = run.learner.passes(scenario.task_aware)
    shared = flops * (trained + scored) if run.learner.uses_vit else 0.0
    return Work(flops * (in_training * trained + in_testing * tested), shared, memory)


def total_flops(plan: Plan, runs: Iterable[Run]) -> float | None:
    total = 0.0
    for cohort in cohorts_of(runs):
        works = [work for run in cohort if (work := estimate(plan, run))]
        if len(works) < len(cohort):
            return None
        total += works[0].shared + sum(work.own for work in works)
    return total


def _counts(plan: Plan, run: Run) -> tuple[list[int], list[int]] | None:
    """Each class's training images, and its test images."""
    dataset = run.dataset
    if (manifest := plan.manifest(dataset)) is not None:
        return manifest.kept_counts(dataset, "train"), manifest.kept_counts(dataset, "test")
    if dataset.usual_size is None:
        return None
    classes, train, test = dataset.usual_size
    classes = dataset.classes or classes
    return [min(train, dataset.train_per_class or train)] * classes, [
        min(test, dataset.test_per_class or test)
    ] * classes


def _shape(plan: Plan, run: Run) -> _Shape | None:
    if (weights := plan.weights(run.backbone)) is not None:
        return _Shape(weights.patch_size, weights.width, weights.depth)
    name = run.backbone.name.rpartition("/")[2].lower()
    size, patch = re.search("|".join(_SIZES), name), re.search(r"patch(\d+)|dinov2", name)
    return _Shape(int(patch[1] or 14), *_SIZES[size[0]]) if size and patch else None
