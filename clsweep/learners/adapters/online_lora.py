"""Online-LoRA (Wei et al., 2025): at each plateau of the loss, fold the low-rank update and begin another.

B batch, M samples in the hard buffer, N tokens, K blocks, P layers of a block, R rank, D width, C classes.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from clsweep.backbones.edits import Layer, LowRank
from clsweep.data.images import send
from clsweep.learners.adapters.low_rank import Folded, fresh_down, zero_up
from clsweep.learners.adapters.settings import OnlineLoRASettings
from clsweep.learners.base import Learner, Setup
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.parts import Head
from clsweep.learners.replay.memories import HostState

LAYERS: tuple[Layer, ...] = ("q", "v")
#: The samples that the importances are estimated from.
HARDEST = 4


class HardBuffer(nn.Module):
    """The whole batches with the highest loss, as they were augmented.

    The batches lie end to end, the hardest first. During an update the newest follows them. H batches.
    """

    def __init__(self, capacity: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.capacity = capacity
        # Embedded, the images need not go through the patch projection at every replay.
        self.tokens_MND: Tensor = nn.Buffer(torch.zeros(0, dtype=dtype))
        self.labels_M: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.losses_M: Tensor = nn.Buffer(torch.zeros(0))
        self.host = HostState()
        self.host.sizes_H = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.labels_M)

    @property
    def sizes(self) -> list[int]:
        return self.host.get_buffer("sizes_H").tolist()

    def add(self, tokens_BND: Tensor, labels_B: Tensor) -> None:
        self.tokens_MND, self.labels_M = torch.cat([self.tokens_MND, tokens_BND]), torch.cat([self.labels_M, labels_B])
        self.host.sizes_H = torch.tensor([*self.sizes, len(labels_B)])

    def by_batch(self, values_M: Tensor) -> Tensor:
        """Each batch's mean."""
        return torch.stack([values.mean() for values in values_M.split(self.sizes)])

    def keep_hardest(self, losses_H: Tensor) -> None:
        """The losses are on the CPU."""
        kept, sizes = losses_H.argsort(descending=True, stable=True)[: self.capacity].tolist(), self.sizes
        self.tokens_MND, self.labels_M, self.losses_M = (
            torch.cat([held.split(sizes)[place] for place in kept])
            for held in (self.tokens_MND, self.labels_M, self.losses_M)
        )
        self.host.sizes_H = torch.tensor([sizes[place] for place in kept])


class Plateaus(HostState):
    """The sign that the data has changed and has been learned: the loss rose, and then fell low and stayed."""

    def __init__(self, settings: OnlineLoRASettings) -> None:
        super().__init__()
        self.settings = settings
        self.recent: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.float64))
        self.count = nn.Buffer(torch.tensor(0))
        # The mean loss above which the detector is armed again. While it is armed this is −∞.
        self.peak = nn.Buffer(torch.tensor(-torch.inf, dtype=torch.float64))

    def reached(self, loss: Tensor) -> bool:
        """Takes an update's loss, on the CPU."""
        settings = self.settings
        self.recent = torch.cat([self.recent, loss[None]])[-settings.window :]
        if settings.full_window and len(self.recent) < settings.window:
            return False
        variance, mean = torch.var_mean(self.recent, correction=0)
        if mean <= self.peak:
            return False
        is_plateau = bool(mean < settings.plateau_mean and variance < settings.plateau_variance)
        self.peak.fill_(mean + variance.sqrt() if is_plateau else -torch.inf)
        self.count.add_(is_plateau)
        return is_plateau


class Encoded(NamedTuple):
    features_BD: Tensor
    #: For the hard buffer. Outside training there are no tokens.
    tokens_BND: Tensor


