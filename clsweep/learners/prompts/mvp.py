"""MVP (Moon et al., 2023): each image picks prompts and a logit mask from a pool.

B batch, P pool size, K chosen entries, D width, C classes. δ is cosine distance.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.edits import Tokens
from clsweep.learners.base import Setup, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import Head, cosine_distance, pairwise_cosine
from clsweep.learners.prompts.common import PromptLearner, checked_entries
from clsweep.learners.prompts.settings import MVPSettings

SHARED_BLOCKS, SHARED_LENGTH = (0, 1), 5
POOL_BLOCKS, POOL_LENGTH = (2, 3, 4), 20


class Chosen(NamedTuple):
    features_BD: Tensor
    query_BD: Tensor
    entries_BK: Tensor


class MVP(PromptLearner[Chosen]):
    settings: MVPSettings
    overridable = ("make_query", "select_entries", "classification_loss", "scale_features", "focal_loss", "key_loss")

    def __init__(self, settings: MVPSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        pool, width = settings.pool_size, self.vit.width
        # The pool is drawn last, so that runs with different pool sizes start from the same head.
        self.head = Head(width, setup.classes, settings.head)
        self.shared_prompts = nn.Parameter(torch.randn(len(SHARED_BLOCKS), SHARED_LENGTH, width))
        self.keys_PD = nn.Parameter(torch.randn(pool, width))
        self.pool_prompts = nn.Parameter(torch.randn(pool, len(POOL_BLOCKS), POOL_LENGTH, width))
        self.masks_PC = nn.Parameter(torch.full((pool, setup.classes), -1.0))
        self.counts_P = nn.Buffer(torch.zeros(pool))
        self.earlier_keys_PD = nn.Buffer(self.keys_PD.detach().clone())

    def encode(self, batch: Batch) -> Chosen:
        query_BD = self.make_query(batch)
        distances_BP = 1 - pairwise_cosine(query_BD, self.keys_PD.detach())
        entries_BK = checked_entries(self.select_entries(batch, distances_BP), distances_BP)
        shared = [Tokens(*each) for each in zip(SHARED_BLOCKS, self.shared_prompts.unbind(), strict=False)]
        pools = zip(POOL_BLOCKS, self.pool_prompts.unbind(dim=1), strict=False)
        chosen = [Tokens(*each, chosen_BK=entries_BK) for each in pools]
        return Chosen(batch.encode(shared + chosen), query_BD, entries_BK)

    def make_query(self, batch: Batch) -> Tensor:
        """B × D, which the keys are compared with: the frozen class token before the last block."""
        return batch.early_features_BD

    def select_entries(self, batch: Batch, distances_BP: Tensor) -> Tensor:
        """B × K indices into the pool, from each query's 1 − cos to `keys_PD`. `counts_P` has each entry's uses."""
        cost_BP = distances_BP * (self.counts_P + 1) if self.settings.contrastive else distances_BP
        return cost_BP.topk(self.settings.top_k, largest=False).indices

    def logits(self, encoded: Chosen) -> Tensor:
        return self.head(encoded.features_BD) * self._mask(encoded)

    def loss(self, encoded: Chosen, targets: Targets) -> Tensor:
        """Eq. 7."""
        return self.classification_loss(encoded, targets) + self.key_loss(encoded, targets)

    def classification_loss(self, encoded: Chosen, targets: Targets) -> Tensor:
        """The mean cross-entropy of the scaled features, mixed with the focal loss by `alpha`."""
        settings = self.settings
        losses_B = targets.sample_losses(self.head(self.scale_features(encoded, targets)) * self._mask(encoded))
        loss = losses_B.mean()
        if not settings.gsf:
            return loss
        return (1 - settings.alpha) * loss + settings.alpha * self.focal_loss(encoded, targets, losses_B, loss)

    def scale_features(self, encoded: Chosen, targets: Targets) -> Tensor:
        """B × D, which the head is trained on: AFS, Eq. 4 to 6."""
        features_BD = encoded.features_BD
        if not self.settings.afs or self.settings.head != "linear":
            return features_BD
        with torch.no_grad():
            benefit_B = cosine_distance(features_BD, self.head.weight[targets.labels_B]) + self.settings.margin
        return features_BD / benefit_B[:, None]

    def focal_loss(self, encoded: Chosen, targets: Targets, losses_B: Tensor, mean_loss: Tensor) -> Tensor:
        """GSF, Eq. 3, from each sample's cross-entropy and their mean."""
        focus_B = self.ignore_scores(encoded, targets) ** self.settings.gamma
        return (focus_B * losses_B).mean() if self.settings.gsf_form == "paper" else focus_B.mean() * mean_loss

    def key_loss(self, encoded: Chosen, targets: Targets) -> Tensor:
        """CVPT, or without `contrastive` the mean distance from the query to the chosen keys."""
        to_query_BP = 1 - pairwise_cosine(encoded.query_BD, self.keys_PD)
        if not self.settings.contrastive:
            return to_query_BP.gather(1, encoded.entries_BK).flatten().mean()
        to_key_PP, temperature_P = 1 - pairwise_cosine(self.keys_PD, self.keys_PD), self.counts_P + 1
        if self.settings.contrastive_form == "paper":  # Eq. 1
            positive = (to_query_BP / temperature_P).exp().sum()
            negative = (to_key_PP / temperature_P).exp().sum()
            return F.softplus(positive.log() - negative.log())
        entries, to_chosen = encoded.entries_BK.flatten(), to_query_BP.gather(1, encoded.entries_BK).flatten()
        temperatures = temperature_P[entries]
        negative = (to_key_PP[entries][..., None] / temperatures).exp().mean()
        positive = (to_chosen[:, None] / temperatures).exp().mean()
        return -(negative / (negative + positive) + 1e-6).log()

    @torch.no_grad()
    def ignore_scores(self, encoded: Chosen, targets: Targets) -> Tensor:
        """Eq. 2. A linear head's per-sample gradient is an outer product, so it needs no backward pass."""
        labels_B, features_BD = targets.labels_B, encoded.features_BD
        zeros_BC = torch.zeros(len(labels_B), self.setup.classes, device=labels_B.device)
        one_hot_BC = zeros_BC.scatter(1, labels_B[:, None], 1)
        error_BC = (targets.mask(self.logits(encoded)).softmax(dim=-1) - one_hot_BC) * self._mask(encoded)
        own_BD = error_BC.gather(1, labels_B[:, None]) * features_BD
        batch_CD = error_BC.T @ features_BD / len(labels_B)
        # Rounding can take δ below 0, and γ may be fractional.
        return cosine_distance(own_BD, batch_CD[labels_B]).clamp(min=0)

    def begin_task(self, task: Task) -> None:
        self.earlier_keys_PD.copy_(self.keys_PD)  # only for the notes

    def after_update(self, encoded: Chosen, targets: Targets) -> None:
        entries = encoded.entries_BK.flatten()
        self.counts_P.index_add_(0, entries, torch.ones_like(entries, dtype=self.counts_P.dtype))

    def notes(self) -> dict[str, float | list[float]]:
        drift_P = cosine_distance(self.keys_PD, self.earlier_keys_PD)
        return {"prompt_counts": self.counts_P.tolist(), "key_drift": drift_P.tolist()}

    def _mask(self, encoded: Chosen) -> Tensor | float:
        return 2 * self.masks_PC[encoded.entries_BK].mean(dim=1).sigmoid() if self.settings.mask else 1.0
