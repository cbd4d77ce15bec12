"""Every finished or failed run of a store as a row, whatever its experiment, and conditions on those rows."""

import fnmatch
import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from clsweep.errors import InputError, counted, suggest
from clsweep.maintenance.inventory import names_by_experiment
from clsweep.runs.stored import stored_settings
from clsweep.store.files import Record, Store
from clsweep.store.migrations.results import missing_dates
from clsweep.store.migrations.superseded import SupersededRuns
from clsweep.store.results import Results

ABOUT = ("id", "experiment", "name", "seed", "split", "status", "date", "version", "git_commit")
_JOIN = "; "
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_DATE = re.compile(r"\d{4}(-\d\d(-\d\d(T[\d:]+)?)?)?")
_CONDITION = re.compile(r"\s*([\w.]+)\s*(!=|>=|<=|==?|>|<)\s*(.*?)\s*", re.DOTALL)


class Selection(NamedTuple):
    rows: list[Record]
    #: The superseded runs that met the conditions too.
    left_out: int

    def note(self, option: str) -> str:
        return f"Left out {counted(self.left_out, 'run')} that a fix to clsweep has superseded. {option} lists all."


@dataclass(frozen=True)
class Catalogue:
    rows: list[Record]
    metrics: list[str]
    settings: list[str]
    #: Whether the runs that a fix has superseded are asked for.
    with_superseded: bool

    @classmethod
    def read(cls, store: Store, with_superseded: bool = False) -> Self:
        results, places, superseded = Results(store), names_by_experiment(store), SupersededRuns(store)
        outcomes = results.outcomes()
        done = results.results(outcomes.done)
        records, dates = done | results.failures(outcomes.failed), missing_dates(results, done.values())
        rows, metrics, settings = [], dict[str, Any](), dict[str, Any]()
        for run_id, record in records.items():
            own, keys = places.get(run_id, {}), stored_settings(record)
            about = run_id, _JOIN.join(own), next(iter(own.values()), ""), record["seed"], record["split"]
            made = record.get("provenance", {})
            origin = made.get("finished_at") or dates.get(run_id), made.get("clsweep"), made.get("git_commit")
            measured = record.get("metrics", {}) | {"seconds": record.get("seconds")}
            row = dict(zip(ABOUT, (*about, outcomes.status(run_id), *origin), strict=True))
            rows.append(row | {"superseded": superseded.because(record)} | measured | keys)
            metrics, settings = metrics | measured, settings | keys
        rows.sort(key=lambda row: (row["experiment"], row["name"], row["id"]))
        return cls(rows, list(metrics), list(settings), with_superseded)

    @property
    def columns(self) -> list[str]:
        return [*ABOUT, *["superseded"] * self.with_superseded, *self.metrics, *self.settings]

    def column(self, typed: str) -> str:
        """A section stands for its name. Capitals count only between keys that differ in nothing else."""
        key = typed.strip()
        if found := [each for each in self.columns if each.lower() in (key.lower(), f"{key.lower()}.name")]:
            return key if key in found else found[0]
        raise InputError(f"No run in the store has {typed}. {suggest(typed, self.columns)}")

    def where(self, conditions: Iterable[str]) -> Selection:
        rows = self.rows
        for condition in conditions:
            if (parsed := _CONDITION.fullmatch(condition)) is None:
                raise InputError(f"{condition} is no condition. Write one such as learner=mvp or 'a_last>60'.")
            key, sign, wanted = parsed.groups()
            key = self.column(key) if self.rows else key
            if sign in _ORDERS and key == "date" and not _DATE.fullmatch(wanted):
                raise InputError(f"{condition}: write the date as 2026-01-31, or as 2026-01-31T18:00 in UTC.")
            if sign in _ORDERS and key != "date" and _number(wanted) is None:
                raise InputError(f"{condition}: {sign} compares with a number, and {wanted or 'nothing'} is none.")
            rows = [row for row in rows if _holds(key, row.get(key), sign, wanted)]
        kept = [row for row in rows if self.with_superseded or not row["superseded"]]
        return Selection(kept, len(rows) - len(kept))

    def sorted_by(self, rows: list[Record], typed: str) -> list[Record]:
        """The greatest number or the latest date first, then words in order, then the runs that have no value."""
        key = self.column(typed)

        def place(row: Record) -> tuple[int, float, str]:
            value = row.get(key)
            value = datetime.fromisoformat(value).timestamp() if key == "date" and value else value
            return (0, -value, "") if isinstance(value, int | float) else (1 + (value is None), 0, str(value))

        return sorted(rows, key=place)


def _holds(key: str, value: Any, sign: str, wanted: str) -> bool:
    """Of a date, as much is compared as is given."""
    if sign in _ORDERS and key == "date":
        return value is not None and _ORDERS[sign](value[: len(wanted)], wanted)
    if sign in _ORDERS:
        return isinstance(value, int | float) and _ORDERS[sign](value, float(wanted))
    values = [value, *value.split(_JOIN)] if key == "experiment" else [value]
    options = [wanted, *(each.strip() for each in wanted.split(","))]
    options = [f"{each}*" if key == "date" and _DATE.fullmatch(each) else each for each in options]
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
