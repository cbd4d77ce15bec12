"""Checks of a learner. A mistake must fail that member, not the loop that all of them share."""

import json
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from clsweep.engine.introspection import contents
from clsweep.learners.base import Learner, Phase

_NAMED = 6


def check_phase(phase: Phase, images: int) -> None:
    if not isinstance(phase, Phase) or not isinstance(phase.name, str):
        raise TypeError(f"`declare_phases` and `complete_phase` must give Phase objects with names, not {phase!r}.")
    for name, count in (("epochs", phase.epochs), ("batch_size", phase.batch_size)):
        if count is not None and not (hasattr(count, "__index__") and count >= 0):
            raise ValueError(f"A phase's {name} must be a whole number that is not negative, not {count!r}.")
    if phase.rows is not None:
        checked_rows(phase.rows, "A phase's rows", images, at_least=0)


def checked_rows(rows: Tensor, what: str, images: int, at_least: int) -> Tensor:
    is_list = isinstance(rows, Tensor) and rows.is_cpu and rows.ndim == 1
    if not is_list or (len(rows) and rows.dtype not in (torch.int64, torch.int32)):
        raise TypeError(f"{what} must be a tensor of whole numbers with one axis, on the CPU.")
    if len(rows) < at_least:
        raise ValueError(f"{what} has {len(rows)} rows, and needs {at_least}.")
    if ((rows < -images) | (rows >= images)).any():
        raise ValueError(f"{what} names a row beyond the {images:,} training images.")
    return rows.clone()


def checked_notes(notes: dict[str, Any]) -> dict[str, Any]:
    """A copy, as the store will hold it."""
    try:
        return dict(json.loads(json.dumps(notes)))
    except (TypeError, ValueError) as error:
        raise TypeError(f"`notes` must return a dictionary of numbers or lists of numbers: {error}.") from None


class UntrainedParameter(Exception):
    pass


class OptimizerCoverage:
    """A user's parameter that is meant to train, and that no optimiser holds, fails its run.

    With phases that have their own optimisers, each parameter needs to be held in only one of them.
    """

    def __init__(self, learner: Learner[Any]) -> None:
        self._learner = learner
        #: Whether a phase of this task has its own optimiser.
        self.may_come_later = False
        #: Parameters that an optimiser has stepped with, those that none has, and those of these that got a gradient.
        self._held: set[Tensor] = set()
        self._unheld: list[Tensor] = []
        self._unheld_with_gradient: set[Tensor] = set()

    def hold(self, parameters: Iterable[Tensor]) -> None:
        """New optimisers are about to take their first step."""
        self._check_registered()
        present, held = list(self._learner.parameters()), set(parameters)
        self._held = (self._held | held if self.may_come_later else held) & set(present)
        self._unheld = [each for each in present if each.requires_grad and each not in self._held]
        if not self.may_come_later:
            self._refuse(self._unheld)

    def observe(self) -> None:
        """While an update's gradients are there."""
        self._unheld_with_gradient.update(each for each in self._unheld if each.grad is not None)

    def check(self) -> None:
        """At the end of a task's phases."""
        self._check_registered()
        self._refuse(self._unheld_with_gradient - self._held)
        self._unheld_with_gradient.clear()

    def to_record(self) -> dict[str, list[str]]:
        return {"held": self._names(self._held), "starved": self._names(self._unheld_with_gradient)}

    def restore(self, record: dict[str, list[str]]) -> None:
        self._held = set(map(self._learner.get_parameter, record["held"]))
        self._unheld_with_gradient = set(map(self._learner.get_parameter, record["starved"]))

    def _refuse(self, parameters: Iterable[Tensor]) -> None:
        if names := self._names(set(parameters)):
            raise UntrainedParameter(
                f"No optimiser holds {_listed(names)}, which would never train. Add it in `make_optimizer` or in"
                " its phase's optimiser, or freeze it with requires_grad_(False)."
            )

    def _check_registered(self) -> None:
        registered, vit = set(self._learner.parameters()), self._learner.setup.vit
        found = [*contents(self._learner), *(vit.named_parameters("vit") if vit and vit.is_built else ())]
        is_idle = not any(each.requires_grad for each in registered)  # then nothing has a gradient
        stray = [name for name, each in found if _should_train(each, is_idle) and each not in registered]
        if stray:
            raise UntrainedParameter(
                f"{_listed(stray)} needs a gradient but is no parameter of the learner, so no optimiser holds it."
                " Make it an nn.Parameter, and keep it in an attribute, an nn.ParameterList or an nn.ModuleList."
            )

    def _names(self, parameters: set[Tensor]) -> list[str]:
        return [name for name, each in self._learner.named_parameters() if each in parameters]


def _should_train(value: object, is_idle: bool) -> bool:
    if not (isinstance(value, Tensor) and value.is_leaf and value.requires_grad):
        return False
    return value.grad is not None or (is_idle and isinstance(value, nn.Parameter))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
    return ", ".join(f"self.{name}" for name in names[:_NAMED]) + more
