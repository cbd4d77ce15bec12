"""A backbone's pixel statistics are those that its own files state."""

import json

import pytest
import timm

from clsweep.backbones.prepare import prepare_backbone
from clsweep.backbones.settings import BackboneSettings
from clsweep.store.sources import superseded_fingerprints
from tests.backbones import saved
from tests.backbones.test_vit import save_as_transformers, tiny

STATED = {"image_mean": [0.25] * 3, "image_std": [0.5] * 3}


@pytest.mark.parametrize(
    ("processor", "mean", "std"),
    [
        (STATED | {"do_normalize": True, "do_rescale": True, "rescale_factor": 0.00392156862745098}, 0.25, 0.5),
        (STATED | {"do_normalize": False}, 0, 1),
        ({"do_normalize": False}, 0, 1),
        (STATED | {"rescale_factor": 2 / 255}, 0.125, 0.25),
        ({"image_mean": 0.25, "image_std": 0.5}, 0.25, 0.5),
    ],
)
def test_an_image_processor_is_followed(store, tmp_path, processor, mean, std):
    settings = save_as_transformers(tiny(), tmp_path / "vit", "vit")
    (tmp_path / "vit/preprocessor_config.json").write_text(json.dumps(processor))
    weights = prepare_backbone(store, settings)
    assert (weights.mean, weights.std) == ([mean] * 3, [std] * 3)
    assert bool(superseded_fingerprints(store)) == ("image_mean" in processor and "do_rescale" not in processor)


@pytest.mark.parametrize(("file", "is_own"), [("", True), ("model.safetensors", True), ("other.safetensors", False)])
def test_a_models_folder_overrules_an_architectures_name_but_not_a_users_configuration(store, tmp_path, file, is_own):
    name = "test_vit.r160_in1k"
    folder = saved.timm_folder(tmp_path / "m", timm.create_model(name).state_dict())
    config = {"architecture": "test_vit", "pretrained_cfg": {"mean": [0.1] * 3, "std": [0.2] * 3}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "other.safetensors").symlink_to("model.safetensors")
    weights = prepare_backbone(store, BackboneSettings(name=name, weights=str(folder / file)))
    assert weights.mean == ([0.1] * 3 if is_own else list(timm.get_pretrained_cfg(name).mean))
    (mine := tmp_path / "mine").mkdir()
    (mine / "config.json").write_text(json.dumps(config).replace("0.1", "0.3"))
    assert prepare_backbone(store, BackboneSettings(name=str(mine), weights=str(folder / file))).mean == [0.3] * 3
