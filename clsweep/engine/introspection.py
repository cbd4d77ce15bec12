"""The objects that a learner holds, and which of them a checkpoint can look into."""

from abc import ABC
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Generic, NoReturn

import torch
from torch import nn
from torch.distributions import Distribution

from clsweep.learners.base import Learner, Task

SEQUENCES: dict[str, Any] = {each.__name__: each for each in (list, tuple, set, frozenset, deque, torch.Size)}
MAPPINGS: dict[str, Any] = {each.__name__: each for each in (dict, OrderedDict, Counter, defaultdict)}
#: Classes that are not the user's, and whose objects are no more than their attributes.
_RECORDS = (object, ABC, Generic, SimpleNamespace, *Namespace.__mro__, Task)


class Placeholder:
    """Stands for what no checkpoint could hold. A learner may replace it, but any use of it is an error."""

    def __init__(self, cause: str) -> None:
        self._cause = cause

    def __repr__(self) -> str:
        return self._cause

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else LookupError(self._cause)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise LookupError(self._cause)

    __call__ = __getitem__ = __setitem__ = __iter__ = __len__ = __contains__ = _refuse


def is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def is_holder(kind: type, learner: Learner[Any]) -> bool:
    """Whether an object of this class can be made again from its attributes alone."""
    if issubclass(kind, nn.Module | Distribution):
        return True
    project = type(learner).__module__.partition(".")[0]
    is_own = (each in _RECORDS or each.__module__.partition(".")[0] == project != "clsweep" for each in kind.__mro__)
    return all(is_own) and "__slots__" not in vars(kind) and kind is not object


def contents(learner: Learner[Any]) -> Iterator[tuple[str, Any]]:
    """Each module, tensor and other object that containers and holders lead to, once, by its shortest path."""
    waiting, met = deque[tuple[str, Any]]([("", learner)]), set[int]()
    while waiting:
        path, value = waiting.popleft()
        if is_plain(value) or id(value) in met:
            continue
        met.add(id(value))
        if type(value) in MAPPINGS.values():
            waiting += ((below(path, key), each) for key, each in value.items())
            waiting.append((below(path, "default_factory"), getattr(value, "default_factory", None)))
        elif type(value) in SEQUENCES.values() or is_named_tuple(type(value)):
            waiting += ((below(path, place), each) for place, each in enumerate(value))
        else:
            yield path, value
            if is_holder(type(value), learner):
                waiting += ((below(path, name), each) for name, each in vars(value).items())


def below(path: str, name: object) -> str:
    """As a state dict names things."""
    return path if name in ("_modules", "_parameters", "_buffers") else f"{path}.{name}" if path else str(name)
