"""What the prompt learners share: the loss's first term, one head, and the choice of a pool's entries by their keys.

B batch, P pool size, K chosen entries, D width.
"""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep.learners.base import Encoded, Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import Head, pairwise_cosine
from clsweep.learners.prompts.settings import DualPromptSettings, L2PSettings
from clsweep.learners.settings import HeadSettings


class PromptLearner(Learner[Encoded]):
    #: The public methods that a variation may override, beside those of `Learner`. `clsweep list NAME` describes them.
    overridable: ClassVar[tuple[str, ...]] = ("classification_loss",)

    def loss(self, encoded: Encoded, targets: Targets) -> Tensor:
        return self.classification_loss(encoded, targets)

    def classification_loss(self, encoded: Encoded, targets: Targets) -> Tensor:
        """The mean cross-entropy."""
        return targets.cross_entropy(self.logits(encoded))


class Prompted(PromptLearner[Encoded]):
    """One head over all classes. Online there is one optimiser; task-aware, each task gets a new one."""

    def __init__(self, settings: HeadSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        # Drawn before the prompts, so that runs with prompts of different sizes start from the same head.
        self.head = Head(self.vit.width, setup.classes, settings.head)

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        return phase if phase.stream else replace(phase, optimizer=self.make_optimizer)


class Matched(NamedTuple):
    features_BD: Tensor
    #: 1 − cos between the query and each chosen key. A choice passes no gradient, so only this trains the keys.
    distances_BK: Tensor


class PromptPool(Prompted[Matched]):
    """Each image takes the entries whose keys lie nearest to its query, and the loss pulls those keys closer."""

    settings: L2PSettings | DualPromptSettings
    overridable = ("make_query", "select_entries", "classification_loss", "key_loss")

    def make_query(self, batch: Batch) -> Tensor:
        """B × D, which the keys are compared with: the frozen feature."""
        return batch.features_BD

    def select_entries(self, batch: Batch, distances_BP: Tensor) -> Tensor:
        raise NotImplementedError

    def match(self, batch: Batch, keys_PD: Tensor) -> tuple[Tensor, Tensor]:
        """Each sample's entries, and its distances to their keys."""
        distances_BP = 1 - pairwise_cosine(self.make_query(batch), keys_PD)
        entries_BK = checked_entries(self.select_entries(batch, distances_BP), distances_BP)
        return entries_BK, distances_BP.gather(1, entries_BK)

    def logits(self, encoded: Matched) -> Tensor:
        return self.head(encoded.features_BD)

    def loss(self, encoded: Matched, targets: Targets) -> Tensor:
        return self.classification_loss(encoded, targets) + self.settings.key_weight * self.key_loss(encoded, targets)

    def key_loss(self, encoded: Matched, targets: Targets) -> Tensor:
        """The mean distance from the query to the chosen keys, which `key_weight` multiplies."""
        return encoded.distances_BK.mean()


def nearest(batch: Batch, distances_BP: Tensor, count: int, vote: bool = False) -> Tensor:
    """Each sample's nearest entries or, with `vote`, the entries that the batch names most."""
    entries_BK = distances_BP.topk(count, largest=False).indices
    if not vote:
        return entries_BK
    votes_P = F.one_hot(batch.whole(entries_BK), distances_BP.shape[1]).sum(dim=(0, 1))
    return votes_P.argsort(descending=True, stable=True)[:count].expand_as(entries_BK)


def checked_entries(entries_BK: object, distances_BP: Tensor) -> Tensor:
    """Only its type and shape, since reading its values would wait for the device."""
    size = distances_BP.shape[0]
    if not isinstance(entries_BK, Tensor):
        found = f"a {type(entries_BK).__name__}"
    elif entries_BK.dtype != torch.long or entries_BK.ndim != 2 or entries_BK.shape[0] != size:
        found = f"{entries_BK.dtype} of shape {list(entries_BK.shape)}"
    else:
        return entries_BK
    raise TypeError(f"`select_entries` must return indices, torch.int64 of shape [{size}, K], and not {found}.")
