"""Today's ViTs, and networks that only give features: from a file to timm's own output."""

import json
from functools import partial

import pytest
import timm
import torch

from clsweep.backbones import kernels
from clsweep.backbones.edits import Tokens
from clsweep.backbones.load import load_vit
from clsweep.backbones.prepare import prepare_backbone
from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.backbones.vit import TrainableViT, ViT
from clsweep.errors import InputError
from clsweep.learners.batch import Batch
from clsweep.store.sources import read_manifest
from tests.backbones import kinds
from tests.backbones.saved import under

IMAGES = torch.randn(3, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def features(vit, images=IMAGES):
    return Batch(images.clone, vit, 0).features_BD


def with_weights(tmp_path, name, content, key=None):
    """Settings for a checkpoint, under the tiny architecture of that name."""
    folder = kinds.folder(tmp_path / str(len(list(tmp_path.iterdir()))), name)
    torch.save(content, folder / "checkpoint.pth")
    return BackboneSettings(name=str(folder), weights=str(folder / "checkpoint.pth"), checkpoint_key=key)


@pytest.mark.parametrize("name", kinds.ALL)
def test_a_saved_model_gives_timms_features(store, tmp_path, monkeypatch, name):
    model = kinds.as_it_is_read(name, num_classes=5)
    settings = BackboneSettings(name=str(kinds.folder(tmp_path / name, name, model.state_dict())))
    weights, expected = prepare_backbone(store, settings), model.forward_head(model.forward_features(IMAGES), True)
    assert Weights.find(store, settings) == weights
    assert (weights.width, weights.network is None) == (expected.shape[1], name in kinds.VITS)
    random_state = torch.get_rng_state()
    torch.testing.assert_close(features(load_vit(store, weights, 16, "fp32")), expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(random_state, torch.get_rng_state())
    monkeypatch.setattr(kernels, "CPU_HAS_BF16", kernels.CPU_HAS_BF16 or name in kinds.NETWORKS)
    assert 0 < (features(load_vit(store, weights, 16, "bf16")) - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("name", ["siglip", "dinov3", "eva02"])
def test_another_image_size_gives_what_timm_gives_there(store, tmp_path, name):
    weights = prepare_backbone(store, BackboneSettings(name=str(kinds.folder(tmp_path / name, name))))
    model, images = kinds.as_it_is_read(name), torch.randn(2, 3, 24, 24)
    model.set_input_size((24, 24))
    torch.testing.assert_close(features(load_vit(store, weights, 24, "fp32"), images), model(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", kinds.VITS)
def test_a_copy_that_trains_gets_timms_gradients(name):
    model = kinds.as_it_is_read(name)
    expected = torch.autograd.grad(model(IMAGES).sin().sum(), list(model.parameters()))
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.bfloat16, 0.1)):
        copy = TrainableViT(ViT(partial(kinds.model, name), dtype)).train()
        gradients = torch.autograd.grad(copy(IMAGES).sin().sum(), list(copy.parameters()))
        ours, timms = (torch.cat([each.flatten() for each in side]) for side in (gradients, expected))
        assert (ours - timms).norm() < tolerance * timms.norm()


@pytest.mark.parametrize("name", ["siglip", "average", "dinov3", "eva02"])
def test_the_early_query_is_the_class_token_or_else_the_mean_patch(name):
    model, vit, entering = kinds.model(name), ViT(partial(kinds.model, name)), []
    model.blocks[-1].register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0]))
    model(IMAGES)
    expected = entering[0][:, 0] if name == "dinov3" else entering[0][:, -16:].mean(dim=1)
    torch.testing.assert_close(Batch(IMAGES.clone, vit, 0).early_features_BD, expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(vit.class_position_D, model.pos_embed[0, 0] if name == "eva02" else torch.zeros(32))


def as_metas_dinov3(state):
    saved = {"mask_token": torch.zeros(1, 32), "rope_embed.periods": torch.ones(4)}
    for name, tensor in state.items():
        if not name.endswith("_bias"):
            name = name.replace("gamma_1", "ls1.gamma").replace("gamma_2", "ls2.gamma").replace("mlp.fc1_g", "mlp.w1")
            saved[name.replace("reg_token", "storage_tokens").replace("mlp.fc1_x", "mlp.w2")] = tensor
    for block in range(3):
        biases = (state.get(f"blocks.{block}.attn.{part}_bias", torch.zeros(32)) for part in "qkv")
        saved[f"blocks.{block}.attn.qkv.bias"] = torch.cat(list(biases))
        saved[f"blocks.{block}.attn.qkv.bias_mask"] = torch.ones(96)
    return saved


@pytest.mark.parametrize("name", ["dinov3", "dinov3_plus"])
def test_dinov3_loads_as_its_authors_saved_it(tmp_path, loads_as, capsys, name):
    state = kinds.model(name).state_dict()
    assert loads_as(with_weights(tmp_path, name, {"teacher": under("backbone.", as_metas_dinov3(state))}), state)
    assert capsys.readouterr().out == ""


def test_dinov3s_biases_are_dropped_only_if_they_are_zero(tmp_path, refusal):
    saved = as_metas_dinov3(kinds.model("dinov3", qkv_bias=True).state_dict())
    assert "it has biases on queries" in refusal(with_weights(tmp_path, "dinov3", saved))


def test_a_network_is_found_in_a_training_checkpoint(tmp_path, loads_as, refusal):
    saved = kinds.model("resnet", num_classes=5).state_dict()
    state = {name: tensor for name, tensor in saved.items() if not name.startswith("fc.") and tensor.ndim}
    assert loads_as(with_weights(tmp_path, "resnet", {"epoch": 3, "state_dict": under("module.", saved)}), state)
    both = {"student": {name: tensor + 1 for name, tensor in saved.items()}, "teacher": state}
    assert "2 different networks" in refusal(with_weights(tmp_path, "resnet", both))
    assert loads_as(with_weights(tmp_path, "resnet", both, "teacher"), state)


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("resnet", {"layers": [1, 2, 1, 1]}, "it has layer2.1.conv1.weight and"),
        ("resnet", {"stem_type": "deep"}, "it has no conv1.weight"),
        ("convnext", {"conv_bias": False}, "it lacks stem.0.bias and"),
        ("convnext", {"in_chans": 1}, "stem.0.weight has the shape [8, 1, 4, 4], not [8, 3, 4, 4]"),
        ("siglip", {"global_pool": "avg"}, "it lacks attention pooling"),
        ("dinov3", {"num_reg_tokens": 2}, "number of registers is 2, not 4"),
        ("eva02", {"patch_size": 8}, "patch size is 8, not 4"),
    ],
)
def test_other_weights_are_refused_with_the_difference(tmp_path, refusal, name, changes, named):
    assert named in refusal(with_weights(tmp_path, name, kinds.model(name, **changes).state_dict()))


