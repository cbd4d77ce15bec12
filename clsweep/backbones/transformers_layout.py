"""ViT and DINOv2 checkpoints in the `transformers` layout, under timm's names."""

import re
from typing import Any

import torch
from torch import Tensor

from clsweep.errors import InputError

_RENAMES = {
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


def is_transformers_layout(tensors: dict[str, Tensor]) -> bool:
    return any(name.startswith("embeddings.patch_embeddings.") for name in tensors)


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


def timm_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    for query in [name for name in renamed if ".attention.attention.query." in name]:
        parts = [renamed.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        renamed[query.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return renamed
