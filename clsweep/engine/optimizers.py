"""A learner's optimisers, whose state outlives them when its parameters change."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from clsweep.store.files import Record
from clsweep.store.migrations.checkpoints import owners_by_place

Factory = Callable[[], Optimizer | Iterable[Optimizer]]
#: In a half-precision parameter's state, what rounding has cut from its value.
_REMAINDER = "rounded_off"


class Optimizers:
    """Those that one factory makes. They are made when first needed, and again after `expire`."""

    def __init__(self, factory: Factory) -> None:
        self._factory = factory
        self._made: list[Optimizer] | None = None
        #: The state that no optimiser holds at present, by the optimiser's number and the parameter.
        self._idle: dict[tuple[int, Tensor], dict[str, Any]] = {}

    @property
    def is_made(self) -> bool:
        return self._made is not None

    def __iter__(self) -> Iterator[Optimizer]:
        if self._made is None:
            self._made = self._make()
        return iter(self._made)

    def parameters(self) -> list[Tensor]:
        return [parameter for optimizer in self for parameter in _held_by(optimizer)]

    def expire(self, keeping: Iterable[Tensor]) -> None:
        """Only these parameters keep their state."""
        kept = set(keeping)
        self._idle = {(number, owner): state for (number, owner), state in self._states().items() if owner in kept}
        self._made = None

    def restart(self, parameters: Iterable[Tensor]) -> None:
        dropped = set(parameters)
        self._idle = {(number, owner): state for (number, owner), state in self._idle.items() if owner not in dropped}
        for optimizer, parameter in product(self._made or (), dropped):
            optimizer.state.pop(parameter, None)

    def state(self, names: Mapping[Tensor, str]) -> tuple[dict[str, Tensor], list[Record]]:
        """Tensors under `PLACE/ENTRY`, and for each place whose state it is."""
        tensors: dict[str, Tensor] = {}
        owners: list[Record] = []
        for (number, parameter), state in self._states().items():
            if parameter in names:
                tensors |= {f"{len(owners)}/{key}": each for key, each in state.items() if isinstance(each, Tensor)}
                numbers = {key: each for key, each in state.items() if not isinstance(each, Tensor)}
                owners.append({"optimizer": number, "parameter": names[parameter], "numbers": numbers})
        return tensors, owners

    def restore(self, tensors: Mapping[str, Tensor], owners: list[Record] | None, learner: nn.Module) -> None:
        states: dict[int, dict[str, Any]] = {}
        for path, tensor in tensors.items():
            place, _, key = path.partition("/")
            states.setdefault(int(place), {})[key] = tensor.clone()
        if owners is None and states:
            owners = owners_by_place(self._factory, learner)
        self._made = None
        self._idle = {
            (owner["optimizer"], learner.get_parameter(owner["parameter"])): states.get(place, {}) | owner["numbers"]
            for place, owner in enumerate(owners or ())
        }

    def _states(self) -> dict[tuple[int, Tensor], dict[str, Any]]:
        numbered = enumerate(self._made or ())
        return self._idle | {(number, owner): state for number, each in numbered for owner, state in each.state.items()}

    def _make(self) -> list[Optimizer]:
        answer = self._factory()
        made: list[Any] = list(answer) if isinstance(answer, list | tuple | Iterator) else [answer]
        if not (made and all(isinstance(each, Optimizer) for each in made)):
            raise TypeError(f"`make_optimizer` must return an optimiser or a list of them, not {answer!r:.200}.")
        for number, optimizer in enumerate(made):
            held = [(place, (number, parameter)) for place, parameter in enumerate(_held_by(optimizer))]
            if states := {place: self._idle.pop(key) for place, key in held if key in self._idle}:
                fresh = optimizer.state_dict()
                with _widened(optimizer):  # loading casts the state to its parameter's type
                    optimizer.load_state_dict(fresh | {"state": fresh["state"] | states})
        return made


def has_gradients(optimizer: Optimizer) -> bool:
    return any(parameter.grad is not None for group in optimizer.param_groups for parameter in group["params"])


@contextmanager
def in_full_precision(optimizer: Optimizer) -> Iterator[None]:
    """For a step. A thawed part of the backbone is held in half precision, where a small step would round to none."""
    with _widened(optimizer) as widened:
        parameters = [each for each in widened if each.grad is not None]
        for each in parameters:
            each.data += optimizer.state[each].pop(_REMAINDER, 0)
        yield
        exact = [each.data for each in parameters]
    for each, value in zip(parameters, exact, strict=True):
        optimizer.state[each][_REMAINDER] = value - each.data


@contextmanager
def _widened(optimizer: Optimizer) -> Iterator[list[Tensor]]:
    """Gives the half-precision parameters, which meanwhile are in fp32, as are their gradients."""
    narrow = {each: each.dtype for each in _held_by(optimizer) if each.dtype in (torch.bfloat16, torch.float16)}
    for each in narrow:
        _cast(each, torch.float32)
    yield list(narrow)
    for each, dtype in narrow.items():
        _cast(each, dtype)


def _cast(parameter: Tensor, dtype: torch.dtype) -> None:
    gradient, parameter.grad = parameter.grad, None
    parameter.data = parameter.data.to(dtype)
    parameter.grad = None if gradient is None else gradient.to(dtype)


def _held_by(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
