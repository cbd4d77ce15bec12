"""Why a run is to be trained again: how it differs from the finished run that last stood in its place."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clsweep.experiment.effects import has_effect
from clsweep.planning.plan import Plan
from clsweep.planning.waves import Labels
from clsweep.runs import Run
from clsweep.store.files import Record
from clsweep.store.results import Results
from clsweep.store.sweeps import read_waves, sweep_key
from clsweep.stored_runs import stored_settings

_LONGEST_VALUE = 40


def changes(plan: Plan, pending: Sequence[Run], labels: Mapping[str, Labels]) -> Counter[str]:
    """The number of runs, by what has changed for them. A run whose place is new is left out."""
    waves = read_waves(plan.store, sweep_key(plan.experiment.title)) if pending else []
    results, earlier = Results(plan.store), dict[tuple[str | None, str], list[Record]]()
    done = results.outcomes().done if waves else {}
    for record in (record for wave in waves for record in wave["runs"] if record["id"] in done):
        earlier.setdefault(_place(record["labels"]), []).append(record)
    found = Counter[str]()
    for run in pending:
        # Of several, the nearest is taken for the last: a store keeps no order of its sweeps.
        if known := [(list(_differences(run, each)), each["id"]) for each in earlier.get(_place(labels[run.key]), ())]:
            differences, run_id = min(known, key=lambda each: len(each[0]))
            if differences or run.id is not None:
                found[", ".join(differences) or _other_code(run, results.result(run_id) or {})] += 1
    return found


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


def _other_code(run: Run, result: Record) -> str:
    identities = {code.kind: code.identity for code in run.plugins}
    if own := [kind for kind, identity in identities.items() if result.get(kind) != identity]:
        return f"the code of your {' and '.join(own)} has changed"
    return f"this release of clsweep corrects the results of {run.learner.name} in {run.scenario.name}"


def _as_stored(value: Any) -> Any:
    return list(map(_as_stored, value)) if isinstance(value, tuple | list) else value


def _shown(value: Any) -> str:
    text = str(value).lower() if value is None or isinstance(value, bool) else str(_as_stored(value))
    return text if len(text) <= _LONGEST_VALUE else f"…{text[-_LONGEST_VALUE:]}"
