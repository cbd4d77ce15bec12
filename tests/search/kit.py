"""A search that takes about a second."""

import io
from types import SimpleNamespace
from unittest.mock import patch

from clsweep.report.formats.terminal import plain_console
from clsweep.search.source import SearchSource
from clsweep.search.state import SearchState
from clsweep.store.results import PartialResult
from clsweep.sweep.driver import Driver, Options
from tests.kit import ONLINE

PROBE = {
    "resources.cpus_per_worker": 1,
    "learner.name": "linear_probe",
    "train.augment": "none",
    "train.cutmix": 0,
    "train.updates": 1,
}
BASE = ONLINE | PROBE | {"train.eval_every": 8, "train.lr": 1e-4}
SEARCH = {
    **{"trials": 9, "batch": 3, "validation": 0.25, "finalists": 1, "final_seeds": 1},
    "space": {"train.lr": {"low": 1e-4, "high": 0.1, "log": True}},
}


def drive(plan, said=None, **options):
    return Driver(plan, Options(**{"in_process": True} | options), plain_console(file=said or io.StringIO())).run()


def simulate(plan, score, slots=1, timing=None, stop_after=None, finish=None, search=None):
    """A search in which `score` stands in for training: it gives a run's metrics, or None to fail it.

    Jobs end in the order that `timing` draws. Gives the search, and the runs that the store did not have yet.
    """
    results, trained, waiting, search = plan.results, [], [], search or plan.experiment.search

    def store(run, metrics):
        plan.store.write(f"results/{run.id}.json", {**run.to_record(), "metrics": metrics, "artifacts": ""})

    def progress(key, _share):
        result = results.result(key)
        return result and PartialResult(SimpleNamespace(metrics=lambda: result["metrics"]), 1.0)

    with patch.object(results, "progress", progress):
        source, outcomes = SearchSource(SearchState(plan, search)), results.outcomes()
        known = {*outcomes.done, *outcomes.failed}
        while True:
            waiting += source.ask(max(0, slots - len(waiting)), slots)
            if not waiting:
                assert source.is_over
                break
            run = (request := waiting.pop(timing.randrange(len(waiting)) if timing else 0)).run
            if run.key not in known:
                if len(trained) == stop_after:
                    break
                trained.append(run)
                known.add(run.key)
                if (metrics := score(run)) is None:
                    results.fail(run.to_record(), "diverged", permanent=True)
                else:
                    (finish or store)(run, metrics)
            source.tell([request])
    return SearchState.load(plan, search), trained
