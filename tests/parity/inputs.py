"""What a released program and our learner are both given. It imports nothing of ours, so it runs beside either.

NumPy's legacy generator never changes, so a tensor follows from its name and only the results need to be kept.
"""

import zlib

import numpy as np
import torch

#: The arguments of timm's `VisionTransformer`.
ARCHITECTURE = {"img_size": 16, "patch_size": 4, "embed_dim": 32, "depth": 6, "num_heads": 2}


def _random(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def normal(name, *shape, scale=1.0):
    return torch.from_numpy(scale * _random(name).standard_normal(shape)).float()


def uniform(name, *shape, low=-1.0, high=1.0):
    return torch.from_numpy(_random(name).uniform(low, high, shape)).float()


def permutation(name, count):
    return torch.from_numpy(_random(name).permutation(count))


def weights_like(state, salt="vit"):
    """A value for each floating-point tensor of a state dictionary, from its name and shape."""

    def value(name, shape):
        if len(shape) > 1:
            is_embedding = name in ("cls_token", "pos_embed")
            return normal(f"{salt}.{name}", *shape, scale=0.3 if is_embedding else np.prod(shape[1:]) ** -0.5)
        return normal(f"{salt}.{name}", *shape, scale=0.1) + name.endswith(("weight", "running_var"))

    return {name: value(name, tensor.shape) for name, tensor in state.items() if tensor.is_floating_point()}


def images(name, labels, side=16):
    """Each class has a pattern, under noise. They go to the network as they are."""
    patterns = torch.stack([normal(f"class {label}", 3, side, side) for label in labels.tolist()])
    return patterns + normal(name, *patterns.shape, scale=0.5)


def task_labels(name, classes, count):
    """`count` labels that go round these classes, shuffled."""
    return torch.tensor([classes[place % len(classes)] for place in permutation(name, count).tolist()])
