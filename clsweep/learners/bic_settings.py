from clsweep.errors import SettingError
from clsweep.learners.exemplar_keys import ResNetSettings
from clsweep.settings import setting


class BiCSettings(ResNetSettings):
    """Bias Correction (Wu et al., 2019), on a ResNet."""

    held_out: int = setting(2, "of each class's exemplars, those that only fit the correction", ge=1)
    bias_epochs: int = setting(200, "epochs that fit the correction; 0 leaves it out", ge=0)
    bias_lr: float = setting(0.1, "the rate that fits the correction", gt=0)

    def check(self) -> None:
        if self.held_out >= self.exemplars:
            cause = f"holding out {self.held_out} of a class's {self.exemplars} exemplars leaves none to rehearse."
            raise SettingError("learner.held_out", cause)

    def inert(self) -> set[str]:
        return set() if self.bias_epochs else {"bias_lr"}
