"""What a user's learner has made of itself since `__init__`: the modules, parameters and attributes that hooks set.

A state dict holds only values, and needs a learner of the right shape to go into. This describes the shape as JSON. It
is no pickle: the only classes that it can name are modules and the user's own, and none of their code runs.
"""

import json
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from enum import Enum
from functools import reduce
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clsweep.backbones.vit import ViT
from clsweep.engine.introspection import (
    MAPPINGS,
    SEQUENCES,
    Placeholder,
    below,
    contents,
    is_holder,
    is_named_tuple,
    is_plain,
)
from clsweep.learners.base import Learner, Setup
from clsweep.learners.settings import LearnerSettings
from clsweep.plugins.importer import PREFIX
from clsweep.store.files import Record
from clsweep.store.migrations.imports import provide_moved

#: Among a learner's tensors, the description's bytes. Tensors that are neither parameters nor buffers lie below it.
KEY = ".structure"

#: The only functions from outside the user's own code that a description can name.
_FUNCTIONS = {
    name: each
    for owner, names in ((torch, ("relu", "sigmoid", "tanh")), (F, dir(F)))
    for name in names
    if name[0] != "_" and isinstance(each := getattr(owner, name), FunctionType | BuiltinFunctionType)
} | {each.__name__: each for each in (int, float, list, dict, set)}


class Unsavable(TypeError):
    def __init__(self, message: str, is_code: bool = True) -> None:
        super().__init__(message)
        self.is_code = is_code


