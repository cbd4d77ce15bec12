"""What must hold on any device. The device tests assert it, and `benchmarks.gpu` records it."""

import json
from itertools import count
from pathlib import Path

from clsweep.engine.checkpoints import latest_checkpoint
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.learners.phases import TaskOutline
from clsweep.learners.registry import LearnerCode, builtin_names
from tests.kit import ONLINE, TASK_AWARE, outcome

_BRIEF = {
    "online": ONLINE | {"scenario.tasks": 2, "train.updates": 1, "train.batch_size": 12, "train.eval_every": 40},
    "task_aware": TASK_AWARE | {"scenario.tasks": 2, "scenario.rho": 0.6, "train.epochs": 1, "train.batch_size": 12},
}
#: For each precision, how far from the CPU's fp32 the first mean loss may be, as a share, and the last accuracy.
#: On a CPU 16 bits move a loss by at most 0.2%. cuDNN computes even fp32 convolutions with 10 bits.
_TOLERANCES = {"fp32": (0.005, 7), "bf16": (0.02, 10), "fp16": (0.02, 10)}


def _case(name, protocol):
    path = Path(__file__).parents[1] / "learners" / "tiny" / f"{name}.json"
    tuned = json.loads(path.read_text()).get(protocol, {}) if path.exists() else {}
    return {
        "dataset.train_per_class": 8,
        "dataset.test_per_class": 5,
        **_BRIEF[protocol],
        "learner.name": name,
        **tuned,
    }


#: A brief run in the tiny world for every learner, in each protocol that it has.
CASES = {
    f"{name}-{protocol}": _case(name, protocol)
    for name in builtin_names()
    for protocol in LearnerCode(name).settings_class().protocols
}


class Stopped(BaseException):
    """Like a kill, it passes every handler in the engine."""


def against_the_cpu(expected, actual, precision):
    """Training magnifies rounding, so the first loss is judged, and accuracy only where there is no loss."""
    losses = [[each.loss for each in result.evaluations if each.loss] for result in (expected, actual)]
    accuracies = [result.metrics["a_last"] for result in (expected, actual)]
    share, points = _TOLERANCES[precision]
    if losses[0]:
        passed = abs(losses[1][0] - losses[0][0]) <= share * abs(losses[0][0])
    else:
        passed = abs(accuracies[1] - accuracies[0]) <= points
    return {
        "passed": passed,
        "cpu": {"losses": losses[0], "a_last": accuracies[0]},
        "device": {"losses": losses[1], "a_last": accuracies[1]},
    }


def trained(store, workers, *runs):
    """The last run's outcome."""
    train_runs(runs, RunWriter(store, workers))
    return outcome(store, runs[-1].id)


def resumed(store, workers, run, meanwhile=lambda: None):
    """The outcome of a run that is stopped within its second task, and goes on from its checkpoint.

    A learner that takes steps only in its first task is stopped there.
    """
    reached, second = count(), TaskOutline(1, run.scenario.task_aware, 20, 3, (8, 8, 8))
    steps_later = any(each.steps(second.images, run.train) for each in run.learner.declare_phases(second, run.train))

    def save_a_step_then_stop():
        is_there = not steps_later or latest_checkpoint(store, run.id) is not None
        if is_there and next(reached):
            raise Stopped
        return is_there

    try:
        train_runs([run], RunWriter(store, workers, preempted=save_a_step_then_stop))
    except Stopped:
        meanwhile()
        return trained(store, workers, run)
    outcome(store, run.id)  # raises with the reason, if it failed
    raise AssertionError("the run ended before it could be stopped")
