"""The streams, initial tensors and random draws of the baselines' vectors. It imports nothing of ours."""

from collections import Counter

import torch

from tests.parity import inputs

#: The last class never arrives.
CLASSES = 8
TEST_IMAGES = inputs.images("test", torch.arange(CLASSES - 1))


def blurry_tasks(*sizes):
    """Classes recur, and do not arrive in the order of their numbers."""
    classes = ([4, 0, 2], [2, 5, 1], [0, 6, 3, 5])
    return [inputs.task_labels(f"blurry {own}", own, size) for own, size in zip(classes, sizes, strict=True)]


def disjoint_tasks(*sizes):
    classes = ([0, 1], [2, 3, 4], [5, 6])
    return [inputs.task_labels(f"disjoint {own}", own, size) for own, size in zip(classes, sizes, strict=True)]


def head(*shape):
    """A row a class. A linear head has its bias in the last column."""
    return inputs.normal("head", CLASSES, *shape, scale=0.1)


def resnet_weights(state):
    """By place, since the two sides name their layers differently. Small residuals keep rounding from growing."""
    places = {name: f"{place}.{name.rpartition('.')[2]}" for place, name in enumerate(state)}
    values = inputs.weights_like({places[name]: tensor for name, tensor in state.items()}, "resnet")
    return {name: values[key] * (0.2 if "bn2.weight" in name else 1) for name, key in places.items() if key in values}


def epoch_order(rows):
    """The places of these rows, in the order that every epoch takes them."""
    return inputs.permutation("epoch", 1000)[rows].argsort()


def first_lowest(scores):
    """An argmin that rounding cannot sway. CLIB's newcomers often inherit the same mean, summed in another order."""
    return int((scores < scores.min() + 1e-7).nonzero()[0])


class Draws:
    """Each kind of draw has a sequence of its own, so the two sides may interleave the kinds differently."""

    def __init__(self):
        self._made = Counter()

    def _next(self, kind):
        self._made[kind] += 1
        return f"{kind} {self._made[kind]}"

    def share(self):
        return inputs.uniform(self._next("share"), 1, low=0)[0]

    def pixel(self, side):
        return int(inputs.permutation(self._next("pixel"), side)[0])

    def permutation(self, count):
        return inputs.permutation(self._next(f"permutation of {count}"), count)

    def reservoir_shares(self, samples):
        return inputs.uniform("reservoir", samples, low=0).double()
