from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.transforms import v2

from clsweep.data.autoaugment import AutoAugmentEach
from clsweep.randomness import seeded
from tests.data.test_augment import PIXELS, augmented, transforms


@settings(max_examples=15)
@given(st.sampled_from([8, 24]), st.integers(0, 999), st.permutations(range(6)), st.integers(0, 6))
def test_any_share_of_a_batch_is_augmented_as_within_the_whole(size, seed, order, count):
    kind, share, before = transforms("autoaugment_each", size), torch.tensor(order)[: max(1, count)], PIXELS.clone()
    whole = augmented(kind, seed, torch.arange(6))
    assert whole.shape == (6, 3, size, size)
    assert torch.equal(augmented(kind, seed, share), whole[share])
    assert torch.equal(PIXELS, before)


@pytest.mark.parametrize("name", v2.AutoAugment._AUGMENTATION_SPACE)
def test_each_image_gets_what_torchvision_could_give_it_alone(name):
    ours, theirs = AutoAugmentEach(), v2.AutoAugment()
    ours._policies = theirs._policies = [(("Solarize", 1.0, 2), (name, 1.0, 7))]
    with seeded(0, name):
        together = ours.apply_in_place(PIXELS.clone(), ours.draw(len(PIXELS), 16))
        for image, result in zip(PIXELS, together, strict=True):
            assert any(torch.equal(theirs(image), result) for _ in range(20))  # the sign is drawn


def test_operations_are_drawn_as_often_as_torchvision_draws_them():
    ours, theirs, expected = AutoAugmentEach(), v2.AutoAugment(), Counter()
    theirs._apply_image_or_video_transform = lambda image, *operation, **_: expected.update([operation]) or image
    with seeded(0, "test"):
        for _ in range(3000):
            theirs(PIXELS[0])
        drawn = Counter(operation for draw in ours.draw(3000, 16) for operation in draw if operation)
    assert drawn.keys() == expected.keys()
    assert all(abs(drawn[each] - count) < 4 * (2 * count) ** 0.5 for each, count in expected.items())


def test_it_follows_the_crop_and_the_flip_at_the_networks_size():
    kind, places = transforms("autoaugment_each"), torch.arange(6)
    kind.autoaugment._policies = [(("Invert", 0.5, None), ("Invert", 0.0, None))]
    plain, images = augmented(transforms("crop_flip"), 1, places), augmented(kind, 1, places)
    errors = torch.stack([(images - each).abs().amax(dim=(1, 2, 3)) for each in (plain, 1 - plain)])
    assert errors.amin(dim=0).max() < 0.51 / 255
    assert set(errors.argmin(dim=0).tolist()) == {0, 1}
