"""Online-LoRA's sign that the data has changed and has been learned: the loss rose, and then fell low and stayed."""

import torch
from torch import Tensor, nn

from clsweep.learners.adapters.online_lora_settings import OnlineLoRASettings
from clsweep.learners.replay.memories import HostState


class Plateaus(HostState):
    def __init__(self, settings: OnlineLoRASettings) -> None:
        super().__init__()
        self.settings = settings
        self.recent: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.float64))
        self.count = nn.Buffer(torch.tensor(0))
        # The mean loss above which the detector is armed again. While it is armed this is −∞.
        self.peak = nn.Buffer(torch.tensor(-torch.inf, dtype=torch.float64))

    def reached(self, loss: Tensor) -> bool:
        """Takes an update's loss, on the CPU."""
        settings = self.settings
        self.recent = torch.cat([self.recent, loss[None]])[-settings.window :]
        if settings.full_window and len(self.recent) < settings.window:
            return False
        variance, mean = torch.var_mean(self.recent, correction=0)
        if mean <= self.peak:
            return False
        is_plateau = bool(mean < settings.plateau_mean and variance < settings.plateau_variance)
        self.peak.fill_(mean + variance.sqrt() if is_plateau else -torch.inf)
        self.count.add_(is_plateau)
        return is_plateau
