"""What the prompt baselines share: one head, and the choice of a pool's entries by their keys.

B batch, P pool size, K chosen entries, D width.
"""

from dataclasses import replace
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from clsweep.learners.base import Encoded, Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch
from clsweep.learners.parts import Head, pairwise_cosine
from clsweep.learners.settings import HeadSettings


class Prompted(Learner[Encoded]):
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


def choose(batch: Batch, keys_PD: Tensor, count: int, vote: bool = False) -> tuple[Tensor, Tensor]:
    """Each sample's nearest entries and their distances or, with `vote`, the entries that the batch names most."""
    distances_BP = 1 - pairwise_cosine(batch.features_BD, keys_PD)
    entries_BK = distances_BP.topk(count, largest=False).indices
    if vote:
        votes_P = F.one_hot(batch.whole(entries_BK), len(keys_PD)).sum(dim=(0, 1))
        entries_BK = votes_P.argsort(descending=True, stable=True)[:count].expand_as(entries_BK)
    return entries_BK, distances_BP.gather(1, entries_BK)
