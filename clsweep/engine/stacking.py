"""The members' passes over one batch wait for one another, and go through the backbone as one.

A learner's `encode` is ordinary code that cannot be paused. So `batch.encode` hands it features that are still to be
filled in. If it only returns them, they are computed in a stack. If it uses them, they are computed at once, alone.

M passes, B batch, N tokens, D width.
"""

import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from clsweep import torch_flags
from clsweep.backbones.edits import Edit, Tokens, tensors_of
from clsweep.backbones.stacked import encode_stacked, signature, stacks_exactly
from clsweep.backbones.vit import ViT
from clsweep.engine.workers import Workers

T = TypeVar("T")
#: A member's work on a batch. It yields wherever it has to wait for a stack.
Turns: TypeAlias = Generator[None, None, T]

#: Numbers in a stack's tokens. A CPU gains only while they fit its cache. A GPU's are eight batches of 32 in ViT-B/16.
_MOST_ON_CPU, _MOST_ON_GPU = 200_000, 48_000_000


class DeferredPass:
    """One call of `batch.encode`, with its own copies of the edits."""

    def __init__(self, stacks: "Stacks", tokens_BND: Tensor, edits: list[Edit], start: int) -> None:
        self._stacks, self.tokens_BND, self.edits, self.start = stacks, tokens_BND, edits, start
        self.trained = [each for each in tensors_of(edits) if each.requires_grad]
        self.is_filled = self.is_stacked = False
        #: It is told the features before the learner can change them.
        self.on_filled: Callable[[Tensor], object] = lambda features_BD: None
        #: For a stacked pass: the gradient of its features, and then those of `trained`.
        self.gradient_BD: Tensor | None = None
        self.gradients: Sequence[Tensor | None] | None = None
        self._alone_BD: Tensor | None = None
        self.features_BD: Any = _Features.apply(self, *self.trained)
        #: Where the features' gradient arrives, even if the learner changes them in place.
        self.edge = get_gradient_edge(self.features_BD) if self.trained else None
        self._class = type(self.features_BD)
        self.features_BD.deferred, self.features_BD.__class__ = self, _Unfilled

    def fill(self, computed_BD: Tensor | None = None) -> None:
        """By default the pass runs alone."""
        if self.is_filled:
            return
        if computed_BD is None:
            computed_BD = self._alone_BD = self._run_alone()
        self.is_filled, self.features_BD.__class__ = True, self._class
        del self.features_BD.deferred
        self.features_BD.data.copy_(computed_BD.detach())
        self.on_filled(computed_BD)

    def backward(self, gradient_BD: Tensor) -> Sequence[Tensor | None]:
        """A learner may also take gradients of its own, for which the pass is repeated."""
        if self.gradients is not None:
            return self.gradients
        alone_BD, self._alone_BD = self._run_alone() if self._alone_BD is None else self._alone_BD, None
        is_traced = torch.is_grad_enabled()
        return torch.autograd.grad(alone_BD, self.trained, gradient_BD, create_graph=is_traced, allow_unused=True)

    def _run_alone(self) -> Tensor:
        with torch.inference_mode(False), torch_flags.scoped_flags(self._stacks.flags):
            return self._stacks.vit.encode(self.tokens_BND, self.edits, start=self.start)


class _Features(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, deferred: DeferredPass, *trained: Tensor) -> Tensor:
        ctx.deferred = weakref.proxy(deferred)  # the collector cannot free a cycle that goes through the graph
        size, _, width = deferred.tokens_BND.shape
        return torch.full((size, width), torch.nan, dtype=torch.float32, device=deferred.tokens_BND.device)

    @staticmethod
    def backward(ctx: Any, gradient_BD: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.deferred.backward(gradient_BD)


class _Unfilled(Tensor):
    """Any use of it fills it in, which makes it a plain tensor again."""

    deferred: DeferredPass

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: object, arguments: Any = (), named: Any = None
    ) -> Any:
        cls._fill_in([arguments, named])
        return function(*arguments, **named or {})

    @classmethod
    def _fill_in(cls, value: object) -> None:
        if isinstance(value, cls):
            value.deferred.fill()
        elif isinstance(value, list | tuple | dict):
            for each in value.values() if isinstance(value, dict) else value:
                cls._fill_in(each)


