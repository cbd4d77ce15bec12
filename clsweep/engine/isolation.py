"""A member's own copies of what its cohort shares, so that nothing it writes reaches another.

What is shared is still computed once. Copying it costs far less than a pass of the backbone.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from clsweep import torch_flags
from clsweep.backbones.edits import Edit
from clsweep.engine.evaluation_cache import EvaluationCache
from clsweep.engine.loader import BatchLoader
from clsweep.learners.base import Encoded, InputStatistics, Learner, Task
from clsweep.learners.batch import Batch, Targets
from clsweep.learners.phases import Kind


def private_copy(argument: Any) -> Any:
    """A copy of anything that the engine hands to a hook. A learner's own encoding passes through."""
    if isinstance(argument, Tensor):
        return argument.clone()
    if isinstance(argument, BatchLoader):
        return _PrivateData(argument, torch_flags.current())
    if isinstance(argument, Task | Targets):
        return replace(argument, **{name: private_copy(value) for name, value in vars(argument).items()})
    return tuple(map(private_copy, argument)) if type(argument) is tuple else argument


def _copy(flags: torch_flags.TorchFlags, shared: Callable[[], Tensor]) -> Tensor:
    """The first member to ask has it computed, perhaps inside an autocast or the like that others must not inherit."""
    with torch.inference_mode(False), torch_flags.scoped_flags(flags):
        return shared().clone()


def _private_view(
    flags: torch_flags.TorchFlags, redraw: Callable[[int], Batch], learner: Learner[Any], number: int
) -> Batch:
    with torch_flags.scoped_flags(flags):  # as in `_copy`
        return PrivateBatch(redraw(number), learner)


class PrivateBatch(Batch):
    """What follows from images or tokens that the member has changed is computed again, for it alone."""

    def __init__(self, shared: Batch, learner: Learner[Any], cache: EvaluationCache | None = None) -> None:
        flags = torch_flags.current()
        self._shared, self._cache, self._copy = shared, cache, partial(_copy, flags)
        self._copies: dict[str, Tensor] = {}
        labels_B = private_copy(shared.true_labels_B) if learner.settings.is_oracle else None
        load_images = partial(self._copy, lambda: shared.images_B3SS)
        super().__init__(load_images, learner.setup.vit, shared.task, shared.phase, shared.whole, labels_B)
        self.share = private_copy(shared.share)
        if (redraw := shared.redraw) is not None:
            self.redraw = partial(_private_view, flags, redraw, learner)

    @cached_property
    def images_B3SS(self) -> Tensor:
        return self._copies.setdefault("images_B3SS", self.load_images())

    @cached_property
    def tokens_BND(self) -> Tensor:
        if self._has_changed("images_B3SS"):
            assert self.vit is not None
            return self.vit.embed(self.images_B3SS)
        return self._copies.setdefault("tokens_BND", self._copy(lambda: self._shared.tokens_BND))

    def encode(self, edits: Iterable[Edit]) -> Tensor:
        if (edits := list(edits)) and self._cache is not None and self._is_untouched:
            return self._cache.encode(edits, partial(super().encode, edits))
        return super().encode(edits)

    def unprompted(self, kind: Kind) -> Tensor:
        if kind not in self.frozen and self._is_untouched:
            self.frozen[kind] = self._copy(lambda: self._shared.unprompted(kind))
        return super().unprompted(kind)

    def _entering(self, block: int) -> Tensor:
        if self._is_untouched:
            return self._copy(lambda: self._shared._entering(block))
        assert self.vit is not None
        return self.vit.entering(block, self.tokens_BND)

    @property
    def _is_untouched(self) -> bool:
        return not (self._has_changed("images_B3SS") or self._has_changed("tokens_BND"))

    def _has_changed(self, name: str) -> bool:
        held: Tensor | None = self.__dict__.get(name)
        return held is not None and (held is not self._copies.get(name) or held._version > 0 or held.requires_grad)


@dataclass
class _PrivateData:
    """The `TrainingData` that a hook is handed."""

    _loader: BatchLoader
    _flags: torch_flags.TorchFlags

    @cached_property
    def labels_N(self) -> Tensor:
        return self._loader.labels_N.clone()

    def frozen_features(self, rows: Tensor) -> Tensor:
        return _copy(self._flags, lambda: self._loader.frozen_features(rows))

    def encode(self, learner: Learner[Encoded], rows: Tensor) -> Encoded:
        return self._loader.encode(learner, rows)

    def input_statistics(
        self, learner: Learner[Any], rows: Tensor, blocks: Sequence[int]
    ) -> dict[int, InputStatistics]:
        return self._loader.input_statistics(learner, rows, blocks)
