"""timm's `Block.forward` and `EvaBlock.forward`, with edits, and with outputs only for the tokens that will be read.

B batch, N tokens, P patches, L prompt length, D width, H heads, E width of a head.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from timm.layers import apply_rot_embed_cat
from timm.models.eva import EvaBlock
from timm.models.vision_transformer import Block
from torch import Tensor

from clsweep.backbones.edits import Adapter, LowRank
from clsweep.backbones.kernels import attend, project

Updates = Sequence[LowRank | Adapter]
AnyBlock: TypeAlias = Block | EvaBlock

_ALL, _QUERIES, _KEYS_AND_VALUES = range(3), range(1), range(1, 3)


def run_block(
    block: AnyBlock,
    tokens_BND: Tensor,
    prefix: Tensor | None,
    read: slice | None,
    updates: Updates = (),
    rotations: Tensor | None = None,
) -> Tensor:
    """`rotations` has a row for each patch. The patches are the last tokens, and `read` includes none of them."""
    attention = block.attn
    normed_BND = querying_BND = block.norm1(tokens_BND)
    if read is None:
        queries, keys, values = _projected(attention, normed_BND, _ALL)
    else:
        tokens_BND, querying_BND = tokens_BND[:, read], normed_BND[:, read]
        [queries] = _projected(attention, querying_BND, _QUERIES)
        keys, values = _projected(attention, normed_BND, _KEYS_AND_VALUES)
    queries = _updated(queries, querying_BND, "q", updates)
    keys, values = _updated(keys, normed_BND, "k", updates), _updated(values, normed_BND, "v", updates)
    q_BNHE, k_BNHE, v_BNHE = [torch.unflatten(each, -1, (attention.num_heads, -1)) for each in (queries, keys, values)]
    q_BNHE, k_BNHE = attention.q_norm(q_BNHE), attention.k_norm(k_BNHE)
    if rotations is not None:
        q_BNHE = _rotated(attention, q_BNHE, rotations) if read is None else q_BNHE
        k_BNHE = _rotated(attention, k_BNHE, rotations)
    if prefix is not None:
        prefix_B2LHE = prefix.expand(len(tokens_BND), -1, -1, -1).to(v_BNHE.dtype).unflatten(-1, v_BNHE.shape[-2:])
        k_BLHE, v_BLHE = prefix_B2LHE.unbind(dim=1)
        k_BNHE, v_BNHE = torch.cat([k_BLHE, k_BNHE], dim=1), torch.cat([v_BLHE, v_BNHE], dim=1)
    mixed_BHNE = attend(q_BNHE.transpose(1, 2), k_BNHE.transpose(1, 2), v_BNHE.transpose(1, 2))
    mixed_BND = attention.norm(mixed_BHNE.transpose(1, 2).flatten(2))
    tokens_BND = tokens_BND + _scaled(block, 1, _updated(attention.proj(mixed_BND), mixed_BND, "proj", updates))
    outputs_BND = tokens_BND + _scaled(block, 2, _mlp(block, block.norm2(tokens_BND), updates))
    for adapter in updates:
        if isinstance(adapter, Adapter):
            outputs_BND = (outputs_BND + adapter(tokens_BND)).to(tokens_BND.dtype)
    return outputs_BND


def as_prefix(block: AnyBlock, prompts_LD: Tensor, updates: Updates = ()) -> Tensor:
    """The keys and values, 2 × L × D, of tokens that join the block's input. Leading axes are kept."""
    normed_LD = block.norm1(prompts_LD)
    keys, values = _projected(block.attn, normed_LD, _KEYS_AND_VALUES)
    keys, values = _updated(keys, normed_LD, "k", updates), _updated(values, normed_LD, "v", updates)
    keys = block.attn.k_norm(keys.unflatten(-1, (block.attn.num_heads, -1))).flatten(-2)
    return torch.stack(torch.broadcast_tensors(keys, values), dim=-3).float()


def _projected(attention: Any, normed: Tensor, parts: range) -> tuple[Tensor, ...]:
    """These parts of the queries, keys and values. An Eva may have a layer for each, or keep their biases apart."""
    if attention.qkv is None:
        return tuple((attention.q_proj, attention.k_proj, attention.v_proj)[part](normed) for part in parts)
    width = attention.proj.in_features
    rows = slice(parts.start * width, parts.stop * width)
    outputs = attention.qkv(normed) if len(parts) == len(_ALL) else project(attention.qkv, normed, rows)
    if getattr(attention, "q_bias", None) is not None:
        outputs = outputs + torch.cat([attention.q_bias, attention.k_bias, attention.v_bias])[rows].to(outputs.dtype)
    return outputs.chunk(len(parts), dim=-1) if len(parts) > 1 else (outputs,)


def _rotated(attention: Any, heads_BNHE: Tensor, rotations: Tensor) -> Tensor:
    """Only patches have a place in the image. Prompts, like registers and the class token, stay as they are."""
    others, patches_BPHE = heads_BNHE.split([heads_BNHE.shape[1] - len(rotations), len(rotations)], dim=1)
    rotated_BPHE = apply_rot_embed_cat(patches_BPHE, rotations[:, None], half=attention.rotate_half)
    return torch.cat([others, rotated_BPHE.to(others.dtype)], dim=1)


def _scaled(block: AnyBlock, branch: int, outputs_BND: Tensor) -> Tensor:
    """LayerScale."""
    if not isinstance(block, EvaBlock):
        return (block.ls1 if branch == 1 else block.ls2)(outputs_BND)
    gamma_D = block.gamma_1 if branch == 1 else block.gamma_2
    return outputs_BND if gamma_D is None else gamma_D * outputs_BND


def _updated(outputs: Tensor, inputs: Tensor, layer: str, updates: Updates) -> Tensor:
    if not updates:
        return outputs
    own = [each(inputs) for each in updates if isinstance(each, LowRank) and each.on == layer]
    return sum(own, outputs).to(outputs.dtype) if own else outputs


def _mlp(block: AnyBlock, normed_BND: Tensor, updates: Updates) -> Tensor:
    mlp = block.mlp
    if not any(isinstance(each, LowRank) and each.on.startswith("fc") for each in updates):
        return mlp(normed_BND)
    is_split = hasattr(mlp, "fc1_g")  # as in the larger DINOv3s; to an edit the two are one layer, the gate first
    hidden = torch.cat([mlp.fc1_g(normed_BND), mlp.fc1_x(normed_BND)], dim=-1) if is_split else mlp.fc1(normed_BND)
    hidden = _updated(hidden, normed_BND, "fc1", updates)
    if is_split or hasattr(mlp, "gate_last"):  # a gated MLP, as in the largest DINOv2
        first, second = hidden.chunk(2, dim=-1)
        hidden = first * mlp.act(second) if getattr(mlp, "gate_last", False) else mlp.act(first) * second
    else:
        hidden = mlp.act(hidden)
    hidden = mlp.norm(hidden)
    return _updated(mlp.fc2(hidden), hidden, "fc2", updates)
