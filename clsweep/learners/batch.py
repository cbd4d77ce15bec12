"""What a learner is handed for one update or one test batch.

B batch, N tokens, D width, C classes, S side.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep.backbones.edits import Edit, checked_edits
from clsweep.backbones.vit import ViT
from clsweep.learners.phases import Kind


@dataclass
class Batch:
    """This worker's samples. Everything is computed once, when the first member of the cohort asks for it."""

    load_images: Callable[[], Tensor]
    vit: ViT | None
    #: The task that is being learned or, at test time, the last one that was. Task-free learners ignore it.
    task: int
    #: None outside training.
    phase: str | None = None
    #: Joins a per-sample tensor over all workers, for a choice that needs the whole batch.
    whole: Callable[[Tensor], Tensor] = lambda tensor: tensor
    #: Only for oracles.
    true_labels_B: Tensor | None = None
    #: The unprompted passes that have been asked for.
    frozen: dict[str, Tensor] = field(default_factory=dict)
    #: Gives those of unaugmented images, from the store.
    stored: Callable[[Kind], Tensor] | None = None
    #: By block, the unedited tokens on their way into it. Evaluation keeps them, where they fit.
    entered: dict[int, Tensor] = field(default_factory=dict)
    #: In training: these samples' places in the whole batch, and its size.
    share: tuple[Tensor, int] | None = None
    #: In training with random augmentation: gives the view of a number above 0.
    redraw: Callable[[int], "Batch"] | None = None

    def augmented_view(self, number: int = 1) -> "Batch":
        """The same images under another draw of `train.augment` for each number. With no draw it is this batch."""
        return self if self.redraw is None or number == 0 else self.redraw(number)

    def uniform(self, *shape: int) -> Tensor:
        """In training: draws from [0, 1) for each sample, on the CPU, that are the same for any number of workers."""
        assert self.share is not None, "only a training batch draws at random"
        places_B, size = self.share
        return torch.rand(size, *shape)[places_B]

    @cached_property
    def images_B3SS(self) -> Tensor:
        return self.load_images()

    @cached_property
    def tokens_BND(self) -> Tensor:
        assert self.vit is not None
        return self.vit.embed(self.images_B3SS)

    @property
    def features_BD(self) -> Tensor:
        """The frozen feature, which most prompt methods use as their query."""
        return self.unprompted("features")

    @property
    def early_features_BD(self) -> Tensor:
        """The class token before the last block: MVP's query."""
        return self.unprompted("early features")

    def encode(self, edits: Iterable[Edit]) -> Tensor:
        """The feature under these edits. The blocks before the first of them are run once for the whole cohort."""
        assert self.vit is not None
        if not (edits := checked_edits(edits)):
            return self.features_BD
        return self._encode(edits, min(max(0, min(each.block for each in edits)), self.vit.depth - 1))

    def _encode(self, edits: list[Edit], first: int) -> Tensor:
        assert self.vit is not None
        return self.vit.encode(self._entering(first), edits, start=first)

    def _entering(self, block: int) -> Tensor:
        if block == 0:
            return self.tokens_BND
        if block not in self.entered:
            assert self.vit is not None
            self.entered[block] = self.vit.entering(block, self.tokens_BND)
        return self.entered[block]

    def unprompted(self, kind: Kind) -> Tensor:
        if kind not in self.frozen:
            assert self.vit is not None
            compute = self.vit.encode if kind == "features" else self.vit.before_last_block
            self.frozen[kind] = self.stored(kind) if self.stored else compute(self.tokens_BND)
        return self.frozen[kind]


@dataclass(frozen=True)
class Targets:
    """The truth about the whole batch."""

    labels_B: Tensor
    #: The classes that compete, as `train.logit_mask` chose them.
    allowed_C: Tensor
    #: The classes met so far, and those of them that came before this task.
    seen_C: Tensor
    old_C: Tensor
    #: On the CPU.
    rows_B: Tensor
    task: int
    phase: str
    #: Under CutMix: the partners' labels, and the share of each image that is its own.
    mixed: tuple[Tensor, float] | None = None

    def mask(self, logits_BC: Tensor) -> Tensor:
        return logits_BC.masked_fill(~self.allowed_C, -torch.inf)

    def sample_losses(self, logits_BC: Tensor) -> Tensor:
        """Each sample's cross-entropy, under the mask."""
        log_odds_BC = self.mask(logits_BC).log_softmax(dim=-1)
        losses_B = F.nll_loss(log_odds_BC, self.labels_B, reduction="none")
        if self.mixed is None:
            return losses_B
        partners_B, kept = self.mixed
        return kept * losses_B + (1 - kept) * F.nll_loss(log_odds_BC, partners_B, reduction="none")

    def cross_entropy(self, logits_BC: Tensor) -> Tensor:
        return self.sample_losses(logits_BC).mean()
