"""A function of a4b0bcc's prompt learners, which the code of a stored model may import."""

from torch import Tensor

from clsweep.learners.batch import Batch
from clsweep.learners.parts import pairwise_cosine
from clsweep.learners.prompts.common import nearest


def choose(batch: Batch, keys_PD: Tensor, count: int, vote: bool = False) -> tuple[Tensor, Tensor]:
    distances_BP = 1 - pairwise_cosine(batch.features_BD, keys_PD)
    entries_BK = nearest(batch, distances_BP, count, vote)
    return entries_BK, distances_BP.gather(1, entries_BK)
