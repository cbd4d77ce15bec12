"""Twins in a cohort. Only the first saves what they share, and not for a pause, as most paused runs never go on."""

from collections.abc import Sequence

from torch import Tensor

from clsweep.engine.loader import BatchLoader
from clsweep.engine.member import Member
from clsweep.learners.twins import Twin


def join_twins(member: Member, others: Sequence[Member], loader: BatchLoader) -> int:
    """`others` stand at the member's position. Gives the bytes of its state that one of them holds already."""
    learner, key = member.learner, member.run.twin_key
    if key is None or not isinstance(learner, Twin):
        return 0
    first = next((other.learner for other in others if other.run.twin_key == key), None)
    if not isinstance(first, Twin):
        member.call(learner.lead, (), loader.stream.tasks, loader)
        return 0
    learner.follow(first)
    learner.is_following = True
    held = set(map(id, first.buffers()))
    return sum(each.nbytes for each in learner.buffers() if id(each) in held)


def split_state(member: Member, tensors: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Of `Member.state`: what its checkpoint needs, and what is worth saving beside that."""
    learner = member.learner
    if member.run.twin_key is None or not isinstance(learner, Twin):
        return tensors, {}
    prefixes = tuple(f"learner/{prefix}" for prefix in learner.rebuildable)
    needed = {name: tensor for name, tensor in tensors.items() if not name.startswith(prefixes)}
    return needed, {} if learner.is_following else {name: tensors[name] for name in tensors.keys() - needed.keys()}
