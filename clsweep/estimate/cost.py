"""What runs will cost, from their sizes and their declared phases. It guides `plan` and the cutting of cohorts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from clsweep.backbones.settings import NetworkFacts
from clsweep.learners.phases import Network, Passes, Phase, TaskOutline
from clsweep.planning.plan import Plan
from clsweep.runs.feature_sets import FeatureSet, declared_sets
from clsweep.runs.run import Run, cohorts_of
from clsweep.scenarios.base import ClassCounts

#: Numbers that a block keeps for the backward pass, for each token and unit of width.
_ACTIVATIONS = 14
_TEST_BATCH = 32
#: The algebra of n twins costs about n to this power times that of one.
_TWINS_POWER = 0.4
#: The width and depth that a word in a ViT's name stands for.
_SIZES = {"tiny": (192, 12), "small": (384, 12), "base": (768, 12), "large": (1024, 24), "huge": (1280, 32)}


@dataclass(frozen=True)
class OperationCounts:
    """Work, by kind. A convolution's FLOP takes longer than a frozen ViT's, and a small batch is mostly overhead."""

    #: FLOPs: of a ViT with frozen weights, of one that trains, of a learner's own network, and in float64.
    frozen: float = 0.0
    trained: float = 0.0
    convolutions: float = 0.0
    float64: float = 0.0
    #: Weights that an optimiser goes over, and pixels that are prepared.
    weights: float = 0.0
    pixels: float = 0.0
    #: What more threads do not speed up: calls of a block or of a layer, updates, and images through AutoAugment.
    blocks: float = 0.0
    layers: float = 0.0
    updates: float = 0.0
    autoaugmented: float = 0.0

    def __add__(self, other: "OperationCounts") -> "OperationCounts":
        return OperationCounts(*(mine + theirs for mine, theirs in zip(self.amounts, other.amounts, strict=True)))

    def __mul__(self, factor: float) -> "OperationCounts":
        return OperationCounts(*(factor * each for each in self.amounts))

    @property
    def amounts(self) -> tuple[float, ...]:
        return tuple(vars(self).values())

    @property
    def flops(self) -> float:
        return self.frozen + self.trained + self.convolutions + self.float64

    def seconds(self, prices: "OperationCounts") -> float:
        """`prices` has the seconds that one of each takes."""
        return sum(amount * price for amount, price in zip(self.amounts, prices.amounts, strict=True))

    def scaled(self, threaded: float, serial: float) -> "OperationCounts":
        """The kinds that threads share by one factor, and the rest by the other."""
        return OperationCounts(
            *(threaded * each for each in self.amounts[:-4]), *(serial * each for each in self.amounts[-4:])
        )


class _BackboneShape(NamedTuple):
    patch_size: int
    width: int
    depth: int
    #: In place of those three, for a backbone that is no ViT.
    network: NetworkFacts | None = None


@dataclass(frozen=True)
class RunCost:
    #: What each member of a cohort pays, and what the cohort pays once.
    own: OperationCounts
    shared: OperationCounts
    #: Bytes for the backbone and one update.
    memory: float


def estimate(plan: Plan, run: Run) -> RunCost | None:
    """None while a size is neither in the store nor evident from a name."""
    if (known := (run.configuration, run.validation)) not in plan.estimates:
        plan.estimates[known] = _estimate(plan, run)
    return plan.estimates[known]


def _estimate(plan: Plan, run: Run) -> RunCost | None:
    data, shape = plan.streams.data(run.dataset), _shape(plan, run) if run.learner.uses_vit else None
    if not data.train_counts or (shape is None and run.learner.uses_vit):
        return None
    scenario, train, tally = run.scenario, run.train, _CostCounter(run, shape)
    outlines = list(_outlines(scenario.trained_counts(data, run.validation), scenario.task_aware))
    for task in outlines:
        for phase in run.learner.declare_phases(replace(task, is_last=task is outlines[-1]), train):
            tally.add_phase(phase, task)
    tasks, samples = len(outlines), sum(task.images for task in outlines)
    evaluations = tasks if scenario.task_aware else tasks + samples // train.eval_every
    scored, last_scored = scenario.evaluation_sizes(data, run.validation)
    if not run.learner.is_scored_midway:
        tasks, evaluations, scored = 1, 1, last_scored
    whole_evaluations = tasks + (evaluations - tasks) / train.eval_parts
    probed = train.linear_probe * tasks * (sum(data.train_counts) + last_scored)
    tally.add_tests(whole_evaluations * scored + probed, evaluations)
    return RunCost(tally.own, tally.shared, tally.memory)


def training_by_task(plan: Plan, run: Run) -> list[tuple[int, OperationCounts]]:
    """Each task's images, and what training on them takes a run that is alone. The run must have an estimate."""
    data, shape = plan.streams.data(run.dataset), _shape(plan, run) if run.learner.uses_vit else None
    outlines, tasks = list(_outlines(run.scenario.trained_counts(data, run.validation), run.scenario.task_aware)), []
    for task in outlines:
        tally = _CostCounter(run, shape)
        for phase in run.learner.declare_phases(replace(task, is_last=task is outlines[-1]), run.train):
            tally.add_phase(phase, task)
        tasks.append((task.images, tally.own + tally.shared))
    return tasks


