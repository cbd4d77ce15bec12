"""What a scenario is told of the data, short of its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outline:
    """Before the data is prepared, only what is usual for it is known, which may be nothing."""

    #: How many are kept.
    classes: int | None = None
    #: Those with training images, in the usual order.
    domains: Sequence[str] | None = None

    #: The rest is empty until the data is prepared. The names are all of them, by their numbers.
    class_names: Sequence[str] = ()
    domain_names: Sequence[str] = ()
    #: In the whole training split.
    rows: int = 0
    #: The test images of each domain that has any.
    tested: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_prepared(self) -> bool:
        return bool(self.class_names)
