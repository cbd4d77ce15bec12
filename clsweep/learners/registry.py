"""From a learner's name to its settings and its class. Only a user's learner imports torch to give its settings."""

import importlib
import inspect
import typing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clsweep.errors import SettingError
from clsweep.learners.settings import LearnerSettings
from clsweep.plugins.code import Code

if TYPE_CHECKING:
    from clsweep.learners.base import Learner

#: Each name's family and class. `FAMILY/NAME.py` defines CLASS, and `FAMILY/NAME_settings.py` CLASSSettings.
BUILTIN = {
    "linear_probe": ("baselines", "LinearProbe"),
    "finetune": ("baselines", "Finetune"),
    "joint": ("baselines", "Joint"),
    "l2p": ("prompts", "L2P"),
    "dualprompt": ("prompts", "DualPrompt"),
    "coda_prompt": ("prompts", "CODAPrompt"),
    "mvp": ("prompts", "MVP"),
    "dap": ("prompts", "DAP"),
    "singleprompt": ("prompts", "SinglePrompt"),
    "s_prompts": ("prompts", "SPrompts"),
    "hide_prompt": ("prompts", "HiDePrompt"),
    "flyprompt": ("prompts", "FlyPrompt"),
    "misa": ("prompts", "MISA"),
    "online_lora": ("adapters", "OnlineLoRA"),
    "inflora": ("adapters", "InfLoRA"),
    "sd_lora": ("adapters", "SDLoRA"),
    "simplecil": ("prototypes", "SimpleCIL"),
    "ranpac": ("prototypes", "RanPAC"),
    "aper": ("prototypes", "APER"),
    "ease": ("prototypes", "EASE"),
    "er": ("replay", "ER"),
    "rainbow_memory": ("replay", "RainbowMemory"),
    "clib": ("replay", "CLIB"),
    "lwf": ("regularizers", "LwF"),
    "ewc_pp": ("regularizers", "EWC"),
    "slca": ("regularizers", "SLCA"),
    "icarl": ("distillation", "ICaRL"),
    "bic": ("distillation", "BiC"),
    "eeil_pp": ("distillation", "EEIL"),
    "lucir_pp": ("distillation", "LUCIR"),
    "podnet": ("distillation", "PODNet"),
}


def builtin_names() -> list[str]:
    return sorted(BUILTIN)


@dataclass(frozen=True)
class LearnerCode:
    name: str
    #: None for a built-in learner.
    own: Code | None = None
    #: Set where the store holds this run under the identity that the first release gave the code.
    filed_as: str | None = None

    @classmethod
    def find(cls, name: str) -> "LearnerCode":
        return cls(name, None if name in BUILTIN else Code.find("learner", name, BUILTIN))

    @property
    def identity(self) -> str:
        return self.name if self.own is None else self.filed_as or self.own.identity

    @property
    def is_builtin(self) -> bool:
        return self.own is None

    def settings_class(self) -> type[LearnerSettings]:
        if self.own is None:
            return typing.cast(type[LearnerSettings], self._builtin("_settings", "Settings"))
        owner = next(each for each in self.learner_class().__mro__ if "settings" in inspect.get_annotations(each))
        found = inspect.get_annotations(owner, eval_str=True)["settings"]
        if not (isinstance(found, type) and issubclass(found, LearnerSettings)):
            raise SettingError("learner.name", f"{self.name} must annotate `settings` with a LearnerSettings class.")
        return found

    def learner_class(self, anew: bool = False) -> "type[Learner[Any]]":
        """With `anew` a user's files are run again, so that what one run leaves in them reaches no other."""
        from clsweep.learners.base import Learner

        return self._builtin("", "") if self.own is None else self.own.load(Learner, anew)

    def _builtin(self, file_suffix: str, class_suffix: str) -> Any:
        family, class_name = BUILTIN[self.name]
        module = importlib.import_module(f"clsweep.learners.{family}.{self.name}{file_suffix}")
        return getattr(module, class_name + class_suffix)
