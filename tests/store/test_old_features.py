"""Features that an earlier clsweep computed from a cache that it did not check."""

import pytest
import safetensors.numpy

from clsweep.errors import ClsweepError
from clsweep.store.migrations import features
from clsweep.store.results import Results
from tests.store.lab import PROBE, command, faults, follow


def black_pixels(cache):
    [path] = cache.glob("*-train.rows")
    path.write_bytes(path.read_bytes()[:-500] + bytes(500))


def wrong_label(cache):
    [path] = cache.glob("*-test.rows")
    path.write_bytes(b"\1" + path.read_bytes()[1:])


def wrong_weights(cache):
    [path] = cache.glob("*.safetensors")
    tensors = safetensors.numpy.load(path.read_bytes())
    path.write_bytes(safetensors.numpy.save(tensors | {"patch_embed.proj.weight": -tensors["patch_embed.proj.weight"]}))


@pytest.fixture
def train_as_before(world, tmp_path, monkeypatch):
    def train(store, keys, damage=lambda cache: None):
        monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path))
        world.train(world.run(PROBE))
        damage(tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr("clsweep.store.cache._is_sound", lambda path: path.exists())
            patch.setattr("clsweep.runs.feature_sets.REVISION", 1)
            world.train(run := world.run(PROBE, keys), store=store)
        result = store.read(path := f"results/{run.id}.json")
        del result["model_sha256"]
        store.write(path, result)
        return run

    return train


@pytest.mark.slow
@pytest.mark.parametrize("damage", [black_pixels, wrong_label, wrong_weights])
def test_poisoned_features_are_found_and_never_read_again(world, train_as_before, damage):
    poisoned = train_as_before(store := world.store(), {}, damage)
    later = world.run(PROBE, seed=2)
    assert world.train(later, store=store) == world.train(later)
    [fault] = faults(store)
    assert "damaged cache" in fault.message
    assert (poisoned.id in fault.message, later.id in fault.message) == (True, False)
    with pytest.raises(ClsweepError) as caught:
        command("store", "verify", "--store", store)
    follow(str(caught.value))
    assert set(Results(store).outcomes().done) == {later.id}
    assert world.train(poisoned, store=store) == world.train(poisoned)
    assert "is sound" in command("store", "verify", "--store", store)


@pytest.mark.parametrize(
    "keys",
    [
        {"train.precision": "bf16", "train.normalize": "dataset", "dataset.train_per_class": 7},
        {"learner.name": "mvp", "train.normalize": "none", "train.test_view": "crop", "backbone.image_size": 24},
        {"train.normalize": "backbone", "train.test_view": "whole", "dataset.classes": 4},
    ],
    ids=str,
)
def test_features_from_a_whole_cache_are_sound(world, train_as_before, keys):
    train_as_before(store := world.store(), keys)
    assert "is sound" in command("store", "verify", "--store", store)


def test_a_sample_is_not_called_sound(world, train_as_before, monkeypatch):
    train_as_before(store := world.store(), {})
    monkeypatch.setattr("clsweep.store.migrations.features.PIXELS_SAMPLED", 20 * 16**2)
    said = command("store", "verify", "--store", store)
    assert ("right on a sample" in said, "is sound" in said) == (True, False)
    assert "is sound" in command("store", "verify", "--thorough", "--store", store)


def test_half_precision_is_judged_by_the_backbones_own_rounding(world, train_as_before, monkeypatch):
    monkeypatch.setitem(features._ROUNDING, "bf16", 1e-6)
    for damage, count in ((lambda cache: None, 0), (black_pixels, 1)):
        train_as_before(store := world.store(), {"train.precision": "bf16"}, damage)
        assert len(faults(store)) == count
