from typing import Any, Literal

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class DAPSettings(HeadSettings):
    """Dynamically Anchored Prompting (Hong et al., 2024)."""

    lambda_: float | Literal["dynamic"] = setting(
        "dynamic", "λ: 1 uses only the stabilizing anchor, 0 only the boosting one", ge=0, le=1
    )
    anchor_form: Literal["paper", "released"] = setting(
        "paper", "paper: the stabilizing anchor includes the current task; released: it does not"
    )
    prompts: Literal["both", "general", "task_specific"] = setting(
        "both", "ablations; task_specific is an oracle, told each test image's task"
    )
    prompt_length: int = setting(25, "tokens in a prompt", ge=1, le=1000)

    protocols = ("task_aware",)

    def __post_init__(self) -> None:
        if self.is_oracle:  # the other forms, and so the class, have no such need
            vars(self)["needs_new_classes_because"] = "as an oracle it finds a test image's task from its class"

    def inert(self) -> set[str]:
        if self.prompts != "both":
            return {"lambda", "anchor_form"}
        return {"anchor_form"} if self.lambda_ == 0 else set()

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"lr": 0.01, "batch_size": 64, "clip_norm": 1.0, "epochs": 50 if dataset.name == "imagenet_r" else 5}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        passes = self.training_passes(task.task_aware)
        # Under the task mask this phase reaches only a fresh prompt and untouched head rows, so λ plays no part.
        twin_key = (self.prompt_length, self.head) if train.logit_mask == "task" else None
        boosting, general = Phase("boosting", twin_key=twin_key, passes=passes), Phase("general", passes=passes)
        return {"both": [boosting, general], "general": [general], "task_specific": [boosting]}[self.prompts]

    @property
    def is_oracle(self) -> bool:
        return self.prompts == "task_specific"

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD, tokens=self.prompt_length)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.lambda": ["dynamic", {"low": 0, "high": 1}]}
