"""Every finished or failed run of a store as a row, whatever its experiment, and conditions on those rows."""

import fnmatch
import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from clsweep.errors import InputError, suggest
from clsweep.store.files import Record, Store
from clsweep.store.results import Results
from clsweep.stored_runs import stored_settings
from clsweep.upkeep.inventory import sweep_places

ABOUT = ("id", "experiment", "name", "seed", "split", "status")
_JOIN = "; "
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_CONDITION = re.compile(r"\s*([\w.]+)\s*(!=|>=|<=|==?|>|<)\s*(.*?)\s*", re.DOTALL)


@dataclass(frozen=True)
class Catalogue:
    rows: list[Record]
    metrics: list[str]
    settings: list[str]

    @classmethod
    def read(cls, store: Store) -> Self:
        results, places = Results(store), sweep_places(store)
        outcomes = results.outcomes()
        records = results.results(outcomes.done) | results.failures(outcomes.failed)
        rows, metrics, settings = [], dict[str, Any](), dict[str, Any]()
        for run_id, record in records.items():
            own, keys = places.get(run_id, {}), stored_settings(record)
            about = run_id, _JOIN.join(own), next(iter(own.values()), ""), record["seed"], record["split"]
            measured = record.get("metrics", {}) | {"seconds": record.get("seconds")}
            rows.append(dict(zip(ABOUT, (*about, outcomes.status(run_id)), strict=True)) | measured | keys)
            metrics, settings = metrics | measured, settings | keys
        rows.sort(key=lambda row: (row["experiment"], row["name"], row["id"]))
        return cls(rows, list(metrics), list(settings))

    @property
    def columns(self) -> list[str]:
        return [*ABOUT, *self.metrics, *self.settings]

    def column(self, typed: str) -> str:
        """A section stands for its name."""
        if found := [key for key in (typed.strip().lower(), f"{typed.strip().lower()}.name") if key in self.columns]:
            return found[0]
        raise InputError(f"No run in the store has {typed}. {suggest(typed, self.columns)}")

    def where(self, conditions: Iterable[str]) -> list[Record]:
        rows = self.rows
        for condition in conditions:
            if (parsed := _CONDITION.fullmatch(condition)) is None:
                raise InputError(f"{condition} is no condition. Write one such as learner=mvp or 'a_last>60'.")
            key, sign, wanted = parsed.groups()
            if sign in _ORDERS and _number(wanted) is None:
                raise InputError(f"{condition}: {sign} compares with a number, and {wanted or 'nothing'} is none.")
            key = self.column(key) if self.rows else key
            rows = [row for row in rows if _holds(key, row.get(key), sign, wanted)]
        return rows

    def sorted_by(self, rows: list[Record], typed: str) -> list[Record]:
        """The greatest number first, then words in order, then the runs that have no value."""
        key = self.column(typed)

        def place(row: Record) -> tuple[int, float, str]:
            value = row.get(key)
            return (0, -value, "") if isinstance(value, int | float) else (1 + (value is None), 0, str(value))

        return sorted(rows, key=place)


def _holds(key: str, value: Any, sign: str, wanted: str) -> bool:
    if sign in _ORDERS:
        return isinstance(value, int | float) and _ORDERS[sign](value, float(wanted))
    values = [value, *value.split(_JOIN)] if key == "experiment" else [value]
    options = [wanted, *(each.strip() for each in wanted.split(","))]
    return any(_matches(each, option) for each in values for option in options) != (sign == "!=")


def _matches(value: Any, wanted: str) -> bool:
    if isinstance(value, int | float) and value == _number(wanted):
        return True
    text, wanted = str(value).lower(), wanted.lower()
    # A title's profile stands in brackets, which a pattern would take for a choice of letters.
    return fnmatch.fnmatchcase(text, wanted.replace("[", "[[]")) or (value is None and wanted == "null")


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None
