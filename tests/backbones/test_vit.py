import copy
import json
import re
from types import SimpleNamespace

import pytest
import safetensors.torch
import timm
import torch

from clsweep.backbones import kernels
from clsweep.backbones.edits import Tokens
from clsweep.backbones.load import load_vit
from clsweep.backbones.prepare import prepare_backbone
from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.backbones.vit import ViT
from clsweep.errors import InputError, StoreError

TINY = {"img_size": 16, "patch_size": 4, "embed_dim": 32, "depth": 3, "num_heads": 2}
VARIANTS = [
    {},
    {"init_values": 0.5},
    {"qk_norm": True, "qkv_bias": False},
    {"reg_tokens": 2, "no_embed_class": True},
    {"pre_norm": True, "fc_norm": True},
]


def tiny(architecture="vit_tiny_patch16_224", **arguments):
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=0, **TINY | arguments).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def save_as_transformers(model, folder, kind, prefix=""):
    """The inverse of the loader's renaming, written from the two libraries' layouts."""
    is_vit = kind == "vit"
    names = {
        "cls_token": "embeddings.cls_token",
        "pos_embed": "embeddings.position_embeddings",
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "^norm": "layernorm",
        "blocks": "encoder.layer",
        "attn.proj": "attention.output.dense",
        r"ls(\d).gamma": r"layer_scale\1.lambda1",
    }
    if is_vit:
        names |= {"norm1": "layernorm_before", "norm2": "layernorm_after"}
        names |= {"mlp.fc1": "intermediate.dense", "mlp.fc2": "output.dense"}
    tensors = {"pooler.dense.bias" if is_vit else "embeddings.mask_token": torch.zeros(1, 32)}
    for name, tensor in model.state_dict().items():
        for ours, theirs in names.items():
            name = re.sub(ours, theirs, name)
        if "attn.qkv" in name:
            for part, third in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                tensors[prefix + name.replace("attn.qkv", f"attention.attention.{part}")] = third.clone()
        else:
            tensors[prefix + name] = tensor
    folder.mkdir(exist_ok=True)
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    config = {"model_type": kind, "hidden_size": 32, "image_size": 16, "patch_size": 4, "num_hidden_layers": 3}
    config |= {"num_attention_heads": 2, **({"intermediate_size": 128} if is_vit else {"mlp_ratio": 4})}
    config |= {"num_register_tokens": 2} if "registers" in kind else {}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    return BackboneSettings(name=str(folder))


