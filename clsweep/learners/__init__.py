"""What a user's learner imports: the interface, the edits, and each built-in learner with its settings.

Names are imported on first use, because checking an experiment file reads this package and must not import torch.
"""

# ruff: noqa: F401

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from clsweep.backbones.edits import Adapter, LowRank, Prefix, Tokens
    from clsweep.learners.base import Learner, Setup, Task
    from clsweep.learners.batch import Batch, Targets
    from clsweep.learners.parts import Head
    from clsweep.learners.phases import Passes, Phase, TaskOutline
    from clsweep.learners.prompts.coda_prompt import CODAPrompt
    from clsweep.learners.prompts.dap import DAP
    from clsweep.learners.prompts.dualprompt import DualPrompt
    from clsweep.learners.prompts.flyprompt import FlyPrompt
    from clsweep.learners.prompts.hide_prompt import HiDePrompt
    from clsweep.learners.prompts.l2p import L2P
    from clsweep.learners.prompts.misa import MISA
    from clsweep.learners.prompts.mvp import MVP
    from clsweep.learners.prompts.s_prompts import SPrompts
    from clsweep.learners.prompts.settings import *  # noqa: F403
    from clsweep.learners.prompts.singleprompt import SinglePrompt
    from clsweep.learners.settings import HeadSettings, LearnerSettings
    from clsweep.settings import setting

_INTERFACE = {
    "backbones.edits": "Adapter LowRank Prefix Tokens",
    "learners.base": "Learner Setup Task",
    "learners.batch": "Batch Targets",
    "learners.parts": "Head",
    "learners.phases": "Passes Phase TaskOutline",
    "learners.settings": "HeadSettings LearnerSettings",
    "settings": "setting",
}


def _modules() -> dict[str, str]:
    """By public name, where below `clsweep` it is defined."""
    modules = {name: module for module, names in _INTERFACE.items() for name in names.split()}
    for name, (family, class_name) in importlib.import_module("clsweep.learners.registry").BUILTIN.items():
        modules |= {class_name: f"learners.{family}.{name}", f"{class_name}Settings": f"learners.{family}.settings"}
    return modules


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_modules())
    # A submodule is asked for here before it is imported, perhaps by the registry itself.
    if (name.islower() and name != "setting") or name not in (modules := _modules()):
        raise AttributeError(f"module 'clsweep.learners' has no attribute {name!r}")
    return getattr(importlib.import_module(f"clsweep.{modules[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_modules()})
