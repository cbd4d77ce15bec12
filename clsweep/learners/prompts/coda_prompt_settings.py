from typing import Any

from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class CODAPromptSettings(HeadSettings):
    """CODA-Prompt (Smith et al., 2023). Online, every component trains throughout."""

    components: int = setting(100, "components a block, shared equally among the tasks", ge=1, le=10_000)
    prefix_rows: int = setting(4, "a component's key rows, and as many value rows", ge=1, le=1000)
    orthogonality_weight: float = setting(0.0, "μ, the weight of the orthogonality penalty", ge=0)
    drop_short_batch: bool = setting(False, "task-aware: skip an epoch's last, short batch, as released", neutral=False)

    revision = 2
    min_depth = 5

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        epochs = 50 if dataset.name == "imagenet_r" else 20
        return {"lr": 0.001, "batch_size": 128, "epochs": epochs} if task_aware else {}

    def inert_in(self, task_aware: bool) -> set[str]:
        return set() if task_aware else {"learner.drop_short_batch"}

    def check_run(self, task_aware: bool, train: TrainSettings, tasks: int) -> None:
        if task_aware and self.components < tasks:
            raise SettingError("learner.components", f"{self.components} cannot give each of {tasks} tasks one.")

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.prefix_rows": [2, 4, 8],
            "learner.orthogonality_weight": [0, 0.1],
        }
