"""A wave: runs that can all train at once. Tables are one wave; a search makes many as it goes."""

from collections.abc import Iterable
from dataclasses import dataclass

from clsweep.planning.plan import Plan, unique
from clsweep.runs import Run
from clsweep.store.files import Record

Labels = dict[str, str]


@dataclass(frozen=True)
class Wave:
    title: str
    runs: list[Run]
    #: By run: where it belongs, such as its table, row and column. `name` is what people call it.
    labels: dict[str, Labels]
    #: The share of their streams that they train on.
    until: float = 1.0

    @classmethod
    def of(cls, title: str, labelled: Iterable[tuple[Run, Labels]], until: float = 1.0) -> "Wave":
        """A run that stands in several places keeps its first name, and lists all of the rest."""
        labelled, places = list(labelled), dict[str, dict[str, list[str]]]()
        for run, labels in labelled:
            for kind, label in labels.items():
                known = places.setdefault(run.key, {}).setdefault(kind, [])
                if label and label not in known and not (kind == "name" and known):
                    known.append(label)
        joined = {key: {kind: "; ".join(all_) for kind, all_ in own.items() if all_} for key, own in places.items()}
        return cls(title, unique(run for run, _ in labelled), joined, until)

    def labels_of(self, run: Run) -> Labels:
        return self.labels[run.key]

    def records(self) -> list[Record]:
        return [{**run.to_record(), "labels": self.labels[run.key]} for run in self.runs]


def run_name(*parts: str, seed: int) -> str:
    return " · ".join([*filter(None, parts), f"seed {seed}"])


def table_wave(plan: Plan) -> Wave:
    labelled = []
    for table in (table for table in plan.experiment.tables if not table.is_tuned):
        for row, cells in zip(table.rows, table.cells, strict=True):
            for column, cell in zip(table.columns, cells, strict=True):
                place = {"table": table.name, "row": row.label, "column": column.label}
                for run in plan.seeded(cell.run):
                    labelled.append((run, {**place, "name": run_name(row.label, column.label, seed=run.seed)}))
    return Wave.of("Training", labelled)
