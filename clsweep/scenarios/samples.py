"""An order of samples that the user gives.

streams/HASH.json   its tasks, so that a run can be repeated once the file is gone
"""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from clsweep.errors import StoreError
from clsweep.settings import digest
from clsweep.store.files import Store


class SampleOrder(str):
    """The hash of an order, which also carries it. A run's id and its record hold only the hash."""

    #: Each task's rows of the whole stored training split, whatever subset a run takes of it.
    tasks: list[list[int]]
    #: The file that it was read from.
    path: str
    #: The same with any keys that say how it is read, as an experiment file gives them.
    source: str | dict[str, Any]
    #: The class that the file gives each sample, if it does. They are only checked.
    classes: Sequence[str]

    @classmethod
    def of(cls, tasks: Iterable[Iterable[int]], path: str = "", classes: Sequence[str] = ()) -> Self:
        rows = [list(task) for task in tasks]
        order = cls(digest(rows))
        order.tasks, order.path, order.source, order.classes = rows, path, path, classes
        return order

    @classmethod
    def fetch(cls, store: Store, identity: str) -> Self:
        record = store.read(path := _path(identity))
        if record is None or (order := cls.of(record["tasks"])) != identity:
            raise StoreError(f"{store}/{path} is missing, or is not the order that it is named after.")
        return order

    def keep(self, store: Store) -> None:
        if store.read(path := _path(self)) is None:
            store.write(path, {"tasks": self.tasks})

    def as_csv(self) -> str:
        return "row,task\n" + "".join(f"{row},{task}\n" for task, rows in enumerate(self.tasks, 1) for row in rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleOrder.of, (self.tasks,)


def _path(identity: str) -> str:
    return f"streams/{identity}.json"
