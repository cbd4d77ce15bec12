"""A user's learner for the fault tests: MVP, but it logs its updates, and waits at those that a test has marked."""

import os
import time
from pathlib import Path

import torch

from clsweep.learners.prompts.mvp import MVP, MVPSettings


class GatedSettings(MVPSettings):
    gate: str = ""

    def inert(self):
        return super().inert() | {"gate"}


class Gated(MVP):
    settings: GatedSettings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.updates = torch.nn.Buffer(torch.zeros((), dtype=torch.long))

    def after_update(self, encoded, targets):
        super().after_update(encoded, targets)
        self.updates += 1
        if self.settings.gate:
            gate, update = Path(self.settings.gate), int(self.updates)
            with (gate / "log").open("a") as log:
                log.write(f"{update} {os.getpid()}\n")
            while (gate / f"hold-{update}").exists():
                time.sleep(0.05)
