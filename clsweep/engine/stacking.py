"""The members' passes over one batch wait for one another, and go through the backbone as one.

A learner's `encode` is ordinary code that cannot be paused. So where its source shows that it only returns the
features, `batch.encode` hands it some that a stack fills in later. Otherwise they are computed at once, alone.
Watching the tensor would not do: TorchScript and `torch.tensor` read one without asking its class.

Nor can a backward pass be paused, or run twice: hooks and retained gradients would notice. So when a member's reaches
its features, it starts the next member's from there. The last runs the stack backward, and then each goes on.

M passes, B batch, N tokens, D width.
"""

import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from clsweep import torch_flags
from clsweep.backbones.edits import Adapter, Edit, Tokens, tensors_of
from clsweep.backbones.stacked import encode_stacked, pool_of, signature, stacks_exactly
from clsweep.backbones.vit import ViT
from clsweep.engine.contained import Contained
from clsweep.engine.workers import Workers

T = TypeVar("T")
#: A member's work on a batch. It yields wherever it has to wait for a stack.
Turns: TypeAlias = Generator[None, None, T]

#: Numbers in a stack's tokens. A CPU gains only while they fit its cache. A GPU's are eight batches of 32 in ViT-B/16.
_MOST_ON_CPU, _MOST_ON_GPU = 200_000, 48_000_000
#: Their backward passes nest, and torch moves to another thread at a depth of 60.
_MOST_MEMBERS = 32
#: A scale that follows a schedule makes a new kind of pass at every step.
_MOST_KINDS = 256


class DeferredPass:
    """One call of `batch.encode`, with its own copies of the edits."""

    def __init__(self, stacks: "Stacks", tokens_BND: Tensor, edits: list[Edit], start: int) -> None:
        self.stacks, self.tokens_BND, self.edits, self.start = stacks, tokens_BND, edits, start
        self.trained = [each for each in tensors_of(edits) if each.requires_grad]
        self.is_filled = self.is_stacked = False
        #: It is told the features before the learner can change them.
        self.on_filled: Callable[[Tensor], object] = lambda features_BD: None
        #: Set for the engine's backward pass. It turns `gradient_BD`, the features', into the `gradients` of `trained`.
        self.wait_for_stack: Callable[[], None] | None = None
        self.gradient_BD: Tensor | None = None
        self.gradients: Sequence[Tensor | None] | None = None
        #: What the engine's backward pass raised, to be raised again in the member's own turn.
        self.error: BaseException | None = None
        self._alone_BD: Tensor | None = None
        self.features_BD: Any = _Features.apply(self, *self.trained)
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
        if (wait := self.wait_for_stack) is not None:
            self.wait_for_stack, self.gradient_BD = None, gradient_BD
            wait()
            if self.gradients is not None:
                return self.gradients
        alone_BD, self._alone_BD = self._run_alone() if self._alone_BD is None else self._alone_BD, None
        is_traced = torch.is_grad_enabled()
        return torch.autograd.grad(alone_BD, self.trained, gradient_BD, create_graph=is_traced, allow_unused=True)

    def _run_alone(self) -> Tensor:
        with torch.inference_mode(False), torch_flags.scoped_flags(self.stacks.flags), torch_flags.no_recomputation():
            return self.stacks.vit.encode(self.tokens_BND, self.edits, start=self.start)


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
    """A look at it, as from a debugger, fills it in, which makes it a plain tensor again."""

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
        #: The kinds of pass that were not alone in their last round, the latest last. Any other runs at once, so a
        #: mistake in its edits is raised in the learner's own code.
        self._shared: dict[Hashable, None] = {}
        self._is_exact: dict[Hashable, bool] = {}
        self._waiting: dict[tuple[int, Hashable], list[DeferredPass]] = defaultdict(list)
        self._numbers, self._is_full = 0, False
        self._graphs: list[tuple[Tensor, list[DeferredPass]]] = []
        self._losses = deque[tuple[Tensor, DeferredPass, Contained]]()

    def _meet(self, tokens_BND: Tensor, edits: list[Edit], start: int) -> Hashable | None:
        """Count a pass in this round. Gives its kind, unless it can be in no stack."""
        if 2 * tokens_BND.numel() > self._most or (shapes := signature(edits)) is None:
            return None
        # Other activations round a tensor's last few numbers in another way, too rarely for a trial to tell.
        if self._must_be_exact and any(isinstance(each, Adapter) and each.activation is not F.relu for each in edits):
            return None
        kind = start, tokens_BND.shape, shapes
        self._met[kind] += 1
        return kind

    def defer(self, tokens_BND: Tensor, edits: list[Edit], start: int) -> DeferredPass | None:
        """None if the pass should run at once."""
        kind = self._meet(tokens_BND, edits, start)
        if kind not in self._shared or 2 * _numbers_in(tokens_BND, edits) > self._most or _leaves_its_pool(edits):
            return None
        if torch.is_inference_mode_enabled() or not torch_flags.equal_but_for_gradients(self.flags):
            return None
        try:
            with torch.autograd.graph.disable_saved_tensors_hooks(""):
                deferred = DeferredPass(self, tokens_BND, edits, start)
        except RuntimeError:  # under saved_tensors_hooks
            return None
        self._waiting[id(tokens_BND), kind].append(deferred)
        self.hold(tokens_BND, edits)
        return deferred

    def hold(self, tokens_BND: Tensor, edits: list[Edit]) -> None:
        """This pass takes memory until the waiting members are served."""
        self._numbers += (numbers := _numbers_in(tokens_BND, edits))
        self._is_full = self._numbers + numbers > self._most

    def backward(self, loss: Tensor, stacked: DeferredPass, contained: Contained) -> Turns[None]:
        """`loss.backward()`, for a member whose pass is in a stack."""
        contained.draws.pause()
        self._losses.append((loss, stacked, contained))
        yield
        if stacked.error is not None:
            raise stacked.error

    def take_turns(self, members: Iterable[Callable[[], bool]]) -> None:
        """One round. Each call takes a member's work as far as it can go, and says whether it waits for a stack."""
        waiting = []
        for advance in members:
            if advance():
                waiting.append(advance)
            if self._is_full or len(waiting) == _MOST_MEMBERS:
                self._serve(waiting)
                waiting = []
        self._serve(waiting)
        for kind, count in self._met.items():
            self._shared.pop(kind, None)
            if count > 1:
                self._shared[kind] = None
        while len(self._shared) > _MOST_KINDS:
            del self._shared[next(iter(self._shared))]
        self._met.clear()

    def _serve(self, waiting: list[Callable[[], bool]]) -> None:
        for run in (self._forward, self._backward):
            run()
            waiting = [advance for advance in waiting if advance()]

    def _forward(self) -> None:
        """What is not filled in here runs alone, in its own member's turn."""
        for (_, kind), waiting in self._waiting.items():
            if len(passes := [each for each in waiting if not each.is_filled]) > 1:
                with _or_else_alone():
                    self._stack(passes, kind)
        self._waiting.clear()
        self._numbers, self._is_full = 0, False

    def _backward(self) -> None:
        while self._losses:
            loss, stacked, contained = self._losses.popleft()
            stacked.wait_for_stack = partial(self._backward_of_the_others, contained)
            try:
                with contained:
                    loss.backward()
            except (Exception, SystemExit) as error:
                stacked.error = error
        while self._graphs:
            with _or_else_alone():
                _backward_of_a_stack(*self._graphs.pop())

    def _backward_of_the_others(self, contained: Contained) -> None:
        with torch.enable_grad(), contained.left():
            self._backward()

    def _stack(self, passes: list[DeferredPass], kind: Hashable) -> None:
        arguments = self.vit, passes[0].tokens_BND, [each.edits for each in passes], passes[0].start
        if self._must_be_exact:
            shapes = kind, tuple(tensor.shape[:1] for each in passes for tensor in tensors_of(each.edits))
            if shapes not in self._is_exact:
                self._is_exact[shapes] = stacks_exactly(*arguments)
            if not self._is_exact[shapes]:
                return
        features_MBD = encode_stacked(*arguments)
        for each, features_BD in zip(passes, features_MBD.detach(), strict=True):
            each.is_stacked = True
            each.fill(features_BD)
        if features_MBD.requires_grad:
            self._graphs.append((features_MBD, passes))