class Stacks:
    """A cohort's waiting passes. A round is one batch: every member's update on it, or every member's scores."""

    def __init__(self, vit: ViT, workers: Workers) -> None:
        self.vit, self.flags = vit, torch_flags.current()
        on_cpu = workers.device.type == "cpu"
        self._most = _MOST_ON_CPU if on_cpu else _MOST_ON_GPU
        self._must_be_exact = workers.deterministic
        # Only there does one trial settle it. In 16 bits, or where threads split a tensor, a difference is too rare.
        if workers.deterministic and not (on_cpu and vit.dtype == torch.float32 and torch.get_num_threads() == 1):
            self._most = 0
        self._met = Counter[Hashable]()
        #: The kinds of pass that were not alone in their last round. Any other runs at once, so a mistake in its
        #: edits is raised in the learner's own code.
        self._shared: set[Hashable] = set()
        self._is_exact: dict[Hashable, bool] = {}
        self._waiting: dict[tuple[int, Hashable], list[DeferredPass]] = defaultdict(list)
        self._numbers, self._is_full = 0, False
        self._graphs: list[tuple[Tensor, list[DeferredPass]]] = []

    def defer(self, tokens_BND: Tensor, edits: list[Edit], start: int) -> DeferredPass | None:
        """None if the pass should run at once."""
        if 2 * tokens_BND.numel() > self._most or (shapes := signature(edits)) is None:
            return None
        kind = start, tokens_BND.shape, shapes
        self._met[kind] += 1
        if kind not in self._shared or 2 * (numbers := _numbers_in(tokens_BND, edits)) > self._most:
            return None
        if torch.is_inference_mode_enabled() or not torch_flags.equal_but_for_gradients(self.flags):
            return None
        try:
            deferred = DeferredPass(self, tokens_BND, edits, start)
        except RuntimeError:  # inside a transform of torch.func
            return None
        self._waiting[id(tokens_BND), kind].append(deferred)
        self._numbers += numbers
        self._is_full = self._numbers + numbers > self._most
        return deferred

    def take_turns(self, members: Iterable[Callable[[], bool]]) -> None:
        """One round. Each call takes a member's work as far as it can go, and says whether it waits for a stack."""
        waiting = []
        for advance in members:
            if advance():
                waiting.append(advance)
            if self._is_full:
                self._serve(waiting)
                waiting = []
        self._serve(waiting)
        self._shared = (self._shared - self._met.keys()) | {kind for kind, count in self._met.items() if count > 1}
        self._met.clear()

    def _serve(self, waiting: list[Callable[[], bool]]) -> None:
        for run in (self._forward, self._backward):
            run()
            waiting = [advance for advance in waiting if advance()]

    def _forward(self) -> None:
        """What is not filled in here runs alone, in its own member's turn."""
        for (_, kind), waiting in self._waiting.items():
            if len(passes := [each for each in waiting if not each.is_filled]) > 1:
                self._stack(passes, kind)
        self._waiting.clear()
        self._numbers, self._is_full = 0, False

    def _backward(self) -> None:
        while self._graphs:
            features_MBD, passes = self._graphs.pop()
            unused_BD = torch.zeros_like(features_MBD[0])
            gradient_MBD = torch.stack([unused_BD if each.gradient_BD is None else each.gradient_BD for each in passes])
            trained = [tensor for each in passes for tensor in each.trained]
            gradients = iter(torch.autograd.grad(features_MBD, trained, gradient_MBD, allow_unused=True))
            for each in passes:
                each.gradients = [next(gradients) for _ in each.trained]

    def _stack(self, passes: list[DeferredPass], kind: Hashable) -> None:
        arguments = self.vit, passes[0].tokens_BND, [each.edits for each in passes], passes[0].start
        shapes = kind, tuple(tensor.shape[:1] for each in passes for tensor in tensors_of(each.edits))
        try:
            if self._must_be_exact and shapes not in self._is_exact:
                self._is_exact[shapes] = stacks_exactly(*arguments)
            if not self._is_exact.get(shapes, True):
                return
            features_MBD = encode_stacked(*arguments)
        except (torch.OutOfMemoryError, torch.AcceleratorError):
            raise
        except (IndexError, RuntimeError):  # one member's mistake, which it will meet alone
            return
        for each, features_BD in zip(passes, features_MBD.detach(), strict=True):
            each.is_stacked = True
            each.fill(features_BD)
        if features_MBD.requires_grad:
            self._graphs.append((features_MBD, passes))


def _numbers_in(tokens_BND: Tensor, edits: list[Edit]) -> int:
    """With the prompts that stay among the tokens."""
    size, length, width = tokens_BND.shape
    for each in edits:
        if isinstance(each, Tokens) and (each.kept or each.read):
            length += each.tokens.shape[-2] * (1 if each.chosen_BK is None else each.chosen_BK.shape[1])
    return size * length * width
