"""Twins are runs with an equal `Run.twin_key`. In a cohort they hold one copy of the state that they have in common."""

from collections.abc import Sequence
from typing import ClassVar, Self

from torch import Tensor

from clsweep.learners.base import TrainingData


class Twin:
    """For a built-in learner whose settings name `twin_keys`. The engine calls one of the two before it trains."""

    #: Prefixes of the state that a checkpoint can do without, because `lead` can make it again.
    rebuildable: ClassVar[tuple[str, ...]]
    is_following = False

    def lead(self, tasks: Sequence[Tensor], data: TrainingData) -> None:
        """It is the first of the twins, and rebuilds from the tasks' rows what its checkpoint lacked."""
        raise NotImplementedError

    def follow(self, first: Self) -> None:
        """Use the first one's state from now on. Both stand at the same position."""
        raise NotImplementedError
