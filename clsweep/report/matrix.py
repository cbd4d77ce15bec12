"""Accuracy task by task and domain by domain, as means over seeds."""

from dataclasses import dataclass
from statistics import fmean
from typing import Self

from clsweep.history import History


@dataclass(frozen=True)
class AccuracyMatrix:
    """Row i, column j: accuracy after task i on what task j brought. Test-only domains have the last columns."""

    rows: list[str]
    columns: list[str]
    values: list[list[float | None]]
    is_of_domains: bool

    @classmethod
    def of(cls, histories: list[History]) -> Self:
        """The histories are of one configuration. Where their domains' order differs, tasks go by their numbers."""
        first = histories[0]
        scored = [end.task for end in first.task_ends]  # joint training may have only the last
        numbers = [str(task + 1) for task in range(scored[-1] + 1)]
        if not first.domains:
            columns = numbers if len(scored) == len(numbers) else ["all"]
            values = _means([each.task_matrix() for each in histories])
            return cls([numbers[task] for task in scored], columns, values, False)
        rows = first.domains if all(each.domains == first.domains for each in histories) else numbers
        unseen = [name for name in first.domain_totals if name not in first.domains]
        values = _means([each.domain_matrix([*each.domains, *unseen]) for each in histories])
        kept = [at for at, column in enumerate(zip(*values, strict=True)) if set(column) != {None}]
        columns = [*rows, *unseen]
        rows = [rows[task] for task in scored]
        return cls(rows, [columns[at] for at in kept], [[row[at] for at in kept] for row in values], True)

    @property
    def caption(self) -> str:
        subject = "each domain" if self.is_of_domains else "the classes that each task brought"
        return f"Accuracy after each task on {subject}"


def _means(matrices: list[list[list[float | None]]]) -> list[list[float | None]]:
    """An online task may bring no class in some seeds."""

    def mean(values: tuple[float | None, ...]) -> float | None:
        present = [value for value in values if value is not None]
        return fmean(present) if present else None

    return [list(map(mean, zip(*rows, strict=True))) for rows in zip(*matrices, strict=True)]
