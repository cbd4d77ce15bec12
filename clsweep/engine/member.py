"""One run inside a cohort: its learner, its optimisers and its history."""

import copy
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from clsweep.engine.copies import OwnBatch, own
from clsweep.engine.evaluation import ScoredBatch, encode_and_score
from clsweep.engine.feed import Update
from clsweep.engine.recall import Recall
from clsweep.engine.scalars import Scalars
from clsweep.engine.workers import Workers, each_tensor
from clsweep.history import History
from clsweep.learners.base import Learner, Phase, Setup, Task
from clsweep.randomness import seeded, seeded_beyond_torch
from clsweep.runs import Run
from clsweep.store.files import Record
from clsweep.switches import switched

T = TypeVar("T")


class Diverged(Exception):
    """The run's numbers are no longer finite. Training it again would end the same way."""


@dataclass(frozen=True)
class Gradients:
    """What a backward pass leaves for the step that follows, beside the parameters' own `grad`."""

    loss: Tensor
    encoded: Any


class Member:
    def __init__(self, run: Run, setup: Setup, history: History, workers: Workers) -> None:
        self.run, self.history, self.workers = run, copy.deepcopy(history), workers
        with self.contained("import"):
            learner_class = run.code.learner_class(anew=True)
        with self.contained("initial weights"):
            self.learner: Learner[Any] = learner_class(run.learner, setup).to(workers.device)
        self.trains = any(parameter.requires_grad for parameter in self.learner.parameters())
        self.phase, self.scalars = Phase(), Scalars(workers)
        self.learner._logged.clear()  # a resumed run would count what `__init__` logged again
        self.seconds = 0.0
        #: The mean cosine between the features of different classes, once the last evaluation is done.
        self.feature_similarity: float | None = None
        with self.contained("optimizer"):
            self._optimizers: dict[str, Optimizer] = {"run": self.learner.make_optimizer()} if self.trains else {}
        self._saved_states: dict[str, dict[int, dict[str, Tensor]]] = {}
        self._scaler = torch.amp.GradScaler(workers.device.type, enabled=run.train.precision == "fp16")
        # Kept on the device, so that no update waits for the host.
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=workers.device)
        self._updates = 0
        self._recalls: dict[Hashable, Recall] = {}

    @property
    def size_in_bytes(self) -> int:
        """With Adam's two moments. Gradients exist for one member at a time."""
        trained = sum(parameter.nbytes for parameter in self.learner.parameters() if parameter.requires_grad)
        vit = None if self.run.code.is_builtin else self.learner.setup.vit
        held = [*self.learner.state_dict().values(), *(() if vit is None else vit.parameters())]
        return 2 * trained + sum(tensor.nbytes for tensor in held)

    @contextmanager
    def contained(self, *purpose: str | int) -> Iterator[None]:
        """The learner's code runs in here: its draws follow from the seed, and it leaves no global state changed."""
        seed = self.run.seed
        others = nullcontext() if self.run.code.is_builtin else seeded_beyond_torch(seed, *purpose)
        with switched(), seeded(seed, *purpose, device=self.workers.device), others:
            yield

    def call(self, hook: Callable[..., T], key: tuple[str | int, ...], *arguments: Any) -> T:
        copies = own(arguments)
        with self.contained(hook.__name__, *key), torch.no_grad():
            answer = hook(*copies)
        self.scalars.absorb(self.learner._logged)
        return answer

    def phases(self, task: Task, count: int | None = None) -> list[Phase]:
        task = own(task)
        with self.contained("phases", task.index), torch.no_grad():
            phases = list(islice(self.learner.phases(task), count))
        self.learner._logged.clear()  # a resumed run asks more often
        return phases

    def begin_phase(self, phase: Phase, resuming: bool) -> None:
        self.phase = phase
        self._optimizers.pop("phase", None)
        if phase.optimizer is not None:
            with self.contained("optimizer", phase.name):
                self._optimizers["phase"] = phase.optimizer()
        if resuming:
            self._restore_optimizer("phase")
        else:
            for parameter in phase.restart:
                self._optimizers["run"].state.pop(parameter, None)

    def backward(self, update: Update) -> Gradients:
        learner, size = self.learner, len(update.targets("seen").labels_B)
        batch, targets = OwnBatch(update.batch, learner), own(update.targets(self.run.train.logit_mask))
        with self.contained("update", *update.key):
            learner.train(not self.phase.frozen_encoder)
            with torch.set_grad_enabled(not self.phase.frozen_encoder):
                encoded = learner.encode(batch)
            encoded = self.workers.gather(encoded, size)
            loss = learner.loss(encoded, targets)
            self._scaler.scale(loss / self.workers.count).backward()
        self.workers.sum_gradients(learner.parameters())
        return Gradients(loss.detach(), each_tensor(Tensor.detach, encoded))

    def copy_gradients(self, twin: "Member") -> None:
        for mine, theirs in zip(self.learner.parameters(), twin.learner.parameters(), strict=True):
            mine.grad = None if theirs.grad is None else theirs.grad.clone()

    def step(self, gradients: Gradients, update: Update, task: Task, epoch: int) -> None:
        task = own(task)
        with self.contained("step", *update.key):
            self._move_parameters(self.learner.lr_factor(task, self.phase, epoch))
        self.call(self.learner.after_update, update.key, gradients.encoded, update.targets(self.run.train.logit_mask))
        self.learner.zero_grad()
        self._loss_sum += gradients.loss
        self._updates += 1

    def _move_parameters(self, lr_factor: float) -> None:
        optimizer = self._optimizers.get("phase") or self._optimizers["run"]
        for group in optimizer.param_groups:
            group["lr"] = lr_factor * group.setdefault("initial_lr", group["lr"])
        self._scaler.unscale_(optimizer)
        if self.run.train.clip_norm is not None:
            trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            nn.utils.clip_grad_norm_(trained, self.run.train.clip_norm)
        self._scaler.step(optimizer)
        self._scaler.update()

    def score(self, shared: ScoredBatch, seen_C: Tensor, key: tuple[int, ...], recalls: bool) -> tuple[Any, Tensor]:
        """A test batch's encoding, and its logits for the classes seen."""
        recall = None
        if recalls and self.run.code.is_builtin:  # a user's learner may have changed its backbone meanwhile
            recall = self._recalls[shared.key] = Recall(self._recalls.get(shared.key))
        batch = OwnBatch(shared.batch, self.learner, recall)
        with self.contained("test", *key):
            scored = encode_and_score(self.learner, batch, seen_C)
        self.learner._logged.clear()  # only training counts
        if recall is not None:
            recall.end()
        return scored

    def check_finite(self, samples: int) -> None:
        checks = [self._loss_sum.isfinite(), *(parameter.isfinite().all() for parameter in self.learner.parameters())]
        if not torch.stack(checks).all():
            what = "a parameter" if checks[0] else "the loss"
            raise Diverged(f"diverged: {what} was no longer finite after {samples} samples. Try a lower train.lr.")

    def take_mean_loss(self) -> float | None:
        mean = self._loss_sum.item() / self._updates if self._updates else None
        self._loss_sum.zero_()
        self._updates = 0
        return mean

    def model(self) -> dict[str, Tensor]:
        """What prediction needs."""
        state = self.learner.state_dict()
        return {name: tensor for name, tensor in state.items() if not name.startswith(self.learner.training_only)}

    def state(self) -> tuple[dict[str, Tensor], Record]:
        tensors = {f"learner/{name}": tensor for name, tensor in self.learner.state_dict().items()}
        for scope, optimizer in self._optimizers.items():
            for index, entries in optimizer.state_dict()["state"].items():
                tensors |= {f"{scope}/{index}/{name}": t for name, t in entries.items() if t is not None}
        record = {
            "history": self.history.to_record(),
            "updates": self._updates,
            "seconds": self.seconds,
            "scaler": self._scaler.state_dict(),
            "scalars": self.scalars.counts,
        }
        scalars = {f"scalars/{name}": total for name, total in self.scalars.sums.items()}
        return {**tensors, **scalars, "loss_sum/": self._loss_sum}, record

    def restore(self, tensors: dict[str, Tensor], record: Record) -> None:
        model = {}
        for path, tensor in tensors.items():
            scope, _, name = path.partition("/")
            if scope == "learner":
                model[name] = tensor
            elif scope == "loss_sum":
                self._loss_sum.copy_(tensor)
            elif scope == "scalars":
                self.scalars.sums[name] = tensor.to(self.workers.device, copy=True)
            else:
                index, _, entry = name.partition("/")
                self._saved_states.setdefault(scope, {}).setdefault(int(index), {})[entry] = tensor.clone()
        load_state(self.learner, model)
        self._restore_optimizer("run")
        self._scaler.load_state_dict(record["scaler"])
        self.history = History.from_record(record["history"])
        self._updates, self.seconds = record["updates"], record["seconds"]
        self.scalars.counts = record.get("scalars", {})

    def _restore_optimizer(self, scope: str) -> None:
        if scope in self._optimizers:
            optimizer = self._optimizers[scope]
            optimizer.load_state_dict({**optimizer.state_dict(), "state": self._saved_states.pop(scope, {})})


def load_state(learner: Learner[Any], state: dict[str, Tensor]) -> None:
    """Like `load_state_dict`, but buffers take the saved shapes, and training-only state may be absent."""
    for name, buffer in list(learner.named_buffers()):
        if name in state and state[name].shape != buffer.shape:
            owner, _, leaf = name.rpartition(".")
            setattr(learner.get_submodule(owner), leaf, buffer.new_empty(state[name].shape))
    kept = {name: tensor for name, tensor in learner.state_dict().items() if name.startswith(learner.training_only)}
    learner.load_state_dict(kept | state)
