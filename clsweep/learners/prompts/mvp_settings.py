from typing import Any, Literal

from clsweep.errors import SettingError
from clsweep.learners.settings import HeadSettings
from clsweep.settings import setting

Form = Literal["paper", "released"]


class MVPSettings(HeadSettings):
    """Mask and Visual Prompt tuning (Moon et al., 2023). With `train.buffer` it is MVP-R."""

    mask: bool = setting(True, "instance-wise logit masking")
    contrastive: bool = setting(True, "contrastive visual prompt tuning (CVPT)")
    gsf: bool = setting(True, "gradient similarity-based focal loss")
    afs: bool = setting(True, "adaptive feature scaling")
    alpha: float = setting(0.5, "α, the weight of GSF", ge=0, le=1)
    gamma: float = setting(2.0, "γ, the exponent of the ignore score", ge=0)
    margin: float = setting(0.5, "m, the margin of AFS", gt=0)
    pool_size: int = setting(10, "entries in the pool", ge=1, le=10_000)
    top_k: int = setting(1, "entries that each image chooses", ge=1)
    gsf_form: Form = setting("paper", "paper: weight each sample; released: rescale the batch's loss")
    contrastive_form: Form = setting("paper", "paper: over all keys; released: over the chosen ones")

    protocols = ("online",)
    frozen_feature = "early features"
    min_depth = 5

    def check(self) -> None:
        if self.top_k > self.pool_size:
            raise SettingError("learner.top_k", f"{self.top_k} is more than the pool's {self.pool_size} entries.")

    def inert(self) -> set[str]:
        serves = {"gsf": {"alpha", "gamma", "gsf_form"}, "afs": {"margin"}, "contrastive": {"contrastive_form"}}
        inert = {key for component, keys in serves.items() if not getattr(self, component) for key in keys}
        # A cosine head ignores the feature's length, which is all that AFS changes.
        return inert | {"afs", "margin"} if self.head == "cosine" else inert

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.alpha": {"low": 0.1, "high": 0.9},
            "learner.gamma": {"low": 0.5, "high": 3},
            "learner.margin": {"low": 0.1, "high": 0.9},
            "learner.pool_size": [2, 5, 10, 20],
            "learner.top_k": {"low": 1, "high": 5, "at_most": "learner.pool_size"},
        }
