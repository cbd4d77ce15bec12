"""The first release identified a user's learner by its file's exact text, comments and all, and stored no code.

code/first.json   for each such identity whose runs were found here, the code's present identity
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from clsweep.errors import ClsweepError
from clsweep.plugins.analysis import changes_itself
from clsweep.plugins.code import Code
from clsweep.plugins.stored import load_code, save_code
from clsweep.settings import digest
from clsweep.store.files import Store
from clsweep.store.results import Results

if TYPE_CHECKING:
    from clsweep.experiment.file import ExperimentSpec
    from clsweep.runs.run import Run

_PATH = "code/first.json"


def first_identity(code: Code) -> str:
    return f"{code.short_name}@{digest(code.modules[0][1])}"


def present_identity(store: Store, identity: str) -> str:
    """The one under which the store keeps the code of a result."""
    return _read(store).get(identity, identity)


def stored_code_changes_itself(store: Store, identity: str, name: str) -> bool:
    """If so, a run from before such changes were trained and saved is superseded."""
    try:
        code = load_code(store, present_identity(store, identity), name)
    except ClsweepError:  # `store verify` reports it
        return False
    return code is not None and changes_itself(code.modules)


def copy_identities(source: Store, target: Store) -> None:
    _add(target, _read(source))


def record_identities(target: Store, runs: Iterable["Run"]) -> None:
    """Of only these runs."""
    codes = (run.code for run in runs)
    _add(
        target, {each.identity: each.own.identity for each in codes if each.own and each.identity != each.own.identity}
    )


class FirstRelease:
    """Finds an experiment's runs under the ids that the first release gave them."""

    def __init__(self, store: Store, experiment: "ExperimentSpec") -> None:
        self._store, self._experiment = store, experiment
        self._found: dict[str, Code] = {}

    def as_stored(self, run: "Run") -> "Run":
        """Under its old identity, if the store knows any of the experiment's seeds of it by that."""
        code, search = run.code.own, self._experiment.search
        if code is None or run.id is None:
            return run
        # The old identity knew nothing of the modules beside the file, so it stays with the code first found under it.
        known = {first_identity(code): code.identity} | self._identities
        for first in (first for first, present in known.items() if present == code.identity):
            old = replace(run, code=replace(run.code, stored_identity=first))
            validation = search.settings.validation if search else 0.0
            if any(old.with_seed(seed, validation).key in self._stored for seed in self._experiment.seeds):
                self._found[first] = code
                return old
        return run

    def remember(self) -> None:
        """After this the runs are found, and can predict, whatever becomes of the file's comments or of the file."""
        for first, code in self._found.items():
            save_code(self._store, code)
            _add(self._store, {first: code.identity})

    @cached_property
    def _identities(self) -> dict[str, str]:
        return _read(self._store)

    @cached_property
    def _stored(self) -> set[str]:
        results = Results(self._store)
        outcomes = results.outcomes()
        return {*outcomes.done, *outcomes.failed, *results.started()}


def _read(store: Store) -> dict[str, str]:
    return dict((store.read(_PATH) or {}).get("identities", {}))


def _add(store: Store, identities: dict[str, str]) -> None:
    if identities.keys() - (known := _read(store)).keys():
        store.write(_PATH, {"identities": identities | known})
