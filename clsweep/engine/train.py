"""The engine's entry point: train these runs, from wherever their checkpoints stand, into the store."""

import gc
import math
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from clsweep.backbones.borrowed import BorrowedViT
from clsweep.backbones.files import read_path
from clsweep.backbones.load import load_vit
from clsweep.backbones.settings import Weights
from clsweep.data.augment import Transforms
from clsweep.data.copies import Copies
from clsweep.data.images import Images
from clsweep.data.manifest import Manifest, Split
from clsweep.engine.calls import calling
from clsweep.engine.checkpoints import Position, latest_checkpoint
from clsweep.engine.cohort import NOT_A_MEMBERS_FAULT, Cohort
from clsweep.engine.evaluation import DomainEvaluator, Evaluator
from clsweep.engine.events import Ended, FeaturesStored
from clsweep.engine.features import Features
from clsweep.engine.loader import BatchLoader
from clsweep.engine.member import Member
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.stream import Stream
from clsweep.engine.task_split import TaskSplit
from clsweep.engine.twins import join_twins
from clsweep.engine.workers import Workers, deterministic
from clsweep.errors import SettingError, first_line
from clsweep.history import History
from clsweep.learners.base import Setup
from clsweep.plugins.attachments import Attachment
from clsweep.randomness import generators_restored
from clsweep.runs.feature_sets import FeatureShare
from clsweep.runs.run import Run, cohorts_of, dataset_info
from clsweep.scenarios.tasks import BadScenario
from clsweep.store.files import Store
from clsweep.store.results import Results

#: The rest is for the backbone, the data and one update's activations.
_MEMBERS_SHARE_OF_MEMORY = 0.3


@dataclass(frozen=True)
class ModelContext:
    """What surrounds a run's learner, in training and in prediction."""

    manifest: Manifest
    setup: Setup
    transforms: Transforms

    @classmethod
    def load(cls, store: Store, run: Run, device: torch.device) -> "ModelContext":
        assert run.data_fingerprint is not None
        manifest, vit = Manifest.read(store, run.data_fingerprint), None
        size = run.learner.image_size(round(manifest.side * run.dataset.view))
        statistics: Sequence[Sequence[float]] = run.dataset.statistics
        if run.learner.uses_vit:
            assert run.weights_fingerprint is not None
            weights, size = Weights.read(store, run.weights_fingerprint), run.backbone.image_size
            vit = load_vit(store, weights, size, run.train.precision).to(device)
            statistics = (weights.mean, weights.std) if run.train.normalize == "backbone" else statistics
        if run.train.normalize == "none":
            statistics = ((0.0,) * 3, (1.0,) * 3)
        classes = len(manifest.kept_counts(run.dataset, "train"))
        names = tuple(manifest.class_names[:classes])
        setup = Setup(vit, classes, run.tasks, run.scenario.task_aware, size, run.train, class_names=names)
        transforms = Transforms(run.dataset, run.train.augment, size, torch.tensor(statistics), device, run.train.view)
        return cls(manifest, setup, transforms)

    @classmethod
    def for_workers(cls, store: Store, run: Run, workers: Workers) -> "ModelContext":
        model = cls.load(store, run, workers.device)
        if (vit := model.setup.vit) is not None:
            vit.seal()  # a user's learner gets a copy as soon as it could change it
            if workers.compiles and not run.train.measure_cost:  # a compiled block's operations cannot be counted
                vit.compile_blocks()
        return model

    def open(self, store: Store, run: Run, split: Split, device: torch.device) -> tuple[Images, Features | None]:
        images = Images.load(store, self.manifest, run.dataset, split)
        if self.setup.vit is None:
            return images.to(device), None
        features = Features(store, run, split, images, self.transforms, self.setup.vit, device)
        return features.images, features