@pytest.mark.parametrize(
    ("name", "size", "message"), [("swin", 32, "only images of 16 pixels"), ("convnext", 8, "at least 16 pixels")]
)
def test_a_size_that_a_network_cannot_take_is_refused(store, tmp_path, name, size, message):
    weights = prepare_backbone(store, BackboneSettings(name=str(kinds.folder(tmp_path / name, name))))
    weights.check_size(16)
    with pytest.raises(InputError, match=message):
        weights.check_size(size)
    with pytest.raises(InputError, match=f"failed on images of {size} pixels"):
        features(load_vit(store, weights, size, "fp32"), torch.zeros(1, 3, size, size))


def test_a_learner_that_declared_too_little_is_told_so(store, tmp_path):
    weights = prepare_backbone(store, BackboneSettings(name=str(kinds.folder(tmp_path / "model", "resnet"))))
    batch = Batch(IMAGES.clone, load_vit(store, weights, 16, "fp32"), 0)
    edits = [Tokens(0, torch.zeros(1, 16))]
    for ask in (lambda: batch.encode(edits), lambda: batch.early_features_BD, lambda: TrainableViT(batch.vit)(IMAGES)):
        with pytest.raises(ValueError, match="only gives features"):
            ask()


def test_a_plain_vits_manifest_has_only_the_keys_that_the_first_release_reads(store, tmp_path):
    weights = prepare_backbone(store, BackboneSettings(name=str(kinds.folder(tmp_path / "model", "clip"))))
    keys = "fingerprint sha256 architecture arguments mean std patch_size width depth"
    assert set(read_manifest(store, "backbones", weights.fingerprint)) == set(keys.split())


@pytest.mark.parametrize("kind", ["clip", "siglip_vision_model", "siglip2", "dinov3_vit", "resnet"])
def test_a_layout_that_timm_cannot_convert_is_refused_with_a_name_that_works(tmp_path, refusal, kind):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    example = refusal(BackboneSettings(name=str(tmp_path))).partition("such as ")[2].removesuffix(".")
    assert example in timm.list_pretrained(f"*{kind[:6]}*")
