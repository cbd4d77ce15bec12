"""Where runs come from. A table knows all of its runs at once, and a search makes them up as it goes."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from clsweep.experiment.space import Search, Winners
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Request, table_requests
from clsweep.search.source import SearchSource


class RequestSource(Protocol):
    @property
    def is_over(self) -> bool: ...

    @property
    def unasked(self) -> int:
        """About how many more runs it could give at once, without waiting for any result."""

    def ask(self, free: int, slots: int) -> list[Request]:
        """What is already decided, and then new work for up to `free` of the `slots`."""

    def tell(self, settled: Sequence[Request]) -> None:
        """These have gone as far as they were to go, or have failed. Some may be another source's."""


class Fixed:
    """Runs that are all known at once."""

    unasked = 0

    def __init__(self, requests: list[Request]) -> None:
        self._requests, self._awaited = requests, {request.run.key for request in requests}

    @property
    def is_over(self) -> bool:
        return not self._awaited

    def ask(self, free: int, slots: int) -> list[Request]:
        requests, self._requests = self._requests, []
        return requests

    def tell(self, settled: Sequence[Request]) -> None:
        self._awaited.difference_update(request.run.key for request in settled if request.until == 1)


class Tables(Fixed):
    """A plan's tables. One that starts from a search's winner follows as soon as that is known."""

    def __init__(self, plan: Plan, searches: Mapping[Search, SearchSource]) -> None:
        super().__init__([])
        self._plan = plan
        self._searches = {each: searches[each] for table in plan.experiment.followers for each in table.searches}
        self._planned_for: Winners | None = None
        self._asked: set[str] = set()

    @property
    def is_over(self) -> bool:
        return super().is_over and self._planned_for == self._winners()

    def ask(self, free: int, slots: int) -> list[Request]:
        if (winners := self._winners()) == self._planned_for:
            return []
        self._planned_for = winners
        self._plan.start_from(winners)
        new = {each.run.key: each for each in table_requests(self._plan) if each.run.key not in self._asked}
        self._asked.update(new)
        self._awaited.update(new)
        return list(new.values())

    def _winners(self) -> Winners:
        return {search: source.winner.final_params for search, source in self._searches.items() if source.winner}


class Together:
    """Several sources, which take turns at the free slots."""

    def __init__(self, sources: Sequence[RequestSource]) -> None:
        self._sources = list(sources)

    @property
    def is_over(self) -> bool:
        return all(source.is_over for source in self._sources)

    @property
    def unasked(self) -> int:
        return sum(source.unasked for source in self._sources)

    def ask(self, free: int, slots: int) -> list[Request]:
        requests = [request for source in self._sources for request in source.ask(0, slots)]
        share = max(1, slots // max(1, sum(source.unasked > 0 for source in self._sources)))
        for _ in range(len(self._sources) if free else 0):
            if requests:
                break
            self._sources.append(source := self._sources.pop(0))
            requests = source.ask(min(free, share), share)
        return requests

    def tell(self, settled: Sequence[Request]) -> None:
        for source in self._sources:
            source.tell(settled)
