from typing import Literal

from clsweep.learners.exemplar_keys import PlusPlusSettings
from clsweep.settings import setting


class LUCIRSettings(PlusPlusSettings):
    """LUCIR++: a unified classifier by rebalancing (Hou et al., 2019) on a ResNet, then a class-balanced stage."""

    flat_weight: float | Literal["auto"] = setting(
        "auto", "of the feature's distance to the teacher's; auto is 5 on resnet32 and 10 on resnet18", ge=0
    )
    margin: float = setting(0.5, "of the ranking loss", ge=0)
    skip_small_tasks: bool = setting(True, "a task of at most 10 images a class gets only the ++ stage, as released")
