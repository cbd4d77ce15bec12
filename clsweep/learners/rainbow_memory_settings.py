from clsweep.learners.er_settings import ERSettings
from clsweep.settings import setting


class RainbowMemorySettings(ERSettings):
    """Rainbow Memory (Bang et al., 2021) in its online form, on the frozen backbone."""

    memory_epochs: int = setting(256, "epochs on the memory alone at each task's end", ge=0)
    memory_batch_size: int = setting(64, "samples a step in those epochs", ge=1)

    picks_rows = True

    def inert(self) -> set[str]:
        return set() if self.memory_epochs else {"memory_batch_size"}
