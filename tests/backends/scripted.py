"""Jobs that train nothing, on a private Ray or on mocks. Each check needs a process that has not imported Ray."""

import signal
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import Mock, patch

import psutil
import pytest

from clsweep.backends.ray.session import OBJECT_STORE_BYTES, ray_session
from clsweep.backends.stop import Stop
from clsweep.engine.events import Noted
from clsweep.errors import ClsweepError
from clsweep.planning.capacity import Capacity
from clsweep.store.files import Store

SECRET, SIZE = b"a storage option", 4_000_000
NAMES = ["../a/b", "50% {x} $HOME", 'λ · "seed"\n1', "x" * 500]


@dataclass
class ScriptedJob:
    name: str
    options: bytes = b""
    capacity: Capacity = Capacity(1, 1, 0, 1, None)  # noqa: RUF009
    until = 1.0

    @property
    def requests(self):
        return [SimpleNamespace(run=SimpleNamespace(key=""), labels={"name": self.name}, params={"a/b": self.name})]

    def connect(self): ...

    def perform(self, workers, announce, stopping):
        time.sleep(3 * (self.name == "slow"))
        announce(Noted(self.name, "stopped" if stopping() else "done"))


class Script:
    """On one slot. A step is a job, or something to do between two."""

    def __init__(self, steps):
        self.steps, self.is_busy, self.heard = deque(steps), False, []

    def has_work(self):
        return bool(self.steps)

    def next_jobs(self):
        if self.is_busy:
            return []
        while callable(step := self.steps.popleft()):
            step()
        self.is_busy = True
        return [step]

    def on_event(self, event):
        self.heard.append(event.message)

    def on_job_end(self, job, error=None, has_begun=True):
        self.is_busy = False
        self.heard += [error] if error else []


def play(steps):
    """Gives what the sweep has heard, and the files of Ray's that hold the secret."""
    with ray_session(None) as scratch:
        from clsweep.backends.ray.backend import RayBackend

        RayBackend(Store(str(scratch / "store")), scratch, None, Stop(), print).run(script := Script(steps))
        assert "mlflow" not in sys.modules and signal.getsignal(signal.SIGUSR1) is slurms_notice
        return script.heard, [path for path in scratch.rglob("*") if path.is_file() and SECRET in path.read_bytes()]


def kill_the_stop_signal():
    [actor] = [each for each in psutil.Process().children(recursive=True) if "StopSignal" in each.cmdline()[0]]
    actor.kill()


def slurms_notice(*_): ...


def check_on_ray():
    signal.signal(signal.SIGUSR1, slurms_notice)
    jobs = [ScriptedJob(NAMES[at % len(NAMES)], SECRET.ljust(SIZE)) for at in range(OBJECT_STORE_BYTES // SIZE + 10)]
    assert play([*jobs, kill_the_stop_signal, ScriptedJob("slow")]) == (["done"] * (len(jobs) + 1), [])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(play, [ScriptedJob("again")]).result() == (["done"], [])


def by_hand(jobs):
    """A searcher that the caller drives as Tune would. Its sweep has these jobs, one at each look."""
    from clsweep.backends.ray import searcher

    patch.multiple(searcher, ray=Mock(), StopSignal=Mock(), on_this_node=Mock(), _SECONDS_IDLE=-1).start()
    patch.object(searcher, "_SECONDS_BETWEEN_LOOKS", 0).start()
    sweep = Mock(next_jobs=lambda: [jobs.pop()] if jobs else [])
    return searcher.SweepSearcher(sweep, Stop(), "", None, owns_the_cluster=False)


def check_that_one_broken_machine_does_not_end_the_sweep():
    from clsweep.backends.ray.trainable import Began

    searcher = by_hand([ScriptedJob("a")] * 20)
    searcher.suggest("good")
    searcher.on_trial_result("good", {"events": [Began()]})

    def fail_to_start(*trials):
        for trial in trials:
            searcher.suggest(trial)
            searcher.on_trial_complete(trial, error=True)

    fail_to_start(*"abcde")
    searcher.suggest("f")
    searcher.on_trial_complete("good")
    searcher.on_trial_complete("f", error=True)
    fail_to_start(*"gh")
    with pytest.raises(ClsweepError, match="No worker can start"):  # now none has, three times in a row
        searcher.suggest("i")


def check_that_only_an_actor_that_holds_a_slot_is_released():
    """The empty trial's actor has no queue for Ray Train's workers, so such a job must never inherit it."""
    from clsweep.backends.ray.trainable import Began

    for workers in (1, 2):
        searcher = by_hand([ScriptedJob("a", capacity=Capacity(workers, 1, 0, 1, None))])
        searcher.suggest("a")
        searcher.on_trial_complete("a", {"events": [Began()]})
        assert (searcher.suggest("b") is not None) == (workers == 1)


def check_that_the_workers_device_chooses_the_collectives():
    from clsweep.backends.ray import trainable

    for resources, backend in [({"CPU": 1}, "gloo"), ({"CPU": 1, "GPU": 1}, "nccl")]:
        with patch("ray.train.torch.TorchTrainer") as trainer, patch("ray.train.RunConfig"), patch("ray.get"):
            trainable._train_on_several({"job": None, "workers": 2, "resources_per_worker": resources}, "", print)
        assert trainer.call_args.kwargs["torch_config"].backend == backend


def check_that_only_the_job_that_ran_out_of_memory_is_blamed():
    from clsweep.backends.ray.trainable import Began

    for message, blamed in [("name=JobTrial, pid=12, memory used=9GB", ["b"]), ("no process", ["a", "b"])]:
        searcher = by_hand([ScriptedJob("b"), ScriptedJob("a")])
        for trial, pid in (("a", 1), ("b", 12)):
            searcher.suggest(trial)
            searcher.on_trial_result(trial, {"events": [Began()], "pid": pid})
        searcher.on_out_of_memory(message)
        ends = searcher._sweep.on_job_end.call_args_list
        assert len(ends) == 2
        assert [end.args[0].name for end in ends if end.kwargs.get("has_begun", True)] == blamed


def check_on_mocks():
    with patch("ray.init", side_effect=AssertionError("No Ray is to start.")):
        for name, check in globals().items():
            if name.startswith("check_that"):
                check()
