"""What a user's learner has made of itself since `__init__`: the modules, parameters and attributes that hooks set.

A state dict holds only values, and needs a learner of the right shape to go into. This describes the shape as JSON. It
is no pickle: the only classes that it can name are modules, and none of their code runs.
"""

import json
import re
import sys
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import reduce
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.learners.base import Learner, Setup
from clsweep.learners.settings import LearnerSettings
from clsweep.plugins.importer import PREFIX
from clsweep.store.files import Record

#: Among a learner's tensors, the description's bytes. Tensors that are neither parameters nor buffers lie below it.
KEY = ".structure"

_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "Size": torch.Size}
_MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": OrderedDict}
#: The engine sets these.
_TRANSIENT = ("training", "_logged")
#: The only functions from outside the user's own code that a description can name.
_FUNCTIONS = {
    name: each
    for owner, names in ((torch, ("relu", "sigmoid", "tanh")), (F, dir(F)))
    for name in names
    if name[0] != "_" and isinstance(each := getattr(owner, name), FunctionType | BuiltinFunctionType)
}


class Unsavable(TypeError):
    pass


class Structure:
    """Make it just after the learner's `__init__`."""

    def __init__(self, learner: Learner[Any]) -> None:
        self.learner, self.initial = learner, dict(contents(learner))
        self.paths = {id(each): path for path, each in self.initial.items()}
        saved = set(map(id, learner.state_dict(keep_vars=True).values()))
        tensors = (each for each in self.initial.values() if isinstance(each, Tensor) and id(each) not in saved)
        #: Of the tensors that no state dict holds, to tell whether they have been written to.
        self.values = {id(each): each.detach().clone() for each in tensors}
        encoder = _Encoder(self, ())
        self._attributes = {path: encoder.attributes(module, path) for path, module in self._modules()}

    def changes(self, left_out: tuple[str, ...] = ()) -> dict[str, Tensor]:
        """To be saved beside the state dict. Empty if that is enough. `left_out` are prefixes that it will lack."""
        encoder, changed = _Encoder(self, left_out), dict[str, Record]()
        for path, module in self._modules():
            now, before = encoder.attributes(module, path), self._attributes[path]
            own = {name: value for name, value in now.items() if name not in before or before[name] != value}
            changed |= {path: own} if own else {}
        if not changed:
            return {}
        text = json.dumps({"changed": changed, "added": encoder.added_modules()})
        return encoder.tensors | {KEY: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}

    def restore(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        """Values still have to be loaded."""
        if KEY in tensors:
            description = json.loads(tensors[KEY].numpy().tobytes())
            decoder = _Decoder(self, description["added"], tensors, device)
            for path, attributes in description["changed"].items():
                vars(self.initial[path]).update({name: decoder.value(each) for name, each in attributes.items()})
            self.learner.to(device)

    def _modules(self) -> list[tuple[str, nn.Module]]:
        return [(path, each) for path, each in self.initial.items() if isinstance(each, nn.Module)]


def contents(top: object) -> Iterator[tuple[str, Any]]:
    """Each module, tensor and other object that containers and modules lead to, once, by its shortest path."""
    waiting, met = deque[tuple[str, Any]]([("", top)]), set[int]()
    while waiting:
        path, value = waiting.popleft()
        if _is_plain(value) or id(value) in met:
            continue
        met.add(id(value))
        if type(value) in _MAPPINGS.values():
            waiting += ((_below(path, key), each) for key, each in value.items())
        elif type(value) in _SEQUENCES.values():
            waiting += ((_below(path, place), each) for place, each in enumerate(value))
        else:
            yield path, value
            if isinstance(value, nn.Module):
                waiting += ((_below(path, name), each) for name, each in vars(value).items())


class _Encoder:
    def __init__(self, structure: Structure, left_out: tuple[str, ...]) -> None:
        self._structure, self._left_out, learner = structure, left_out, structure.learner
        self._state = {id(each): name for name, each in reversed(learner.state_dict(keep_vars=True).items())}
        vit = learner.setup.vit
        parts = () if vit is None else (*vit.named_modules(), *vit.named_parameters())
        self._backbone = {id(each): name for name, each in parts}
        self._added: dict[int, tuple[str, nn.Module]] = {}
        self._keys: dict[int, str] = {}
        self.tensors: dict[str, Tensor] = {}

    def attributes(self, module: nn.Module, path: str) -> Record:
        """Of a module that `__init__` made. What cannot be saved stays as that leaves it."""
        found = {}
        for name, value in vars(module).items():
            with suppress(Unsavable):
                if name not in _TRANSIENT:
                    found[name] = self._value(value, _below(path, name))
        return found

    def added_modules(self) -> list[Record]:
        found: list[Record] = []
        while len(found) < len(self._added):  # describing one finds those inside it
            path, module = list(self._added.values())[len(found)]
            attributes = {name: self._value(each, _below(path, name)) for name, each in vars(module).items()}
            attributes["training"] = False
            found.append({"class": _name_of(type(module), path), "attributes": attributes})
        return found

    def _value(self, value: Any, path: str) -> Any:
        structure, learner = self._structure, self._structure.learner
        if _is_plain(value):
            return value
        if type(value) in _MAPPINGS.values():
            pairs = [[self._value(key, path), self._value(each, _below(path, key))] for key, each in value.items()]
            return {type(value).__name__: pairs}
        if type(value) in _SEQUENCES.values():
            items = sorted(value, key=repr) if isinstance(value, set) else value
            return {type(value).__name__: [self._value(each, _below(path, at)) for at, each in enumerate(items)]}
        if isinstance(value, np.generic):
            return self._value(value.item(), path)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"array": value.tolist(), "dtype": value.dtype.str, "shape": value.shape}
        origin: Record = {}
        if id(value) in structure.paths:
            origin = {"initial": structure.paths[id(value)]}
        elif id(value) in self._backbone:
            origin = {"backbone": self._backbone[id(value)], "class": type(value).__name__}
        if isinstance(value, Tensor):
            return self._tensor(value, path, origin)
        if "backbone" in origin:
            return origin | {"trained": [name for name, each in value.named_parameters() if each.requires_grad]}
        if origin:
            return origin
        if isinstance(value, nn.Module):
            self._added.setdefault(id(value), (path, value))
            return {"added": list(self._added).index(id(value))}
        # These two come with a deep copy of the learner.
        if isinstance(value, LearnerSettings) and value == learner.settings:
            return {"initial": structure.paths[id(learner.settings)]}
        if isinstance(value, Setup) and not self._state.keys() & self._backbone.keys():
            return {"initial": structure.paths[id(learner.setup)]}
        return _constant(value, path)

    def _tensor(self, tensor: Tensor, path: str, origin: Record) -> Record:
        kind = {"trains": tensor.requires_grad} if isinstance(tensor, nn.Parameter) else {}
        if id(tensor) in self._state:  # a buffer is known by its name alone, as hooks replace it all the time
            return {"tensor": self._state[id(tensor)], **kind, **(origin if kind else {})}
        before = self._structure.values.get(id(tensor))
        if "backbone" in origin or (before is not None and torch.equal(before.to(tensor.device), tensor)):
            return origin
        key = self._keys.setdefault(id(tensor), f"{KEY}/{path}")
        if not path.startswith(self._left_out):
            self.tensors[key] = tensor.detach()
        return {"tensor": key, "on_cpu": tensor.is_cpu, **kind}


