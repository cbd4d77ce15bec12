"""From a learner's name to its settings and its class. Only a user's learner imports torch to give its settings."""

import functools
import importlib
import inspect
import typing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clsweep.errors import SettingError
from clsweep.learners.settings import LearnerSettings
from clsweep.plugins.analysis import changes_itself
from clsweep.plugins.code import Code

if TYPE_CHECKING:
    from clsweep.learners.base import Learner

#: Each name's family and class. `FAMILY/NAME.py` defines CLASS, and `FAMILY/settings.py` CLASSSettings.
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


_CLAIMS = {"inert": LearnerSettings.inert, "inert_in": LearnerSettings.inert_in}


def builtin_names() -> list[str]:
    return sorted(BUILTIN)


@dataclass(frozen=True)
class LearnerCode:
    name: str
    #: None for a built-in learner.
    own: Code | None = None
    #: The identity under which the store holds the run, which may be an older one of the same code.
    stored_identity: str | None = None

    @classmethod
    def find(cls, name: str) -> "LearnerCode":
        return cls(name, None if name in BUILTIN else Code.find("learner", name, BUILTIN))

    @property
    def identity(self) -> str:
        return self.name if self.own is None else self.stored_identity or self.own.identity

    @property
    def is_builtin(self) -> bool:
        return self.own is None

    @property
    def changes_itself(self) -> bool:
        return self.own is not None and changes_itself(self.own.modules)

    @property
    def refusal(self) -> SettingError | None:
        """For a method that nothing calls any more. Without it the learner would train otherwise than it says."""
        if self.own is None:
            return None
        learner, settings = self.learner_class(), self.settings_class()
        removed = [
            (learner, "phases", "declare_phases"),
            *((settings, name, "declare_phases") for name in ("schedule", "passes")),
        ]
        if any(each.__module__ == "clsweep.learners.prompts.mvp" for each in learner.__mro__):
            removed.append((learner, "_key_loss", "key_loss"))
        for owner, name, successor in removed:
            if inspect.isfunction(getattr(owner, name, None)):
                cause = f"{owner.__name__} defines `{name}`, which clsweep no longer calls."
                return SettingError("learner.name", f"{cause} Use `{successor}`, as CHANGELOG.md describes.")
        return None

    def settings_class(self) -> type[LearnerSettings]:
        if self.own is None:
            return typing.cast(type[LearnerSettings], self._builtin("settings", "Settings"))
        if (found := _own_settings(typing.cast(type, self.learner_class()))) is None:
            raise SettingError("learner.name", f"{self.name} must annotate `settings` with a LearnerSettings class.")
        return found

    def learner_class(self, anew: bool = False) -> "type[Learner[Any]]":
        """With `anew` a user's files are run again, so that what one run leaves in them reaches no other."""
        from clsweep.learners.base import Learner

        return self._builtin(self.name, "") if self.own is None else self.own.load(Learner, anew)

    def _builtin(self, module_name: str, class_suffix: str) -> Any:
        family, class_name = BUILTIN[self.name]
        module = importlib.import_module(f"clsweep.learners.{family}.{module_name}")
        return getattr(module, class_name + class_suffix)


@functools.cache
def _own_settings(learner: type) -> type[LearnerSettings] | None:
    """The annotated class, less what other learners' settings say about the keys that *their* code never reads."""
    annotated = {
        each: inspect.get_annotations(each, eval_str=True)["settings"]
        for each in learner.__mro__
        if "settings" in inspect.get_annotations(each)
    }
    found = next(iter(annotated.values()))
    if not (isinstance(found, type) and issubclass(found, LearnerSettings)):
        return None
    of_parents = {base for owner, each in annotated.items() if owner is not learner for base in _bases(each)}
    others = [each for each in found.__mro__ if each in of_parents or each.__module__.startswith("clsweep.")]
    if not any(_CLAIMS.keys() & vars(each) for each in others if each not in LearnerSettings.__mro__):
        return found
    # It lies between the learner's own classes and the others, so that a call of `super()` ends there too.
    same = {"__module__": found.__module__, "__doc__": found.__doc__}
    barrier = type(found.__name__, tuple(others), same | _CLAIMS)
    return barrier if found in others else type(found.__name__, (found, barrier), same)


def _bases(annotation: object) -> tuple[type, ...]:
    return annotation.__mro__ if isinstance(annotation, type) else ()
