"""A GPU's rules without a GPU: tensors that claim torch's `meta` device, and keep their values on the CPU in secret.

As with CUDA, an operation that mixes devices raises, and so does one that has no deterministic kernel. Whatever would
make the host wait is recorded. Unlike plain `meta` tensors these can go through a whole run.
"""

import sys
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from clsweep.backbones import load

DEVICE, CPU = torch.device("meta"), torch.device("cpu")

#: They read a value back, to return it, to size their output or to check for an error.
READ_BACK = {
    *("_local_scalar_dense", "equal", "allclose", "is_nonzero", "_linalg_check_errors"),
    *("nonzero", "masked_select", "bincount", "_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"),
}
#: From the list in `torch.use_deterministic_algorithms`. Its NLLLoss is only the kind for images.
NO_DETERMINISTIC_KERNEL = {
    *("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward", "adaptive_max_pool2d_backward"),
    *("avg_pool3d_backward", "fractional_max_pool2d_backward", "fractional_max_pool3d_backward"),
    *("max_unpool2d", "max_unpool3d", "grid_sampler_2d_backward", "grid_sampler_3d_backward"),
    *(f"upsample_{kind}_backward" for kind in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d")),
    *(f"_upsample_{kind}2d_aa_backward" for kind in ("bilinear", "bicubic")),
    *(f"reflection_pad{axes}d_backward" for axes in (1, 2, 3)),
    *("nll_loss2d_forward", "_ctc_loss_backward", "put", "put_", "histc", "median", "cumsum", "cumsum_"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class Wait(NamedTuple):
    operation: str
    #: The qualified names of clsweep's functions that were running, the innermost first.
    callers: tuple[str, ...]

    @classmethod
    def here(cls, operation):
        frame, callers = sys._getframe(), []
        while frame := frame.f_back:
            if frame.f_globals.get("__name__", "").startswith("clsweep."):
                callers.append(frame.f_code.co_qualname)
        return cls(operation, tuple(callers))


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        made = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("a tensor has outlived its simulated device")

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copy).update({**vars(self), **vars(copy)})  # the marks of a parameter or a buffer
        return copy

    def tolist(self):
        return self.cpu().tolist()

    is_meta = False  # or `load_state_dict` would take it for a placeholder


def held(tensor):
    return tensor.held if isinstance(tensor, OnDevice) else tensor


def each_tensor(function, value):
    """Torch's own `tree_map` would double the time of these tests."""
    if isinstance(value, (list, tuple)):
        return type(value)([each_tensor(function, each) for each in value])
    return function(value) if isinstance(value, torch.Tensor) else value


class Rules(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = set()

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        name, named = function.overloadpacket.__name__, dict(named or {})
        tensors = []
        each_tensor(tensors.append, (*arguments, *named.values()))
        comes_from_device, target = any(isinstance(each, OnDevice) for each in tensors), named.get("device")
        if not comes_from_device and target != DEVICE:
            return function(*arguments, **named)
        if name in ("_to_copy", "copy_"):
            self._copying(name, arguments, named)
        elif comes_from_device:
            self._computing(name, arguments, tensors)
        if torch.Tag.nondeterministic_seeded in function.tags and "attention" not in name and target != CPU:
            raise RuntimeError(f"{name} draws from the device's generator, so the run would differ from a CPU's")
        if target is not None:
            named["device"] = CPU
        result = function(*each_tensor(held, arguments), **{key: each_tensor(held, named[key]) for key in named})
        if target == CPU:
            return result
        written = {id(held(each)): each for each in tensors}
        return each_tensor(lambda each: written[id(each)] if id(each) in written else OnDevice(each), result)

    def _copying(self, name, arguments, named):
        if name == "copy_":
            source, target, non_blocking = arguments[1], arguments[0].device, any(arguments[2:])
        else:
            source, target, non_blocking = arguments[0], named.get("device"), named.get("non_blocking")
        if target not in (None, source.device) and (target == CPU or not non_blocking):
            self.wait(f"a copy to the {'host' if target == CPU else 'device'}")

    def _computing(self, name, arguments, tensors):
        on_host = [each for each in tensors if not isinstance(each, OnDevice)]
        if name in INDEXING and isinstance(arguments[0], OnDevice):
            indices = [each for each in arguments[1] if each is not None]
            fills_a_mask = len(indices) == len(on_host) == 1 and indices[0].dtype == torch.bool and not on_host[0].ndim
            if not fills_a_mask and (on_host or any(each.dtype == torch.bool for each in indices)):
                self.wait("indexing by a mask or from the host")
            on_host = [each for each in on_host if not any(each is index for index in indices)]
        # CUDA takes a single number from the host, but writes none there.
        if any(each.ndim or (each is arguments[0] and name.endswith("_")) for each in on_host):
            raise RuntimeError(f"{name} mixes devices")
        if name in READ_BACK:
            self.wait(name)
        if name in NO_DETERMINISTIC_KERNEL and tensors[0].is_floating_point():
            raise RuntimeError(f"{name} has no deterministic kernel")

    def wait(self, operation):
        self.waits.add(Wait.here(operation))


class Literals(TorchFunctionMode):
    """Torch makes these tensors out of a dispatch mode's sight, where on `meta` they would lose their values."""

    def __torch_function__(self, function, types, arguments=(), named=None):
        named = named or {}
        if function in (torch.tensor, torch.as_tensor) and named.get("device") == DEVICE:
            return function(*arguments, **named | {"device": None}).to(DEVICE)
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], OnDevice):
            return torch.tensor(arguments[1], **{"dtype": arguments[0].dtype} | named).to(DEVICE)
        if function == torch.Tensor.data.__set__ and all(isinstance(each, OnDevice) for each in arguments):
            arguments[0].held = arguments[1].held
        if function is torch.Tensor.__setitem__ and isinstance(arguments[2], int | float):
            arguments = (*arguments[:2], torch.tensor(arguments[2], dtype=arguments[0].dtype))
        return function(*arguments, **named)


@contextmanager
def simulated_device():
    """Gives the set that the waits are added to."""
    autocast = torch.autocast
    with ExitStack() as stack:
        stack.enter_context(patch("torch.autocast", lambda _, *rest, **named: autocast("cpu", *rest, **named)))
        stack.enter_context(patch("torch.optim.optimizer._get_fused_kernels_supported_devices", lambda: ["meta"]))
        # This one means `meta` in the usual way.
        stack.enter_context(patch.object(load, "empty_model", _disable_current_modes()(load.empty_model)))
        stack.enter_context(Literals())
        yield stack.enter_context(Rules()).waits
