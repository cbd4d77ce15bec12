"""A backbone's source becomes timm-named weights in the store. Nothing ever falls back to random weights."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from timm.layers import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor

from clsweep.backbones import transformers_layout
from clsweep.backbones.load import empty_model, fitted
from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.errors import InputError, SettingError, suggest
from clsweep.store.cache import sha256
from clsweep.store.files import Store


@dataclass(frozen=True)
class _Checkpoint:
    architecture: str
    arguments: dict[str, Any]
    mean: list[float]
    std: list[float]
    tensors: dict[str, Tensor]


def prepare_backbone(store: Store, settings: BackboneSettings) -> Weights:
    try:
        checkpoint = _read(settings)
        model = empty_model(checkpoint.architecture, checkpoint.arguments)
        _check_supported(model)
        tensors = {name: tensor.contiguous() for name, tensor in fitted(checkpoint.tensors, model).items()}
        _check_complete(model, tensors)
    except Exception as error:  # hubs, archives and models each fail in their own way
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        if isinstance(error, KeyError):
            cause = f"it lacks {cause}"
        key = "backbone.weights" if settings.weights else "backbone.name"
        hint = "" if isinstance(error, InputError) else " A local folder or `backbone.weights` needs no download."
        raise SettingError(key, f"cannot load {settings.source}: {cause}.{hint}") from None
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "weights.safetensors")
        save_file(tensors, file)
        weights = Weights(
            fingerprint=_fingerprint(checkpoint, tensors),
            sha256=sha256(file),
            architecture=checkpoint.architecture,
            arguments=checkpoint.arguments,
            mean=checkpoint.mean,
            std=checkpoint.std,
            patch_size=model.patch_embed.patch_size[0],
            width=model.embed_dim,
            depth=len(model.blocks),
        )
        store.upload(file, weights.path)
    weights.publish(store, settings)
    return weights


def _read(settings: BackboneSettings) -> _Checkpoint:
    name, path = settings.name.removeprefix("timm/"), Path(settings.name)
    if path.is_absolute() and path.is_file():
        if not (path.parent / "config.json").exists():
            raise InputError("no config.json lies beside it. Give it as `weights`, with a timm architecture as `name`")
        return _from_repository(lambda file: path if file == "model.safetensors" else path.parent / file)
    if path.is_absolute():
        return _from_repository(lambda file: path / file)
    if "/" in name and not settings.weights:
        return _from_repository(lambda file: Path(hf_hub_download(name, file)))
    return _from_timm(name, settings.weights)


def _from_timm(name: str, weights: str | None) -> _Checkpoint:
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise InputError(
            f"timm has no architecture '{architecture}'. {suggest(architecture, timm.list_models('vit*'))}"
        )
    tags = timm.list_pretrained(f"{architecture}.*")
    if name not in tags and (tag or not weights):
        raise InputError(f"name the weights by full tag, as timm's default changes. {suggest(name, tags)}")
    config = timm.get_pretrained_cfg(name)
    _check_supported(empty_model(name, {}))  # before the download
    tensors = _tensors(Path(weights)) if weights else timm.create_model(name, pretrained=True).state_dict()
    return _Checkpoint(name, {}, list(config.mean), list(config.std), tensors)


def _from_repository(fetch: Callable[[str], Path]) -> _Checkpoint:
    """A hub repository or a folder, saved by `transformers` or by timm."""
    config = json.loads(fetch("config.json").read_bytes())
    if "architecture" in config:
        architecture, arguments = config["architecture"], config.get("model_args", {})
        mean, std = config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"]
    else:
        architecture, arguments = transformers_layout.timm_architecture(config)
        preprocessor = json.loads(fetch("preprocessor_config.json").read_bytes())
        mean, std = preprocessor["image_mean"], preprocessor["image_std"]
    return _Checkpoint(architecture, arguments, mean, std, _tensors(fetch("model.safetensors")))


def _tensors(path: Path) -> dict[str, Tensor]:
    tensors = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    return transformers_layout.timm_tensors(tensors) if transformers_layout.is_transformers_layout(tensors) else tensors


def _check_supported(model: torch.nn.Module) -> None:
    if not isinstance(model, VisionTransformer) or model.cls_token is None:
        raise InputError("it is not a timm VisionTransformer with a class token")
    if any(type(b) is not Block or type(b.attn) is not Attention or b.attn.gate is not None for b in model.blocks):
        raise InputError("its blocks are not the standard pre-norm kind that prompts are defined for")


def _check_complete(model: VisionTransformer, tensors: dict[str, Tensor]) -> None:
    for name, place in model.state_dict().items():
        if name not in tensors:
            raise InputError(f"the weights lack {name}")
        if tensors[name].shape != place.shape:
            raise InputError(f"{name} has the shape {list(tensors[name].shape)}, not {list(place.shape)}")


def _fingerprint(checkpoint: _Checkpoint, tensors: dict[str, Tensor]) -> str:
    description = [checkpoint.architecture, checkpoint.arguments, checkpoint.mean, checkpoint.std]
    hashed = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(tensors):
        hashed.update(name.encode())
        hashed.update(tensors[name].numpy().data)
    return hashed.hexdigest()[:16]