class OnlineLoRA(Learner[Encoded]):
    settings: OnlineLoRASettings
    training_only = ("hard.", "plateaus.", "importance_")

    def __init__(self, settings: OnlineLoRASettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes, settings.head)
        self.folded = Folded(self.vit, LAYERS)
        self.down_KPRD = nn.Parameter(fresh_down(self.vit, LAYERS, settings.rank))
        self.up_KPDR = nn.Parameter(zero_up(self.vit, LAYERS, settings.rank))
        self.importance_down = nn.Buffer(torch.zeros_like(self.down_KPRD))
        self.importance_up = nn.Buffer(torch.zeros_like(self.up_KPDR))
        self.hard, self.plateaus = HardBuffer(settings.hard_batches, self.vit.dtype), Plateaus(settings)

    def edits(self, batch: Batch) -> list[LowRank]:
        return self.folded.edits(self.down_KPRD, self.up_KPDR)

    def encode(self, batch: Batch) -> Encoded:
        tokens_BND = batch.tokens_BND if self.training else batch.tokens_BND[:, :0].clone()
        return Encoded(batch.encode(self.edits(batch)), tokens_BND)

    def logits(self, encoded: Encoded) -> Tensor:
        return self.head(encoded.features_BD)

    def loss(self, encoded: Encoded, targets: Targets) -> Tensor:
        logits_MC = [self._replayed(self.hard.tokens_MND)] if len(self.hard) else []
        self.hard.add(encoded.tokens_BND, targets.labels_B)
        losses_M = self._hard_targets(targets).sample_losses(torch.cat([*logits_MC, self.logits(encoded)]))
        self.hard.losses_M = losses_M.detach()
        penalties = self.importance_down * self.down_KPRD.square() + (self.importance_up * self.up_KPDR.square()).mT
        return self.hard.by_batch(losses_M).sum() + self.settings.penalty_weight / 2 * penalties.sum()

    def after_update(self, encoded: Encoded, targets: Targets) -> None:
        losses = self.hard.by_batch(self.hard.losses_M).cpu()
        if self.plateaus.reached(losses.sum()):
            if self.settings.penalty_weight:
                self._estimate_importance(self._hard_targets(targets))
            self._fold()
        self.hard.keep_hardest(losses)

    def notes(self) -> dict[str, float | list[float]]:
        return {"plateaus": int(self.plateaus.count)}

    def _replayed(self, tokens_MND: Tensor) -> Tensor:
        return self.head(self.vit.encode(tokens_MND, self.folded.edits(self.down_KPRD, self.up_KPDR)))

    def _hard_targets(self, targets: Targets) -> Targets:
        labels_M, allowed_C = self.hard.labels_M, targets.allowed_C
        allowed_C = allowed_C.index_fill(0, labels_M, True) if self.settings.masked else torch.ones_like(allowed_C)
        return replace(targets, labels_B=labels_M, allowed_C=allowed_C)

    def _estimate_importance(self, targets: Targets) -> None:
        """Ω is the mean, over the plateaus, of the mean squared gradient."""
        factors = self.down_KPRD, self.up_KPDR
        with torch.enable_grad():
            gradients = [torch.autograd.grad(loss, factors) for loss in self._importance_losses(targets)]
        for place, importance in enumerate((self.importance_down, self.importance_up)):
            squares = sum(each[place].square() for each in gradients) / max(1, len(gradients))
            importance.add_((squares - importance) / int(self.plateaus.count))

    def _importance_losses(self, targets: Targets) -> Iterator[Tensor]:
        """The losses whose gradients say how important an entry is."""
        if self.settings.importance_form == "paper":
            for place in self.hard.losses_M.topk(min(HARDEST, len(self.hard))).indices[:, None]:
                sample = replace(targets, labels_B=targets.labels_B[place])
                yield sample.cross_entropy(self._replayed(self.hard.tokens_MND[place]))
        elif len(self.hard.sizes) > 1:  # the newest batch does not count
            yield -self._replayed(self.hard.tokens_MND[: self.hard.sizes[0]]).flatten().log_softmax(dim=0).max()

    def _fold(self) -> None:
        if self.settings.fold_form != "paper" and self.plateaus.count > 1:
            self.folded.down_KPRD += self.down_KPRD
            self.folded.up_KPDR += self.up_KPDR
        else:
            self.folded.add(self.down_KPRD, self.up_KPDR)
        if self.settings.fold_form == "released_disjoint":
            self.down_KPRD.zero_()  # neither factor then has a gradient, until Adam's momentum has moved them
        else:
            self.down_KPRD.copy_(send(fresh_down(self.vit, LAYERS, self.settings.rank), self.down_KPRD.device))
        self.up_KPDR.zero_()
