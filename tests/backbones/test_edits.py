"""Each edit, and any mix of them, against timm's own modules, one sample at a time."""

import copy
from functools import partial
from itertools import chain
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import SwiGLUPacked
from torch import nn

from clsweep.backbones.edits import Adapter, LowRank, Prefix, Tokens
from clsweep.backbones.vit import ViT
from clsweep.learners.batch import Batch
from tests.backbones import kinds
from tests.backbones.test_vit import VARIANTS, tiny
from tests.kit import ONLINE

SIZE, WIDTH, DEPTH, RANK = 3, 32, 3, 2
LAYERS = ("q", "k", "v", "proj", "fc1", "fc2")
KINDS = ("dropped", "kept", "read", "prefix", "adapter", *LAYERS)
MODELS = [tiny(**each) for each in (*VARIANTS, {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU})]
IMAGES = torch.randn(SIZE, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def linears_of(block, layer):
    """The layers, and their rows, whose weights an update's rows belong to."""
    if layer in "qkv" and block.attn.qkv is not None:
        start = "qkv".index(layer) * WIDTH
        return [(block.attn.qkv, slice(start, start + WIDTH))]
    if layer == "fc1" and hasattr(block.mlp, "fc1_g"):
        return [(block.mlp.fc1_g, slice(None)), (block.mlp.fc1_x, slice(None))]
    name = f"attn.{layer}_proj" if layer in "qkv" else "attn.proj" if layer == "proj" else f"mlp.{layer}"
    return [(block.get_submodule(name), slice(None))]


def make(model, kind, block, scope):
    """An edit for the whole batch, by sample, or from a pool."""
    is_pooled = scope == "pool" and kind in KINDS[:4]
    lead = (4,) if is_pooled else () if scope == "batch" else (SIZE,)
    chosen = {"chosen_BK": torch.randint(4, (SIZE, 2))} if is_pooled else {}

    def draw(*shape):
        return (0.3 * torch.randn(lead + shape)).requires_grad_()

    if kind == "prefix":
        return Prefix(block, draw(2, 3, WIDTH), **chosen)
    if kind == "adapter":
        return Adapter(block, draw(RANK, WIDTH), draw(WIDTH, RANK), draw(), down_bias=draw(RANK), up_bias=draw(WIDTH))
    if kind in LAYERS:
        weight = torch.cat([linear.weight[rows] for linear, rows in linears_of(model.blocks[block], kind)])
        return LowRank(block, kind, draw(RANK, weight.shape[1]), draw(len(weight), RANK), 0.7)
    return Tokens(block, draw(3, WIDTH), kept=kind == "kept", read=kind == "read", **chosen)


def of_sample(tensor, axes, sample, chosen_BK=None):
    if chosen_BK is not None:
        return torch.cat(list(tensor[chosen_BK[sample]]), dim=-2)
    return tensor[sample] if tensor.ndim > axes else tensor


def plain_block(block, tokens, edits, sample, rope):
    """Low-rank updates are merged into the weights. A prefix joins what timm hands to torch's attention."""
    weights, prefixes = {}, [torch.zeros(2, 0, WIDTH)]
    names = {module: name for name, module in block.named_modules()}
    for each in edits:
        if isinstance(each, LowRank):
            linears = linears_of(block, each.on)
            update = each.scale * of_sample(each.up, 2, sample) @ of_sample(each.down, 2, sample)
            for (linear, rows), part in zip(linears, update.chunk(len(linears)), strict=True):
                weights.setdefault(f"{names[linear]}.weight", linear.weight.detach().clone())[rows] += part
        elif isinstance(each, Prefix):
            prefixes.append(of_sample(each.keys_and_values, 3, sample, each.chosen_BK))
    length, between = tokens.shape[1], []
    dropped = [each for each in edits if isinstance(each, Tokens) and not (each.kept or each.read)]
    tokens = torch.cat([tokens, *(of_sample(each.tokens, 2, sample, each.chosen_BK)[None] for each in dropped)], dim=1)
    more_keys, more_values = torch.cat(prefixes, dim=1).unflatten(-1, (2, WIDTH // 2)).transpose(1, 2)[:, None]

    def attend(queries, keys, values, **_):
        scores = queries @ torch.cat([keys, more_keys], dim=2).mT / keys.shape[-1] ** 0.5
        return scores.softmax(dim=-1) @ torch.cat([values, more_values], dim=2)

    arguments = {}
    if rope is not None:  # prompts follow the patches here, and turn by an angle whose sine is 0 and cosine 1
        still = torch.tensor([0.0, 1.0]).repeat_interleave(rope.shape[1] // 2)
        prompts = tokens.shape[1] - block.attn.num_prefix_tokens - len(rope)
        arguments = {"rope": torch.cat([rope, still.expand(prompts, -1)])}
    with (
        block.norm2.register_forward_pre_hook(lambda _, inputs: between.append(inputs[0])),
        patch.object(nn.functional, "scaled_dot_product_attention", attend),
    ):
        outputs = torch.func.functional_call(block, weights, tokens, arguments)
    for each in (each for each in edits if isinstance(each, Adapter)):
        down, up = of_sample(each.down, 2, sample), of_sample(each.up, 2, sample)
        hidden = nn.functional.linear(between[0], down, of_sample(each.down_bias, 1, sample)).relu()
        outputs = outputs + of_sample(each.scale, 0, sample) * nn.functional.linear(
            hidden, up, of_sample(each.up_bias, 1, sample)
        )
    return outputs[:, :length]


def plain(model, edits):
    features = []
    for sample, image in enumerate(IMAGES):
        embedded, read = model._pos_embed(model.patch_embed(image[None])), []
        tokens, rope = embedded if isinstance(embedded, tuple) else (embedded, None)
        tokens, length = model.norm_pre(tokens), tokens.shape[1]
        for index, block in enumerate(model.blocks):
            own = [each for each in edits if each.block == index]
            for each in (each for each in own if isinstance(each, Tokens) and (each.kept or each.read)):
                joined = of_sample(each.tokens, 2, sample, each.chosen_BK)
                read += range(tokens.shape[1], tokens.shape[1] + len(joined)) if each.read else []
                tokens = torch.cat([tokens, joined[None]], dim=1)
            tokens = plain_block(block, tokens, own, sample, rope)
        tokens = model.norm(tokens)
        features.append(
            model.fc_norm(tokens)[0, read].mean(dim=0) if read else model.forward_head(tokens[:, :length])[0]
        )
    return torch.stack(features)


def with_gradients(features, edits):
    """The features, and then one flat gradient for each edit."""
    tensors = [[value for value in vars(each).values() if getattr(value, "requires_grad", False)] for each in edits]
    gradients = iter(torch.autograd.grad(features.sin().sum(), list(chain(*tensors)), materialize_grads=True))
    return features, *(torch.cat([next(gradients).flatten() for _ in own]) for own in tensors)


def assert_as_timm(model, edits, vit=None):
    vit = vit or ViT(lambda: copy.deepcopy(model))
    ours = with_gradients(Batch(IMAGES.clone, vit, 0).encode(edits), edits)
    expected = with_gradients(plain(model, edits), edits)
    assert not torch.allclose(expected[0], model(IMAGES), atol=1e-3)
    torch.testing.assert_close(ours[0], expected[0], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours[1:], expected[1:], atol=1e-3, rtol=1e-3)
    return expected


@pytest.mark.parametrize("scope", ["batch", "sample", "pool"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_gives_timms_features_and_gradients_in_each_block(kind, scope):
    torch.manual_seed(0)
    for block in range(DEPTH):
        assert_as_timm(MODELS[0], [make(MODELS[0], kind, block, scope)])


@given(
    st.sampled_from(range(len(MODELS))),
    st.lists(
        st.tuples(st.sampled_from(KINDS), st.integers(0, 2), st.sampled_from(["batch", "sample", "pool"])),
        min_size=2,
        max_size=7,
    ),
)
def test_so_does_any_mix_on_any_kind_of_vit(model, wanted):
    torch.manual_seed(0)
    assert_as_timm(MODELS[model], [make(MODELS[model], *each) for each in wanted])


@pytest.mark.parametrize("name", kinds.VITS)
def test_so_does_each_edit_on_each_of_todays_vits(name):
    model, vit = kinds.as_it_is_read(name), ViT(partial(kinds.model, name))
    rounding = ViT(vit.build, torch.bfloat16)
    torch.manual_seed(0)
    every = [make(model, kind, block, "sample") for kind in KINDS for block in (1, DEPTH - 1)]
    unread = [each for each in every if not getattr(each, "read", False)]
    for edits in (every, unread):
        exact = assert_as_timm(model, edits, vit)
        rounded = with_gradients(Batch(IMAGES.clone, rounding, 0).encode(edits), edits)
        for one, other in zip(exact, rounded, strict=True):
            assert other.dtype == torch.float32
            assert (one - other).norm() <= 0.15 * one.norm()
        assert not torch.equal(exact[0], rounded[0])


@pytest.mark.parametrize("block", [-1, DEPTH])
def test_an_edit_of_no_block_is_refused(block):
    with pytest.raises(ValueError, match=f"There is no block {block}"):
        Batch(IMAGES.clone, ViT(lambda: MODELS[0]), 0).encode([Tokens(block, torch.zeros(1, WIDTH))])


def test_input_statistics_are_those_of_what_timms_attention_is_given(world):
    run = world.run(ONLINE, {"learner.name": "linear_probe"})
    context, seen, rows = world.context(run), [], torch.arange(40)
    model = context.setup.vit.build()
    model.blocks[2].attn.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(0, 1)))
    with torch.no_grad():
        model(context.loader.plain(context.loader.images, rows, False).images_B3SS)
    [statistics] = context.loader.input_statistics(context.member(run).learner, rows, [2]).values()
    assert statistics.tokens == len(seen[0])
    torch.testing.assert_close(statistics.mean_D, seen[0].mean(dim=0), atol=1e-4, rtol=0)
    torch.testing.assert_close(statistics.second_moment_DD, seen[0].T @ seen[0] / len(seen[0]), atol=1e-4, rtol=0)
