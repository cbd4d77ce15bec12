"""Jobs one after another in this process, with no Ray: for notebooks, debuggers and small experiments."""

import os

import psutil
import torch

from clsweep.engine.provenance import best_precision
from clsweep.engine.workers import Workers
from clsweep.sweep.capacity import Capacity, Nodes
from clsweep.sweep.dispatcher import Dispatcher
from clsweep.train_settings import Precision


class InProcess:
    one_job_at_a_time = True

    def nodes(self) -> list[Nodes]:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return [Nodes(cpus, min(1, torch.cuda.device_count()), psutil.virtual_memory().total)]

    def precision(self, capacity: Capacity) -> Precision:
        return best_precision(_device(capacity))

    def execute(self, dispatcher: Dispatcher, capacity: Capacity) -> None:
        threads = torch.get_num_threads()
        try:
            while dispatcher.has_work() and (job := dispatcher.next_job()):
                job.train(Workers(_device(capacity)), dispatcher.observe)
                dispatcher.job_ended(job, None)
        finally:
            torch.set_num_threads(threads)


def _device(capacity: Capacity) -> torch.device:
    return torch.device("cuda", 0) if capacity.gpus else torch.device("cpu")
