from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.settings import LearnerSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class SPromptsSettings(LearnerSettings):
    """S-Prompts (Wang et al., 2022), in its ViT form: a prompt and a head for each domain."""

    prompt_length: int = setting(10, "tokens in a task's prompt", ge=1, le=1000)
    centres: int = setting(5, "k-means centres by which a task is recognised", ge=1, le=1000)
    later_weight_decay: float = setting(0.0002, "replaces train.weight_decay after the first task", ge=0)

    protocols = ("task_aware",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        sgd = {"optimizer": "sgd", "lr": 0.01, "weight_decay": 0.0005, "batch_size": 128}
        epochs = 30 if dataset.name == "domainnet" else 20
        # The task mask would refuse tasks of one class, which routing alone tells apart.
        return {**sgd, "epochs": epochs, "logit_mask": "seen"}

    def inert_in(self, task_aware: bool) -> set[str]:
        return {"train.logit_mask"}  # a head has only its own task's classes

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        return [Phase(passes=self.training_passes(task.task_aware), once=Passes(unprompted=1))]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD, tokens=self.prompt_length)

    def test_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, unprompted=1, tokens=self.prompt_length)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {
            "train.lr": {"low": 0.001, "high": 0.1, "log": True},
            "learner.prompt_length": [5, 10, 20],
            "learner.centres": [5, 20],
        }
