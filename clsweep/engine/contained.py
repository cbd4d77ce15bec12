"""The setting in which a learner's code runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from clsweep import torch_flags
from clsweep.engine import calls
from clsweep.randomness import Draws
from clsweep.runs.run import Run


class Contained:
    """Inside, draws follow from the seed, and no flag of torch's stays changed.

    It may be entered again. If others had their turn meanwhile, its `draws` must have been paused.
    """

    def __init__(self, run: Run, device: torch.device, flags: torch_flags.TorchFlags, *purpose: str | int) -> None:
        self._call, self._flags = None if run.code.is_builtin else calls.Call(run, str(purpose[0])), flags
        self.draws = Draws(run.seed, *purpose, device=device, beyond_torch=self._call is not None)

    def __enter__(self) -> None:
        self.draws.resume()
        if self._call is not None:
            self._outer_call, calls.current = calls.current, self._call

    def __exit__(self, *_: object) -> None:
        if self._call is not None:
            calls.current = self._outer_call
            torch_flags.restore(self._flags)

    @contextmanager
    def left(self) -> Iterator[None]:
        """From the inside, for others to have their turn."""
        self.draws.pause()
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()