class _Decoder:
    def __init__(
        self, structure: Structure, added: list[Record], tensors: Mapping[str, Tensor], device: torch.device
    ) -> None:
        self._structure, self._tensors, self._device = structure, tensors, device
        self._made: dict[str, Tensor] = {}
        self._added = [self._blank(each["class"]) for each in added]
        for module, each in zip(self._added, added, strict=True):
            vars(module).update({name: self.value(value) for name, value in each["attributes"].items()})

    def value(self, encoded: Any) -> Any:
        if not isinstance(encoded, dict):
            return encoded
        kind, content = next(iter(encoded.items()))
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]((self.value(key), self.value(each)) for key, each in content)
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self.value, content))
        match kind:
            case "tensor":
                if content not in self._made:
                    self._made[content] = self._tensor(encoded)
                return self._made[content]
            case "initial" | "backbone":
                return self._origin(encoded)
            case "added":
                return self._added[content]
            case "array":
                return np.array(content, encoded["dtype"]).reshape(encoded["shape"])
            case "dtype":
                return next(each for each in vars(torch).values() if type(each) is torch.dtype and str(each) == content)
            case "device":
                return torch.device("cpu") if content == "cpu" else self._device
            case "enum":
                return self._class(content, Enum)[encoded["member"]]
            case "function":
                return _FUNCTIONS[content] if isinstance(content, str) else self._own_function(content)
        raise ValueError(f"the saved state holds a {kind}, which this clsweep does not know.")

    def _tensor(self, encoded: Record) -> Tensor:
        if (parameter := self._origin(encoded)) is not None:
            return parameter.requires_grad_(encoded["trains"])
        saved = self._tensors.get(encoded["tensor"], torch.empty(0))  # prediction does not need one that is missing
        tensor = saved.to("cpu" if encoded.get("on_cpu") else self._device, copy=True)
        return nn.Parameter(tensor, encoded["trains"]) if "trains" in encoded else tensor

    def _origin(self, encoded: Record) -> Any:
        if "backbone" not in encoded:
            return self._structure.initial[encoded["initial"]] if "initial" in encoded else None
        vit = self._structure.learner.vit
        if encoded["backbone"]:
            vit.model  # noqa: B018 (it is built when first asked for)
        part = dict([*vit.named_modules(), *vit.named_parameters()]).get(encoded["backbone"])
        if type(part).__name__ != encoded["class"]:
            raise ValueError(f"a hook put self.vit.{encoded['backbone']} into the backbone. Do that in `__init__`.")
        for name in encoded.get("trained", ()):
            vit.get_submodule(encoded["backbone"]).get_parameter(name).requires_grad_()
        return part

    def _blank(self, name: list[str]) -> nn.Module:
        module: nn.Module = object.__new__(self._class(name, nn.Module))
        nn.Module.__init__(module)
        return module

    def _class(self, name: list[str], base: type) -> Any:
        if not (isinstance(found := self._find(name), type) and issubclass(found, base)) or _compiles_text(found):
            raise ValueError(f"the saved state needs the class {'.'.join(name)}. Import it at the top of your file.")
        return found

    def _own_function(self, name: list[str]) -> Any:
        if not (isinstance(found := self._find(name), FunctionType) and found.__module__.startswith(PREFIX)):
            raise ValueError(f"the saved state needs {name[1]}. Import its module at the top of your file.")
        return found

    def _find(self, name: list[str]) -> Any:
        """Nothing is imported for it."""
        module, qualified = name
        root = type(self._structure.learner).__module__.partition(".")[0]
        owner = sys.modules.get(root + module if module.startswith(".") else module)
        return reduce(lambda above, part: getattr(above, "__dict__", {}).get(part), qualified.split("."), owner)


