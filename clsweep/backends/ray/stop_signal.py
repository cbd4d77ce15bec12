"""The actor that tells jobs to stop. It has a module of its own, so that its process need not import Tune."""

import asyncio

import ray


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)
class StopSignal:
    """It is restarted, since every job would take its death for a stop."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    async def set(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
