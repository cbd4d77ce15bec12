"""Other libraries' ViT checkpoints under timm's names: those of `transformers`, and Google's `.npz` files.

timm's own loader of the latter copies into a finished model. It resamples patches, and skips what only one side has.
"""

import re
from typing import Any

import torch
from torch import Tensor

from clsweep.backbones.files import Tensors
from clsweep.errors import InputError

_TRANSFORMERS_NAMES = {
    r"^embeddings\.(cls_token|mask_token|register_tokens)": r"\1",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer\.": "blocks.",
    r"^layernorm\.": "norm.",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
_ARCHITECTURES = {
    "vit": "vit_base_patch16_224",
    "vit_mae": "vit_base_patch16_224",
    "dinov2": "vit_small_patch14_dinov2",
    "dinov2_with_registers": "vit_small_patch14_reg4_dinov2",
}
#: timm cannot convert these from this layout, but publishes the same weights. An example of each.
_PUBLISHED_BY_TIMM = {
    "clip": "vit_base_patch16_clip_quickgelu_224.openai",
    "siglip": "vit_base_patch16_siglip_224.webli",
    "dinov3_vit": "vit_base_patch16_dinov3.lvd1689m",
    "resnet": "resnet50.a1_in1k",
    "convnext": "convnext_tiny.fb_in1k",
    "swin": "swin_tiny_patch4_window7_224.ms_in1k",
}
#: Those of vision_transformer and big_vision.
_GOOGLE_NAMES = {
    r"^cls$": "cls_token",
    r"^embedding\.": "patch_embed.proj.",
    r"^(Transformer\.posembed_input\.)?pos_embedding$": "pos_embed",
    r"^Transformer\.encoder_norm": "norm",
    r"^Transformer\.encoderblock_": "blocks.",
    r"LayerNorm_0": "norm1",
    r"LayerNorm_[12]": "norm2",
    r"MultiHeadDotProductAttention_\d\.out": "attn.proj",
    r"MultiHeadDotProductAttention_\d": "attn",
    r"MlpBlock_\d\.Dense_0": "mlp.fc1",
    r"MlpBlock_\d\.Dense_1": "mlp.fc2",
    r"\.(kernel|scale)$": ".weight",
}
_STACKED = "Transformer.encoderblock."


def renamed(tensors: Tensors, replacements: dict[str, str]) -> Tensors:
    """Each pattern is replaced in turn, in every name."""

    def rename(name: str) -> str:
        for pattern, replacement in replacements.items():
            name = re.sub(pattern, replacement, name)
        return name

    return {rename(name): tensor for name, tensor in tensors.items()}


def is_from_transformers(tensors: Tensors) -> bool:
    return any(name.startswith("embeddings.patch_embeddings.") for name in tensors)


def from_transformers(tensors: Tensors) -> Tensors:
    return _with_fused_qkv(renamed(tensors, _TRANSFORMERS_NAMES), "attention.attention")


def timm_architecture(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and arguments for `timm.create_model` that a `config.json` describes."""
    kind = str(config.get("model_type"))
    if example := _PUBLISHED_BY_TIMM.get(kind.removesuffix("_vision_model").removesuffix("2")):
        raise InputError(
            f"a {kind} model does not load from the layout of `transformers`. Use timm's, such as {example}"
        )
    if kind not in _ARCHITECTURES or config.get("use_swiglu_ffn") or config.get("hidden_act", "gelu") != "gelu":
        raise InputError(f"its model type is {kind!r}; only ViT, MAE and DINOv2 with a GELU MLP load from this layout")
    width = config["hidden_size"]
    registers = {"reg_tokens": config["num_register_tokens"]} if kind == "dinov2_with_registers" else {}
    return _ARCHITECTURES[kind], {
        "img_size": config["image_size"],
        "patch_size": config["patch_size"],
        "embed_dim": width,
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "mlp_ratio": config["mlp_ratio"] if "dinov2" in kind else config["intermediate_size"] / width,
        "qkv_bias": config.get("qkv_bias", True),
        **registers,
    }


def is_from_google(tensors: Tensors) -> bool:
    return "embedding.kernel" in tensors


def from_google(tensors: Tensors) -> Tensors:
    tensors = renamed(_unstacked(tensors), _GOOGLE_NAMES)
    return _with_fused_qkv({name: _in_torch_order(name, tensor) for name, tensor in tensors.items()}, "attn")


def attention_heads(tensors: Tensors) -> int | None:
    """Only the shapes in Google's files show them."""
    return next((tensor.shape[-2] for name, tensor in tensors.items() if name.endswith(".query.kernel")), None)


def _with_fused_qkv(tensors: Tensors, attention: str) -> Tensors:
    """timm has one layer for the queries, keys and values."""
    for query in [name for name in tensors if f".{attention}.query." in name]:
        parts = [tensors.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        tensors[query.replace(f"{attention}.query", "attn.qkv")] = torch.cat(parts)
    return tensors


def _unstacked(tensors: Tensors) -> Tensors:
    """big_vision may keep all blocks in one array."""
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(_STACKED)} | {
        name.replace("encoderblock", f"encoderblock_{index}"): own
        for name, tensor in tensors.items()
        if name.startswith(_STACKED)
        for index, own in enumerate(tensor)
    }


def _in_torch_order(name: str, tensor: Tensor) -> Tensor:
    """Flax puts a kernel's outputs last, and gives attention's heads an axis."""
    if name.endswith(".bias"):
        return tensor.flatten()
    if not name.endswith(".weight") or tensor.ndim == 1:
        return tensor
    if tensor.ndim == 4:
        return tensor.permute(3, 2, 0, 1)
    return (tensor.flatten(0, 1) if name.endswith("attn.proj.weight") else tensor.flatten(1)).T
