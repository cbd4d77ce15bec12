from clsweep.learners.exemplar_keys import PlusPlusSettings
from clsweep.settings import setting


class EEILSettings(PlusPlusSettings):
    """EEIL++: End-to-End Incremental Learning (Castro et al., 2018) on a ResNet, then a class-balanced stage."""

    finetune_epochs: int = setting(40, "epochs on the exemplars and as many new images; 0 leaves them out", ge=0)
    finetune_lr: float = setting(0.001, "the rate of those epochs", gt=0)

    def inert(self) -> set[str]:
        return super().inert() | (set() if self.finetune_epochs else {"finetune_lr"})
