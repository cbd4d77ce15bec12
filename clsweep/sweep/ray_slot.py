"""A slot: one Ray Tune trial, whose Ray Train workers take job after job until they are told to go.

The trial reserves its workers' CPUs and GPUs, and runs beside them. So no process of a slot is on the head, and Tune
frees the reservation however the trial ends.
"""

import asyncio
import pickle
from dataclasses import dataclass
from itertools import count
from typing import Any

import ray

from clsweep.errors import ClsweepError
from clsweep.plugins import blame


@dataclass(frozen=True)
class Ready:
    """For a job, which also means that the one before has ended."""

    slot: str
    turn: int


@dataclass(frozen=True)
class Crashed:
    slot: str
    cause: str


def trial(config: dict[str, Any]) -> dict[str, int]:
    """Checkpoints belong to runs and lie in the store, so Ray Train is given none."""
    from ray.train import FailureConfig, RunConfig, ScalingConfig

    meeting = {}
    if config["workers"] > 1:  # it imports torch
        from clsweep.sweep.rendezvous import Rendezvous

        meeting["torch_config"] = Rendezvous(scratch=config["scratch"])
    _trainer(config["workers"])(
        _work,
        **meeting,
        train_loop_config=config,
        scaling_config=ScalingConfig(
            num_workers=config["workers"], use_gpu="GPU" in config["bundle"], resources_per_worker=config["bundle"]
        ),
        # The dispatcher counts failures, as only it can tell whether an attempt got any further.
        run_config=RunConfig(
            name=f"slot-{config['slot']}",
            storage_path=config["scratch"],
            failure_config=FailureConfig(controller_failure_limit=0, max_preemption_failures=0),
        ),
    ).fit()
    return {"done": 1}  # Tune prints a line about a trial with no result, whatever its verbosity


def _trainer(workers: int) -> Any:
    """Ray Train's own, in the trial's reservation. Its controller runs in the trial, and it has no helper actors."""
    from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
    from ray.train.v2._internal.execution.controller import TrainController
    from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
    from ray.train.v2._internal.execution.worker_group import (
        DefaultPlacementGroupHandle,
        WorkerGroup,
        state,
        worker_group,
    )

    if workers > 1:
        from ray.train.torch import TorchTrainer as Base
    else:  # no process group, and the trial need not import torch
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer as Base

    reservation, starts = ray.util.get_current_placement_group(), count()
    # This process runs nothing but the trial, so no other trainer meets these.
    worker_group.SynchronizationActor, state._shutdown_sync_actor = _NoBarriers(), id

    class Borrowed(DefaultPlacementGroupHandle):
        def shutdown(self) -> None:
            """It is the trial's."""

    class Workers(WorkerGroup):
        def _create_placement_group(self, *_: object) -> Any:
            # After a pre-emption Train may start the workers again, and they would count their turns from 0.
            if next(starts):
                raise RuntimeError("A slot's workers start only once.")
            return Borrowed(reservation)

        def set_required_barrier_ranks(self, *_: object) -> bool:
            return True

    class Reserved(FixedScalingPolicy):
        """The reservation is all that an autoscaler needs to see, so Train's coordinator on the head is not asked."""

        def after_controller_start(self, *_: object) -> None: ...

        def _maybe_send_resource_request(self) -> None: ...

    class Controller(TrainController):
        worker_group_cls = Workers

    class Trainer(Base):
        def _create_default_callbacks(self) -> list[Any]:
            unwanted = PlacementGroupCleanerCallback, DatasetsCallback
            return [each for each in super()._create_default_callbacks() if not isinstance(each, unwanted)]

        def _initialize_and_run_controller(self, **arguments: Any) -> Any:
            controller = Controller(**arguments | {"scaling_policy": Reserved(self.scaling_config)})
            asyncio.run(controller.run())
            return controller.get_result()

    return Trainer


class _NoBarriers:
    """In place of the actor behind `ray.train.report` and Ray Train's barriers, which no worker calls."""

    def options(self, **_: object) -> "_NoBarriers":
        return self

    def remote(self, *_: object, **__: object) -> "_NoBarriers":
        return self


def _work(config: dict[str, Any]) -> None:
    import ray.train

    office, slot = ray.get_actor(config["office"]), config["slot"]
    is_first, notice = ray.train.get_context().get_world_rank() == 0, _PreemptionNotice()
    stopping = office.stopping.remote().future()  # looking at it costs a step nothing
    try:
        pickle.loads(ray.get(office.greeting.remote()))()
        for turn in count():
            if is_first:  # calls are ordered, so the last job's events come before this
                office.post.remote(Ready(slot, turn))
            if (job := ray.get(office.job.remote(slot, turn))) is None:
                return
            pickle.loads(job).perform(office.post.remote, notice, stopping.done)
    except Exception as error:
        if type(error).__name__ != "WorkerLost":  # its peer knows better. Importing the class would import torch
            cause = str(error) if isinstance(error, ClsweepError) else blame.in_a_line(error)
            ray.get(office.post.remote(Crashed(slot, cause.splitlines()[0])))
        raise


class _PreemptionNotice:
    """True once after the notice. `ray.train.get_preemption_info` is a barrier, too slow to call at every step."""

    def __init__(self) -> None:
        from ray.train.v2._internal.execution.context import get_train_context

        self.context, self.answered = get_train_context().preemption_context, None

    def __call__(self) -> bool:
        before, self.answered = self.answered, self.context.preemption_info
        return self.answered is not None and self.answered != before
