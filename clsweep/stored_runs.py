"""A finished run, made again from its result and from the user's code that the store kept with it."""

from contextlib import nullcontext, suppress
from dataclasses import MISSING
from functools import cache
from typing import Any

from clsweep.backbones.settings import BackboneSettings
from clsweep.data.settings import DATASETS
from clsweep.errors import InputError
from clsweep.learners.registry import BUILTIN, LearnerCode
from clsweep.plugins.code import Code, Kind, is_file
from clsweep.plugins.kept import fetch
from clsweep.runs import Run
from clsweep.scenarios.settings import SCENARIOS
from clsweep.settings import Settings
from clsweep.store.files import Record, Store
from clsweep.train_settings import TrainSettings


def stored_run(store: Store, result: Record, learner: str | None = None) -> Run:
    """`learner` is `FILE:CLASS`, where the user says where the learner's file now lies."""
    name = learner or result["settings"]["learner.name"]
    if name in BUILTIN and name != result["learner"]:
        raise InputError(f"{name} is not the code that run {result['id']} was trained with.")
    own = None if name in BUILTIN else _code(store, result, "learner", name, is_given=learner is not None)
    kinds: list[Kind] = ["dataset", "scenario"]
    plugins = [_code(store, result, kind, result["settings"][f"{kind}.name"]) for kind in kinds if kind in result]
    return Run.from_record(result, LearnerCode(name, own, result["learner"] if own else None), plugins)


def stored_settings(record: Record) -> dict[str, Any]:
    """With the keys that have been added since, at the values that the run stands for. No user's code is run."""
    settings = record["settings"]
    added = _neutral_values(*(settings[f"{section}.name"] for section in ("dataset", "scenario", "learner")))
    return settings | {key: value for key, value in added.items() if key not in settings}


@cache
def _neutral_values(dataset: str, scenario: str, learner: str) -> dict[str, Any]:
    classes: dict[str, type[Settings] | None] = {
        "dataset": DATASETS.get(dataset),
        "backbone": BackboneSettings,
        "scenario": SCENARIOS.get(scenario),
        "learner": LearnerCode(learner).settings_class() if learner in BUILTIN else None,
        "train": TrainSettings,
    }
    fields = {f"{name}.{key}": field for name, own in classes.items() if own for key, field in own.fields().items()}
    neutral = {key: field.metadata.get("neutral", MISSING) for key, field in fields.items()}
    return {key: value for key, value in neutral.items() if value is not MISSING}


def _code(store: Store, result: Record, kind: Kind, name: str, is_given: bool = False) -> Code:
    kept = fetch(store, result[kind], name)
    if kept is not None and is_file(name) and not is_given:
        return kept
    with suppress(InputError) if kept is None and is_file(name) and not is_given else nullcontext():
        code = Code.find(kind, name, ())
        if result[kind] in (code.identity, code.first_identity) or (kept and kept.identity == code.identity):
            return code
        raise InputError(f"{name} is not the code that run {result['id']} was trained with.")
    raise InputError(
        f"{name} is gone, or is not the code that run {result['id']} was trained with, and the release that trained it"
        " kept no code in the store. --learner FILE:CLASS names the file as it was then."
    )
