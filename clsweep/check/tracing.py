"""A learner with its hooks traced, to find which hook or tensor is at fault once a check has failed."""

import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clsweep.check.harness import Harness
from clsweep.engine.checkpoints import Position
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.structure import contents
from clsweep.learners.base import Learner
from clsweep.learners.batch import Batch
from clsweep.randomness import seeded
from clsweep.runs.run import Run

_HOOKS = (
    *("edits", "encode", "logits", "loss", "complete_phase", "lr_factor", "begin_task", "before_step", "rehearse"),
    *("after_update", "after_step", "end_task", "notes"),
)
_BOOKKEEPING = {*vars(nn.Module()), *_HOOKS, "settings", "setup", "_logged"}
_SAVED = Tensor, nn.Module, np.ndarray, np.generic


@dataclass
class Traces:
    """What a run's hooks were seen to do."""

    #: By name, the hook that first changed it: state that no checkpoint holds, and buffers that `encode` wrote.
    unsaved: dict[str, str] = field(default_factory=dict)
    written_by_sample: dict[str, str] = field(default_factory=dict)
    #: Hooks that drew random numbers.
    drawing: set[str] = field(default_factory=set)
    #: Parameters that never had a gradient, and hooks whose answer for a sample depended on the others.
    without_gradient: set[str] = field(default_factory=set)
    mixing: set[str] = field(default_factory=set)


def trace(harness: Harness, run: Run) -> Traces:
    context, traces = harness.context(run), Traces()
    member = context.member(run)
    learner = member.learner
    traces.without_gradient = {name for name, each in learner.named_parameters() if each.requires_grad}
    for hook in _HOOKS:
        setattr(learner, hook, _traced(learner, hook, traces))
    context.cohort([member], RunWriter(harness.store())).train(Position())
    with suppress(Exception):  # the learner's own code, in a state that training never puts it in
        update = context.loader.update(context.loader.stream.rows[:8], member.phase.name, 8, ("check",))
        traces.mixing = set(_mixed_outputs(learner, replace(update.batch, vit=learner.setup.vit)))
    return traces


def _traced(learner: Learner[Any], hook: str, traces: Traces) -> Callable[..., Any]:
    call = getattr(learner, hook)

    @wraps(call)
    def traced(*arguments: Any) -> Any:
        unsaved, draws = _unsaved_state(learner), torch.get_rng_state()
        is_by_sample = hook in ("edits", "encode") and learner.training
        buffers = {name: _snapshot(each) for name, each in learner.named_buffers()} if is_by_sample else {}
        answer = call(*arguments)
        traces.unsaved = {
            name: hook for name, now in _unsaved_state(learner).items() if unsaved.get(name) != now
        } | traces.unsaved
        for name, now in learner.named_buffers() if buffers else ():
            if name in buffers and buffers[name] != _snapshot(now):
                traces.written_by_sample.setdefault(name, hook)
        if not torch.equal(draws, torch.get_rng_state()):
            traces.drawing.add(hook)
        if hook == "after_update":
            traces.without_gradient -= {name for name, each in learner.named_parameters() if each.grad is not None}
        return answer

    return traced


def _unsaved_state(learner: Learner[Any]) -> dict[str, object]:
    """The attributes of its class, its file's globals, and those attributes of its modules that cannot be saved."""
    state = {
        f"self.{f'{path}.' if path else ''}{name}": value
        for path, module in learner.named_modules()
        for name, value in vars(module).items()
        if name not in _BOOKKEEPING and not all(isinstance(each, _SAVED) for _, each in contents(value))
    }
    owner = type(learner)
    names = next((each.__globals__ for each in vars(owner).values() if inspect.isfunction(each)), {})
    shared = {**{f"{owner.__name__}.{name}": value for name, value in vars(owner).items()}, **names}
    state |= {name: value for name, value in shared.items() if "__" not in name and not callable(value)}
    return {name: _snapshot(value) for name, value in state.items() if not inspect.ismodule(value)}


def _snapshot(value: Any) -> object:
    if isinstance(value, Tensor):  # by its bytes, as NaN does not equal itself
        return value.detach().double().numpy().tobytes()
    if isinstance(value, torch.Generator):
        return value.get_state().tolist()
    if isinstance(value, list | tuple | dict):
        return list(map(_snapshot, value.items() if isinstance(value, dict) else value))
    try:
        return pickle.dumps(value)
    except Exception:  # anything may refuse to be pickled, in its own way
        return id(value)


@torch.no_grad()
def _mixed_outputs(learner: Learner[Any], batch: Batch) -> Iterator[str]:
    """Encodes a batch, and then one whose second half is other images. The first half must not notice."""
    images, half = batch.images_B3SS, len(batch.images_B3SS) // 2
    encodings = []
    for shown in (images, torch.cat([images[:half], -images[half:]])):
        with seeded(0, "check"):
            encodings.append(
                learner.train().encode(replace(batch, load_images=shown.clone, frozen={}, stored=None, entered={}))
            )
    first, second = ({"the features": each} if isinstance(each, Tensor) else each._asdict() for each in encodings)
    for name, tensor in first.items():
        if tensor.shape[:1] != images.shape[:1] or not torch.allclose(tensor[:half], second[name][:half], atol=1e-5):
            yield name
