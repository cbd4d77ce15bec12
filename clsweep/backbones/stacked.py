"""Several passes over the same images as one, so that the host issues each operation once for all of them.

M passes, B batch, N tokens, D width. The edits of a stacked pass are ordinary ones for a batch of M × B, but that a
tensor may have the two axes M × 1 or M × B in front. Pools are joined into one.
"""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from clsweep.backbones.edits import AXES, Edit, Prefix, Tokens, is_plain, map_tensors, tensors_of
from clsweep.backbones.vit import ViT


def signature(edits: Sequence[Edit]) -> Hashable | None:
    """Equal for passes that can be stacked, whose pools may differ in size. None if this one cannot be."""
    if not all(map(is_plain, edits)):
        return None
    return tuple(
        (name, each.shape[_is_pool(edit, name) :], each.dtype, each.requires_grad)
        if isinstance(each, Tensor)
        else (name, each)
        for edit in edits
        for name, each in vars(edit).items()
    )


def encode_stacked(vit: ViT, tokens_BND: Tensor, passes: Sequence[Sequence[Edit]], start: int) -> Tensor:
    """M × B × D: what `vit.encode` gives for each list of edits, which have one `signature`."""
    edits = [_stacked(alike) for alike in zip(*passes, strict=True)]
    return vit.encode(tokens_BND.repeat(len(passes), 1, 1), edits, start=start).unflatten(0, (len(passes), -1))


def stacks_exactly(vit: ViT, tokens_BND: Tensor, passes: Sequence[Sequence[Edit]], start: int) -> bool:
    """Whether passes of these shapes get the same bits stacked as alone, in their features and their gradients.

    A kernel chooses its order of adding by the shapes, and not by the values. So a trial tells, if its values are
    random: real ones may be zeros, which add up alike in any order.
    """
    generator = torch.Generator().manual_seed(0)

    def drawn(like: Tensor) -> Tensor:
        if not like.is_floating_point():
            return like
        return torch.randn(like.shape, generator=generator).div_(4).to(like).requires_grad_(like.requires_grad)

    def trial(edit: Edit, stride: int) -> Edit:
        made = map_tensors(drawn, edit)
        if (pool := pool_of(made)) is not None:
            like = vars(made)["chosen_BK"]
            vars(made)["chosen_BK"] = (torch.arange(like.numel()) * stride % len(pool)).view_as(like).to(like)
        return made

    # The choices do count: one trial reaches as many entries as can be, and another adds up the gradients of one.
    has_pools = any(pool_of(edit) is not None for edit in passes[0])
    trials = ([[trial(edit, stride) for edit in edits] for edits in passes] for stride in (1, 0)[: 1 + has_pools])
    return all(_is_exact(vit, drawn(tokens_BND), each, start, generator) for each in trials)


def pool_of(edit: Edit) -> Tensor | None:
    if isinstance(edit, Tokens | Prefix) and edit.chosen_BK is not None:
        return edit.tokens if isinstance(edit, Tokens) else edit.keys_and_values
    return None


def _is_exact(
    vit: ViT, tokens_BND: Tensor, passes: Sequence[Sequence[Edit]], start: int, generator: torch.Generator
) -> bool:
    stacked_MBD = encode_stacked(vit, tokens_BND, passes, start)
    alone_MBD = torch.stack([vit.encode(tokens_BND, edits, start=start) for edits in passes])
    outcomes = [[stacked_MBD], [alone_MBD]]
    if alone_MBD.requires_grad:
        trained = [each for edits in passes for each in tensors_of(edits) if each.requires_grad]
        gradient_MBD = torch.randn(alone_MBD.shape, generator=generator).to(alone_MBD)
        for outcome in outcomes:
            outcome += torch.autograd.grad(outcome[0], trained, gradient_MBD, materialize_grads=True)
    return all(map(torch.equal, *outcomes))


def _stacked(alike: Sequence[Edit]) -> Edit:
    made, fields = map_tensors(lambda tensor: tensor, alike[0]), vars(alike[0])
    for name in AXES.keys() & fields.keys():
        tensors = [getattr(edit, name) for edit in alike]
        if _is_pool(made, name):
            vars(made).update({name: torch.cat(tensors), "chosen_BK": _joined_choices(alike, tensors)})
        elif isinstance(tensors[0], Tensor):
            stacked = torch.stack(tensors)
            vars(made)[name] = stacked[:, None] if tensors[0].ndim == AXES[name] else stacked
    return made


def _joined_choices(alike: Sequence[Edit], pools: Sequence[Tensor]) -> Tensor:
    """Each pass looks its entries up among its own places, so that a wrong index cannot reach another's pool."""
    sizes = [len(pool) for pool in pools]
    places = torch.arange(sum(sizes), device=pools[0].device).split(sizes)
    return torch.cat([own[vars(edit)["chosen_BK"]] for own, edit in zip(places, alike, strict=True)])


def _is_pool(edit: Edit, name: str) -> bool:
    return name in AXES and vars(edit).get("chosen_BK") is not None
