"""What both schedules of a search share: its streams, its place in the store, and the final comparison."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from statistics import fmean
from typing import Any

from clsweep.experiment.space import Dimension, RangeSettings, Search, nested_keys
from clsweep.metrics import OwnMetric, sign_of
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Labels, Request, merged, run_name
from clsweep.runs import Run
from clsweep.search.trials import Trial
from clsweep.settings import digest

#: What reading a record raises if it is JSON, but not what was written.
MALFORMED = (LookupError, TypeError, ValueError)
#: Why a trial failed whose run left neither a result nor an error.
RESULT_LOST = "a run did not finish"
_FIRST_FINAL_SEED = 1001
_MOST_PARTS, _FEWEST_IN_A_PART = 8, 500


class Course:
    def __init__(self, plan: Plan, search: Search) -> None:
        self.plan, self.search, self.results = plan, search, plan.results
        self.store = self.results.store
        self.settings, seeds = search.settings, plan.experiment.seeds
        #: Scenarios vary fastest, so that an early rung sees as many of them as it can.
        self.streams = [(seed, scenario) for seed in seeds for scenario in range(len(search.across))]
        unused = (seed for seed in count(_FIRST_FINAL_SEED) if seed not in seeds)
        self.final_seeds = list(islice(unused, self.settings.final_seeds))
        configurations = [plan.bind(template, 0).configuration for template in search.variants()]
        objectives = [each.code.identity if isinstance(each, OwnMetric) else each for each in search.objectives]
        identity: list[Any] = [self.settings.effective(), _described(search.space), configurations, seeds, objectives]
        if search.labels:  # cells that are tuned alike may differ in their budget, or in what they are tested on
            identity += [search.labels["table"], plan.bind(search.runs({}, is_final=True)[0], 0).configuration]
        if any(plan.bind(template, 0, self.settings.validation).groups_copies for template in search.variants()):
            identity.append("copies")  # an earlier clsweep's decisions rest on a validation set that parted them
        if _nests_a_later_key(search.space):  # records from before the nested key won are of another search
            identity.append("nested keys win")
        self.folder = f"searches/{digest(identity)}"
        self.trials: list[Trial] = []
        self.finalists: list[Trial] = []
        #: The runs that it has asked for so far, and those of them that it has left unfinished.
        self.runs: dict[str, Run] = {}
        self.labels: dict[str, Labels] = {}
        self.paused: set[str] = set()

    @property
    def seconds(self) -> float:
        """What the trials' runs have taken, where that is recorded."""
        return 0.0

    def read(self) -> None:
        """Find out from the store how far it has come, and write nothing."""
        raise NotImplementedError

    def ranked(self) -> list[Trial]:
        """Best first, less those with no score."""
        raise NotImplementedError

    def reach(self, trial: Trial) -> float:
        """How many streams' worth of training its last score rests on."""
        raise NotImplementedError

    def most_validation_runs(self) -> float:
        """In whole runs' worth."""
        raise NotImplementedError

    def compared(self, finalists: list[Trial]) -> list[Trial]:
        """The defaults, and then the finalists."""
        return [self.trials[0], *(trial for trial in finalists if trial.number > 0)] if finalists else []

    def final_runs(self, trial: Trial) -> list[list[Run]]:
        """By scenario, then seed. Trial 0's values are those that the defaults had while tuning, so it takes none."""
        templates = self.search.runs(trial.params if trial.number else {}, is_final=True)
        return [[self.plan.bind(run, seed) for seed in self.final_seeds] for run in templates]

    def aggregate(self, objective: str, values: list[float]) -> float:
        if self.settings.aggregate == "mean":
            return fmean(values)
        return min(values) if sign_of(objective) > 0 else max(values)

    def _met(self, requests: list[Request]) -> list[Request]:
        self.runs |= {request.run.key: request.run for request in requests}
        self.labels |= {request.run.key: request.labels for request in requests}
        return requests

    def _obstacle(self, params: dict[str, Any]) -> str | None:
        return self.plan.measures.objective_obstacle(self.search, params)

    def _why_unmeasured(self, trial: Trial, objective: str) -> str:
        unforeseen = f"{objective} has no value: a task was too short to measure it. Use fewer tasks or more images."
        own = f"{objective} has no value: its `measure` gave None, NaN or infinity."
        return self._obstacle(trial.params) or (own if isinstance(objective, OwnMetric) else unforeseen)

    def _why_unfinished(self, run: Run) -> str:
        return str((self.results.failure(run.key) or {}).get("reason") or RESULT_LOST)

    def for_validation(self, run: Run) -> Run:
        """Its anytime evaluations score only a part, unless the file has chosen how many there are."""
        manifest, parts = self.plan.manifest(run.dataset), self.settings.eval_parts
        if not self.search.is_async or run.scenario.task_aware or run.train.eval_parts > 1 or manifest is None:
            return run
        if parts == "auto":
            scored = self.settings.validation * sum(manifest.kept_counts(run.dataset, "train"))
            parts = max(1, min(_MOST_PARTS, int(scored // _FEWEST_IN_A_PART)))
        return run if parts == 1 else replace(run, train=replace(run.train, eval_parts=parts))

    def _validation_requests(self, trial: Trial, streams: int) -> list[Request]:
        templates = [self.for_validation(run) for run in self.search.runs(trial.params)]
        return [
            self._labelled(trial, scenario, self.plan.bind(templates[scenario], seed, self.settings.validation))
            for seed, scenario in self.streams[:streams]
        ]

    def defaults_requests(self) -> list[Request]:
        """The final runs of the defaults, which are known before anything is tried."""
        by_scenario = enumerate(self.final_runs(defaults := Trial(0, {})))
        return merged(self._labelled(defaults, scenario, run) for scenario, runs in by_scenario for run in runs)

    def _final_requests(self, finalists: list[Trial]) -> list[Request]:
        def labelled() -> Iterator[Request]:
            for trial in self.compared(finalists):
                for scenario, runs in enumerate(self.final_runs(trial)):
                    yield from (self._labelled(trial, scenario, run) for run in runs)

        return merged(labelled())

    def _labelled(self, trial: Trial, scenario: int, run: Run) -> Request:
        stage = "Searching" if run.validation else "Final comparison on the test set"
        params = trial.params if trial.number or run.validation else {}
        return Request(run, labels=self._labels(trial, scenario, run), stage=stage, params=params)

    def _labels(self, trial: Trial, scenario: int, run: Run) -> Labels:
        if cell := self.search.labels:
            stage = trial_label(trial) if run.validation else "tuned" if trial.number else "untuned"
            return {**cell, "trial": stage, "name": run_name(cell["row"], cell["column"], stage, seed=run.seed)}
        row, column = trial_label(trial), self.search.across[scenario].heading(run).label
        table = "search" if run.validation else "final"
        name = run_name("" if run.validation else "final", row, column, seed=run.seed)
        return {"table": table, "row": row, "column": column, "name": name}


def trial_label(trial: Trial) -> str:
    return f"trial {trial.number}" if trial.number else "defaults"


def _nests_a_later_key(space: tuple[Dimension, ...]) -> bool:
    return any(
        not nested_keys((each,)).isdisjoint(later.key for later in space[place + 1 :])
        or any(_nests_a_later_key(option.nested) for option in each.options)
        for place, each in enumerate(space)
    )


def _described(space: tuple[Dimension, ...]) -> list[Any]:
    def value(option: Any) -> Any:
        return option.effective() if isinstance(option, RangeSettings) else option

    return [[each.key, [[value(o.value), _described(o.nested)] for o in each.options]] for each in space]
