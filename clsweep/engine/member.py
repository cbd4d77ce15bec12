"""One run inside a cohort: its learner, its optimisers and its history."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from clsweep import torch_flags
from clsweep.engine.checks import OptimizerCoverage
from clsweep.engine.contained import Contained
from clsweep.engine.evaluation import ScoredBatch
from clsweep.engine.evaluation_cache import EvaluationCache
from clsweep.engine.isolation import Encoding, private_copy
from clsweep.engine.loader import Update
from clsweep.engine.optimizers import Optimizers, has_gradients, in_full_precision
from clsweep.engine.scalars import LossCurve, Scalars
from clsweep.engine.stacking import Stacks, Turns
from clsweep.engine.structure import KEY, Structure
from clsweep.engine.workers import Workers, each_tensor
from clsweep.history import History
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.learners.phases import TaskOutline
from clsweep.learners.twins import Twin
from clsweep.runs.run import Run
from clsweep.store.files import Record
from clsweep.store.migrations.checkpoints import upgraded_checkpoint, upgraded_tensors

T = TypeVar("T")

_CPU = torch.device("cpu")


class Diverged(Exception):
    """The run's numbers are no longer finite. Training it again would end the same way."""


@dataclass(frozen=True)
class BackwardResult:
    """What a backward pass leaves for the step that follows, beside the parameters' own `grad`."""

    loss: Tensor
    encoded: Any


