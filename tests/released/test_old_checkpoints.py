"""Earlier releases stored an optimiser's state by place. The committed stores have no phase with its own optimiser."""

from itertools import count

import pytest

from clsweep.engine.member import Member
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from tests.kit import TASK_AWARE, outcome


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["l2p", "s_prompts"])
def test_a_run_resumes_exactly_from_such_a_checkpoint(world, monkeypatch, learner):
    def as_before(member):
        tensors, record = state(member)
        tensors = {name: each for name, each in tensors.items() if not name.startswith(("run/", "phase/"))}
        for scope, optimizers in member._optimizers.items():
            for optimizer in optimizers:
                for place, own in optimizer.state_dict()["state"].items():
                    tensors |= {f"{scope}/{place}/{key}": each for key, each in own.items()}
        return tensors, {key: value for key, value in record.items() if key not in ("optimizers", "coverage")}

    def save_then_die(steps=count(1)):  # noqa: B008
        if next(steps) == 3:
            raise Killed
        return True

    run, store, state = world.run(TASK_AWARE, {"learner.name": learner}), world.store(), Member.state
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Member, "state", as_before)
        train_runs([run], RunWriter(store, preempted=save_then_die))
    assert store.names(f"checkpoints/{run.id}")
    train_runs([run], RunWriter(store))
    assert [outcome(store, run.id)] == world.train(run)
