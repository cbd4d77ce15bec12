"""What runs will cost, from their sizes and their declared phases. It guides `plan` and the cutting of cohorts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from clsweep.backbones.settings import NetworkFacts
from clsweep.feature_sets import FeatureSet
from clsweep.learners.phases import Network, Passes, Phase, TaskOutline
from clsweep.planning.load import Load
from clsweep.planning.plan import Plan
from clsweep.runs import Run, cohorts_of
from clsweep.scenarios.settings import SiBlurry, TaskImbalanced, even_cuts

#: In Si-Blurry most classes arrive early: this share of the test set is in an average evaluation.
_SEEN_SHARE = 0.71
#: Numbers that a block keeps for the backward pass, for each token and unit of width.
_ACTIVATIONS = 14
_TEST_BATCH = 32
#: The width and depth that a word in a ViT's name stands for.
_SIZES = {"tiny": (192, 12), "small": (384, 12), "base": (768, 12), "large": (1024, 24), "huge": (1280, 32)}


class _Shape(NamedTuple):
    patch_size: int
    width: int
    depth: int
    #: In place of those three, for a backbone that is no ViT.
    network: NetworkFacts | None = None


@dataclass(frozen=True)
class Work:
    #: What each member of a cohort pays, and what the cohort pays once.
    own: Load
    shared: Load
    #: Bytes for the backbone and one update.
    memory: float


def estimate(plan: Plan, run: Run) -> Work | None:
    """None while a size is neither in the store nor evident from a name."""
    if (known := (run.configuration, run.validation)) not in plan.estimates:
        plan.estimates[known] = _estimate(plan, run)
    return plan.estimates[known]


def _estimate(plan: Plan, run: Run) -> Work | None:
    counts, shape = _counts(plan, run), _shape(plan, run) if run.learner.uses_vit else None
    if counts is None or (shape is None and run.learner.uses_vit):
        return None
    train, tally = run.train, _Tally(run, shape)
    available, testable = counts
    streamed = run.scenario.stream_counts(available)
    scored = run.validation * sum(available) or sum(testable)
    if run.validation:  # a long tail gives them from what it discards
        streamed = [
            max(1, round(n * (1 - run.validation))) if n == all_ else n
            for n, all_ in zip(streamed, available, strict=True)
        ]
    for task in _outlines(run, streamed):
        for phase in run.learner.declare_phases(task, train):
            tally.add_phase(phase, task)
    tasks = run.scenario.tasks
    evaluations = tasks if run.scenario.task_aware else tasks + sum(streamed) // train.eval_every
    seen = _SEEN_SHARE if isinstance(run.scenario, SiBlurry) else (tasks + 1) / (2 * tasks)
    # Where the last two evaluations fall together, what is done once for new samples is not done again.
    is_last_double = not run.scenario.task_aware and sum(streamed) % train.eval_every == 0
    tally.add_fixed_tests(evaluations - is_last_double)
    tally.add_tests(evaluations, scored, seen, probed=train.linear_probe * tasks * (sum(available) + scored))
    return Work(tally.own, tally.shared, tally.memory)


def feature_work(plan: Plan, wanted: FeatureSet) -> tuple[int, float]:
    """The set's images, and the operations that they take. The data and the weights must be in the store."""
    counts, shape = _counts(plan, wanted.run), _shape(plan, wanted.run)
    assert counts is not None
    images = sum(counts[wanted.split == "test"])
    return images, images * _Tally(wanted.run, shape)._network().flops


def total_load(plan: Plan, runs: Iterable[Run]) -> Load | None:
    total = Load()
    for cohort in cohorts_of(runs):
        works = [work for run in cohort if (work := estimate(plan, run))]
        if len(works) < len(cohort):
            return None
        total = sum((work.own for work in works), total + max((work.shared for work in works), key=lambda s: s.flops))
    return total