class Structure:
    """Make it just after the learner's `__init__`."""

    def __init__(self, learner: Learner[Any]) -> None:
        if learner.setup.vit is not None and any(each is learner.setup.vit for _, each in contents(learner)):
            learner.vit.model  # noqa: B018 (it is built when first asked for, and its parts must be there each time)
        self.learner, self.initial = learner, dict(contents(learner))
        self.paths = {id(each): path for path, each in self.initial.items()}
        saved = set(map(id, learner.state_dict(keep_vars=True).values()))
        tensors = (each for each in self.initial.values() if isinstance(each, Tensor) and id(each) not in saved)
        #: Of the arrays, and the tensors that no state dict holds, to tell whether they have been written to.
        self.values = {id(each): each.detach().clone() for each in tensors}
        self.values |= {id(each): _bytes_of(each) for each in self.initial.values() if _is_array(each)}
        encoder = _Encoder(self, ())
        self._attributes = {path: encoder.attributes(holder, path) for path, holder in self._holders()}

    def changes(self, left_out: tuple[str, ...] = ()) -> dict[str, Tensor]:
        """To be saved beside the state dict. Empty if that is enough. `left_out` are prefixes that it will lack."""
        encoder, changed, removed = _Encoder(self, left_out), dict[str, Record](), dict[str, list[str]]()
        for path, holder in self._holders():
            now, before = encoder.attributes(holder, path), self._attributes[path]
            own = {name: value for name, value in now.items() if name not in before or before[name] != value}
            changed |= {path: own} if own else {}
            # A module that is assigned in place of None also removes that attribute.
            removed |= {path: gone} if (gone := sorted(before.keys() - now.keys())) else {}
        if not (changed or removed):
            return {}
        text = json.dumps({"changed": changed, "removed": removed, "added": encoder.added()})
        return encoder.tensors | {KEY: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}

    def restore(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        """Values still have to be loaded."""
        if KEY in tensors:
            description = json.loads(tensors[KEY].numpy().tobytes())
            decoder = _Decoder(self, description["added"], tensors, device)
            for path, attributes in description["changed"].items():
                vars(self.initial[path]).update({name: decoder.value(each) for name, each in attributes.items()})
            for path, names in description.get("removed", {}).items():
                for name in names:
                    vars(self.initial[path]).pop(name, None)
            self.learner.to(device)

    def _holders(self) -> list[tuple[str, object]]:
        return [(path, each) for path, each in self.initial.items() if is_holder(type(each), self.learner)]


class _Encoder:
    def __init__(self, structure: Structure, left_out: tuple[str, ...]) -> None:
        self._structure, self._left_out, learner = structure, left_out, structure.learner
        self._state = {id(each): name for name, each in reversed(learner.state_dict(keep_vars=True).items())}
        vit = learner.setup.vit
        parts = () if vit is None else _parts_of(vit)
        self._backbone = {id(each): name for name, each in parts}
        self._added: dict[int, tuple[int, str, object]] = {}
        self._keys: dict[int, str] = {}
        self.tensors: dict[str, Tensor] = {}

    def attributes(self, holder: object, path: str, needs_its_code: bool = False) -> Record:
        """What cannot be saved is marked as lost. A new module would surely miss a function, so that is an error."""
        found = {}
        for name, value in (vars(holder) | _at_rest(holder)).items():
            try:
                found[name] = self._value(value, below(path, name))
            except Unsavable as error:
                if needs_its_code and error.is_code:
                    raise
                found[name] = {"lost": str(error)}
        return found

    def added(self) -> list[Record]:
        found: list[Record] = []
        while waiting := list(self._added.values())[len(found) :]:  # describing one finds those inside it
            for _, path, holder in waiting:
                attributes = self.attributes(holder, path, needs_its_code=isinstance(holder, nn.Module))
                found.append({"class": _name_of(type(holder), path), "attributes": attributes})
        return found

    def _value(self, value: Any, path: str) -> Any:
        structure, learner = self._structure, self._structure.learner
        if is_plain(value):
            return value
        if type(value) in MAPPINGS.values():
            pairs = [[self._value(key, path), self._value(each, below(path, key))] for key, each in value.items()]
            factory = self._value(getattr(value, "default_factory", None), below(path, "default_factory"))
            return {type(value).__name__: pairs, **({"factory": factory} if factory else {})}
        if type(value) in SEQUENCES.values() or is_named_tuple(type(value)):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            items = [self._value(each, below(path, at)) for at, each in enumerate(items)]
            if is_named_tuple(type(value)):
                return {"fields": items, "class": _name_of(type(value), path)}
            return {type(value).__name__: items, **({"maxlen": value.maxlen} if isinstance(value, deque) else {})}
        if isinstance(value, np.generic):
            return self._value(value.item(), path)
        origin: Record = {}
        if id(value) in structure.paths:
            origin = {"initial": structure.paths[id(value)]}
        elif id(value) in self._backbone:
            origin = {"backbone": self._backbone[id(value)], "class": type(value).__name__}
        if isinstance(value, Tensor):
            return self._tensor(value, path, origin)
        if _is_array(value):
            return self._array(value, path, origin)
        if "backbone" in origin:
            trained = [name for name, each in value.named_parameters() if each.requires_grad]
            return origin | {"trained": trained, "is_built": learner.vit.is_built}
        if origin:
            return origin
        if is_holder(type(value), learner):
            if not isinstance(value, nn.Module):
                _name_of(type(value), path)  # if it has none, it is lost here, and does not fail the run later
            return {"added": self._added.setdefault(id(value), (len(self._added), path, value))[0]}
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
        return {"tensor": self._keep(tensor, tensor.detach(), path), "on_cpu": tensor.is_cpu, **kind}

    def _array(self, array: np.ndarray, path: str, origin: Record) -> Record:
        content, before = _bytes_of(array), self._structure.values.get(id(array))
        if before is not None and torch.equal(before, content):
            return origin
        return {"array": self._keep(array, content, path), "dtype": array.dtype.str, "shape": array.shape}

    def _keep(self, original: object, content: Tensor, path: str) -> str:
        # Two may have one path, as under the keys 1 and "1".
        key = self._keys.setdefault(id(original), f"{KEY}/{len(self._keys)}/{path}")
        if not path.startswith(self._left_out):
            self.tensors[key] = content
        return key


class _Decoder:
    def __init__(
        self, structure: Structure, added: list[Record], tensors: Mapping[str, Tensor], device: torch.device
    ) -> None:
        self._structure, self._tensors, self._device = structure, tensors, device
        self._made: dict[str, Tensor] = {}
        self._added = [self._blank(each["class"]) for each in added]
        for holder, each in zip(self._added, added, strict=True):
            vars(holder).update({name: self.value(value) for name, value in each["attributes"].items()})

    def value(self, encoded: Any) -> Any:
        if not isinstance(encoded, dict):
            return encoded
        kind, content = next(iter(encoded.items()))
        if kind in MAPPINGS:
            items = {self.value(key): self.value(each) for key, each in content}
            factory = self.value(encoded.get("factory"))
            return defaultdict(factory, items) if kind == "defaultdict" else MAPPINGS[kind](items)
        if kind in SEQUENCES:
            values = map(self.value, content)
            return deque(values, encoded["maxlen"]) if kind == "deque" else SEQUENCES[kind](values)
        match kind:
            case "fields":
                return tuple.__new__(self._class(encoded["class"], is_named_tuple), map(self.value, content))
            case "range":
                return range(*content)
            case "lost":
                return Placeholder(content)
            case "tensor":
                if content not in self._made:
                    self._made[content] = self._tensor(encoded)
                return self._made[content]
            case "initial" | "backbone":
                return self._origin(encoded)
            case "added":
                return self._added[content]
            case "array":
                if content not in self._tensors:  # prediction does not need one that is missing
                    return np.empty(0, encoded["dtype"])
                return np.frombuffer(self._tensors[content].numpy(), encoded["dtype"]).reshape(encoded["shape"]).copy()
            case "dtype":
                return next(each for each in vars(torch).values() if type(each) is torch.dtype and str(each) == content)
            case "device":
                return torch.device("cpu") if content == "cpu" else self._device
            case "enum":
                return self._class(content, lambda found: issubclass(found, Enum))[encoded["member"]]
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
        if encoded["backbone"] or encoded["is_built"]:
            vit.model  # noqa: B018 (it is built when first asked for)
        part = dict(_parts_of(vit)).get(encoded["backbone"])
        if part is not vit and type(part).__name__ != encoded["class"]:
            raise ValueError(f"a hook put self.vit.{encoded['backbone']} into the backbone. Do that in `__init__`.")
        for name in encoded.get("trained", ()):
            vit.get_submodule(encoded["backbone"]).get_parameter(name).requires_grad_()
        return part

    def _blank(self, name: list[str]) -> object:
        kind = self._class(name, lambda found: is_holder(found, self._structure.learner))
        holder = (SimpleNamespace if issubclass(kind, SimpleNamespace) else object).__new__(kind)
        if isinstance(holder, nn.Module):
            nn.Module.__init__(holder)
        return holder

    def _class(self, name: list[str], is_fit: Callable[[type], bool]) -> Any:
        if not (isinstance(found := self._find(name), type) and is_fit(found)) or _compiles_text(found):
            raise ValueError(f"the saved state needs the class {'.'.join(name)}. Import it at the top of your file.")
        return found

    def _own_function(self, name: list[str]) -> Any:
        if not (isinstance(found := self._find(name), FunctionType) and found.__module__.startswith(PREFIX)):
            raise ValueError(f"the saved state needs {name[1]}. Import its module at the top of your file.")
        return found

    def _find(self, name: list[str]) -> Any:
        """Nothing is imported for it, but a module of our own that has moved."""
        module, qualified = name
        provide_moved(module, ())
        root = type(self._structure.learner).__module__.partition(".")[0]
        owner = sys.modules.get(root + module if module.startswith(".") else module)
        return reduce(lambda above, part: getattr(above, "__dict__", {}).get(part), qualified.split("."), owner)


def _parts_of(vit: ViT) -> list[tuple[str, object]]:
    """Without building it."""
    return [*vit.named_modules(), *vit.named_parameters()] if vit.is_built else [("", vit)]


def _compiles_text(kind: type) -> bool:
    """Such as the modules of torch.fx and torch.jit, whose attributes are programs."""
    return any(re.match(r"torch\.(?!nn\.|distributions\.)", each.__module__) for each in kind.__mro__)


def _at_rest(holder: object) -> dict[str, Any]:
    """The attributes that the engine sets."""
    if isinstance(holder, Learner):
        return {"training": False, "_logged": []}
    return {"training": False} if isinstance(holder, nn.Module) else {}


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biufcSU"


def _bytes_of(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.flatten().view(np.uint8))


def _constant(value: Any, path: str) -> Record:
    if isinstance(value, Placeholder):
        return {"lost": repr(value)}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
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
        f"self.{path} is a {type(value).__name__}, which no checkpoint can hold. What is set after `__init__` may be"
        " modules, tensors, arrays, numbers, text, objects of your own classes, and lists and dictionaries of them.",
        callable(value),
    )


def _name_of(definition: Any, path: str) -> list[str]:
    """The name of a user's project changes with its comments, so that is left out."""
    if "<" in definition.__qualname__:
        raise Unsavable(f"No checkpoint can hold self.{path}. Define {definition.__name__} at the top of its file.")
    root, dot, rest = definition.__module__.partition(".")
    return [dot + rest if root.startswith(PREFIX) else definition.__module__, definition.__qualname__]
