"""Real processes over gloo on loopback."""

import pickle
import subprocess
import sys

import pytest
import torch

from clsweep.engine.member import Member
from tests.engine import stacked_learners
from tests.kit import ONLINE, TASK_AWARE, outcome

pytestmark = pytest.mark.slow

# Batches of 5 are uneven on two workers, and tasks end with batches of one, fewer than the workers.
CASES = {
    "mvp": {**ONLINE, "train.batch_size": 5, "train.updates": 1},
    "mvp-r": {**ONLINE, "train.batch_size": 5, "train.updates": 1, "train.buffer": 7, "train.cutmix": 0.5},
    "dap": {**TASK_AWARE, "learner.name": "dap", "train.batch_size": 31, "train.linear_probe": True},
    "l2p's vote": {**TASK_AWARE, "learner.name": "l2p", "train.batch_size": 31},
    "icarl": {**TASK_AWARE, "learner.name": "icarl", "train.batch_size": 31},
}
COHORT = [
    {**ONLINE, "learner.name": f"{stacked_learners.__file__}:UsesThemOnOneWorker", "train.updates": 1, "train.lr": rate}
    for rate in (0.01, 0.02)
]
WORKER = """
import pickle, sys, torch, torch.distributed as dist
from clsweep.engine.train import RunWriter, train_runs
from clsweep.engine.workers import Workers
from tests.engine.test_workers import train_recording
folder, rank = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
runs, cohort, store = pickle.load(open(f"{folder}/job", "rb"))
workers = Workers.of_process_group(torch.device("cpu"))
torch.save([train_recording(run, store, workers) for run in runs], f"{folder}/{rank}")
train_runs(cohort, RunWriter(store, workers))
"""


def train_recording(run, store, workers):
    """The size, loss and gradients of every update."""
    from clsweep.engine.run_writer import RunWriter
    from clsweep.engine.train import train_runs

    updates, backward = [], Member.backward

    def recording(member, update, stacks):
        result = yield from backward(member, update, stacks)
        gradients = {name: p.grad.clone() for name, p in member.learner.named_parameters() if p.grad is not None}
        updates.append((len(update.targets("seen").labels_B), result.loss, gradients))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Member, "backward", recording)
        train_runs([run], RunWriter(store, workers))
    return updates


@pytest.fixture(scope="module")
def on_two_workers(world, tmp_path_factory):
    folder, store = tmp_path_factory.mktemp("workers"), world.store()
    job = [world.run(case) for case in CASES.values()], [world.run(each) for each in COHORT], store
    (folder / "job").write_bytes(pickle.dumps(job))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        workers = [subprocess.Popen([sys.executable, "-c", WORKER, folder, str(rank)]) for rank in range(2)]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return store, [dict(zip(CASES, torch.load(folder / str(rank)), strict=True)) for rank in range(2)]


@pytest.mark.parametrize("case", CASES)
def test_two_workers_give_one_workers_gradients_losses_and_predictions(world, on_two_workers, case):
    from clsweep.engine.workers import Workers

    shared_store, (first, second) = on_two_workers
    run, store = world.run(CASES[case]), world.store()
    expected = train_recording(run, store, Workers())

    torch.testing.assert_close(first[case], second[case], atol=0, rtol=0)
    torch.testing.assert_close(first[case], expected, atol=1e-4, rtol=0)
    on_two, on_one = outcome(shared_store, run.id), outcome(store, run.id)
    assert [each.correct for each in on_two.evaluations] == [each.correct for each in on_one.evaluations]
    assert on_two.metrics == on_one.metrics
    assert on_two.evaluations[-1].confusion == on_one.evaluations[-1].confusion
    curves = [[point.loss for point in each.evaluations[-1].loss_curve] for each in (on_two, on_one)]
    assert curves[0] == pytest.approx(curves[1], abs=1e-4)
    if case in ("mvp", "dap"):
        assert 1 in {size for size, _, _ in expected}


def test_a_cohorts_workers_stay_in_step_though_their_passes_differ(world, on_two_workers):
    runs = [world.run(each) for each in COHORT]
    for run, on_one in zip(runs, world.train(*runs), strict=True):
        torch.testing.assert_close(outcome(on_two_workers[0], run.id).tensors, on_one.tensors, atol=1e-3, rtol=0)