class Member:
    def __init__(self, run: Run, setup: Setup, history: History, workers: Workers) -> None:
        if refusal := run.code.refusal:
            raise refusal
        self.run, self.history, self.workers = run, history, workers
        self._flags = torch_flags.current()
        with self.contained("import"):
            learner_class = run.code.learner_class(anew=True)
        with self.contained("initial weights"):
            self.learner: Learner[Any] = learner_class(run.learner, setup).to(workers.device)
        self.learner._logged.clear()  # a resumed run would count what `__init__` logged again
        # A built-in learner keeps the parameters that it begins with.
        self._structure = None if run.code.is_builtin else Structure(self.learner)
        self._parameters, self.coverage = _Parameters.of(self.learner), OptimizerCoverage(self.learner)
        self.phase, self.scalars, self.loss_curve = Phase(), Scalars(workers), LossCurve(workers)
        self.seconds = 0.0
        #: The mean cosine between the features of different classes, once the last evaluation is done.
        self.feature_similarity: float | None = None
        #: The run's, and the phase's if it has its own.
        self._optimizers = {"run": Optimizers(self.learner.make_optimizer)}
        self._saved_phase: tuple[dict[str, Tensor], list[Record] | None] | None = None
        self._scaler = torch.amp.GradScaler(workers.device.type, enabled=run.train.precision == "fp16")
        # Kept on the device, so that no update waits for the host.
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=workers.device)
        self._updates = 0
        self._caches: dict[Hashable, EvaluationCache] = {}

    @property
    def trains(self) -> bool:
        return self._parameters.has_trainable

    @property
    def size_in_bytes(self) -> int:
        """With Adam's two moments. Gradients exist for one member, or one stack of them, at a time."""
        trained = sum(parameter.nbytes for parameter in self.learner.parameters() if parameter.requires_grad)
        held = [*self.learner.state_dict().values(), *(self.learner.vit.parameters() if self._has_own_vit else ())]
        return 2 * trained + sum(tensor.nbytes for tensor in held)

    @property
    def _has_own_vit(self) -> bool:
        return not self.run.code.is_builtin and (vit := self.learner.setup.vit) is not None and vit.is_built

    def contained(self, *purpose: str | int) -> Contained:
        return Contained(self.run, self.workers.device, self._flags, *purpose)

    def call(self, hook: Callable[..., T], key: tuple[str | int, ...], *arguments: Any) -> T:
        if _is_default(hook):
            answer = hook(*arguments)
        else:
            copies = private_copy(arguments)
            with self.contained(hook.__name__, *key), torch.no_grad():
                answer = hook(*copies)
            self._follow_parameters()
        self.scalars.accumulate(self.learner._logged)
        return answer

    def phases(self, task: Task, count: int | None = None) -> list[Phase]:
        task, learner, setup = private_copy(task), self.learner, self.learner.setup
        sizes = len(task.rows), len(task.new_classes), task.old_counts
        outline = TaskOutline(task.index, setup.task_aware, *sizes, is_last=task.index + 1 == setup.tasks)
        with self.contained("phases", task.index), torch.no_grad():
            declared = islice(learner.settings.declare_phases(outline, setup.train), count)
            phases = [learner.complete_phase(phase, task) for phase in declared]
        learner._logged.clear()  # a resumed run asks more often
        return phases

    def begin_phase(self, phase: Phase, resuming: bool) -> None:
        self.phase = phase
        self._optimizers.pop("phase", None)
        saved, self._saved_phase = self._saved_phase, None
        if phase.optimizer is not None:
            self._optimizers["phase"] = Optimizers(phase.optimizer)
            if resuming and saved is not None:
                self._optimizers["phase"].restore(*saved, self.learner)
        if not resuming:
            with self.contained("optimizer"):
                self._optimizers["run"].restart(phase.restart)

    def check_trained(self) -> None:
        """At the end of a task's phases."""
        if self._structure is not None:
            self.coverage.check()

    def _follow_parameters(self) -> None:
        """The learner's code may have added, replaced, resized, frozen or thawed some."""
        if self._structure is None or (now := _Parameters.of(self.learner)).key == self._parameters.key:
            return
        self.learner.to(self.workers.device)
        for optimizers in self._optimizers.values():
            optimizers.expire(each for each, shape in now.shapes.items() if self._parameters.shapes.get(each) == shape)
        self._parameters = now

    def backward(self, update: Update, stacks: Stacks | None = None) -> Turns[BackwardResult]:
        """If a pass joins a stack, this yields to have that run forward, and again to have it run backward."""
        learner, targets = self.learner, private_copy(update.targets(self.run.train.logit_mask))
        # Workers may differ in which passes wait, and their members would then meet one another in different orders.
        stacks = stacks if self.workers.count == 1 else None
        contained, encoding = self.contained("update", *update.key), Encoding(learner, self._flags, stacks)
        with contained, torch.set_grad_enabled(not self.phase.frozen_encoder):
            learner.train(not self.phase.frozen_encoder)
            encoded = encoding.run(update.batch)
        yield from encoding.wait(contained)
        with contained:
            encoded = self.workers.gather(encoded, len(targets.labels_B))
            loss = learner.loss(encoded, targets)
            scaled = self._scaler.scale(loss if self.workers.count == 1 else loss / self.workers.count)
        yield from encoding.backward(scaled, contained)
        if self.workers.count > 1:
            self.workers.sum_gradients(learner.parameters())
        return BackwardResult(loss.detach(), each_tensor(Tensor.detach, encoded))

    def copy_gradients(self, twin: "Member") -> None:
        for mine, theirs in zip(self.learner.parameters(), twin.learner.parameters(), strict=True):
            mine.grad = None if theirs.grad is None else theirs.grad.clone()

    def step(self, result: BackwardResult, update: Update, task: Task, epoch: int) -> None:
        self._follow_parameters()
        optimizers = self._optimizers.get("phase", self._optimizers["run"])
        if not optimizers.is_made:
            with self.contained("optimizer", *([] if self.phase.optimizer is None else [self.phase.name])):
                held = optimizers.parameters()
            if self._structure is not None:
                self.coverage.hold(held)
        with self.contained("step", *update.key):
            schedule = self.learner.lr_factor
            factor = 1.0 if _is_default(schedule) else schedule(private_copy(task), self.phase, epoch)
            self._move_parameters(optimizers, factor)
        self.coverage.observe()
        self.call(self.learner.after_update, update.key, result.encoded, update.targets(self.run.train.logit_mask))
        for parameter in self._parameters.shapes:
            parameter.grad = None
        self._loss_sum += result.loss
        self._updates += 1

    def _move_parameters(self, optimizers: Optimizers, lr_factor: float) -> None:
        # Loss scaling refuses an optimiser that has no gradient.
        stepping = [each for each in optimizers if has_gradients(each)]
        with ExitStack() as widened:
            for optimizer in stepping:
                for group in optimizer.param_groups:
                    group["lr"] = lr_factor * group.setdefault("initial_lr", group["lr"])
                widened.enter_context(in_full_precision(optimizer))
                self._scaler.unscale_(optimizer)
            if self.run.train.clip_norm is not None:
                nn.utils.clip_grad_norm_(optimizers.parameters(), self.run.train.clip_norm)
            for optimizer in stepping:
                self._scaler.step(optimizer)
        if stepping:
            self._scaler.update()

    def score(
        self, shared: ScoredBatch, seen_C: Tensor, key: tuple[int, ...], use_cache: bool, stacks: Stacks | None = None
    ) -> Turns[tuple[Any, Tensor]]:
        """A test batch's encoding, and its logits for the classes seen. It yields if a pass joins a stack."""
        learner, cache = self.learner, None
        if use_cache:
            cache = self._caches[shared.key] = EvaluationCache(self._caches.get(shared.key))
        contained, encoding = self.contained("test", *key), Encoding(learner, self._flags, stacks, cache)
        with contained, torch.no_grad():
            learner.eval()
            encoded = encoding.run(shared.batch)
        yield from encoding.wait(contained)
        with contained, torch.no_grad():
            logits_BC = learner.logits(encoded).masked_fill(~seen_C, -torch.inf)
        learner._logged.clear()  # only training counts
        if cache is not None:
            cache.end()
        return encoded, logits_BC

    def check_finite(self, samples: int) -> None:
        checks = [self._loss_sum.isfinite(), *(parameter.isfinite().all() for parameter in self.learner.parameters())]
        if not torch.stack(checks).all():
            what = "a parameter" if checks[0] else "the loss"
            raise Diverged(f"diverged: {what} was no longer finite after {samples} samples. Try a lower train.lr.")

    def mark_loss(self, task: int, epoch: float) -> None:
        self.loss_curve.mark(task, self.phase.name, epoch, self._loss_sum, self._updates, self.scalars)

    def take_mean_loss(self) -> float | None:
        mean = self._loss_sum.item() / self._updates if self._updates else None
        self._loss_sum.zero_()
        self._updates = 0
        return mean

    def model(self) -> dict[str, Tensor]:
        """What prediction needs. A parent class cannot say what a user's subclass predicts with."""
        is_declared = self.run.code.is_builtin or "training_only" in vars(type(self.learner))
        return self._tensors(left_out=tuple(self.learner.training_only) if is_declared else ())

    def _tensors(self, left_out: tuple[str, ...] = ()) -> dict[str, Tensor]:
        state = {name: tensor for name, tensor in self.learner.state_dict().items() if not name.startswith(left_out)}
        return state if self._structure is None else state | self._structure.changes(left_out)

    def state(self) -> tuple[dict[str, Tensor], Record]:
        """All but the history, which `HistoryLog` adds."""
        self._follow_parameters()
        tensors, owners = {f"learner/{name}": tensor for name, tensor in self._tensors().items()}, {}
        names: dict[Tensor, str] = {parameter: name for name, parameter in self.learner.named_parameters()}
        for scope, optimizers in self._optimizers.items():
            entries, owners[scope] = optimizers.state(names)
            tensors |= {f"{scope}/{name}": tensor for name, tensor in entries.items()}
        record = {
            "updates": self._updates,
            "seconds": self.seconds,
            "scaler": self._scaler.state_dict(),
            "scalars": self.scalars.counts,
            "loss_curve": self.loss_curve.to_record(),
            "optimizers": owners,
            "coverage": self.coverage.to_record(),
            "has_own_vit": self._has_own_vit,
        }
        scalars = {f"scalars/{name}": total for name, total in self.scalars.sums.items()}
        return {**tensors, **scalars, "loss_sum/": self._loss_sum}, record

    def restore(self, tensors: dict[str, Tensor], record: Record) -> None:
        scopes = defaultdict[str, dict[str, Tensor]](dict)
        for path, tensor in tensors.items():
            scope, _, name = path.partition("/")
            scopes[scope][name] = tensor
        load_state(self.learner, scopes["learner"], self._structure, self.workers.device)
        self._parameters, record = _Parameters.of(self.learner), upgraded_checkpoint(record, self.learner)
        if record.get("has_own_vit"):  # the cohort's may be compiled, and round in another way
            self.learner.vit.model  # noqa: B018 (it is built when first asked for)
        owners = record["optimizers"]
        self._optimizers["run"].restore(scopes["run"], owners.get("run"), self.learner)
        self._saved_phase = scopes["phase"], owners.get("phase")
        self.coverage.restore(record["coverage"])
        self._loss_sum.copy_(scopes["loss_sum"][""])
        self._scaler.load_state_dict(record["scaler"])
        self.history.restore(record["history"])
        self._updates, self.seconds = record["updates"], record["seconds"]
        self.scalars.sums = {name: each.to(self.workers.device, copy=True) for name, each in scopes["scalars"].items()}
        self.scalars.counts, self.loss_curve = record["scalars"], LossCurve(self.workers, record["loss_curve"])


