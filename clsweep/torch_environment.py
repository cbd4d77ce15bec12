"""Variables that torch reads as it is imported. They change its speed on a CPU, and no result."""

import os

#: OpenMP's default is 300,000 turns, which on a busy machine are taken from the very thread that is awaited.
#: On two busy cores, this cut a small transformer's step from between 3.5 and 6.9 seconds to between 0.6 and 0.9.
_TURNS = 1000
#: A large tensor's memory is mapped afresh each time. In small pages, that takes a third of a pass of ViT-B/16.
_HUGE_PAGES = "THP_MEM_ALLOC_ENABLE"


def torch_environment() -> dict[str, str]:
    """For a process that has yet to import torch. The user's own values stand."""
    spinning = {name: os.environ[name] for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY") if name in os.environ}
    return (spinning or {"GOMP_SPINCOUNT": str(_TURNS)}) | {_HUGE_PAGES: os.environ.get(_HUGE_PAGES, "1")}