@dataclass(frozen=True)
class CohortContext:
    """What a cohort's members share."""

    setup: Setup
    loader: BatchLoader
    evaluator: Evaluator
    #: All the training data, for the linear probe.
    probe_rows: Tensor
    #: Each task's, where the tasks are domains.
    domains: Sequence[str] = ()

    @classmethod
    def load(cls, store: Store, run: Run, workers: Workers) -> "CohortContext":
        model = ModelContext.for_workers(store, run, workers)
        images, features = model.open(store, run, "train", workers.device)
        # Images that have moved to the device no longer know their rows in the store.
        is_moved = isinstance(images.pixels, Tensor)
        stored = Images.load(store, model.manifest, run.dataset, "train") if is_moved else images
        copies = Copies.of(store, model.manifest).within(model.manifest, run.dataset) if run.groups_copies else None
        task_split = TaskSplit.of(run, dataset_info(run.dataset, model.manifest), stored, copies)
        if task_split.held_rows is not None:  # the test set is not even opened
            scored, scored_rows, test_features = images, task_split.held_rows, None
        else:
            scored, test_features = model.open(store, run, "test", workers.device)
            scored_rows = torch.arange(len(scored))
        stream = Stream(task_split.tasks, images.labels_N, model.setup.classes, run.scenario.task_mask)
        loader = BatchLoader(images, stream, model.transforms, model.setup.vit, workers, run.seed, run.train.cutmix)
        # A step whose cost is measured pays for its own unprompted pass.
        loader.features = [each for each in (None if run.train.measure_cost else features, test_features) if each]
        evaluator = (
            DomainEvaluator(loader, scored, scored_rows, task_split.scored_domains)
            if task_split.domains
            else Evaluator(loader, scored, scored_rows, run.train.eval_parts)
        )
        return cls(model.setup, loader, evaluator, task_split.training_rows, task_split.domains)

    def member(self, run: Run) -> Member:
        stream = self.loader.stream
        history = History(self.setup.task_aware, stream.classes.tolist(), self.evaluator.totals, stream.composition)
        history.domains, history.domain_totals = list(self.domains), self.evaluator.domain_totals
        history.only_metrics = list(run.learner.only_metrics)
        setup = replace(self.setup, train=run.train, attached=attached_tensors(run))
        if setup.vit is not None and not run.code.is_builtin:
            setup = replace(setup, vit=BorrowedViT(setup.vit))
        return Member(run, setup, history, self.loader.workers)

    def cohort(self, members: list[Member], writer: RunWriter) -> Cohort:
        return Cohort(members, self.loader, self.evaluator, self.probe_rows, writer)


def store_features(share: FeatureShare, writer: RunWriter, stopping: Callable[[], bool]) -> None:
    """The workers deal the share's shards out among themselves. Those that the store has are not read."""
    store, workers, whole = writer.store, writer.workers, share.whole
    with deterministic(workers):
        _, features = ModelContext.for_workers(store, whole.run, workers).open(
            store, whole.run, whole.split, workers.device
        )
        assert features is not None
        there = {f"{whole.folder}/{name}" for name in store.names(whole.folder)}
        for number in range(len(features.shards))[share.number :: share.of][workers.rank :: workers.count]:
            if stopping():
                break
            if features.path(number, whole.kind) not in there:
                features.shard(number, whole.kind)
            writer.announce(FeaturesStored(len(features.shards[number])))
    workers.any(False)  # the first worker speaks for the slot, so it waits for the others


def train_runs(runs: Sequence[Run], writer: RunWriter, memory: float | None = None, until: float = 1.0) -> None:
    """Runs that see the same batches from the same position on are trained as one cohort.

    Args:
        runs: Those that the store already has an outcome for are skipped.
        writer: Where outcomes, checkpoints and events go.
        memory: This worker's bytes on its device. Members that would crowd it are left for a later cohort.
        until: Below 1, the runs pause at their first evaluation from this share of the stream on.
    """
    with deterministic(writer.workers), generators_restored(writer.workers.device):
        for cohort in cohorts_of(runs):
            _train_within_memory(cohort, writer, _MEMBERS_SHARE_OF_MEMORY * (memory or math.inf), until)


