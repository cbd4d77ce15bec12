"""Weights of another architecture are refused with the difference."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.backbones.checkpoints import backbone_of
from clsweep.backbones.match import matched
from clsweep.backbones.prepare import prepare_backbone
from clsweep.store.sources import SourceRecord
from tests.backbones import saved
from tests.backbones.saved import tensors, under

DIFFERENCES = [
    ({"patch_size": 8}, "patch size is"),
    ({"depth": 3}, "depth is"),
    ({"embed_dim": 24}, "width is"),
    ({"in_chans": 1}, "input channels"),
    ({"mlp_ratio": 2}, "MLP's width"),
    ({"init_values": 0.1}, "LayerScale"),
    ({"reg_tokens": 4}, "registers"),
    ({"qk_norm": True}, "norms on queries and keys"),
    ({"qkv_bias": False}, "biases on queries"),
    ({"pre_norm": True}, "norm before the first block"),
    ({"global_pool": "avg"}, "norm after average pooling"),
    ({"no_embed_class": True}, "position embedding has"),
]


@pytest.mark.parametrize(("changes", "named"), DIFFERENCES, ids=str)
def test_a_difference_is_named_whichever_side_has_it(settings_for, refusal, loads_as, changes, named):
    assert named in refusal(settings_for({"model": under("module.", tensors(**changes))}))
    assert named in refusal(settings_for(tensors(), **changes))
    assert loads_as(settings_for(tensors(**changes), **changes), tensors(**changes))


def test_several_differences_are_named_at_once(settings_for, refusal):
    message = refusal(settings_for(tensors(patch_size=8, depth=3, init_values=1.0)))
    assert "its patch size is 8, not 4; its depth is 3 blocks, not 2; it has LayerScale (blocks.0.ls1" in message
    assert "number of registers is 4, not 1" in refusal(
        settings_for(tensors(reg_tokens=4, no_embed_class=True), reg_tokens=1, no_embed_class=True)
    )


@settings(max_examples=12)
@given(st.sampled_from(sorted(tensors())), st.sampled_from(["drop", "add", "cut", "nan", "int"]))
def test_no_tensor_is_dropped_made_up_or_altered_without_a_word(settings_for, refusal, name, fault):
    state = tensors()
    tensor = state.pop(name)
    state |= {
        "drop": {},
        "add": {name: tensor, f"{name}_delta": tensor},
        "cut": {name: tensor[..., :1]},
        "nan": {name: tensor * torch.nan},
        "int": {name: tensor.to(torch.int8)},
    }[fault]
    message = refusal(settings_for(state))
    assert name in message or (fault == "cut" and any(each in message for each in ("patch size", "MLP's width")))


@pytest.mark.parametrize(
    "name", ["deit_tiny_distilled_patch16_224", "vit_tiny_r_s16_p8_224", "test_vit3", "vit_base_mci_224"]
)
def test_timms_other_kinds_match_themselves(name):
    state = timm.create_model(name, num_classes=2, depth=1).state_dict()
    with torch.device("meta"):
        model = timm.create_model(name, num_classes=0, depth=1)
    assert matched(backbone_of(state, None)[1], model).keys() == model.state_dict().keys()


def test_dinov2s_own_registers_and_deits_own_layer_scale_load(settings_for, loads_as, refusal):
    shape = {"reg_tokens": 4, "no_embed_class": True, "init_values": 1.0}
    expected = tensors(**shape)
    state = {name.replace("ls1.gamma", "gamma_1"): tensor for name, tensor in expected.items()}
    state["register_tokens"] = state.pop("reg_token")
    state["pos_embed"] = torch.cat([state["cls_token"] / 2, state["pos_embed"]], dim=1)
    state["cls_token"] = state["cls_token"] / 2
    assert loads_as(settings_for(state, **shape), expected)
    assert "it has registers" in refusal(settings_for(state, init_values=1.0))


def test_a_layout_that_timm_converts_is_checked_too(settings_for, loads_as, refusal):
    state = tensors(pre_norm=True)
    assert loads_as(settings_for(saved.as_openai_clip(state), pre_norm=True), state)
    assert "patch size is 4, not 8" in refusal(settings_for(saved.as_openai_clip(state), pre_norm=True, patch_size=8))


@pytest.mark.parametrize("prefix", ["", "opt/target/", "params/", "params/img/"])
def test_googles_files_load_as_timm_loads_them(settings_for, loads_as, tmp_path, prefix):
    arrays = under(prefix, saved.google_arrays(big_vision="params" in prefix))
    np.savez(file := tmp_path / "vit.npz", **arrays, **{"opt/state/step": 3, "opt/0/mu/embedding/kernel": np.ones(2)})
    model = saved.model()
    model.load_pretrained(str(file))
    assert loads_as(settings_for(file), model.state_dict())


@pytest.mark.parametrize(
    ("file", "architecture", "named"),
    [
        ({"patch": 8}, {}, "patch size is 8, not 4"),
        ({"depth": 3}, {}, "depth is 3 blocks, not 2"),
        ({"width": 24, "heads": 3}, {}, "width is 24, not 16"),
        ({"heads": 4}, {}, "4 attention heads, not 2"),
        ({}, {"init_values": 1.0}, "it lacks LayerScale"),
    ],
)
def test_googles_files_are_held_to_the_same_rule(settings_for, refusal, tmp_path, file, architecture, named):
    np.savez(tmp_path / "vit.npz", **saved.google_arrays(**file))
    assert named in refusal(settings_for(tmp_path / "vit.npz", **architecture))


def test_what_shapes_allow_but_may_not_be_meant_is_noted(settings_for, store):
    def notes(settings):
        prepare_backbone(store, settings)
        return " ".join(SourceRecord.read(store, "backbones", settings.origin()).notes)

    assert notes(settings_for(tensors())) == ""
    assert "is for 32 pixels, and was resampled to the architecture's 16" in notes(settings_for(tensors(img_size=32)))
    small = {"embed_dim": 384, "num_heads": 6, "depth": 1}
    assert "`num_heads: 12`" in notes(settings_for(under("module.base_encoder.", tensors(**small)), **small))