class _Tally:
    def __init__(self, run: Run, shape: _Shape | None) -> None:
        self.run, self.shape, self.own, self.shared = run, shape, Load(), Load()
        stored = round(run.dataset.stored_side() * run.dataset.view)
        self.side = run.backbone.image_size if shape else run.learner.image_size(stored)

    @property
    def memory(self) -> float:
        if self.shape is None or self.shape.network:
            return 2e9 + (4 * self._network().weights if self.shape else 0)
        train, (_, width, depth, _) = self.run.train, self.shape
        batch = train.batch_size + (0 if self.run.scenario.task_aware else min(train.buffer, train.batch_size))
        return 4 * depth * width * (12 * width + _ACTIVATIONS * batch * self._tokens)

    def add_phase(self, phase: Phase, task: TaskOutline) -> None:
        train = self.run.train
        steps, images = phase.steps(task.images, train), phase.trained_images(task.images, train)
        repeats = train.updates if phase.stream else 1
        if phase.passes != Passes():
            # Without anything random, a step's updates share their batch.
            is_reused = phase.stream and train.augment == "none" and not train.cutmix and not train.buffer
            self._add(phase.passes, images, steps * repeats, 1 / repeats if is_reused else 1)
            weights = self._network().weights * phase.passes.sweeps * phase.passes.trains_weights
            self.own += Load(updates=steps * repeats, weights=steps * repeats * weights)
            self.shared += Load(autoaugmented=images * train.augment.startswith("autoaugment"))
            if train.augment == "autoaugment_each":  # it works on the resized images
                self.shared += Load(pixels=images * self.side**2 / 2)
        self._add(phase.once, task.images, steps if phase.stream else task.images / _TEST_BATCH)
        self.own += Load(bytes=steps * phase.once.fixed_bytes)

    def add_tests(self, evaluations: int, scored: float, seen: float, probed: float) -> None:
        passes, images = (
            self.run.learner.test_passes(self.run.scenario.task_aware),
            evaluations * scored * seen + probed,
        )
        # An image's unprompted pass is kept from one evaluation to the next.
        self._add(passes, images, images / _TEST_BATCH + evaluations / 2, (scored + probed) / max(1.0, images))

    def add_fixed_tests(self, evaluations: int) -> None:
        passes = self.run.learner.test_passes(self.run.scenario.task_aware)
        self.own += Load(float64=evaluations * passes.fixed_float64_flops, bytes=evaluations * passes.fixed_bytes)

    def _add(self, passes: Passes, images: float, batches: float, computed: float = 1.0) -> None:
        """`computed` is the share of the unprompted passes that are not reused."""
        network, plain = self._network(passes.tokens), self._network()
        is_vit = self.shape is not None and self.shape.network is None
        frozen, layers = ("frozen", "blocks") if is_vit else ("convolutions", "layers")
        kind = "trained" if is_vit and passes.trains_weights else frozen
        own = {kind: passes.own * images * network.flops, layers: passes.own * batches * network.layers}
        self.own += Load(**own, float64=images * passes.float64_flops)
        unprompted, shown = passes.unprompted * computed, 1 if passes.own else passes.unprompted * computed
        shared = {frozen: unprompted * images * plain.flops, layers: unprompted * batches * plain.layers}
        self.shared += Load(**shared, pixels=shown * images * self.side**2)

    @property
    def _tokens(self) -> int:
        assert self.shape is not None
        return (self.side // self.shape.patch_size) ** 2 + 1

    def _network(self, prompt_tokens: int = 0) -> Network:
        if self.shape is None:
            return self.run.learner.own_network(self.side)
        if whole := self.shape.network:
            return Network(whole["flops"] * (self.side / whole["side"]) ** 2, whole["layers"], whole["weights"])
        (_, width, depth, _), tokens = self.shape, self._tokens + prompt_tokens
        # The last block needs only keys and values for most tokens.
        return Network((depth - 0.8) * tokens * width * (24 * width + 4 * tokens), depth, 12 * depth * width**2)


def _outlines(run: Run, counts: list[int]) -> Iterator[TaskOutline]:
    """Tasks of consecutive classes. Where the scenario draws them, this is a typical draw."""
    tasks = [counts[start:stop] for start, stop in pairwise(even_cuts(len(counts), run.scenario.tasks))]
    if isinstance(run.scenario, TaskImbalanced) and run.scenario.order == "ascending":
        tasks.reverse()
    old: tuple[int, ...] = ()
    for index, task in enumerate(tasks):
        yield TaskOutline(index, run.scenario.task_aware, sum(task), len(task), old)
        old += tuple(task)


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
        return _Shape(weights.patch_size, weights.width, weights.depth, weights.network)
    name = run.backbone.name.rpartition("/")[2].lower()
    size, patch = re.search("|".join(_SIZES), name), re.search(r"patch(\d+)|dinov2", name)
    return _Shape(int(patch[1] or 14), *_SIZES[size[0]]) if size and patch and "swin" not in name else None