def _compiles_text(kind: type) -> bool:
    """Such as the modules of torch.fx and torch.jit, whose attributes are programs."""
    return any(re.match(r"torch\.(?!nn\.)", each.__module__) for each in kind.__mro__)


def _constant(value: Any, path: str) -> Record:
    if isinstance(value, torch.dtype):
        return {"dtype": str(value)}
    if isinstance(value, torch.device):
        return {"device": value.type}
    if isinstance(value, Enum):
        return {"enum": _name_of(type(value), path), "member": value.name}
    if known := next((name for name, each in _FUNCTIONS.items() if each is value), None):
        return {"function": known}
    if isinstance(value, FunctionType) and value.__module__.startswith(PREFIX):
        return {"function": _name_of(value, path)}
    raise Unsavable(
        f"self.{path} is a {type(value).__name__}, which no checkpoint can hold. A module that is made after"
        " `__init__` may have modules, tensors, arrays, numbers and text, and lists and dictionaries of them."
    )


def _name_of(definition: Any, path: str) -> list[str]:
    """The name of a user's project changes with its comments, so that is left out."""
    if "<" in definition.__qualname__:
        raise Unsavable(f"No checkpoint can hold self.{path}. Define {definition.__name__} at the top of its file.")
    root, dot, rest = definition.__module__.partition(".")
    return [dot + rest if root.startswith(PREFIX) else definition.__module__, definition.__qualname__]


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def _below(path: str, name: object) -> str:
    """As a state dict names things."""
    return path if name in ("_modules", "_parameters", "_buffers") else f"{path}.{name}" if path else str(name)
