"""Settings as a paper prints them: "λ = 0.5" for `learner.lambda: 0.5`, and "Si-Blurry" for `si_blurry`."""

from typing import Any

from clsweep.experiment.space import Search
from clsweep.experiment.variants import Heading, label_of

#: By a key's name within its section. Any other only loses its underscores.
_KEYS = {
    **{"alpha": "α", "beta": "β", "gamma": "γ", "lambda": "λ", "rho": "ρ", "tau": "τ", "dataset": "data set"},
    **{"buffer": "memory size", "updates": "updates a batch", "top_k": "top-k", "clip_norm": "gradient clipping"},
    **{"eval_every": "samples between evaluations", "eval_parts": "parts of the test set", "augment": "augmentation"},
    **{"train_per_class": "training images a class", "test_per_class": "test images a class"},
}
#: Within a key.
_WORDS = {
    **{"lr": "learning rate", "lambda": "λ", "gsf": "GSF", "afs": "AFS", "cutmix": "CutMix"},
    **{"g": "general", "e": "expert"},
}
_VALUES = {
    "learner.name": {
        **{"linear_probe": "Linear probe", "finetune": "Fine-tuning", "joint": "Joint training", "l2p": "L2P"},
        **{"dualprompt": "DualPrompt", "coda_prompt": "CODA-Prompt", "mvp": "MVP", "dap": "DAP", "misa": "MISA"},
        **{"singleprompt": "SinglePrompt", "s_prompts": "S-Prompts", "hide_prompt": "HiDe-Prompt"},
        **{"flyprompt": "FlyPrompt", "online_lora": "Online-LoRA", "inflora": "InfLoRA", "sd_lora": "SD-LoRA"},
        **{"simplecil": "SimpleCIL", "ranpac": "RanPAC", "aper": "APER", "ease": "EASE", "er": "ER", "clib": "CLIB"},
        **{"rainbow_memory": "Rainbow Memory", "lwf": "LwF", "ewc_pp": "EWC++", "slca": "SLCA", "icarl": "iCaRL"},
        **{"bic": "BiC", "eeil_pp": "EEIL++", "lucir_pp": "LUCIR++", "podnet": "PODNet"},
    },
    "dataset.name": {
        **{"cifar100": "CIFAR-100", "cifar10": "CIFAR-10", "tiny_imagenet": "Tiny-ImageNet", "core50": "CORe50"},
        **{"imagenet_r": "ImageNet-R", "imagenet_a": "ImageNet-A", "imagenet100": "ImageNet-100"},
        **{"cub200": "CUB-200", "stanford_cars": "Stanford Cars", "domainnet": "DomainNet", "digits": "Digits"},
        "rotated_digits": "Rotated digits",
    },
    "scenario.name": {
        **{"si_blurry": "Si-Blurry", "i_blurry": "i-Blurry", "ticl": "TICL", "cil": "Class-incremental"},
        **{"domain": "Domain-incremental", "file_stream": "Given stream", "file_tasks": "Given tasks"},
    },
    "train.optimizer": {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD"},
}


def key_words(dotted: str) -> str:
    section, _, name = dotted.partition(".")
    name = section if name == "name" else name
    return _KEYS.get(name) or " ".join(_WORDS.get(word, word) for word in name.split("_") if word)


def value_words(dotted: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", False: "off", True: "on"}[value]
    text = label_of("any.name", value)
    is_a_choice = text.isidentifier() and text.islower() and not dotted.startswith(("backbone.", "dataset.source"))
    return _VALUES.get(dotted, {}).get(text) or (text.replace("_", " ") if is_a_choice else text)


def shown_choice(search: Search, value: Any) -> Any:
    """A trial's value, with a path as seen from the experiment's folder, so that it is the same wherever that lies."""
    folder = search.resolver.place.folder
    return value.removeprefix(f"{folder}/").removeprefix("./") if isinstance(value, str) else value


def setting_words(dotted: str, value: Any) -> str:
    """A name speaks for itself."""
    return (
        value_words(dotted, value)
        if dotted.endswith(".name")
        else f"{key_words(dotted)} = {value_words(dotted, value)}"
    )


def heading_words(heading: Heading, *without: str) -> str:
    """The user's own name, or the swept settings that its label tells, less these keys."""
    if not heading.swept:
        return heading.label
    told = ((key, value) for key, value in heading.swept.items() if label_of(key, value) in heading.label)
    return ", ".join(setting_words(key, value) for key, value in told if key not in without)
