import pytest
import torch

from clsweep.engine.stream import Reservoir
from clsweep.errors import InputError
from tests.kit import ONLINE
from tests.learners.by_hand import Driver


def test_every_stream_position_survives_equally_often():
    seeds, stream = 2000, torch.arange(20)
    held = torch.cat([Reservoir(5, stream, seed).after(20) for seed in range(seeds)])
    assert (held.bincount() / seeds).tolist() == pytest.approx([5 / 20] * 20, abs=0.035)  # 3.6 deviations


def test_an_update_adds_distinct_samples_of_earlier_steps(world):
    driver = Driver(world, ONLINE, {"learner.name": "er", "train.buffer": 12, "train.updates": 1})
    batches = driver.record("after_update", lambda encoded, targets: targets.rows_B.tolist())
    steps = driver.record("after_step", lambda rows, data: rows.tolist())
    driver.train()
    earlier = set()
    for batch, arrived in zip(batches, steps, strict=True):
        replayed = set(batch[len(arrived) :])
        assert batch[: len(arrived)] == arrived
        assert replayed <= earlier
        assert len(replayed) == len(batch) - len(arrived) == min(8, len(earlier))
        earlier.update(arrived)


@pytest.mark.parametrize("name", ["er", "rainbow_memory", "clib"])
def test_it_refuses_to_run_without_a_memory(world, name):
    with pytest.raises(InputError, match=rf"train\.buffer: {name} needs a memory"):
        world.run(ONLINE, {"learner.name": name, "train.buffer": 0})
