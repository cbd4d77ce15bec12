from typing import Any, Literal

from clsweep.data.settings import DatasetSettings
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.prototypes.ridge_cost import RidgeCost, most_for_dual, projecting
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings


class FlyPromptSettings(HeadSettings):
    """FlyPrompt: an expert prompt for each stretch of the stream, a ridge router and slow copies of the head."""

    experts: int = setting(5, "prompts that take turns on the stream", ge=1, le=1000)
    samples_per_expert: int | Literal["auto"] = setting(
        "auto", "the length of a turn; auto divides the training set's size by `experts`", ge=1
    )
    prompt_length: int = setting(20, "an expert's tokens a block", ge=1, le=1000)
    short_decay: float = setting(0.9, "the share of itself that one slow head keeps in an update", ge=0, le=1)
    long_decay: float = setting(0.99, "the same for the other slow head", ge=0, le=1)
    projection_size: int = setting(10_000, "M, the router's random features; they take 4M² bytes", ge=1, le=100_000)
    lambda_: float = setting(1e4, "λ, the router's ridge penalty", gt=0)
    idle_experts: Literal["frozen", "released"] = setting(
        "frozen", "released: momentum still moves a retired expert, and an untrained one can be chosen"
    )

    protocols = ("online",)
    min_depth = 5

    def inert(self) -> set[str]:
        return {"samples_per_expert", "projection_size", "lambda", "idle_experts"} if self.experts == 1 else set()

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"logit_mask": "batch", "batch_size": 64}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        size = self.projection_size
        each_image = RidgeCost(size, most_for_dual(size)).of_task(task, train) / max(1, task.images)
        routing = Passes(unprompted=1, float64_flops=each_image + 2 * projecting(size))
        once = routing if self.experts > 1 else Passes()
        return [Phase(stream=True, passes=self.training_passes(task.task_aware), once=once)]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD)

    def test_passes(self, task_aware: bool) -> Passes:
        if self.experts == 1:
            return Passes(own=1)
        return Passes(own=1, unprompted=1, float64_flops=projecting(self.projection_size))

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.experts": [2, 5, 10],
            "learner.prompt_length": [5, 20],
            "learner.lambda": {"low": 100, "high": 1e6, "log": True},
        }