@pytest.mark.parametrize("arguments", VARIANTS, ids=str)
def test_the_shortcuts_equal_timms_own_blocks(arguments):
    plain, vit = tiny(**arguments), ViT(lambda: tiny(**arguments))
    images, prompts = torch.randn(3, 3, 16, 16), torch.randn(3, 4, 32, requires_grad=True)
    tokens = vit.embed(images)

    def finish(outputs):
        return plain.fc_norm(plain.norm(outputs))

    def assert_equal_with_gradients(fast, expected):
        torch.testing.assert_close(fast, expected, atol=1e-4, rtol=1e-4)
        gradients = (torch.autograd.grad(each[:, 0].sum(), prompts) for each in (fast, expected))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)

    torch.testing.assert_close(vit.encode(tokens), plain(images), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(vit.before_last_block(tokens), plain.blocks[:-1](tokens)[:, 0], atol=1e-4, rtol=1e-4)
    kept = plain.blocks(torch.cat([tokens[:, :1], prompts, tokens[:, 1:]], dim=1))
    assert_equal_with_gradients(vit.encode(tokens, [Tokens(0, prompts, read=True)]), finish(kept)[:, 1:5].mean(dim=1))
    dropped = tokens
    for block in plain.blocks:
        dropped = block(torch.cat([dropped, prompts], dim=1))[:, : tokens.shape[1]]
    edits = [Tokens(block, prompts) for block in range(3)]
    assert_equal_with_gradients(vit.encode(tokens, edits), finish(dropped)[:, 0])


def test_bf16_differs_from_fp32_only_by_rounding():
    images, prompts = torch.randn(3, 3, 16, 16), torch.randn(4, 32, requires_grad=True)
    results = []
    for vit in (ViT(tiny), ViT(tiny, torch.bfloat16)):
        features = vit.encode(vit.embed(images), [Tokens(1, prompts)])
        results.append((features, *torch.autograd.grad(features[:, 0].sum(), prompts)))
    for exact, rounded in zip(*results, strict=True):
        assert rounded.dtype == torch.float32
        assert 0 < (exact - rounded).norm() < 0.05 * exact.norm()


def test_a_bf16_pass_without_gradients_rounds_as_one_with_them():
    vit = ViT(tiny, torch.bfloat16)
    tokens = vit.embed(torch.randn(3, 3, 16, 16))
    plain, traced = vit.encode(tokens), vit.encode(tokens.clone().requires_grad_())
    assert (plain - traced).norm() < 0.02 * traced.norm()


@pytest.mark.parametrize("part", ["mlp", "mlp.fc1", "mlp.act", "mlp.fc2"])
@pytest.mark.parametrize("way", ["register_forward_hook", "register_forward_pre_hook", "forward"])
def test_no_faster_route_skips_what_a_user_attached(part, way):
    vit, calls = ViT(tiny, torch.bfloat16), []
    module = vit.model.blocks[0].get_submodule(part)
    if way == "forward":
        module.forward = lambda inputs, own=module.forward: calls.append(1) or own(inputs)
    else:
        getattr(module, way)(lambda *_: calls.append(1))
    vit.encode(vit.embed(torch.randn(3, 3, 16, 16)))
    assert calls == [1]


@pytest.mark.parametrize("bias", [True, False])
def test_a_cpu_without_bf16_units_rounds_as_torch_does(monkeypatch, bias):
    monkeypatch.setattr(kernels, "CPU_HAS_BF16", False)
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 48, bias).bfloat16().requires_grad_(False)
    inputs, results = torch.randn(5, 7, 64).bfloat16().requires_grad_(), []
    for _ in ("plain", "packed"):
        outputs = layer(inputs)
        results.append((outputs, *torch.autograd.grad(outputs.square().sum(), inputs)))
        kernels.pack_linear_layers(layer, torch.bfloat16)
    torch.testing.assert_close(results[1], results[0], rtol=2**-7, atol=2**-7)
    torch.testing.assert_close(kernels.project(layer, inputs, slice(8)), results[0][0][..., :8], rtol=2**-7, atol=2**-7)


@pytest.mark.parametrize("change", ["thaw", "overwrite", "copy"])
def test_packed_layers_can_be_thawed_overwritten_and_copied(change):
    torch.manual_seed(0)
    plain, inputs = timm.layers.Mlp(16, 32).bfloat16().requires_grad_(False), torch.randn(4, 16).bfloat16()
    kernels.pack_linear_layers(packed := copy.deepcopy(plain), torch.bfloat16)
    before, outputs = packed(inputs), []
    for mlp in (plain, copy.deepcopy(packed) if change == "copy" else packed):
        if change == "thaw":
            optimizer = torch.optim.SGD(mlp.fc1.requires_grad_().parameters(), 0.1, fused=True)
            mlp(inputs).sum().backward()
            optimizer.step()
            mlp.requires_grad_(False)
        else:
            mlp.fc1.weight.mul_(4)
        outputs.append(mlp(inputs))
    torch.testing.assert_close(*outputs, rtol=0.02, atol=0.02)
    assert (outputs[1] - before).abs().max() > 0.1


@pytest.mark.parametrize(("kind", "prefix"), [("vit", ""), ("vit", "vit."), ("dinov2", "")])
def test_a_transformers_checkpoint_loads_into_timm_at_any_size(store, tmp_path, kind, prefix):
    model = tiny() if kind == "vit" else tiny("vit_small_patch14_dinov2")
    weights = prepare_backbone(store, save_as_transformers(model, tmp_path / "model", kind, prefix))
    images, vit, larger = torch.randn(2, 3, 16, 16), *(load_vit(store, weights, size, "fp32") for size in (16, 24))
    torch.testing.assert_close(vit.encode(vit.embed(images)), model(images), atol=1e-4, rtol=1e-4)
    assert larger.embed(torch.randn(2, 3, 24, 24)).shape == (2, 37, 32)
    with pytest.raises(InputError, match="The nearest is 16"):
        weights.check_size(17)


