"""What the user names is what is loaded, wherever and however it lies."""

import json
import shutil
import zipfile

import pytest
import safetensors.torch
import torch
from huggingface_hub import constants

from clsweep.backbones.prepare import prepare_backbone
from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.settings import digest
from tests.backbones import saved
from tests.backbones.saved import tensors

ONE, OTHER = tensors(), tensors(seed=1)
WRITERS = {
    "model.safetensors": lambda folder, state: safetensors.torch.save_file(state, folder / "model.safetensors"),
    "pytorch_model.bin": lambda folder, state: torch.save(state, folder / "pytorch_model.bin"),
    "model.safetensors.index.json": lambda folder, state: saved.shard(folder, state, "model.safetensors"),
    "pytorch_model.bin.index.json": lambda folder, state: saved.shard(folder, state, "pytorch_model.bin"),
}


@pytest.fixture
def as_written(tmp_path):
    """The settings that an experiment file's `backbone` section comes to."""
    file = pytest.importorskip("clsweep.experiment.file", exc_type=ImportError)

    def as_written(**section):
        (tmp_path / "e.yaml").write_text(json.dumps({"backbone": section}, default=str))
        return file.load_experiment(tmp_path / "e.yaml").tables[0].cells[0][0].run.backbone

    return as_written


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("file", WRITERS)
def test_every_way_to_name_a_model_gives_its_weights(as_written, loads_as, tmp_path, file, is_cached):
    folder, other = saved.timm_folder(tmp_path / "model"), saved.timm_folder(tmp_path / "other", OTHER)
    WRITERS[file](folder, ONE)
    if is_cached:
        folder = saved.into_hub_cache(folder, tmp_path / "models--a--b")
        assert loads_as(as_written(name=tmp_path / "models--a--b"), ONE)
    for name in (folder, folder / file, folder / "config.json"):
        assert loads_as(as_written(name=name), ONE)
    for weights in (folder, folder / file):
        assert loads_as(as_written(name=other, weights=weights), ONE)


@pytest.mark.parametrize("file", WRITERS)
def test_a_repository_is_read_like_a_folder(loads_as, settings_for, tmp_path, monkeypatch, file):
    WRITERS[file](folder := saved.timm_folder(tmp_path / "model"), ONE)
    saved.into_hub_cache(folder, tmp_path / "hub/models--a--b")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))  # the tests are offline
    assert loads_as(BackboneSettings(name="a/b"), ONE)
    assert loads_as(BackboneSettings(name="a/b", weights=settings_for(OTHER).weights), OTHER)


def test_a_url_is_refused_without_being_repeated(refusal):
    said = refusal(BackboneSettings(name="http://me:hunter2@127.0.0.1/vit?token=sesame"))
    assert "Download the files first" in said and "hunter2" not in said and "sesame" not in said


def test_two_files_of_weights_are_refused(refusal, settings_for, tmp_path):
    name = saved.timm_folder(tmp_path / "model", ONE) / "model.safetensors"
    assert "a file of weights too" in refusal(BackboneSettings(name=str(name), weights=settings_for(OTHER).weights))


def test_a_folder_of_weights_that_states_other_heads_is_refused(refusal, settings_for, tmp_path):
    assert "4 attention heads, not 2" in refusal(settings_for(saved.timm_folder(tmp_path / "m", ONE, num_heads=4)))


def test_an_edit_of_anything_that_was_read_is_noticed_and_a_removal_is_not(settings_for, store, tmp_path):
    saved.shard(shards := saved.timm_folder(tmp_path / "shards"), ONE, "pytorch_model.bin")
    settings = settings_for(shards / "pytorch_model.bin.index.json")
    edits = (
        lambda: saved.timm_folder(tmp_path / settings.name, num_heads=16),
        lambda: torch.save(torch.load(file := min(shards.glob("*.bin"))) | {"head.bias": torch.ones(99)}, file),
    )
    for edit in edits:
        assert prepare_backbone(store, settings) == Weights.find(store, settings)
        edit()
        assert Weights.find(store, settings) is None
    weights = prepare_backbone(store, settings)
    for folder in (shards, settings.name):
        shutil.rmtree(folder)
    assert Weights.find(store, settings) == weights


def zipped(path, name):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, "")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("<!DOCTYPE html>"), "not a safetensors, PyTorch or .npz file"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_bytes(safetensors.torch.save(ONE)[:5000]), "incomplete"),
        (lambda path: zipped(path, "model/constants.pkl"), "TorchScript"),
        (lambda path: zipped(path, "model.pth"), "Unpack it"),
        (lambda path: torch.save(ONE, path, pickle_protocol=4), "defaults of `torch.save`"),
        (lambda path: torch.save({"conv1.weight": torch.ones(1)}, path), "Its tensors are conv1.weight"),
        (lambda path: (path.unlink(), path.symlink_to("../blobs/gone")), "link to ../blobs/gone, which does not"),
        (lambda path: path.unlink(), "no model.safetensors"),
    ],
)
def test_a_file_that_holds_no_weights_is_explained(refusal, tmp_path, spoil, cause):
    torch.save(ONE, file := saved.timm_folder(tmp_path / "model") / "pytorch_model.bin")
    spoil(file)
    assert cause in refusal(BackboneSettings(name=str(file.parent)))


def test_a_missing_shard_is_named(refusal, tmp_path):
    saved.shard(folder := saved.timm_folder(tmp_path / "model"), ONE, "model.safetensors")
    (folder / "model-00002-of-00002.safetensors").unlink()
    assert "no model-00002-of-00002.safetensors" in refusal(BackboneSettings(name=str(folder)))


@pytest.mark.parametrize(
    ("state", "architecture", "known"),
    [
        (tensors(num_classes=5), {}, "5f38ef0c41ec263e"),
        (tensors(init_values=1.0) | {"mask_token": torch.ones(1)}, {"init_values": 1.0}, "3dd3e874f5ee0872"),
        (saved.as_openai_clip(tensors(pre_norm=True)), {"pre_norm": True}, "35f35ec0bea4e6dc"),
    ],
)
def test_fingerprints_outlive_releases(store, tmp_path, state, architecture, known):
    """The figures are the first release's. A change makes every user train everything again."""
    settings = BackboneSettings(name=str(saved.timm_folder(tmp_path / "model", state, **architecture)))
    assert prepare_backbone(store, settings).fingerprint == known


def test_origins_outlive_releases():
    assert digest(BackboneSettings().origin()) == "8aa96de272dcd9ae"
    plain, chosen = (BackboneSettings(name="test_vit", weights="/w.pth", checkpoint_key=key) for key in (None, "ema"))
    assert digest(plain.origin()) == "bc8941b6d3617451" != digest(chosen.origin())
    assert plain.effective() == chosen.effective() == {"image_size": 224}
