import torch

from tests.parity.baseline_inputs import first_lowest
from tests.parity.baseline_kit import Online

TRAIN = {"train.buffer": 48, "train.batch_size": 4, "train.updates": 1, "train.cutmix": 0.0}
RATE = {"learner.rate_step": 0.05, "learner.rate_records": 2}


def test_it_matches_i_blurry(world, store, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "argmin", first_lowest)
    ours = Online(world, "clib", TRAIN, RATE, sizes=(120, 120, 240)).train(store)
    ours.assert_matches("online", memory=ours.learner.memory.rows_M, importance=ours.learner.importance_M)
    assert ours.learner.rate.moves > 0
