"""What iCaRL and its descendants share: a network, its copy from the last task's end, and herded exemplars.

B batch, D width.
"""

import copy
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.batch import Batch
from clsweep.learners.distillation.settings import ExemplarSettings
from clsweep.learners.distillation.task_heads import TaskHeads


class Compared(NamedTuple):
    features_BD: Tensor
    #: Where no teacher is asked, the features again.
    teacher_BD: Tensor


class Network(nn.Module):
    def __init__(self, backbone: nn.Module, heads: TaskHeads) -> None:
        super().__init__()
        self.backbone: Any = backbone
        self.heads: Any = heads


class ExemplarLearner(Learner[Any]):
    settings: ExemplarSettings
    training_only: ClassVar[tuple[str, ...]] = ("teacher.", "exemplar_rows", "old_classes", "new_classes")

    def __init__(self, settings: ExemplarSettings, setup: Setup, backbone: nn.Module, heads: TaskHeads) -> None:
        super().__init__(settings, setup)
        self.network = Network(backbone, heads)
        self.teacher = copy.deepcopy(self.network).requires_grad_(False).eval()
        self.exemplar_rows: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        # Indexing by these, unlike by a mask, does not make the host wait for the device.
        self.old_classes: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        self.new_classes: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        return self

    def begin_task(self, task: Task) -> None:
        self.old_classes = task.old_classes.to(self.old_classes, copy=True)
        self.new_classes = task.new_classes.to(self.new_classes, copy=True)
        self.network.heads.add_head(self.old_classes)

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        rows = self.with_exemplars(self.training_rows(task))
        return replace(phase, rows=rows, optimizer=lambda: self.task_optimizer(task))

    def training_rows(self, task: Task) -> Tensor:
        return task.rows

    def with_exemplars(self, rows: Tensor) -> Tensor:
        return torch.cat([rows, self.exemplar_rows.cpu()])

    def task_optimizer(self, task: Task, **overrides: float) -> Optimizer:
        return self.make_optimizer((each for each in self.network.parameters() if each.requires_grad), **overrides)

    def asks_teacher(self, batch: Batch) -> bool:
        """Not in the first task, nor at test time, nor while the backbone is frozen."""
        return self.training and batch.task > 0

    def encode(self, batch: Batch) -> Any:
        features_BD = self.network.backbone(batch.images_B3SS)
        teacher_BD = self.teacher.backbone(batch.images_B3SS) if self.asks_teacher(batch) else features_BD.detach()
        return Compared(features_BD, teacher_BD)

    def logits(self, encoded: Any) -> Tensor:
        return self.network.heads(encoded.features_BD)

    @property
    def herded_per_class(self) -> int:
        return self.settings.exemplars

    def end_task(self, task: Task) -> None:
        self.keep_exemplars(task)
        self.teacher.load_state_dict(self.network.state_dict())

    def keep_exemplars(self, task: Task) -> None:
        """A class that recurs keeps its earlier exemplars, and gains as many again."""
        for rows in by_class(self.training_rows(task), task.data.labels_N):
            self.exemplar_rows = appended(self.exemplar_rows, self.herded(task, rows, self.herded_per_class))

    def herded(self, task: Task, rows: Tensor, count: int) -> Tensor:
        return rows[herd(task.data.encode(self, rows).features_BD, count)]


def by_class(rows: Tensor, labels_N: Tensor) -> list[Tensor]:
    labels = labels_N[rows]
    return [rows[labels == label] for label in labels.unique()]


def shuffled(rows: Tensor) -> Tensor:
    return rows[torch.randperm(len(rows))]


def appended(buffer: Tensor, rows: Tensor) -> Tensor:
    return torch.cat([buffer, rows.to(buffer)])


def herd(features_ND: Tensor, count: int) -> Tensor:
    """Choosing exemplars (Rebuffi et al., 2017). N samples, D width.

    The places of up to `count` samples. Each in turn takes the mean of the chosen nearest to the mean of all.
    """
    unit_ND = F.normalize(features_ND, dim=-1)
    mean_D, sum_D = unit_ND.mean(dim=0), torch.zeros_like(unit_ND[0])
    chosen = unit_ND.new_empty(0, dtype=torch.long)
    for size in range(1, min(count, len(unit_ND)) + 1):
        gaps_N = ((sum_D + unit_ND) / size - mean_D).norm(dim=-1)
        best = gaps_N.index_fill(0, chosen, torch.inf).argmin(dim=0, keepdim=True)
        chosen, sum_D = torch.cat([chosen, best]), sum_D + unit_ND[best]
    return chosen.cpu()
