"""A stored run is tied to the very code that trained it, which may import a learner's module that has since moved."""

import importlib
import sys
from collections.abc import Collection

_FAMILIES = {
    "baselines": "linear_probe finetune",
    "prompts": "l2p dualprompt coda_prompt mvp dap singleprompt",
    "prototypes": "simplecil ranpac",
    "replay": "er rainbow_memory clib",
    "regularizers": "lwf ewc_pp",
    "distillation": "icarl bic eeil_pp lucir_pp podnet",
}
_HELPERS = {
    "prompts": "prompted pools",
    "prototypes": "closed_form ridge",
    "replay": "memories adaptive_rate",
    "distillation": "exemplars herding plus_plus resnet task_heads",
}
#: a4b0bcc had a module NAME_settings for each of these.
_SETTINGS = {
    "baselines": "linear_probe finetune joint",
    "prompts": "l2p dualprompt coda_prompt mvp dap singleprompt s_prompts hide_prompt flyprompt misa",
    "adapters": "online_lora inflora sd_lora",
    "prototypes": "closed_form adapter first_task simplecil ranpac aper ease",
    "replay": "er rainbow_memory clib",
    "regularizers": "lwf ewc_pp slca",
    "distillation": "exemplar icarl bic eeil_pp lucir_pp podnet",
}
#: Its other modules that are now a part of another.
_MERGED = {
    "adapters.hard_buffer": "adapters.online_lora",
    "adapters.plateaus": "adapters.online_lora",
    "distillation.herding": "distillation.exemplars",
    "prompts.pools": "prompts.common",
    "prompts.prompted": "prompts.common",
    "prompts.router": "prompts.flyprompt",
    "prototypes.first_task": "prototypes.closed_form",
}
#: Both below `clsweep.learners`. A new path may have moved again.
MOVED = {
    **{
        f"{name}{suffix}": f"{family}.{name}{suffix}"
        for family, names in _FAMILIES.items()
        for name in names.split()
        for suffix in ("", "_settings")
    },
    **{name: f"{family}.{name}" for family, names in _HELPERS.items() for name in names.split()},
    **{
        f"{family}.{name}_settings": f"{family}.settings"
        for family, names in _SETTINGS.items()
        for name in names.split()
    },
    **_MERGED,
    "closed_form_keys": "prototypes.closed_form_settings",
    "exemplar_keys": "distillation.exemplar_settings",
}
_PACKAGE = "clsweep.learners."


def provide_moved(module: str, names: Collection[str]) -> None:
    """Before `from MODULE import NAMES`, or a plain import, in a user's file."""
    for old in (module, *(f"{module}.{name}" for name in names)):
        if old.startswith(_PACKAGE) and (path := old.removeprefix(_PACKAGE)) in MOVED:
            while path in MOVED:
                path = MOVED[path]
            parent, _, name = old.rpartition(".")
            sys.modules[old] = importlib.import_module(_PACKAGE + path)
            setattr(importlib.import_module(parent), name, sys.modules[old])
    if "choose" in names and module.startswith(_PACKAGE):
        choose = importlib.import_module("clsweep.store.migrations.prompts").choose
        vars(importlib.import_module(f"{_PACKAGE}prompts.common"))["choose"] = choose
