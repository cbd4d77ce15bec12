"""The prototype learners, trained on the stream and with the draws that their released programs were given."""

from itertools import count

import pytest
import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.run_writer import RunWriter
from clsweep.learners.batch import Batch
from tests.kit import TASK_AWARE, build_run
from tests.learners.vectors import assert_close, in_stored_order, logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage, released

TASKS, SIZES, CLASSES, TOKENS = [[0, 1, 2], [3, 4, 5], [6, 7, 8]], [20, 14, 9], 9, 17
TUNING = {"learner.bottleneck": 8, "train.lr": 2, "train.epochs": 4, "train.batch_size": 8}


class Replay:
    def __init__(self, keys, sizes=SIZES):
        run = build_run(TASK_AWARE | keys)
        labels = [inputs.task_labels(f"task {index}", TASKS[index], size) for index, size in enumerate(sizes)]
        self.context = parity_stage(run, labels, CLASSES)
        self.member = self.context.member(run)
        self.learner = self.member.learner
        in_stored_order(self.learner)

    def seed_adapters(self, monkeypatch, tasks):
        """They start from the seeded tensors in each of these tasks."""
        adapters, own_begin_task, draws = self.learner.adapters, self.learner.begin_task, count()

        def begin_task(task):
            own_begin_task(task)
            if task.index in tasks:
                for name, each in (("down", adapters.down_KRD), ("head", adapters.head_CD)):
                    each.copy_(inputs.uniform(f"{name} {task.index}", *each.shape) / each.shape[-1] ** 0.5)

        def uniform(batch, tokens, width):  # our last block computes only the first token
            return inputs.uniform(f"dropout {next(draws)}", batch.share[1], TOKENS, width, low=0)[:, :tokens]

        self.learner.begin_task = begin_task
        monkeypatch.setattr(Batch, "uniform", uniform)

    def train(self, store):
        """The loss of each update, if it has any, and the last logits."""
        losses = None
        if self.member.trains:
            losses, _ = train_recording(self.context, self.member, store)
        else:
            self.context.cohort([self.member], RunWriter(store)).train(Position())
        return losses, logits_of(self.context, self.learner, inputs.images("test", torch.arange(CLASSES)))


def test_simplecil_scores_as_the_released_program(store):
    _, logits = Replay({"learner.name": "simplecil"}).train(store)
    assert_close(logits, released("simplecil", "class means")["logits"])


def test_aper_trains_and_scores_as_the_released_program(store, monkeypatch):
    replay, expected = Replay({"learner.name": "aper"} | TUNING), released("aper", "adapter")
    replay.seed_adapters(monkeypatch, tasks=[0])
    losses, logits = replay.train(store)
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])


def test_ease_trains_and_scores_as_the_released_program(store, monkeypatch):
    replay, expected = Replay({"learner.name": "ease"} | TUNING), released("ease", "three tasks")
    replay.seed_adapters(monkeypatch, tasks=[0, 1, 2])
    losses, logits = replay.train(store)
    assert_close(losses, expected["losses"])
    assert_close(logits, expected["logits"])


#: The keys, and the tasks' sizes. The wide case is solved in the dual form at first, and later in the primal one.
RANPAC_CASES = {
    "wide": ({"learner.projection_size": 300}, [20, 30, 120]),
    "narrow": ({"learner.projection_size": 24}, [60, 40, 50]),
    "no projection": ({"learner.projection_size": 0}, [60, 40, 50]),
    "adapter": ({"learner.projection_size": 24, "learner.adapt": True} | TUNING, [20, 40, 50]),
}


@pytest.mark.parametrize(("case", "algebra"), [*((case, "fp64") for case in RANPAC_CASES), ("wide", "fp32")])
def test_ranpac_picks_the_lambdas_and_gives_the_scores_of_the_released_program(store, monkeypatch, case, algebra):
    (keys, sizes), expected = RANPAC_CASES[case], released("ranpac", case)
    as_released = {"learner.name": "ranpac", "learner.algebra": algebra, "learner.lambda_from": "latest_task"}
    replay = Replay(as_released | keys, sizes)
    replay.learner.projection_DM.copy_(inputs.normal("projection", *replay.learner.projection_DM.shape))
    # It holds out the last fifth of a shuffled task, and we the first.
    monkeypatch.setattr(torch, "randperm", lambda count, **_: torch.arange(count).flip(0))
    if case == "adapter":
        replay.seed_adapters(monkeypatch, tasks=[0])
    losses, logits = replay.train(store)
    assert [each.notes["lambda"] for each in replay.member.history.task_ends] == expected["lambdas"].tolist()
    assert_close(logits, expected["logits"])
    if case == "adapter":
        assert_close(losses, expected["losses"])