def _train_within_memory(runs: list[Run], writer: RunWriter, budget: float, until: float) -> None:
    """A cohort that runs out of GPU memory all the same goes on in halves, from its checkpoints."""
    try:
        _train_cohort(runs, writer, budget, until)
        return
    except torch.OutOfMemoryError as error:
        if writer.workers.count > 1:
            raise  # the peers are waiting in a collective call
        if len(runs) == 1:
            writer.fail(runs[0], error)
            return
    gc.collect()  # outside the handler, whose traceback holds the tensors
    torch.cuda.empty_cache()
    _train_within_memory(runs[: len(runs) // 2], writer, budget, until)
    _train_within_memory(runs[len(runs) // 2 :], writer, budget, until)


def _train_cohort(runs: list[Run], writer: RunWriter, budget: float, until: float) -> None:
    workers = writer.workers
    pending = workers.from_first(lambda: [_is_pending(run, writer) for run in runs])
    waiting = deque(run for run, is_open in zip(runs, pending, strict=True) if is_open)
    if not waiting:
        return
    for order in waiting[0].scenario.sample_orders().values() if workers.is_first else ():
        order.keep(writer.store)
    try:
        context, budget = CohortContext.load(writer.store, waiting[0], workers), workers.from_first(lambda: budget)
    except BadScenario as error:
        for run in waiting:
            writer.fail(run, error)
        return
    while waiting:
        _train_some(waiting, context, writer, budget, until)


def _train_some(waiting: deque[Run], context: CohortContext, writer: RunWriter, budget: float, until: float) -> None:
    by_position: dict[Position, list[Member]] = {}
    while waiting and budget > 0:
        run = waiting.popleft()
        checkpoint = writer.workers.from_first(partial(latest_checkpoint, writer.store, run.key))
        position = checkpoint.position if checkpoint else Position()
        try:
            # A user's learner may also override what it inherits from torch, such as `state_dict`.
            with nullcontext() if run.code.is_builtin else calling(run, "start"):
                member = context.member(run)
                if checkpoint is not None:
                    with member.contained("restore"):
                        member.restore(checkpoint.tensors, checkpoint.record)
                shared_bytes = join_twins(member, by_position.get(position, ()), context.loader)
                budget -= member.size_in_bytes - shared_bytes
        except NOT_A_MEMBERS_FAULT:
            raise
        except (Exception, SystemExit) as error:  # a user's learner can raise anything
            writer.fail(run, error)
        else:
            if until < 1 and member.history.until(until) is not None:  # it was cut off just after its checkpoint
                writer.pause(member)
            else:
                by_position.setdefault(position, []).append(member)
        del checkpoint  # or its tensors would be held while the cohort trains
    for position, members in by_position.items():
        context.cohort(members, writer).train(position, until)


def _is_pending(run: Run, writer: RunWriter) -> bool:
    """An earlier attempt at this job, or another driver, may have finished the run."""
    results = Results(writer.store)
    if results.is_done(run.key):
        writer.announce(Ended(run.key))
        return False
    failure = results.failure(run.key)
    if failure is not None:
        writer.announce(Ended(run.key, failure["reason"]))
    return failure is None


def attached_tensors(run: Run) -> dict[str, Tensor]:
    """By the learner's key. The files are read as a backbone's weights are, so no pickle is ever run."""
    return {each.key.removeprefix("learner."): _attached_tensor(each) for each in run.attachments}


def _attached_tensor(attachment: Attachment) -> Tensor:
    assert attachment.content is not None, "a run from the store is not trained again"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "the file")).write_bytes(attachment.content)
        try:
            tensors = [tensor.clone() for tensor in read_path(path).values()]
        except Exception as error:  # each format's reader fails in its own way
            raise SettingError(attachment.key, f"it cannot be loaded: {first_line(error)}.") from None
    if len(tensors) != 1:
        raise SettingError(attachment.key, f"the file holds {len(tensors)} tensors. Save the one that is wanted.")
    if not (tensors[0].is_floating_point() and tensors[0].isfinite().all()):
        raise SettingError(attachment.key, "its tensor must hold finite floating-point numbers.")
    return tensors[0]
