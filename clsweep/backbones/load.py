"""Stored weights become a ViT at the image size asked for."""

from functools import partial
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor

from clsweep.backbones.settings import Weights
from clsweep.backbones.vit import DTYPES, ViT
from clsweep.store.cache import cached, download_checked
from clsweep.store.files import Store


def empty_model(architecture: str, arguments: dict[str, Any]) -> VisionTransformer:
    """A headless model with no weights at all, so a tensor that the checkpoint lacks cannot stay random."""
    with torch.device("meta"):
        return timm.create_model(architecture, num_classes=0, **arguments)


def fitted(tensors: dict[str, Tensor], model: VisionTransformer) -> dict[str, Tensor]:
    """The tensors that the model has a place for, with the position embedding resampled to its size."""
    places = model.state_dict()
    return {name: tensor.float() for name, tensor in checkpoint_filter_fn(tensors, model).items() if name in places}


def load_vit(store: Store, weights: Weights, image_size: int, precision: str) -> ViT:
    def build() -> VisionTransformer:
        path = cached(
            f"{weights.sha256[:16]}.safetensors", partial(download_checked, store, weights.path, weights.sha256)
        )
        model = empty_model(weights.architecture, {**weights.arguments, "img_size": image_size})
        # Copies are aligned alike in every process, which a mapped file is not, and BLAS rounds by alignment.
        model.load_state_dict({name: t.clone() for name, t in fitted(load_file(path), model).items()}, assign=True)
        return model

    return ViT(build, DTYPES[precision], width_and_depth=(weights.width, weights.depth))
