"""Every random draw is derived from (seed, purpose, step), so resuming needs only a position."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clsweep.settings import digest


@lru_cache(maxsize=16, typed=True)  # a cohort's members ask for the same in turn
def derive_seed(seed: int, *purpose: str | int) -> int:
    return int(digest([seed, *purpose]), 16) >> 1


def generator(seed: int, *purpose: str | int) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(seed, *purpose))


@contextmanager
def seeded(seed: int, *purpose: str | int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators for code that takes no generator, and put them back afterwards."""
    with torch.random.fork_rng(_gpus(device)):
        Draws(seed, *purpose, device=device, beyond_torch=False).resume()
        yield


@contextmanager
def generators_restored(device: torch.device | None = None) -> Iterator[None]:
    """Put the global generators of torch, Python and NumPy back afterwards."""
    pythons, numpys = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(_gpus(device)):
            yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)


class Draws:
    """The global generators, for one purpose. Others may use them between `pause` and the next `resume`.

    Only a user's code draws from Python's and NumPy's, which are slow to seed, so they count only `beyond_torch`.
    """

    def __init__(
        self, seed: int, *purpose: str | int, device: torch.device | None = None, beyond_torch: bool = True
    ) -> None:
        self._seed: int | None = derive_seed(seed, *purpose)
        self._torchs = [torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in _gpus(device))]
        self._beyond_torch = beyond_torch
        self._paused: tuple[list[Tensor], Any] | None = None

    def resume(self) -> None:
        """The first call seeds them."""
        if self._seed is not None:
            for each in self._torchs:
                each.manual_seed(self._seed)
            if self._beyond_torch:
                random.seed(self._seed)
                np.random.seed(self._seed % 2**32)
        elif self._paused is not None:
            for each, state in zip(self._torchs, self._paused[0], strict=True):
                each.set_state(state)
            if self._beyond_torch:
                pythons, (name, key, *rest) = self._paused[1]
                random.setstate(pythons)
                np.random.set_state((name, key.tolist(), *rest))  # an array is read ten times more slowly
        self._seed = self._paused = None

    def pause(self) -> None:
        others = (random.getstate(), np.random.get_state()) if self._beyond_torch else None
        self._paused = [each.get_state() for each in self._torchs], others


def _gpus(device: torch.device | None) -> list[int]:
    return [device.index or 0] if device is not None and device.type == "cuda" else []
