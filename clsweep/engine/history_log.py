"""An unfinished run's history, written once and not with every checkpoint.

A checkpoint holds only the latest evaluations and step costs. Once those are many they become a file of their own,
which is named by its checksum and names the file before it.
"""

import hashlib
import json

from clsweep.history import History
from clsweep.store.files import Record, Store
from clsweep.store.results import checkpoint_folder

_MOST_BYTES_IN_A_CHECKPOINT = 1 << 14


class HistoryLog:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._last_file: str | None = None
        #: How many the files hold.
        self._evaluations, self._costs = 0, dict[str, int]()

    def tail(self, history: History) -> Record:
        """What a checkpoint must hold for `read_history` to find all the rest."""
        if self._last_file and not self._store.exists(_path(self._run_id, self._last_file)):  # as after a `gc`
            self._last_file, self._evaluations, self._costs = None, 0, {}
        tail = {
            "after": self._last_file,
            "evaluations": [each.to_record() for each in history.evaluations[self._evaluations :]],
            "costs": {unit: costs[self._costs.get(unit, 0) :] for unit, costs in history.costs.items()},
        }
        if len(content := json.dumps(tail).encode()) <= _MOST_BYTES_IN_A_CHECKPOINT:
            return tail
        self._store.write_bytes(_path(self._run_id, name := checksum(content)), content)
        self._last_file, self._evaluations = name, len(history.evaluations)
        self._costs = {unit: len(costs) for unit, costs in history.costs.items()}
        return {"after": name, "evaluations": []}


def read_history(store: Store, run_id: str, tail: Record) -> Record | None:
    """All the `evaluations` and `costs`. None if a file is missing or damaged."""
    parts = [tail]
    while name := parts[-1].get("after"):
        content = store.read_bytes(_path(run_id, name))
        if content is None or checksum(content) != name:
            return None
        parts.append(json.loads(content))
    whole: Record = {"evaluations": [], "costs": {}}
    for part in reversed(parts):
        whole["evaluations"] += part["evaluations"]
        for unit, costs in part.get("costs", {}).items():
            whole["costs"].setdefault(unit, []).extend(costs)
    return whole


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _path(run_id: str, name: str) -> str:
    return f"{checkpoint_folder(run_id)}/history/{name}"
