"""A request: a run, and how far to train it. It is the one form of work, from a table or a search down to a job."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from clsweep.runs.run import Run
from clsweep.store.files import Record

if TYPE_CHECKING:  # a worker needs none of the experiment file
    from clsweep.planning.plan import Plan

Labels = dict[str, str]


@dataclass(frozen=True)
class Request:
    run: Run
    #: The share of its stream that it trains on, before it pauses.
    until: float = 1.0
    #: Where it belongs, such as its table, row and column. `name` is what people call it.
    labels: Labels = field(default_factory=dict, compare=False)
    #: What the progress bar calls it.
    stage: str = field(default="Training", compare=False)
    #: The values that a search has chosen for it, by dotted key.
    params: dict[str, Any] = field(default_factory=dict, compare=False)

    def to_record(self) -> Record:
        return {**self.run.to_record(), "labels": self.labels}


def merged(requests: Iterable[Request]) -> list[Request]:
    """One for each run. A run that stands in several places keeps its first name, and lists all of the rest."""
    first: dict[str, Request] = {}
    places: dict[str, dict[str, list[str]]] = {}
    for request in requests:
        first.setdefault(key := request.run.key, request)
        for kind, label in request.labels.items():
            known = places.setdefault(key, {}).setdefault(kind, [])
            if label and label not in known and not (kind == "name" and known):
                known.append(label)
    return [
        replace(request, labels={kind: "; ".join(all_) for kind, all_ in places.get(key, {}).items() if all_})
        for key, request in first.items()
    ]


def run_name(*parts: str, seed: int) -> str:
    return " · ".join([*filter(None, parts), f"seed {seed}"])


def table_requests(plan: "Plan") -> list[Request]:
    requests = []
    for table in (table for table in plan.experiment.tables if not table.is_tuned):
        for row, column, cell in table.runnable():
            place = {"table": table.name, "row": row.label, "column": column.label}
            for run in plan.seeded(cell.run, table.seeds):
                name = run_name(row.label, column.label, seed=run.seed)
                requests.append(Request(run, labels={**place, "name": name}))
    return merged(requests)
