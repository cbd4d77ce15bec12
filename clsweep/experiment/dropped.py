"""Keys that the user wrote, and that a run lost when a later name began their section afresh."""

from dataclasses import dataclass
from typing import Any

from clsweep.experiment.reader import FilePosition
from clsweep.experiment.values import as_text
from clsweep.plugins.code import is_file
from clsweep.scenarios.samples import SampleOrder
from clsweep.store.files import redact

#: These say where the named thing lies, so nobody expects them to hold for another.
LOCATIONS = {"dataset.source", "backbone.weights", "backbone.checkpoint_key"}


@dataclass(frozen=True)
class DroppedKey:
    """A key that the run has too, with another value than was written."""

    dotted: str
    written: str
    place: FilePosition
    #: The name that dropped it, and the value that the run has instead.
    name: str
    actual: str
    #: One of a list of values, whose loss a table's or a search's own note tells.
    is_swept: bool

    @classmethod
    def of(cls, dotted: str, written: Any, place: FilePosition, name: str, actual: Any, is_swept: bool) -> "DroppedKey":
        name = name.rpartition(":")[2] if is_file(name) else name
        return cls(dotted, _shown(written), place, name, _shown(actual), is_swept)

    @property
    def change(self) -> str:
        return f"{self.dotted} is {self.actual}, not the {self.written} that was set"

    @property
    def cause(self) -> str:
        return f"naming another {self.dotted.partition('.')[0]} dropped it"

    @property
    def note(self) -> str:
        return (
            f"{self.place.label}: with {redact(self.name)}, {self.change}, because {self.cause}."
            " Set it again beside that name, or to null there for the default."
        )


def _shown(value: Any) -> str:
    return redact(value.path if isinstance(value, SampleOrder) else as_text(value))
