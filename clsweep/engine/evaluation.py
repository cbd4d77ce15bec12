"""Scoring on the classes seen so far. C classes, B batch, N images, D width."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep.data.images import Images, send
from clsweep.engine.features import inference_batch_size
from clsweep.engine.loader import BatchLoader
from clsweep.engine.task_split import ScoredDomain
from clsweep.engine.workers import Workers
from clsweep.learners.base import Learner
from clsweep.learners.batch import Batch

_PROBE_PENALTY = 1e-3
_PROBE_ITERATIONS = 100
#: For the scored images' tokens at the first edited block. Those of 10,000 images in ViT-B/16 take 3 GB in bf16.
_KEPT_TOKEN_BYTES = 1 << 30


class ScoredBatch(NamedTuple):
    batch: Batch
    labels_B: Tensor
    #: Equal whenever the batch holds the same images.
    key: Hashable
    #: Where each image's prediction is counted, among the evaluator's `cells`.
    cells_B: Tensor
    #: Where the batch begins among the images of this evaluation.
    start: int


class Counts(NamedTuple):
    """The fields of an `Evaluation` that are counted."""

    correct: list[int]
    part_totals: list[int]
    by_domain: dict[str, list[int]]


class Evaluator:
    """Images are sorted by when their class arrives, so each evaluation reads a longer prefix in the same batches.

    That is what lets work on a batch be kept from one evaluation to the next.
    """

    def __init__(self, loader: BatchLoader, images: Images, rows: Tensor, parts: int = 1) -> None:
        self.loader, self.images, self.parts = loader, images, parts
        by_class = [rows[images.labels_N[rows] == label] for label in loader.stream.classes]
        self.totals = [len(each) for each in by_class]
        self.rows = torch.cat(by_class)
        self.cells, self._cells_N = loader.stream.class_count, images.labels_N
        #: `totals` for each domain, where they are scored apart.
        self.domain_totals: dict[str, list[int]] = {}
        self._cached_tokens: dict[Hashable, dict[int, Tensor]] = {}
        self._bytes_left = _KEPT_TOKEN_BYTES

    def part(self, number: int) -> int | None:
        """The part that the anytime evaluation of this number scores. None is the whole."""
        return number % self.parts if self.parts > 1 else None

    def part_totals(self, seen: int, part: int | None) -> list[int]:
        """Each seen class's images in a part, or nothing for the whole."""
        if part is None:
            return []
        counts = self.images.labels_N[self._rows(seen, part)].bincount(minlength=self.loader.stream.class_count)
        return counts[self.loader.stream.classes[:seen]].tolist()

    def counts(self, correct: Tensor, seen: int, part: int | None) -> Counts:
        """From the correct predictions in each cell."""
        return Counts(correct[self.loader.stream.classes[:seen]].tolist(), self.part_totals(seen, part), {})

    def batches(self, seen: int, oracle: bool, part: int | None = None) -> Iterator[ScoredBatch]:
        """This worker's batches of the first `seen` classes."""
        workers, rows = self.loader.workers, self._rows(seen, part)
        size = inference_batch_size(workers.device)
        for start in range(workers.rank * size, len(rows), workers.count * size):
            rows_B = rows[start : start + size]
            batch, key = self.loader.plain(self.images, rows_B, oracle), (part, start, len(rows_B))
            batch.entered = dict(self._cached_tokens.get(key, {}))
            labels_B, cells_B = send(torch.stack([self.images.labels_N[rows_B], self._cells_N[rows_B]]), workers.device)
            yield ScoredBatch(batch, labels_B, key, cells_B, start)
            if len(rows_B) == size and key not in self._cached_tokens and batch.entered:
                self._bytes_left -= sum(tokens.nbytes for tokens in batch.entered.values())
                self._cached_tokens[key] = batch.entered if self._bytes_left >= 0 else {}

    def confusion(self, seen: int) -> "Confusion":
        return Confusion(self.images.labels_N[self._rows(seen, None)], self.loader.workers)

    def _rows(self, seen: int, part: int | None) -> Tensor:
        """Taking every nth gives each part its share of each class."""
        rows = self.rows[: sum(self.totals[:seen])]
        return rows if part is None else rows[part :: self.parts]

    def linear_probe(self, learner: Learner[Any], training_rows: Tensor) -> float:
        """The accuracy over all classes of a logistic regression on the learner's standardised features."""
        device = self.loader.workers.device
        train_ND, test_ND = (
            features_of(encoded)
            for encoded in (
                self.loader.encode(learner, training_rows),
                self.loader.encode(learner, self.rows, self.images),
            )
        )
        mean_D, std_D = train_ND.mean(dim=0), train_ND.std(dim=0).clamp(min=1e-6)
        train_ND, labels_N = (train_ND - mean_D) / std_D, self.loader.labels_N[training_rows].to(device)
        weight_CD = torch.zeros(self.loader.stream.class_count, len(mean_D), device=device, requires_grad=True)
        bias_C = torch.zeros(len(weight_CD), device=device, requires_grad=True)
        optimizer = torch.optim.LBFGS([weight_CD, bias_C], max_iter=_PROBE_ITERATIONS, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            loss = F.cross_entropy(F.linear(train_ND, weight_CD, bias_C), labels_N)
            loss = loss + _PROBE_PENALTY / 2 * weight_CD.square().sum()
            loss.backward()
            return loss.detach()

        optimizer.step(objective)
        predicted_N = F.linear((test_ND - mean_D) / std_D, weight_CD, bias_C).argmax(dim=-1).cpu()
        return 100 * (predicted_N == self.images.labels_N[self.rows]).double().mean().item()


class DomainEvaluator(Evaluator):
    """Counts each domain apart, at task ends. Images are sorted by the task from which they are scored."""

    def __init__(self, loader: BatchLoader, images: Images, rows: Tensor, domains: list[ScoredDomain]) -> None:
        assert images.domains_N is not None
        numbers, stream = torch.tensor([each.number for each in domains]), loader.stream
        super().__init__(loader, images, rows[torch.isin(images.domains_N[rows], numbers)])
        self._domains, self._shape = domains, (int(numbers.max()) + 1, stream.class_count)
        self.cells, self._cells_N = math.prod(self._shape), images.domains_N * stream.class_count + images.labels_N
        first_tasks = torch.zeros(self._shape, dtype=torch.long)
        first_tasks[numbers] = torch.tensor([[each.first_task] for each in domains])
        # The first domain may lack a class, which then arrives later.
        arrivals = sum(~stream.as_mask(stream.seen(end)) for end in stream.starts[1:])
        first_tasks = first_tasks.maximum(torch.as_tensor(arrivals))
        self._first_tasks, order = first_tasks.flatten()[self._cells_N[self.rows]].sort(stable=True)
        self.rows = self.rows[order]
        totals = self._cells_N[self.rows].bincount(minlength=self.cells).view(self._shape)[:, stream.classes]
        self.domain_totals = {each.name: totals[each.number].tolist() for each in domains}

    def counts(self, correct: Tensor, seen: int, part: int | None) -> Counts:
        correct = correct.view(self._shape)[:, self.loader.stream.classes[:seen]]
        due = {
            each.name: correct[each.number].tolist() for each in self._domains if each.first_task <= self.loader.task
        }
        return Counts(correct.sum(dim=0).tolist(), self.part_totals(seen, part=0), due)

    def _rows(self, seen: int, part: int | None) -> Tensor:
        return self.rows[self._first_tasks <= self.loader.task]


class Confusion:
    """A confusion matrix, held as each image's prediction, so that it never takes room for every pair of classes."""

    def __init__(self, labels_N: Tensor, workers: Workers) -> None:
        self._labels_N, self._workers = labels_N, workers
        self._predicted_N = torch.zeros(len(labels_N), dtype=torch.long, device=workers.device)

    def add(self, scored: ScoredBatch, predicted_B: Tensor) -> None:
        self._predicted_N[scored.start : scored.start + len(predicted_B)] = predicted_B

    def entries(self) -> list[list[int]]:
        """Those above 0, over all workers: the true label, the predicted one, and the number of images."""
        pairs = Counter(zip(self._labels_N.tolist(), self._workers.sum(self._predicted_N).tolist(), strict=True))
        return [[*pair, count] for pair, count in sorted(pairs.items())]


class FeatureSpread:
    """How alike the features of different classes are. Near 1 they have collapsed, and hardly tell images apart."""

    def __init__(self, totals: list[int], classes: int) -> None:
        self._pairs, self._classes = sum(totals) ** 2 - sum(total**2 for total in totals), classes
        self._sums_CD: Tensor | None = None

    def add(self, encoded: Any, labels_B: Tensor) -> None:
        unit_BD = F.normalize(features_of(encoded).reshape(len(labels_B), -1).float(), dim=-1)
        if self._sums_CD is None:
            self._sums_CD = unit_BD.new_zeros(self._classes, unit_BD.shape[1])
        self._sums_CD.index_add_(0, labels_B, unit_BD)

    def mean_cosine(self, workers: Workers) -> float | None:
        """Over all pairs of images of different classes."""
        # A worker may have had no test batch, and so not know the width. The first always has one.
        shape = workers.from_first(lambda: None if self._sums_CD is None else self._sums_CD.shape)
        if shape is None or not self._pairs:
            return None
        sums_CD = workers.sum(torch.zeros(shape, device=workers.device) if self._sums_CD is None else self._sums_CD)
        cosine = (sums_CD.sum(dim=0).square().sum() - sums_CD.square().sum()).item() / self._pairs
        return cosine if math.isfinite(cosine) else None


def features_of(encoded: Any) -> Tensor:
    return encoded if isinstance(encoded, Tensor) else encoded[0]
