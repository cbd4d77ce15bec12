"""A checkpoint's tensors against an architecture's state dict. They match exactly, or the difference is named."""

import math
import re
from collections.abc import Iterator

import torch
from timm.models.eva import Eva
from torch import nn

from clsweep.backbones import conversion
from clsweep.backbones.checkpoints import is_known_extra, listed
from clsweep.backbones.files import Tensors
from clsweep.backbones.kinds import Transformer, filtered
from clsweep.errors import InputError

_PATCHES = "patch_embed.proj.weight"
#: The same tensor in the layouts that timm converts: OpenAI CLIP's, BEiT-3's and RADIO's.
_FOREIGN_PATCHES = (
    "visual.conv1.weight",
    "beit3.vision_embed.proj.weight",
    "radio_model.model.patch_generator.embedder.weight",
)
_RENAMES = {
    r"^blocks\.\d+\.(\d+)\.": r"blocks.\1.",  # DINOv2 trains its blocks in chunks
}
#: DeiT III names its LayerScale as Eva does.
_VIT_RENAMES = {r"\.gamma_(\d)$": r".ls\1.gamma"}
#: What a tensor that only one side has stands for. The first that matches counts.
_FEATURES = {
    r"(?i)lora": "LoRA adapters",
    r"\.ls\d\.gamma|\.gamma_\d": "LayerScale",
    r"reg_token|(register|storage)_tokens": "registers",
    r"dist_token": "a distillation token",
    r"cls_token": "a class token",
    r"\.[qk]_norm\.": "norms on queries and keys",
    r"qkv\.bias|\.[qv]_bias": "biases on queries, keys and values",
    r"rel_pos|relative_position": "relative position biases",
    r"^norm_pre\.": "a norm before the first block",
    r"^fc_norm\.": "a norm after average pooling",
    r"^norm\.": "a final norm",
    r"^attn_pool\.|^MAPHead": "attention pooling",
    r"^patch_embed\.backbone\.|^conv_root": "a convolutional stem",
}


class Mismatch(InputError):
    def __init__(self, *differences: str) -> None:
        super().__init__("; ".join(differences))


def matched(found: Tensors, model: Transformer) -> Tensors:
    """Exactly the model's tensors, in fp32. Only the position embedding is ever resampled."""
    tensors, expected = _under_timms_names(found, model), model.state_dict()
    # timm's filter would resample other patches in silence, and fail on other positions without saying why.
    differences = [*_patch_differences(tensors, model), *_position_differences(tensors, model)]
    if differences and _PATCHES not in tensors:
        raise Mismatch(*differences)
    if not differences:
        tensors = filtered(tensors, model) if not isinstance(model, Eva) else _filtered_for_eva(tensors, model)
    tensors = {name: tensor for name, tensor in tensors.items() if name in expected or not is_known_extra(name, tensor)}
    if differences := [*differences, *_name_differences(tensors, expected)] or [*_shape_differences(tensors, expected)]:
        raise Mismatch(*differences)
    return _checked_copies(tensors)


def matched_network(found: Tensors, model: nn.Module) -> Tensors:
    """The same for a model that only gives features. Its tensors must have timm's names, and none is resampled."""
    classifiers = model.pretrained_cfg.get("classifier") or ()  # type: ignore[union-attr,operator]
    heads = tuple(f"{name}." for name in ([classifiers] if isinstance(classifiers, str) else classifiers))
    # What is no weight, such as a count of batches or a table of indices, the model makes for itself.
    expected = {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}
    derived = {name for name, _ in model.named_buffers(remove_duplicate=False)}
    tensors = {
        name: tensor
        for name, tensor in found.items()
        if name in expected or not (name in derived or name.startswith(heads) or is_known_extra(name, tensor))
    }
    extra = [name for name in tensors if name not in expected]
    missing = [name for name in expected if name not in tensors]
    differences = [f"it has {listed(extra)}, which the architecture lacks"] if extra else []
    differences += [f"it lacks {listed(missing)}"] if missing else []
    if differences := differences or [*_shape_differences(tensors, expected)]:
        raise Mismatch(*differences)
    return _checked_copies(tensors)


def _filtered_for_eva(tensors: Tensors, model: Eva) -> Tensors:
    """timm drops DINOv3's biases where the architecture has none. That is right only if they are zero."""
    if "storage_tokens" not in tensors or getattr(model.blocks[0].attn, "q_bias", None) is not None:
        return filtered(tensors, model)
    biases = {name: tensor for name, tensor in tensors.items() if name.endswith(".qkv.bias")}
    others = {name: tensor for name, tensor in tensors.items() if name not in biases}
    return filtered(others, model) | {name: tensor for name, tensor in biases.items() if tensor.any()}


def _checked_copies(tensors: Tensors) -> Tensors:
    for name, tensor in tensors.items():
        if not (tensor.is_floating_point() or name.endswith(".num_batches_tracked")):
            raise InputError(f"{name} holds {tensor.dtype}. Quantised weights cannot be loaded")
        if not tensor.float().isfinite().all():
            raise InputError(f"{name} holds numbers that are not finite, as a training that diverged leaves them")
    # Copies, because safetensors refuses tensors that share memory.
    return {name: t.float().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}


