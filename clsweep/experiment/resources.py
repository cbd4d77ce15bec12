"""The `resources` section."""

from typing import Literal

from clsweep.settings import Settings, setting


class Resources(Settings):
    """Changes speed, never a run's id."""

    workers: int = setting(1, "Ray Train workers that share each batch", ge=1)
    cpus_per_worker: int | Literal["auto"] = setting("auto", "also its torch threads", ge=1)
    gpus_per_worker: float | Literal["auto"] = setting("auto", "0, 1, or a fraction to share a GPU", ge=0, le=1)
    cohort_size: int | Literal["auto"] = setting("auto", "most runs trained in lock-step", ge=1)
    checkpoint_seconds: float = setting(120.0, "time between checkpoints within a task", ge=0)
    compile: bool = setting(True, "on a GPU, run the frozen backbone through torch.compile")
    deterministic: bool = setting(True, "false allows faster kernels, with which a run does not repeat bit for bit")

    @property
    def gpus_per_job(self) -> float:
        """As a budget counts them: a worker without a GPU counts as one."""
        return self.workers * (1 if self.gpus_per_worker in ("auto", 0) else float(self.gpus_per_worker))
