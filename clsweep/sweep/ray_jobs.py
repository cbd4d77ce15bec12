"""What runs inside Ray: the mailbox, a Tune trial, and the Train workers that the trial starts."""

import pickle
from dataclasses import dataclass
from typing import Any

import ray

from clsweep.errors import ClsweepError

HEAD = {"node:__internal_head__": 0.001}


@dataclass(frozen=True)
class Started:
    job: int
    placement_group: Any


@dataclass(frozen=True)
class Crashed:
    job: int
    cause: str


class Mailbox:
    """Carries jobs out and events back.

    Tune writes a trial's configuration to disk, so a job, with its storage options, cannot travel in it. And
    `ray.train.report` makes every worker wait, which a message here does not.
    """

    def __init__(self) -> None:
        self.jobs: dict[int, bytes] = {}
        self.messages: list[Any] = []

    def put_job(self, number: int, job: bytes) -> None:
        self.jobs[number] = job

    def job(self, number: int) -> bytes:
        return self.jobs[number]

    def post(self, message: Any) -> None:
        self.messages.append(message)

    def drain(self) -> list[Any]:
        messages, self.messages = self.messages, []
        return messages


def trial(config: dict[str, Any]) -> dict[str, int]:
    """One Ray Train job. Checkpoints belong to runs and lie in the store, so Train is given none."""
    from ray.train import FailureConfig, RunConfig, ScalingConfig

    if config["workers"] > 1:
        from ray.train.torch import TorchTrainer as Trainer
    else:  # no process group, and two fewer processes that import torch
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer as Trainer

    resources = {"CPU": config["cpus"], **({"GPU": config["gpus"]} if config["gpus"] else {})}
    Trainer(
        _work,
        train_loop_config=config,
        scaling_config=ScalingConfig(
            num_workers=config["workers"], use_gpu=bool(config["gpus"]), resources_per_worker=resources
        ),
        # The dispatcher counts failures, as only it can tell whether an attempt got any further.
        run_config=RunConfig(
            name=f"job-{config['job']}", storage_path=config["scratch"], failure_config=FailureConfig()
        ),
    ).fit()
    return {"job": config["job"]}  # Tune prints a line about a trial with no result, whatever its verbosity


def _work(config: dict[str, Any]) -> None:
    import torch

    from clsweep.engine.workers import WorkerLost, Workers

    mailbox = ray.get_actor(config["mailbox"])
    mailbox.post.remote(Started(config["job"], ray.util.get_current_placement_group()))
    try:
        job = pickle.loads(ray.get(mailbox.job.remote(config["job"])))
        if config["marker"] and not job.store.exists(config["marker"]):
            raise ClsweepError(unshared_store(str(job.store), ray.util.get_node_ip_address()))
        device = torch.device("cuda", torch.cuda.current_device()) if config["gpus"] else torch.device("cpu")
        job.train(Workers.of_process_group(device), mailbox.post.remote, _PreemptionNotice())
    except WorkerLost:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, ClsweepError) else f"{type(error).__name__}: {error}"
        ray.get(mailbox.post.remote(Crashed(config["job"], cause.splitlines()[0])))
        raise
    ray.get(mailbox.post.remote(None))  # calls are ordered, so everything before this has arrived


class _PreemptionNotice:
    """True once after the notice. `ray.train.get_preemption_info` is a barrier, too slow to call at every step."""

    def __init__(self) -> None:
        from ray.train.v2._internal.execution.context import get_train_context

        self.context, self.answered = get_train_context().preemption_context, None

    def __call__(self) -> bool:
        before, self.answered = self.answered, self.context.preemption_info
        return self.answered is not None and self.answered != before


def unshared_store(store: str, node: str) -> str:
    return (
        f"The store {store} is the driver's alone: a worker on the node {node} cannot see it."
        " Use a store that all nodes share, such as s3://BUCKET/PREFIX or a mounted file system."
    )
