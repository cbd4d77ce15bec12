"""What becomes of runs whose job died or met an error. The machine may be to blame, or one configuration."""

from dataclasses import dataclass, field
from typing import Literal

from clsweep.planning.requests import Request

#: A run whose job dies this often in a row, getting no further each time, is given up. Its last try is made alone.
FRUITLESS_ATTEMPTS = 3
_SETTINGS_TRIED = 8


@dataclass
class Crashes:
    #: Given up since a job last ended well. Until one does, it is not known whether the machines are at fault.
    suspects: list[Request] = field(default_factory=list)
    #: Runs that failed in an earlier command too. That they fail again says nothing about these machines.
    known: set[str] = field(default_factory=set)
    #: By run: how far it had got at its last crash, and its fruitless attempts.
    _attempts: dict[str, tuple[float, int]] = field(default_factory=dict)

    def judge(self, order: Request, reached: float) -> Literal["again", "alone", "given up"]:
        if left := self.attempts_left(order.run.key, reached):
            return "alone" if left == 1 else "again"
        self.suspects.append(order)
        return "given up"

    def attempts_left(self, run_id: str, reached: float) -> int:
        """After one more that ended badly, having come this far."""
        before, fruitless = self._attempts.get(run_id, (0, 0))
        fruitless = 0 if reached > before else fruitless + 1
        self._attempts[run_id] = reached, fruitless
        return max(0, FRUITLESS_ATTEMPTS - fruitless)

    def convict(self) -> list[Request]:
        """The machines work, so these failed by themselves."""
        convicted, self.suspects = self.suspects, []
        return convicted

    @property
    def point_at_the_machines(self) -> bool:
        """Different settings seldom all kill their process."""
        return self._suspected_settings > 2

    @property
    def leave_no_doubt(self) -> bool:
        """Short of this it is worth trying other settings, which may show that the machines work."""
        return self._suspected_settings > _SETTINGS_TRIED

    @property
    def _suspected_settings(self) -> int:
        return len({(each.run.learner, each.run.train) for each in self.suspects if each.run.key not in self.known})
