"""A finished run, made again from its result and from the user's code that the store kept with it."""

from collections.abc import Container
from dataclasses import MISSING
from functools import cache
from typing import Any

from clsweep.backbones.settings import BackboneSettings
from clsweep.data.notes import printable
from clsweep.data.settings import DATASETS
from clsweep.errors import InputError
from clsweep.learners.registry import BUILTIN, LearnerCode
from clsweep.plugins import trust
from clsweep.plugins.code import Code, PluginKind, is_file
from clsweep.plugins.stored import code_path, load_code
from clsweep.runs.run import Run
from clsweep.scenarios.settings import SCENARIOS
from clsweep.settings import Settings
from clsweep.store.files import Record, Store
from clsweep.store.migrations.identities import first_identity, present_identity
from clsweep.train_settings import TrainSettings

_BUILTIN: dict[PluginKind, Container[str]] = {"learner": BUILTIN, "dataset": DATASETS, "scenario": SCENARIOS}


def stored_run(store: Store, result: Record, learner: str | None = None, trust_code: bool = False) -> Run:
    """Code from a file runs only if this user has loaded it from their own files before, or says to trust it.

    Args:
        store: The store that holds the result.
        result: The run's.
        learner: `FILE:CLASS`, where the user says where the learner's file now lies.
        trust_code: Whether to run the code that the store holds or names, whoever wrote it.
    """
    names = {kind: result["settings"][f"{kind}.name"] for kind in _BUILTIN}
    names["learner"] = name = learner or names["learner"]
    if name in BUILTIN and name != result["learner"]:
        raise InputError(f"{name} is not the code that run {result['id']} was trained with.")
    codes: dict[PluginKind, Code] = {}
    untrusted = []
    for kind in (kind for kind, builtin in _BUILTIN.items() if names[kind] not in builtin):
        if kind not in result:
            raise InputError(f"Run {result['id']} has the {kind} {names[kind]!r}, which this clsweep does not know.")
        codes[kind], is_own = _code(store, result, kind, names[kind], is_given=kind == "learner" and bool(learner))
        untrusted += [] if is_own or trust_code else [codes[kind]]
    if untrusted:
        raise _refusal(store, result, untrusted)
    own = codes.pop("learner", None)
    return Run.from_record(result, LearnerCode(name, own, result["learner"] if own else None), codes.values())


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


def _code(store: Store, result: Record, kind: PluginKind, name: str, is_given: bool) -> tuple[Code, bool]:
    """The run's code, not yet run, and whether it is the user's own."""
    kept = load_code(store, present_identity(store, result[kind]), name)

    def checked(code: Code) -> Code:
        if result[kind] in (code.identity, first_identity(code)) or (kept and kept.identity == code.identity):
            return code
        raise InputError(f"{name} is not the code that run {result['id']} was trained with.")

    if is_given or not is_file(name):  # a package is one that the user has installed
        return checked(Code.find(kind, name, ())), True
    try:
        code = Code(kind, name, kept.modules) if kept else checked(Code.read(kind, name))
    except InputError:
        raise InputError(
            f"{name} is gone, or is not the code that run {result['id']} was trained with, and the store has no copy"
            " of that code. --learner FILE:CLASS names the file as it was then."
        ) from None
    own = trust.find_trusted(code.identity, name)
    return (code, False) if own is None else (Code(kind, *own), True)


def _refusal(store: Store, result: Record, untrusted: list[Code]) -> InputError:
    def where(code: Code) -> str:
        is_kept = store.exists(path := code_path(code.identity))
        origin = f"{store}/{path}" if is_kept else code.name.rpartition(":")[0]
        folder = trust.unpack_for_reading(code.modules)
        return f"{folder}, a copy of {origin}" if folder else origin

    lines = (f"\n  its {code.kind} {printable(f'{code.short_name}: {where(code)}')}" for code in untrusted)
    return InputError(
        f"Run {printable(result['id'])} needs code that you have never loaded from your own files, and that could do"
        f" anything that you can. Read it first:{''.join(lines)}\nIf you trust it, pass --trust-code, or"
        " trust_code=True in Python. If it is your own, `clsweep plan` on its experiment file makes it known."
    )