def check_heads(heads: int | None, model: Transformer) -> None:
    if heads not in (None, wanted := model.blocks[0].attn.num_heads):
        raise Mismatch(f"it has {heads} attention heads, not {wanted}")


def trained_size(found: Tensors, model: Transformer) -> int | None:
    """The image side that the position embedding was made for, if that is not the architecture's."""
    patches = _positions(_under_timms_names(found, model), model)
    if patches in (None, model.patch_embed.num_patches):
        return None
    return int(math.isqrt(patches or 0) * model.patch_embed.patch_size[0])


def _under_timms_names(found: Tensors, model: Transformer) -> Tensors:
    if conversion.is_from_google(found):
        if found["embedding.kernel"].shape[-1] == model.embed_dim:  # another width is the greater difference
            check_heads(conversion.attention_heads(found), model)
        return conversion.from_google(found)
    if conversion.is_from_transformers(found):
        found = conversion.from_transformers(found)
    tensors = conversion.renamed(found, _RENAMES if isinstance(model, Eva) else _RENAMES | _VIT_RENAMES)
    if "register_tokens" in tensors:  # timm knows DINOv2's own layout by its mask token
        tensors.setdefault("mask_token", torch.empty(0))
    return tensors


def _patch_differences(tensors: Tensors, model: Transformer) -> Iterator[str]:
    kernel = next((tensors[name] for name in (_PATCHES, *_FOREIGN_PATCHES) if name in tensors), None)
    expected = model.state_dict().get(_PATCHES)
    if kernel is None or expected is None:
        return
    if kernel.ndim == 2:  # a linear layer on flattened patches
        side = math.isqrt(kernel.shape[1] // expected.shape[1])
        kernel = kernel.unflatten(1, (-1, side, side))
    if kernel.shape[2:] != expected.shape[2:]:
        given, wanted = (" × ".join(map(str, dict.fromkeys(each.shape[2:]))) for each in (kernel, expected))
        yield f"its patch size is {given}, not {wanted}"
    if len(kernel) != len(expected):
        yield f"its width is {len(kernel)}, not {len(expected)}"
    if kernel.shape[1] != expected.shape[1]:
        yield f"its number of input channels is {kernel.shape[1]}, not {expected.shape[1]}"


def _positions(tensors: Tensors, model: Transformer) -> int | None:
    """How many patches the position embedding is for, if its first rows are the ones that the model expects."""
    if "pos_embed" not in tensors or model.pos_embed is None:
        return None
    tokens = 1 if "register_tokens" in tensors else 0 if model.no_embed_class else model.num_prefix_tokens
    return int(tensors["pos_embed"].shape[-2] - tokens)


def _position_differences(tensors: Tensors, model: Transformer) -> Iterator[str]:
    patches = _positions(tensors, model)
    if patches is None:
        return
    is_square = patches == model.patch_embed.num_patches or math.isqrt(max(patches, 1)) ** 2 == patches
    if not is_square or ("register_tokens" in tensors and not model.no_embed_class):
        rows, wanted = tensors["pos_embed"].shape[-2], model.pos_embed.shape[1]
        yield f"its position embedding has {rows} rows, not {wanted}, and another image size does not explain that"


def _name_differences(tensors: Tensors, expected: Tensors) -> Iterator[str]:
    depth, wanted = (1 + max(map(_block, each)) for each in (tensors, expected))
    if depth != wanted:
        yield f"its depth is {depth} blocks, not {wanted}"
    sides = (("it has {}, which the architecture lacks", tensors, expected), ("it lacks {}", expected, tensors))
    for sentence, own, other in sides:
        by_feature: dict[str | None, list[str]] = {}
        for name in own:
            spellings = (
                name,
                name.replace("register_tokens", "reg_token"),
                name.replace("reg_token", "register_tokens"),
            )
            if _block(name) < min(depth, wanted) and other.keys().isdisjoint(spellings):
                feature = next((text for pattern, text in _FEATURES.items() if re.search(pattern, name)), None)
                by_feature.setdefault(feature, []).append(name)
        for feature, names in by_feature.items():
            yield sentence.format(f"{feature} ({listed(names)})" if feature else listed(names))


def _shape_differences(tensors: Tensors, expected: Tensors) -> Iterator[str]:
    """Only the first, as one cause changes many shapes."""
    for name, wanted in expected.items():
        if (shape := tensors[name].shape) == wanted.shape:
            continue
        if name == "reg_token":
            yield f"its number of registers is {shape[-2]}, not {wanted.shape[-2]}"
        elif name.endswith("mlp.fc1.weight"):
            yield f"its MLP's width is {shape[0]}, not {len(wanted)}"
        else:
            yield f"{name} has the shape {list(shape)}, not {list(wanted.shape)}"
        return


def _block(name: str) -> int:
    """-1 for a tensor outside the blocks."""
    match = re.match(r"blocks\.(\d+)\.", name)
    return int(match[1]) if match else -1
