"""The streams and first tensors of S-Prompts, HiDe-Prompt and SLCA. Like `inputs`, it runs beside either side."""

import torch

from tests.parity import inputs

WIDTH = inputs.ARCHITECTURE["embed_dim"]
CLASSES, TASKS, TASK_IMAGES = 6, 3, 12
DOMAIN_CLASSES, DOMAIN_IMAGES = 5, 20


def _clustered(name, labels, modes):
    """Each class has a few looks, with little noise about each, so that any k-means finds the same clusters."""
    looks = []
    for place, label in enumerate(labels.tolist()):
        mode = modes[int((labels[:place] == label).sum())]
        looks.append(inputs.images(f"{name}, look {mode} of {label}", torch.tensor([label])))
    return torch.cat(looks) + inputs.normal(name, len(labels), *looks[0].shape[1:], scale=0.1)


def class_stream():
    """Images and labels: three tasks of two classes. A class has clusters of three, two and one."""
    tasks = [inputs.task_labels(f"task {task}", [2 * task, 2 * task + 1], TASK_IMAGES) for task in range(TASKS)]
    return _clustered("train", torch.cat(tasks), [0, 1, 0, 2, 1, 0]), torch.cat(tasks)


def class_test():
    labels = torch.arange(CLASSES).repeat(2)
    return inputs.images("test", labels), labels


def _style(domain):
    return inputs.normal(f"domain {domain}", 3, 1, 1, scale=0.2)


def domain_stream():
    """Three tasks of the same classes, each with a tint of its own."""
    labels = [inputs.task_labels(f"task {task}", range(DOMAIN_CLASSES), DOMAIN_IMAGES) for task in range(TASKS)]
    images = [_clustered(f"train {task}", own, [0] * 4) + _style(task) for task, own in enumerate(labels)]
    return torch.cat(images), torch.cat(labels)


def domain_test():
    """Half have a domain's tint. The rest have none, so their routes are close calls."""
    labels = torch.arange(DOMAIN_CLASSES).repeat(2 * TASKS)
    tints = torch.stack([_style(place % TASKS) * (place < len(labels) / 2) for place in range(len(labels))])
    return inputs.images("test", labels) + tints, labels


def weight(name, outputs, size=WIDTH):
    return inputs.normal(name, outputs, size, scale=0.02)


def deal(count):
    """Stands for the shuffle of an epoch of alignment."""
    return inputs.permutation("deal", count)


def noise(*shape):
    """Stands for its normal draws. A shorter shape gives the first rows of a longer one."""
    return inputs.normal("noise", *shape)
