"""Frozen features that runs are about to read are computed first, in shares that fill every slot.

Otherwise each cohort that starts would compute them all for itself. A share that fails is left to those cohorts.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable

from clsweep.estimate.cost import feature_operations
from clsweep.planning.plan import Plan
from clsweep.runs.feature_sets import FeatureShare, declared_sets
from clsweep.runs.run import Run

#: Less than this, about half a minute of two cores, is not worth a job of its own.
WORTHWHILE_FLOPS = 1e13
_SHARES_A_SLOT = 4


class FeatureJobs:
    def __init__(self, plan: Plan | None, show: Callable[[str, int, int], None]) -> None:
        """With no plan, nothing is computed ahead."""
        self._plan, self._show = plan, show
        self._waiting: deque[FeatureShare] = deque()
        #: By set: the shares that wait or are under way.
        self._open: Counter[str] = Counter()
        self._met: set[object] = set()
        self._failed: set[str] = set()
        self._images = self._computed = 0

    def __len__(self) -> int:
        return self._open.total()

    def expect(self, runs: Iterable[Run], slots: Callable[[], int]) -> None:
        if self._plan is None:
            return
        for run in runs:
            for wanted in declared_sets(run) if self._is_new((run.configuration, run.validation)) else ():
                if not self._is_new(wanted.marker):
                    continue
                images, load = feature_operations(self._plan, wanted)
                if (flops := load.flops) >= WORTHWHILE_FLOPS and not self._plan.store.exists(wanted.marker):
                    shares = min(_SHARES_A_SLOT * slots(), round(flops / WORTHWHILE_FLOPS))
                    self._waiting += (FeatureShare(wanted, number, shares) for number in range(shares))
                    self._open[wanted.marker], self._images = shares, self._images + images

    def cut(self, free: int) -> list[FeatureShare]:
        return [self._waiting.popleft() for _ in range(min(free, len(self._waiting)))]

    def progressed(self, images: int) -> None:
        self._computed += images
        self._show("Computing frozen features", self._computed, self._images)

    def ended(self, share: FeatureShare, has_failed: bool) -> None:
        marker = share.whole.marker
        self._open[marker] -= 1
        self._failed |= {marker} if has_failed else set()
        if self._plan and not self._open[marker] and marker not in self._failed:
            self._plan.store.write(marker, {})

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._met
        self._met.add(key)
        return is_new