@contextmanager
def _or_else_alone() -> Iterator[None]:
    """A stack's error is one member's mistake, which it will meet when each pass runs alone."""
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception:
        return


def _backward_of_a_stack(features_MBD: Tensor, passes: list[DeferredPass]) -> None:
    if all(each.gradient_BD is None for each in passes):
        return
    unused_BD = torch.zeros_like(features_MBD[0])
    gradient_MBD = torch.stack([unused_BD if each.gradient_BD is None else each.gradient_BD for each in passes])
    trained = [tensor for each in passes for tensor in each.trained]
    gradients = iter(torch.autograd.grad(features_MBD, trained, gradient_MBD, allow_unused=True))
    for each in passes:
        each.gradients = [next(gradients) for _ in each.trained]


def _leaves_its_pool(edits: list[Edit]) -> bool:
    """The one mistake that shapes do not show. A GPU is not asked, since that would wait for it."""
    for edit in edits:
        if (pool := pool_of(edit)) is not None and (own_BK := vars(edit)["chosen_BK"]).is_cpu:
            entries = [entry for row in own_BK.tolist() for entry in row]
            if entries and not -len(pool) <= min(entries) <= max(entries) < len(pool):
                return True
    return False


def _numbers_in(tokens_BND: Tensor, edits: list[Edit]) -> int:
    """With the prompts that stay among the tokens."""
    size, length, width = tokens_BND.shape
    for each in edits:
        if isinstance(each, Tokens) and (each.kept or each.read):
            length += each.tokens.shape[-2] * (1 if each.chosen_BK is None else each.chosen_BK.shape[1])
    return size * length * width
