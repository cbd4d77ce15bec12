"""Why a run is to be trained again: how it differs from the finished run that last stood in its place."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from clsweep.experiment.effects import has_effect
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Labels, Request
from clsweep.runs.run import Run
from clsweep.runs.stored import stored_settings
from clsweep.store.files import Record
from clsweep.store.migrations.superseded import SupersededRuns
from clsweep.store.results import Results
from clsweep.store.sweeps import read_run_lists, sweep_key

_LONGEST_VALUE = 40


class EarlierRuns:
    """The finished runs that the experiment has asked for before."""

    def __init__(self, plan: Plan, is_done: Callable[[str], bool]) -> None:
        self._plan, self._is_done = plan, is_done
        self._superseded = SupersededRuns(plan.store, plan.prepared.misread)

    def changes(self, pending: Iterable[Request]) -> Counter[str]:
        """The number of runs, by what has changed for them. A run whose place is new is left out."""
        found = Counter[str]()
        for request in pending:
            run = request.run
            records = self._by_place.get(_place(request.labels), ())
            # Of several, the nearest is taken for the last: a store keeps no order of its sweeps.
            if known := [(list(_differences(run, each)), each) for each in records]:
                differences, record = min(known, key=lambda each: len(each[0]))
                if cause := self._superseded.by_data(record):
                    found[cause] += 1
                elif differences:
                    found[", ".join(differences)] += 1
                elif run.id is not None:
                    result = Results(self._plan.store).result(record["id"]) if run.plugins else None
                    found[_other_code(run, result)] += 1
        return found

    @cached_property
    def _by_place(self) -> dict[tuple[str | None, str], list[Record]]:
        run_lists, places = read_run_lists(self._plan.store, sweep_key(self._plan.experiment.title)), defaultdict(list)
        for record in (record for run_list in run_lists for record in run_list["runs"] if self._is_done(record["id"])):
            places[_place(record["labels"])].append(record)
        return places


def _place(labels: Labels) -> tuple[str | None, str]:
    return labels.get("table"), labels["name"]


def _differences(run: Run, record: Record) -> Iterator[str]:
    then, now = stored_settings(record), run.settings()
    changed = [key for key in now if key in then and then[key] != _as_stored(now[key]) and has_effect(run, key)]
    changed = [key for key in changed if (key, now[key]) != ("train.precision", "auto")]  # it has yet to be settled
    # Another learner or scenario brings its own keys and defaults, which need no mention.
    changed = [key for key in changed if key.endswith(".name")] or changed
    yield from (f"{key} was {_shown(then[key])} and is {_shown(now[key])}" for key in changed)
    sources = [
        ("dataset", run.dataset.origin(), record["data_fingerprint"], run.data_fingerprint, "the data set's files"),
        ("backbone", run.backbone.origin(), record["weights_fingerprint"], run.weights_fingerprint, "the weights"),
    ]
    for section, origin, before, after, what in sources:
        if before not in (None, after) and not any(f"{section}.{key}" in changed for key in origin):
            yield f"{what} have changed"
    for file in run.attachments:
        if file.key not in changed and record.get("attachments", {}).get(file.key, file.sha256) != file.sha256:
            yield f"the file in {file.key} has changed"


def _other_code(run: Run, result: Record | None) -> str:
    identities = {code.kind: code.identity for code in run.plugins}
    if own := [kind for kind, identity in identities.items() if result and result.get(kind) != identity]:
        return f"the code of your {' and '.join(own)} has changed"
    return f"this release of clsweep corrects the results of {run.learner.name} in {run.scenario.name}"


def _as_stored(value: Any) -> Any:
    return list(map(_as_stored, value)) if isinstance(value, tuple | list) else value


def _shown(value: Any) -> str:
    text = str(value).lower() if value is None or isinstance(value, bool) else str(_as_stored(value))
    return text if len(text) <= _LONGEST_VALUE else f"…{text[-_LONGEST_VALUE:]}"
