"""Which of a checkpoint's tensors are the ViT. Each of the others must be a known head, or the state of the training.

A *root* is the start that the names of one ViT's tensors share, such as `state_dict.module.`. It may be empty.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

import torch

from clsweep.backbones.files import Tensors
from clsweep.errors import InputError, SettingError

_KEY = "backbone.checkpoint_key"
#: What `checkpoint_key` calls the empty root.
_TOP = "top"
#: A patch embedding marks a root: timm's, transformers', Google's, OpenAI CLIP's, BEiT-3's or RADIO's.
_ROOT = re.compile(
    r"((?:[^.]*\.)*?)(?:patch_embed\..*weight|embeddings\.patch_embeddings\..*weight|embedding\.kernel"
    r"|visual\.conv1\.weight|beit3\.vision_embed\.proj\.weight|radio_model\.model\.patch_generator\.embedder\.weight)"
)
#: Of one level of a name: classifiers, the heads of self-supervised training, and the text side of CLIP.
_HEAD = re.compile(
    r"(.*_)?(heads?|classifier|projector|projection|predictor|decoder|pooler|prototypes|queue|text)(_.*|\d+)?"
    r"|fc\d*|linear|proj|pre_logits|mask_token|masked_embed|logit_(scale|bias)"
    r"|transformer|token_embedding|positional_embedding|ln_final|attn_mask"
)
_TRAINING_STATE = re.compile(
    r"(?:^|[._])(opt|optim|optimi[sz]ers?|sched|schedulers?|scaler|loss|losses|criterion|rng|metrics?|acc\d*|accuracy"
    r"|scores?|history|stats|callbacks|loops|args|cfg|config|hparams|hyper_parameters|mean|std|center|class_weights?)"
    r"(?:$|[._])",
    re.IGNORECASE,
)
#: An optimiser may keep its moments under the parameters' own names.
_MOMENTS = re.compile(r"(^|\.)(optimi[sz]er[^.]*|opt(?!\.target\.))\.")


def backbone_of(tensors: Tensors, key: str | None, expected: Sequence[str] = ()) -> tuple[str, Tensors]:
    """The backbone's root, and the tensors below it, heads included. With a `key`, the user has waived all others.

    A network that is no ViT is found by `expected`: the names in its state dict, in order.
    """
    roots, kind = _roots(tensors, expected), "network" if expected else "ViT"
    if not roots:
        held = f"Its tensors are {listed(tensors)}" if tensors else "It holds no tensor"
        mark = "patch embedding of a ViT, such as patch_embed.proj.weight"
        raise InputError(f"it has no {f'{expected[0]}, as timm names it' if expected else mark}. {held}")
    by_root: dict[str | None, Tensors] = {root: {} for root in (*roots, None)}
    for name, tensor in tensors.items():
        own = max((root for root in roots if name.startswith(root)), key=len, default=None)
        by_root[own][name.removeprefix(own or "")] = tensor
    chosen = roots if key is None else _selected(roots, key)
    if not chosen:
        raise SettingError(_KEY, f"the weights have no {kind} under '{key}'. Choose {_choices(roots, roots)}.")
    root = chosen[0]
    if not all(_are_equal(by_root[root], by_root[other]) for other in chosen[1:]):
        raise InputError(f"it holds {len(chosen)} different {kind}s. Set `{_KEY}` to {_choices(chosen, roots)}")
    beside = {} if key else by_root[None]
    if unknown := [name for name, tensor in beside.items() if not _is_known_beside(roots, name, tensor)]:
        advice = f"To load the {kind} alone, set `{_KEY}` to {_choices([root], roots)}"
        raise InputError(f"beside the {kind} it holds {listed(unknown)}, which would go unused. {advice}")
    return root, by_root[root]


def is_known_extra(name: str, tensor: torch.Tensor) -> bool:
    """Whether a tensor below the root, which the ViT does not expect, is a head or the state of the training."""
    first = name.partition(".")[0]
    return bool(_HEAD.fullmatch(first) or _TRAINING_STATE.search(first)) or (first == name and _is_count(tensor))


def listed(names: Iterable[str]) -> str:
    first, *more = names
    return f"{first} and {len(more):,} more" if more else first


def _roots(tensors: Tensors, expected: Sequence[str]) -> list[str]:
    mark = re.compile(rf"((?:[^.]*\.)*?){re.escape(expected[0])}") if expected else _ROOT
    # A ResNet's first tensor is conv1.weight, and each of its blocks has one too, however many they are.
    inner = tuple(_without_numbers(name) for name in expected[1:] if mark.fullmatch(name))
    matches = (mark.fullmatch(name) for name in tensors if not _without_numbers(name).endswith(inner))
    return sorted({match[1] for match in matches if match and not _MOMENTS.search(match[1])})


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _is_known_beside(roots: list[str], name: str, tensor: torch.Tensor) -> bool:
    branches = (_branch(name, root) for root in roots)
    return _is_count(tensor) or bool(_TRAINING_STATE.search(name)) or any(map(_HEAD.fullmatch, branches))


def _branch(name: str, root: str) -> str:
    """The level at which a name leaves the way to a root."""
    *levels, last = name.split(".")
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(levels, root.split("."), strict=False))
    return [*levels, last][len(list(shared))]


def _is_count(tensor: torch.Tensor) -> bool:
    """Steps, scores, indices and generators' states are no weights."""
    return tensor.ndim == 0 or not tensor.is_floating_point()


def _are_equal(one: Tensors, other: Tensors) -> bool:
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def _selected(roots: list[str], key: str) -> list[str]:
    """The root that a key spells in full, or else those that it is a part of."""
    wanted = f".{key.strip('.').lower()}."
    spelt = {root: f".{root or _TOP + '.'}".lower() for root in roots}
    return [root for root in roots if spelt[root] == wanted] or [root for root in roots if wanted in spelt[root]]


def _choices(among: list[str], roots: list[str]) -> str:
    def key_of(root: str) -> str:
        whole = root.removesuffix(".") or _TOP
        return next((level for level in whole.split(".") if _selected(roots, level) == [root]), whole)

    return " or ".join(f"'{key_of(root)}'" for root in among)