def test_so_does_dinov2_with_registers(store, tmp_path):
    model, images = tiny("vit_small_patch14_reg4_dinov2", reg_tokens=2), torch.randn(2, 3, 16, 16)
    state = model.state_dict()
    # That layout has a position for the class token, which timm adds to the token.
    state["pos_embed"] = torch.cat([state["cls_token"] / 2, state["pos_embed"]], dim=1)
    state["cls_token"], state["embeddings.register_tokens"] = state["cls_token"] / 2, state.pop("reg_token")
    saved = SimpleNamespace(state_dict=lambda: state)
    weights = prepare_backbone(store, save_as_transformers(saved, tmp_path, "dinov2_with_registers"))
    vit = load_vit(store, weights, 16, "fp32")
    torch.testing.assert_close(vit.encode(vit.embed(images)), model(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("file", ["weights.safetensors", "weights.pth"])
def test_a_local_file_for_a_timm_architecture(store, tmp_path, file):
    model = timm.create_model("test_vit.r160_in1k").eval()
    (torch.save if file.endswith("pth") else safetensors.torch.save_file)(model.state_dict(), tmp_path / file)
    weights = prepare_backbone(store, BackboneSettings(name="test_vit", weights=str(tmp_path / file)))
    vit, images = load_vit(store, weights, 160, "fp32"), torch.randn(1, 3, 160, 160)
    torch.testing.assert_close(vit.encode(vit.embed(images)), model.forward_features(images)[:, 0], atol=1e-4, rtol=0)


def test_the_fingerprint_follows_the_weights_and_not_their_place(store, tmp_path):
    first, copy = (save_as_transformers(tiny(), tmp_path / name, "vit") for name in ("first", "copy"))
    before = prepare_backbone(store, first)
    assert prepare_backbone(store, copy).fingerprint == before.fingerprint
    assert Weights.find(store, first) == before
    edited = tiny()
    edited.norm.bias.data += 1
    save_as_transformers(edited, tmp_path / "first", "vit")
    assert Weights.find(store, first) is None
    assert prepare_backbone(store, first).fingerprint != before.fingerprint


def test_a_missing_tensor_never_stays_random(store, tmp_path):
    settings = save_as_transformers(tiny(depth=2), tmp_path / "model", "vit")
    with pytest.raises(InputError, match="depth is 2 blocks, not 3"):
        prepare_backbone(store, settings)


@pytest.mark.parametrize("missing", ["pretrained_cfg", "mean", "std"])
def test_a_key_that_a_configuration_lacks_is_named(store, tmp_path, missing):
    statistics = {key: [0.5] * 3 for key in ("mean", "std") if key != missing}
    config = {"architecture": "vit_tiny_patch16_224", "pretrained_cfg": statistics}
    (tmp_path / "config.json").write_text(json.dumps({key: config[key] for key in config if key != missing}))
    with pytest.raises(InputError, match=f"it lacks '{missing}'"):
        prepare_backbone(store, BackboneSettings(name=str(tmp_path)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("vit_base_patch16_224", "full tag"),
        ("vit_bse_patch16_224.augreg_in21k", "vit_base_patch16_224"),
        ("resnet18", "full tag"),
        ("somebody/nothing", "needs no download"),  # the tests are offline
    ],
)
def test_a_wrong_name_is_explained(store, name, message):
    with pytest.raises(InputError, match=message):
        prepare_backbone(store, BackboneSettings(name=name))


def test_damaged_weights_are_named(store, tmp_path, monkeypatch):
    monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path / "cache"))
    weights = prepare_backbone(store, save_as_transformers(tiny(), tmp_path / "model", "vit"))
    store.write_bytes(weights.path, store.read_bytes(weights.path)[:-1] + b"!")
    with pytest.raises(StoreError, match="does not match its checksum"):
        load_vit(store, weights, 16, "fp32").embed(torch.zeros(1, 3, 16, 16))
