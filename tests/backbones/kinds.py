"""Tiny random models of each kind, from timm's own definitions."""

import json

import safetensors.torch
import timm
import torch

_VIT = {"img_size": 16, "patch_size": 4, "embed_dim": 32, "depth": 3, "num_heads": 2}
#: The first release loaded these two.
RELEASED = {
    "registers": ("vit_small_patch14_reg4_dinov2", _VIT),
    "clip": ("vit_base_patch16_clip_quickgelu_224", _VIT),
}
VITS = RELEASED | {
    "siglip": ("vit_base_patch16_siglip_224", _VIT),
    "average": ("vit_wee_patch16_reg1_gap_256", _VIT),
    "dinov3": ("vit_small_patch16_dinov3", _VIT),
    "dinov3_plus": ("vit_small_plus_patch16_dinov3_qkvb", _VIT),
    "eva02": ("eva02_base_patch14_224", _VIT),
    "perception_encoder": ("vit_pe_core_tiny_patch16_384", _VIT),
}
_SWIN = {"img_size": 16, "patch_size": 2, "window_size": 2, "embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2]}
NETWORKS = {
    "resnet": ("test_resnet", {"channels": [8, 8, 16, 16], "stem_type": ""}),
    "convnext": ("convnext_atto", {"depths": [1, 1, 1, 1], "dims": [8, 8, 16, 16], "output_stride": 16}),
    "swin": ("swin_tiny_patch4_window7_224", _SWIN),
    "mixed_rope": ("vit_small_patch16_rope_mixed_224", _VIT),
}
ALL = VITS | NETWORKS
STATISTICS = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.25, 0.3]}


def model(name, **changes):
    architecture, arguments = ALL[name]
    torch.manual_seed(0)
    made = timm.create_model(architecture, **{"num_classes": 0} | arguments | changes).eval()
    for key, tensor in made.state_dict().items():
        if "gamma" in key or "running_var" in key:
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.add_(0.1 * torch.randn_like(tensor))
    return made


def as_it_is_read(name, **changes):
    """The model whose own output is the feature. DINOv3's is its class token, which timm gives only if asked."""
    return model(name, **changes, **{"global_pool": "token"} if "dinov3" in name else {})


def folder(path, name, state=None, **changes):
    """As timm saves a model."""
    architecture, arguments = ALL[name]
    path.mkdir(parents=True)
    config = {"architecture": architecture, "model_args": arguments | changes, "pretrained_cfg": STATISTICS}
    (path / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(state or model(name, **changes).state_dict(), path / "model.safetensors")
    return path
