"""A user's learner: MVP, but it logs where each update is made, and takes as long over it as a test says."""

import os
import socket
import time
from pathlib import Path

import torch

from clsweep.learners.prompts.mvp import MVP
from clsweep.learners.prompts.settings import MVPSettings


class PacedSettings(MVPSettings):
    folder: str = ""

    def inert(self):
        return super().inert() | {"folder"}


class Paced(MVP):
    settings: PacedSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.updates = torch.nn.Buffer(torch.zeros((), dtype=torch.long))

    def after_update(self, encoded, targets):
        super().after_update(encoded, targets)
        self.updates += 1
        folder, update = Path(self.settings.folder), int(self.updates)
        with (folder / f"{socket.gethostname()}.updates").open("a") as log:
            log.write(f"{update} {os.getpid()} {os.environ.get('SLURM_RESTART_COUNT', 0)}\n")
        if (folder / "slow").exists():
            time.sleep(1.5)
        while (folder / f"hold-{update}").exists():
            time.sleep(0.2)
