from dataclasses import replace

from clsweep.errors import SettingError
from clsweep.learners.distillation.exemplar_settings import FORWARD, ResNetSettings
from clsweep.learners.phases import Phase, TaskOutline
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class BiCSettings(ResNetSettings):
    """Bias Correction (Wu et al., 2019), on a ResNet."""

    held_out: int = setting(2, "of each class's exemplars, those that only fit the correction", ge=1)
    bias_epochs: int = setting(200, "epochs that fit the correction; 0 leaves it out", ge=0)
    bias_lr: float = setting(0.1, "the rate that fits the correction", gt=0)

    needs_new_classes_because = "it corrects the bias of new classes against old ones"

    def check(self) -> None:
        if self.held_out >= self.exemplars:
            cause = f"holding out {self.held_out} of a class's {self.exemplars} exemplars leaves none to rehearse."
            raise SettingError("learner.held_out", cause)

    def inert(self) -> set[str]:
        return set() if self.bias_epochs else {"bias_lr"}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        [main], old = super().declare_phases(task, train), sum(min(self.held_out, n - 1) for n in task.old_counts)
        held = old + min(self.held_out * task.new_classes, task.images - task.new_classes)
        bias = Phase("bias", epochs=self.bias_epochs, frozen_encoder=True, images=held, passes=FORWARD)
        main = replace(main, images=task.images + self.kept(task) - held)
        return [main, bias] if task.index else [main]
