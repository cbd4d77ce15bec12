"""Stored weights become a ViT at the image size asked for."""

from functools import partial
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.models.eva import Eva
from torch import Tensor, nn

from clsweep.backbones.kinds import Transformer, filtered
from clsweep.backbones.network import WholeNetwork
from clsweep.backbones.settings import Weights
from clsweep.backbones.vit import DTYPES, ViT
from clsweep.errors import InputError
from clsweep.store.cache import cached, download_checked
from clsweep.store.files import Store

_LOADING = {"pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path", "cache_dir"}


def empty_model(architecture: str, arguments: dict[str, Any]) -> nn.Module:
    """A headless model with no weights at all, so a tensor that the checkpoint lacks cannot stay random."""
    if timm.models.is_model_in_modules(architecture, ["vision_transformer"]):
        arguments = arguments | {"weight_init": "skip"}  # drawing weights is slow even on the meta device
    with torch.device("meta"):
        return _create(architecture, arguments)


def random_model(architecture: str, arguments: dict[str, Any]) -> nn.Module:
    """A headless model with what no checkpoint holds, such as its rotary angles or its tables of indices."""
    with torch.random.fork_rng(devices=[]):
        return _create(architecture, arguments)


def _create(architecture: str, arguments: dict[str, Any]) -> nn.Module:
    """Both come from a store's manifest, which must not be able to make timm download or unpickle anything."""
    if not timm.is_model(architecture) or set(architecture) & set(":/") or _LOADING & arguments.keys():
        raise InputError(f"'{architecture}' with these arguments is not one of timm's architectures.")
    return timm.create_model(architecture, num_classes=0, **arguments)


def fitted(tensors: dict[str, Tensor], model: Transformer) -> dict[str, Tensor]:
    """The tensors that the model expects, with the position embedding resampled to its size."""
    expected = model.state_dict()
    return {name: tensor.float() for name, tensor in filtered(tensors, model).items() if name in expected}


def load_vit(store: Store, weights: Weights, image_size: int, precision: str) -> ViT:
    def build() -> nn.Module:
        path = cached(
            f"{weights.sha256[:16]}.safetensors", partial(download_checked, store, weights.path, weights.sha256)
        )
        tensors = load_file(path)
        return _vit(weights, tensors, image_size) if weights.network is None else _network(weights, tensors)

    return ViT(build, DTYPES[precision], width_and_depth=(weights.width, weights.depth))


def _vit(weights: Weights, tensors: dict[str, Tensor], image_size: int) -> Transformer:
    arguments = {**weights.arguments, "img_size": image_size}
    model = empty_model(weights.architecture, arguments)
    if isinstance(model, Eva):  # at one size, timm works the rotary angles out once
        model = random_model(weights.architecture, arguments | {"dynamic_img_size": False})
    # Copies are aligned alike in every process, which a mapped file is not, and BLAS rounds by alignment.
    model.load_state_dict({name: t.clone() for name, t in fitted(tensors, model).items()}, assign=True)
    return model


def _network(weights: Weights, tensors: dict[str, Tensor]) -> WholeNetwork:
    model = random_model(weights.architecture, weights.arguments)
    model.load_state_dict({name: t for name, t in model.state_dict().items() if not t.is_floating_point()} | tensors)
    return WholeNetwork(model, weights.width)
