"""Checkpoints and models from before a learner's parameters could change."""

from collections.abc import Callable, Container
from typing import Any

from torch import Tensor, nn

from clsweep.learners.prototypes.triangles import pack
from clsweep.store.files import Record


def upgraded_checkpoint(record: Record, learner: nn.Module) -> Record:
    """Nothing noted which parameters an optimiser held, so all count as held."""
    coverage = {"held": [name for name, _ in learner.named_parameters()], "starved": []}
    return {"scalars": {}, "loss_curve": [], "optimizers": {}, "coverage": coverage} | record


def owners_by_place(make_optimizer: Callable[[], Any], learner: nn.Module) -> list[Record]:
    """There was one optimiser, and its state was stored by each parameter's place in it."""
    names = {parameter: name for name, parameter in learner.named_parameters()}
    held = (parameter for group in make_optimizer().param_groups for parameter in group["params"])
    return [{"optimizer": 0, "parameter": names[parameter], "numbers": {}} for parameter in held]


def upgraded_tensors(saved: dict[str, Tensor], expected: Container[str]) -> dict[str, Tensor]:
    """The first release held the whole of a ridge regression's symmetric matrix."""
    tensors = {}
    for name, tensor in saved.items():
        packed = f"{name.removesuffix('.gram_MM')}.packed_gram"
        if name in expected or packed not in expected:
            tensors[name] = tensor
        elif len(tensor):
            tensors[packed] = pack(tensor)
    return tensors
