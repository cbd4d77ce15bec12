"""What becomes of runs whose job died or met an error. The machines may be to blame, or one configuration."""

from dataclasses import dataclass, field

from clsweep.planning.requests import Request

#: A run whose job dies this often in a row, getting no further each time, is given up. Its last try is made alone.
FRUITLESS_ATTEMPTS = 3
_SETTINGS_TRIED = 8


@dataclass
class RetryPolicy:
    #: Given up since a job last ended well. Until one does, it is not known whether the machines are at fault.
    given_up: list[Request] = field(default_factory=list)
    #: Runs that failed in an earlier command too. That they fail again says nothing about these machines.
    failed_before: set[str] = field(default_factory=set)
    #: By run: how far it had got at its last crash, and its fruitless attempts.
    _attempts: dict[str, tuple[float, int]] = field(default_factory=dict)

    def on_failure(self, run_id: str, reached: float) -> int:
        """Gives the attempts that are left to a run that has come this far."""
        before, fruitless = self._attempts.get(run_id, (0, 0))
        fruitless = 0 if reached > before else fruitless + 1
        self._attempts[run_id] = reached, fruitless
        return max(0, FRUITLESS_ATTEMPTS - fruitless)

    def on_success(self) -> list[Request]:
        """The machines work, so these have failed by themselves."""
        failed, self.given_up = self.given_up, []
        return failed

    @property
    def suspects_the_machines(self) -> bool:
        """Different settings seldom all kill their process."""
        return self._settings_given_up > 2

    @property
    def blames_the_machines(self) -> bool:
        """Short of this it is worth trying other settings, which may show that the machines work."""
        return self._settings_given_up > _SETTINGS_TRIED

    @property
    def _settings_given_up(self) -> int:
        runs = (request.run for request in self.given_up)
        return len({(run.learner, run.train) for run in runs if run.key not in self.failed_before})
