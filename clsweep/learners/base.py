"""The learner interface. A learner holds parameters and a loss: no loop, no device or distributed call, no I/O.

Checkpoints hold its modules, parameters, buffers and plain attributes, which hooks may add or replace. Random draws
use the global generators, which the engine seeds before every call. What a hook is handed is the learner's own copy.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor, nn

from clsweep.backbones.edits import Edit
from clsweep.backbones.vit import ViT
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.phases import Phase
from clsweep.learners.settings import LearnerSettings
from clsweep.train_settings import TrainSettings

#: What `encode` returns: the features, or a NamedTuple of tensors that has them first. Each has a row a sample.
Encoded = TypeVar("Encoded")


@dataclass(frozen=True)
class Setup:
    vit: ViT | None
    classes: int
    tasks: int
    task_aware: bool
    image_size: int
    train: TrainSettings
    #: By key, the tensors in the files that the settings attach. A finished model is made again without them.
    attached: Mapping[str, Tensor] = field(default_factory=dict)
    #: By label. They are part of the data's fingerprint, and so of the run's id.
    class_names: tuple[str, ...] = ()


class InputStatistics(NamedTuple):
    """Of all the normed tokens that a block's queries, keys and values are projected from. D width."""

    tokens: Tensor
    mean_D: Tensor
    #: The mean of xxᵀ, not centred.
    second_moment_DD: Tensor


class TrainingData(Protocol):
    """The training set, by row. Rows and `labels_N` are on the CPU; what is computed is on the learner's device."""

    @property
    def labels_N(self) -> Tensor: ...

    def frozen_features(self, rows: Tensor) -> Tensor:
        """The unprompted backbone's features of the unaugmented images."""

    def encode(self, learner: "Learner[Encoded]", rows: Tensor) -> Encoded:
        """The learner's encoding of the unaugmented images, in evaluation mode and with no gradient."""

    def input_statistics(
        self, learner: "Learner[Any]", rows: Tensor, blocks: Sequence[int]
    ) -> dict[int, InputStatistics]:
        """By block, over the unaugmented images, under the learner's `edits` in evaluation mode."""


@dataclass(frozen=True)
class Task:
    index: int
    rows: Tensor
    #: Classes that this task brings for the first time, and those of earlier tasks. On the CPU, in order of arrival.
    new_classes: Tensor
    old_classes: Tensor
    data: TrainingData
    #: The training images that each of `old_classes` has had.
    old_counts: tuple[int, ...] = ()


class Learner(nn.Module, Generic[Encoded]):
    """Annotate `settings` with the learner's settings class, and define `logits`, and `edits` or `encode`."""

    settings: LearnerSettings
    #: Prefixes of the state that prediction does not need. The finished model leaves it out.
    #: A user's subclass does not inherit them, since it may predict otherwise.
    training_only: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: LearnerSettings, setup: Setup) -> None:
        super().__init__()
        self.settings, self.setup = settings, setup
        self._logged: list[tuple[str, Tensor | float]] = []

    @property
    def vit(self) -> ViT:
        """The frozen backbone. It is no submodule, so it is neither trained nor saved."""
        assert self.setup.vit is not None, "the learner's settings say that it does not use the ViT"
        return self.setup.vit

    def edits(self, batch: Batch) -> Sequence[Edit]:
        """How the backbone is changed for this batch."""
        return ()

    def encode(self, batch: Batch) -> Encoded:
        """The per-sample half: workers split the batch, so no sample may depend on another."""
        return batch.encode(self.edits(batch))  # type: ignore[return-value]  # a `cast` would keep it out of a stack

    def logits(self, encoded: Encoded) -> Tensor:
        """Scores for all classes. The engine hides the unseen ones."""
        raise NotImplementedError(f"{type(self).__name__} must define `logits`.")

    def loss(self, encoded: Encoded, targets: Targets) -> Tensor:
        """The per-batch half: it always sees the whole batch."""
        return targets.cross_entropy(self.logits(encoded))

    def complete_phase(self, phase: Phase, task: Task) -> Phase:
        """Add to a declared phase what needs tensors: its `rows`, `order`, `optimizer` or `restart`.

        It is called again for each later phase, and on resuming, so it must change nothing.
        """
        return phase

    def log(self, **scalars: Tensor | float) -> None:
        """Each evaluation stores the mean since the one before. A vector gives a curve for each of its entries."""
        self._logged += scalars.items()

    def make_optimizer(self, parameters: Iterable[Any] | None = None, **overrides: float) -> Any:
        """The optimiser that `train` describes, by default over every trained parameter.

        An override may return a list of optimisers. It is called again whenever the parameters have changed.
        """
        train = self.setup.train
        chosen = [p for p in self.parameters() if p.requires_grad] if parameters is None else list(parameters)
        options: dict[str, Any] = {"lr": train.lr, "weight_decay": train.weight_decay, "fused": True}
        if train.optimizer == "sgd":
            # When fp16's loss scaling skips the first step, the fused kernel leaves the momentum uninitialised.
            options["fused"] = train.precision != "fp16"
            return torch.optim.SGD(chosen, **{**options, "momentum": train.momentum, **overrides})
        return torch.optim.Adam(chosen, **{**options, **overrides})

    def lr_factor(self, task: Task, phase: Phase, epoch: int) -> float:
        """Multiplies the rates that the optimiser was made with."""
        return 1.0

    # The hooks below are listed in the order that they are called, and run with no gradient.

    def begin_task(self, task: Task) -> None: ...

    def before_step(self, rows: Tensor, data: TrainingData) -> None:
        """Online: these stream rows have arrived."""

    def rehearse(self, rows: Tensor) -> Tensor:
        """Online, if the settings say `picks_rows`: the rows of the next update, given the step's stream rows."""
        return rows

    def after_update(self, encoded: Encoded, targets: Targets) -> None:
        """The parameters have moved, and still hold this update's gradients."""

    def after_step(self, rows: Tensor, data: TrainingData) -> None:
        """Online: the updates on these stream rows are done."""

    def end_task(self, task: Task) -> None: ...

    def notes(self) -> dict[str, float | list[float]]:
        """A few numbers to store at each task's end. Single numbers become curves in MLflow."""
        return {}
