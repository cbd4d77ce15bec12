"""A member's own copies of what its cohort shares, so that nothing it writes reaches another.

What is shared is still computed once. Copying it costs far less than a pass of the backbone.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from clsweep import torch_flags
from clsweep.backbones.borrowed import BorrowedViT
from clsweep.backbones.edits import Edit, map_tensors, tensors_of
from clsweep.engine.contained import Contained
from clsweep.engine.evaluation_cache import EvaluationCache, content
from clsweep.engine.loader import BatchLoader
from clsweep.engine.stacking import DeferredPass, Stacks, Turns
from clsweep.engine.tail_calls import is_only_returned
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
        return type(argument)(*map(private_copy, vars(argument).values()))
    return tuple(map(private_copy, argument)) if type(argument) is tuple else argument


def _as_the_engine(flags: torch_flags.TorchFlags, shared: Callable[[], Tensor]) -> Tensor:
    """The first member to ask has it computed, perhaps inside an autocast or the like that others must not inherit."""
    with torch.inference_mode(False), torch_flags.scoped_flags(flags):
        return shared()


def _copy(flags: torch_flags.TorchFlags, shared: Callable[[], Tensor]) -> Tensor:
    return _as_the_engine(flags, lambda: shared().clone())


def _own_tensor(tensor: Tensor) -> Tensor:
    """Products round by their operands' layout. So an edit's tensor and its gradient get one, stacked or alone."""
    copy = tensor.clone(memory_format=(layout := torch.contiguous_format))
    if copy.requires_grad:
        copy.register_hook(lambda gradient: gradient if gradient is None else gradient.clone(memory_format=layout))
    return copy


@dataclass
class Encoding:
    """One call of a learner's `encode`, on a batch and on any other views of it."""

    learner: Learner[Any]
    #: The engine's.
    flags: torch_flags.TorchFlags
    #: Where passes may wait. None once `encode` has returned.
    stacks: Stacks | None = None
    cache: EvaluationCache | None = None
    deferred: list[DeferredPass] = field(default_factory=list)

    def run(self, batch: Batch) -> Any:
        return self.learner.encode(PrivateBatch(batch, self))

    def defer(self, tokens_BND: Tensor, edits: list[Edit], start: int, caller: FrameType | None) -> DeferredPass | None:
        """None if the pass should run at once. A backward pass can wait in only one place."""
        if self.stacks is None or not is_only_returned(caller, to=Encoding.run.__code__):
            return None
        if any(each.trained and not each.is_filled for each in self.deferred) and any(
            each.requires_grad for each in tensors_of(edits)
        ):
            self.stacks.hold(tokens_BND, edits)
            return None
        if (deferred := self.stacks.defer(tokens_BND, edits, start)) is not None:
            self.deferred.append(deferred)
        return deferred

    def wait(self, contained: Contained) -> Turns[None]:
        """Once `encode` has returned: yields if any of its passes waits for a stack."""
        self.stacks = None
        if not all(each.is_filled for each in self.deferred):
            contained.draws.pause()
            yield
            for each in self.deferred:
                each.fill()

    def backward(self, loss: Tensor, contained: Contained) -> Turns[None]:
        """Yields if a pass that trains is in a stack."""
        if stacked := next((each for each in self.deferred if each.is_stacked and each.trained), None):
            yield from stacked.stacks.backward(loss, stacked, contained)
        else:
            with contained:
                loss.backward()


class PrivateBatch(Batch):
    """What follows from images or tokens that the member has changed is computed again, for it alone."""

    def __init__(self, shared: Batch, encoding: Encoding) -> None:
        self._shared, self._encoding, learner = shared, encoding, encoding.learner
        self._copy = partial(_copy, encoding.flags)
        self._copies: dict[str, Tensor] = {}
        labels_B = private_copy(shared.true_labels_B) if learner.settings.is_oracle else None
        load_images = partial(self._copy, lambda: shared.images_B3SS)
        super().__init__(load_images, learner.setup.vit, shared.task, shared.phase, shared.whole, labels_B)
        self.share = private_copy(shared.share)
        if (redraw := shared.redraw) is not None:
            self.redraw = lambda number: PrivateBatch(redraw(number), encoding)

    @cached_property
    def images_B3SS(self) -> Tensor:
        return self._copies.setdefault("images_B3SS", self.load_images())

    @cached_property
    def tokens_BND(self) -> Tensor:
        if self._has_changed("images_B3SS"):
            assert self.vit is not None
            return self.vit.embed(self.images_B3SS)
        return self._copies.setdefault("tokens_BND", self._copy(lambda: self._shared.tokens_BND))

    def _encode(self, edits: list[Edit], first: int) -> Tensor:
        encoding, vit = self._encoding, self.vit
        edits = [map_tensors(_own_tensor, each) for each in edits]
        is_shared = vit is self._shared.vit or (isinstance(vit, BorrowedViT) and vit.is_untouched)
        if not (is_shared and self._is_untouched):
            return super()._encode(edits, first)
        keep: Callable[[Tensor], object] = id
        if (cache := encoding.cache) is not None and (key := self._cache_key(edits)) is not None:
            if (found_BD := cache.find(key)) is not None:
                return found_BD
            keep = partial(cache.keep, key)
        tokens_BND = self._shared_tokens(first)
        if deferred := encoding.defer(tokens_BND, edits, first, sys._getframe(1)):
            deferred.on_filled = keep
            return deferred.features_BD
        assert vit is not None
        keep(features_BD := vit.encode(tokens_BND, edits, start=first))
        return features_BD

    def _cache_key(self, edits: list[Edit]) -> Hashable | None:
        is_as_usual = not torch.is_grad_enabled() and torch_flags.equal_but_for_gradients(self._encoding.flags)
        return content(edits) if is_as_usual else None

    def _shared_tokens(self, block: int) -> Tensor:
        """Not copied, so only for the backbone's eyes."""
        if (ready := self._shared.entered.get(block) if block else vars(self._shared).get("tokens_BND")) is not None:
            return ready
        return _as_the_engine(self._encoding.flags, lambda: self._shared._entering(block))

    def unprompted(self, kind: Kind) -> Tensor:
        if kind not in self.frozen and self._is_untouched:
            is_ready = kind in self._shared.frozen and not torch.is_inference_mode_enabled()
            copy = self._shared.frozen[kind].clone() if is_ready else self._copy(lambda: self._shared.unprompted(kind))
            self.frozen[kind] = copy
        return super().unprompted(kind)

    def _entering(self, block: int) -> Tensor:
        if block and self._is_untouched:
            return self._shared_tokens(block).clone()
        assert self.vit is not None
        return self.vit.entering(block, self.tokens_BND) if block else self.tokens_BND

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