@dataclass(frozen=True)
class _Parameters:
    """A learner's, at one moment."""

    shapes: dict[Tensor, torch.Size]
    key: list[Hashable]
    has_trainable: bool

    @classmethod
    def of(cls, learner: nn.Module) -> "_Parameters":
        shapes: dict[Tensor, torch.Size] = {each: each.shape for each in learner.parameters()}
        key: list[Hashable] = [(id(each), shape, each.requires_grad) for each, shape in shapes.items()]
        return cls(shapes, key, any(each.requires_grad for each in shapes))


def _is_default(hook: Callable[..., object]) -> bool:
    """The interface's own hooks change nothing, so they need no copies."""
    return getattr(hook, "__func__", hook) is getattr(Learner, getattr(hook, "__name__", ""), None)


def load_state(
    learner: Learner[Any], saved: dict[str, Tensor], structure: Structure | None = None, device: torch.device = _CPU
) -> None:
    """Like `load_state_dict`, but tensors take the saved shapes, and what is optional may be absent."""
    if structure is not None:
        structure.restore(saved, device)
    present = learner.state_dict()
    state = upgraded_tensors({name: each for name, each in saved.items() if not name.startswith(KEY)}, present)
    for name, tensor in learner.state_dict(keep_vars=True).items():
        if name in state and (state[name].shape, state[name].dtype) != (tensor.shape, tensor.dtype):
            tensor.data = torch.empty_like(state[name], device=tensor.device)
    optional = (*learner.training_only, *(learner.rebuildable if isinstance(learner, Twin) else ()))
    kept = {name: tensor for name, tensor in present.items() if name.startswith(optional)}
    learner.load_state_dict(kept | state)
