import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from clsweep.data.augment import CutMix, Transforms
from clsweep.data.settings import Cifar100
from clsweep.randomness import seeded

PLAIN = torch.tensor([[0.0] * 3, [1.0] * 3])
PIXELS = torch.randint(256, (6, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def transforms(augment, size=24):
    return Transforms(Cifar100(name="cifar100"), augment, size, PLAIN, torch.device("cpu"))


@given(st.sampled_from([("whole", 0), ("crop", 1)]), st.integers(1, 8))
def test_a_named_view_has_pillows_pixels(view_and_margin, eighths):
    view, margin = view_and_margin[0], view_and_margin[1] * eighths
    size = 14 * eighths
    ours = Transforms(Cifar100(name="cifar100"), "none", size, PLAIN, torch.device("cpu"), view).for_testing(PIXELS)
    images = [Image.fromarray(each.permute(1, 2, 0).numpy()) for each in PIXELS]
    resized = np.stack([each.resize([size + 2 * margin] * 2, Image.Resampling.BICUBIC) for each in images])
    theirs = torch.from_numpy(resized).permute(0, 3, 1, 2)[..., margin : margin + size, margin : margin + size]
    errors = (255 * ours - theirs).abs()
    assert errors.max() < 2.001
    assert (errors > 1e-3).float().mean() < 0.01  # a sum that falls on a half may round either way


def augmented(kind, seed, places, pixels=PIXELS):
    with seeded(seed, "test"):
        return kind.for_training(pixels[places], places, len(pixels))


@given(st.sampled_from(["autoaugment", "resized_crop", "crop_flip"]), st.sampled_from([8, 24]), st.integers(0, 999))
def test_a_share_of_a_batch_is_augmented_as_within_the_whole(augment, size, seed):
    kind, share = transforms(augment, size), torch.tensor([4, 1])
    whole = augmented(kind, seed, torch.arange(6))
    assert whole.shape == (6, 3, size, size)
    assert -1e-6 <= whole.min() <= whole.max() <= 1 + 1e-6
    torch.testing.assert_close(augmented(kind, seed, share), whole[share])


@pytest.mark.parametrize(("augment", "draws"), [("autoaugment", 1), ("resized_crop", 6), ("none", 1)])
def test_draws_are_per_batch_or_per_image(augment, draws):
    same = PIXELS[:1].expand(6, -1, -1, -1)
    assert len(augmented(transforms(augment), 0, torch.arange(6), same).unique(dim=0)) == draws


def test_resized_crops_have_the_stated_areas_and_half_are_mirrored():
    ramp = torch.arange(256, dtype=torch.uint8).expand(256, 256)
    pixels = torch.stack([ramp, ramp.T, ramp]).expand(200, -1, -1, -1)
    crops = augmented(transforms("resized_crop", 256), 0, torch.arange(200), pixels)
    widths, heights = crops[:, 0, 0, -1] - crops[:, 0, 0, 0], crops[:, 1, -1, 0] - crops[:, 1, 0, 0]
    areas, ratios = widths.abs() * heights, widths.abs() / heights
    assert 0.045 < areas.min() < 0.1 < 0.8 < areas.max() <= 1.001
    assert 0.74 < ratios.min() < ratios.max() < 1.35
    assert 70 < (widths < 0).sum() < 130


@given(st.integers(0, 999))
def test_cutmix_weights_the_labels_by_the_actual_areas(seed):
    with seeded(seed, "test"):
        mix = CutMix.draw(4, 20)
    assert mix.paste(torch.ones(4, 3, 20, 20), torch.zeros(4, 3, 20, 20)).mean().item() == pytest.approx(mix.kept)
