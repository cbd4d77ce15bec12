"""Rows become batches. One loader serves every member of a cohort."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep.backbones.vit import ViT
from clsweep.data.augment import CutMix, Transforms
from clsweep.data.images import Images, send
from clsweep.engine.features import Features, inference_batch_size
from clsweep.engine.stream import Stream
from clsweep.engine.workers import Workers, each_tensor
from clsweep.learners.base import Encoded, InputStatistics, Learner
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.phases import Kind
from clsweep.randomness import seeded

T = TypeVar("T")


@dataclass(frozen=True)
class Update:
    """One update's batch, with its targets under each logit mask."""

    batch: Batch
    targets: Callable[[str], Targets]
    #: Names the update, for deriving randomness.
    key: tuple[str | int, ...]


@dataclass
class BatchLoader:
    """Learners get its `TrainingData` half, through `isolation`."""

    images: Images
    stream: Stream
    transforms: Transforms
    vit: ViT | None
    workers: Workers
    seed: int
    cutmix: float = 0.0
    #: The task in progress.
    task: int = 0
    #: Those of `images` and of the scored images. Without them, each pass is computed where it is asked for.
    features: Sequence[Features] = ()
    _last_frozen: tuple[Tensor, Tensor] | None = None

    @property
    def labels_N(self) -> Tensor:
        return self.images.labels_N

    @property
    def is_random(self) -> bool:
        return self.transforms.augment != "none" or self.cutmix > 0

    def update(self, rows_B: Tensor, phase: str, samples: int, key: tuple[str | int, ...]) -> Update:
        """A training batch at the point where `samples` of the stream have arrived."""
        with seeded(self.seed, "cutmix", *key):
            mix = CutMix.draw(len(rows_B), self.transforms.size) if torch.rand(()) < self.cutmix else None
        gather = partial(self.workers.gather, whole=len(rows_B))
        share, task = (self.workers.share(len(rows_B)), len(rows_B)), self.task

        def view(number: int) -> Batch:
            """All views have the same CutMix, so that the targets hold for each."""
            load = partial(self._augmented, rows_B, mix, (*key, "view", number) if number else key)
            return Batch(load, self.vit, task, phase, gather, share=share)

        batch = view(0)
        if self.transforms.augment != "none":
            batch.redraw = cache(view)
        if not self.is_random:
            batch.stored = self._stored(self.images, rows_B[share[0]])
        device, labels_B = self.workers.device, self.labels_N[rows_B]
        seen_C = self.stream.as_mask(self.stream.seen(samples))
        old_C = self.stream.as_mask(self.stream.seen(self.stream.starts[self.task]))
        task_C = self.stream.as_mask(self.stream.competing(self.task, samples))
        present_C = self.stream.as_mask(labels_B)
        # A learner's own memory can put old classes in a batch; hiding a sample's own class would make its loss ∞.
        masks = send(torch.stack([seen_C, old_C, present_C, task_C | present_C]), device)
        allowed = {"seen": masks[0], "batch": masks[2], "task": masks[3]}
        mixed = None if mix is None else (send(labels_B[mix.partners_B], device), mix.kept)
        labels_B = send(labels_B, device)
        return Update(
            batch, lambda mask: Targets(labels_B, allowed[mask], masks[0], masks[1], rows_B, task, phase, mixed), key
        )

    def plain(self, images: Images, rows_B: Tensor, oracle: bool) -> Batch:
        """An unaugmented batch."""
        labels_B = send(images.labels_N[rows_B], self.workers.device) if oracle else None
        return Batch(
            lambda: self.transforms.for_testing(images.take(rows_B)),
            self.vit,
            self.task,
            true_labels_B=labels_B,
            stored=self._stored(images, rows_B),
        )

    def _stored(self, images: Images, rows_B: Tensor) -> Callable[[Kind], Tensor] | None:
        return next((partial(each.take, rows_B) for each in self.features if each.images is images), None)

    def frozen_features(self, rows: Tensor) -> Tensor:
        if stored := self._stored(self.images, rows):
            return stored("features")
        if self._last_frozen is None or not torch.equal(self._last_frozen[0], rows):  # members ask in turn
            features_ND = self._map_batches(self.images, rows, False, lambda batch: batch.features_BD)
            self._last_frozen = rows.clone(), features_ND
        return self._last_frozen[1]

    def encode(self, learner: Learner[Encoded], rows: Tensor, images: Images | None = None) -> Encoded:
        learner.eval()

        def encode(batch: Batch) -> Encoded:
            return learner.encode(replace(batch, vit=learner.setup.vit))  # the batch is new, but not its backbone

        logged = len(learner._logged)
        encoded = self._map_batches(self.images if images is None else images, rows, learner.settings.is_oracle, encode)
        del learner._logged[logged:]  # only training counts
        return encoded

    @torch.no_grad()
    def input_statistics(
        self, learner: Learner[Any], rows: Tensor, blocks: Sequence[int]
    ) -> dict[int, InputStatistics]:
        learner.eval()
        workers, width = self.workers, learner.vit.width
        # With a 1 after each token, one product gives the count, the sum and the sum of the outer products.
        sums = {
            block: torch.zeros(width + 1, width + 1, dtype=torch.float64, device=workers.device) for block in blocks
        }
        for rows_B in rows.split(inference_batch_size(workers.device))[workers.rank :: workers.count]:
            batch = replace(self.plain(self.images, rows_B, learner.settings.is_oracle), vit=learner.vit)
            for block, inputs in learner.vit.attention_inputs(batch.tokens_BND, learner.edits(batch), blocks).items():
                padded = F.pad(inputs.flatten(0, 1), (0, 1), value=1.0)
                sums[block] += padded.T @ padded
        means = {block: (workers.sum(total) / total[-1, -1]).float() for block, total in sums.items()}
        return {
            block: InputStatistics(sums[block][-1, -1], mean[-1, :-1], mean[:-1, :-1]) for block, mean in means.items()
        }

    @torch.no_grad()
    def _map_batches(self, images: Images, rows: Tensor, oracle: bool, compute: Callable[[Batch], T]) -> T:
        chunks = rows[self.workers.share(len(rows))].split(inference_batch_size(self.workers.device))
        parts: list[Any] = [compute(self.plain(images, chunk, oracle)) for chunk in chunks]
        return self.workers.gather(each_tensor(lambda *tensors: torch.cat(tensors), *parts), len(rows))

    def _augmented(self, rows_B: Tensor, mix: CutMix | None, key: tuple[str | int, ...]) -> Tensor:
        def at(indices: Tensor) -> Tensor:
            with seeded(self.seed, "augment", *key):
                return self.transforms.for_training(self.images.take(rows_B[indices]), indices, len(rows_B))

        indices = self.workers.share(len(rows_B))
        return at(indices) if mix is None else mix.paste(at(indices), at(mix.partners_B[indices]))
