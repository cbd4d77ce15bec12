"""What a cohort tells whoever watches. The store has everything that matters, so events may be lost."""

from dataclasses import dataclass

from clsweep.history import History


@dataclass(frozen=True)
class Progressed:
    run_ids: tuple[str, ...]
    fraction: float


@dataclass(frozen=True)
class Evaluated:
    run_id: str
    #: Holds the new evaluation alone.
    history: History


@dataclass(frozen=True)
class Ended:
    run_id: str
    #: None if the run is done.
    failure: str | None = None


@dataclass(frozen=True)
class Paused:
    run_id: str


@dataclass(frozen=True)
class Noted:
    """Something for the user to read. Many jobs may note a topic, and a command says it once."""

    topic: str
    message: str


@dataclass(frozen=True)
class FeaturesStored:
    images: int


Event = Progressed | Evaluated | Ended | Paused | Noted | FeaturesStored