def feature_operations(plan: Plan, wanted: FeatureSet) -> tuple[int, OperationCounts]:
    """The set's images, and what they take. Its run must have an estimate."""
    data, tally = plan.streams.data(wanted.run.dataset), _CostCounter(wanted.run, _shape(plan, wanted.run))
    images = sum(data.test_counts if wanted.split == "test" else data.train_counts)
    tally.add(Passes(unprompted=1), images, images / _TEST_BATCH, is_stored=False)
    return images, tally.shared


def features_left(plan: Plan, runs: Iterable[Run]) -> OperationCounts:
    """Each set that these runs read counts once, unless the store is known to have it."""
    distinct = {(run.configuration, run.validation): run for run in runs}.values()
    sets = {each.marker: each for run in distinct for each in declared_sets(run)}
    return sum(
        (feature_operations(plan, each)[1] for marker, each in sets.items() if not plan.store.exists(marker)),
        OperationCounts(),
    )


def total_operations(plan: Plan, runs: Sequence[Run]) -> OperationCounts | None:
    total = OperationCounts()
    for cohort in cohorts_of(runs):
        works = [work for run in cohort if (work := estimate(plan, run))]
        if len(works) < len(cohort):
            return None
        twins = Counter(run.twin_key for run in cohort if run.twin_key is not None)
        for run, work in zip(cohort, works, strict=True):
            total += replace(work.own, float64=work.own.float64 * max(1, twins[run.twin_key]) ** (_TWINS_POWER - 1))
        total += max((work.shared for work in works), key=lambda each: each.flops)
    return total + features_left(plan, runs)


class _CostCounter:
    def __init__(self, run: Run, shape: _BackboneShape | None) -> None:
        self.run, self.shape, self.own, self.shared = run, shape, OperationCounts(), OperationCounts()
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
            self.add(phase.passes, images, steps * repeats, is_stored=train.is_plain)
            weights = self._network().weights * phase.passes.sweeps * phase.passes.trains_weights
            self.own += OperationCounts(updates=steps * repeats, weights=steps * repeats * weights)
            self.shared += OperationCounts(autoaugmented=images * train.augment.startswith("autoaugment"))
            if train.augment == "autoaugment_each":  # it works on the resized images
                self.shared += OperationCounts(pixels=images * self.side**2 / 2)
        self.add(phase.once, task.images, steps if phase.stream else task.images / _TEST_BATCH)

    def add_tests(self, images: float, evaluations: int) -> None:
        passes = self.run.learner.test_passes(self.run.scenario.task_aware)
        earlier = 2 * (self.run.tasks - 1) / 3  # the mean over tests, since later evaluations hold more
        passes = replace(passes, own=passes.own + earlier * passes.own_per_earlier_task)
        self.add(passes, images, images / _TEST_BATCH + evaluations / 2)

    def add(self, passes: Passes, images: float, batches: float, is_stored: bool = True) -> None:
        """Stored features are counted by themselves, as all runs share them."""
        network, plain = self._network(passes.tokens), self._network()
        is_vit = self.shape is not None and self.shape.network is None
        frozen, layers = ("frozen", "blocks") if is_vit else ("convolutions", "layers")
        kind = "trained" if is_vit and passes.trains_weights else frozen
        own = {kind: passes.own * images * network.flops, layers: passes.own * batches * network.layers}
        self.own += OperationCounts(**own, float64=images * passes.float64_flops)
        unprompted = 0 if is_stored and not self.run.train.measure_cost else passes.unprompted
        shown = 1 if passes.own else unprompted
        shared = {frozen: unprompted * images * plain.flops, layers: unprompted * batches * plain.layers}
        self.shared += OperationCounts(**shared, pixels=shown * images * self.side**2)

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


def _outlines(tasks: list[ClassCounts], task_aware: bool) -> Iterator[TaskOutline]:
    old: ClassCounts = {}
    for index, task in enumerate(tasks):
        yield TaskOutline(index, task_aware, sum(task.values()), len(task.keys() - old), tuple(old.values()))
        old |= {label: old.get(label, 0) + count for label, count in task.items()}


def _shape(plan: Plan, run: Run) -> _BackboneShape | None:
    if (weights := plan.weights(run.backbone)) is not None:
        return _BackboneShape(weights.patch_size, weights.width, weights.depth, weights.network)
    name = run.backbone.name.rpartition("/")[2].lower()
    size, patch = re.search("|".join(_SIZES), name), re.search(r"patch(\d+)|dinov2", name)
    return _BackboneShape(int(patch[1] or 14), *_SIZES[size[0]]) if size and patch and "swin" not in name else None
