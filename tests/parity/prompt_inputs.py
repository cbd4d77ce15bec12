"""The streams and initial tensors of the prompt methods' vectors. Like `inputs`, it imports nothing of ours."""

import torch

from tests.parity import inputs

CLASSES = 6
TEST_IMAGES = inputs.images("test", torch.arange(12) % CLASSES)


def tasks(*classes_and_counts):
    """Classes are numbered as they arrive, as the online programs renumber them."""
    drawn = [inputs.task_labels(f"task {task}", *each).tolist() for task, each in enumerate(classes_and_counts)]
    arrivals = list(dict.fromkeys(label for labels in drawn for label in labels))
    return [torch.tensor([arrivals.index(label) for label in labels]) for labels in drawn]


#: An old class comes back, and the last batch of 8 is short.
ONLINE_TASKS = tasks(([0, 1, 2], 16), ([3, 4, 5, 1], 20))
DISJOINT_TASKS = tasks(([0, 1], 16), ([2, 3], 12), ([4, 5], 10))
#: The last size lies between the others, so DAP's λ is 0, then 1, then a fraction.
UNEVEN_TASKS = tasks(([0, 1], 10), ([2, 3], 24), ([4, 5], 15))


def initial(name, *shape):
    """The trained tensor that has this name in our learner."""
    return inputs.uniform(name, *shape) * (0.1 if name.startswith("head.") else 1)
