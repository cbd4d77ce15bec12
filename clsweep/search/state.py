"""A search against a store: its id, how far it has come, and the runs that its trials stand for."""

import math
from dataclasses import replace
from statistics import fmean
from typing import Any, Self

from clsweep.experiment.space import RangeSettings, Search, Space, nested_keys
from clsweep.metrics import OwnMetric, sign_of
from clsweep.planning.plan import Plan
from clsweep.planning.requests import Labels, Request, merged, run_name
from clsweep.runs.run import Run
from clsweep.search.decisions import DecisionLog
from clsweep.search.rules import Rung, fewest_tasks, rules_of
from clsweep.search.scheduler import Decision, Scheduler
from clsweep.search.trials import Trial
from clsweep.settings import digest
from clsweep.store.files import Store
from clsweep.store.migrations import halving, rounds

#: Why a trial failed whose run left neither a result nor an error.
RESULT_LOST = "a run did not finish"
#: Raise it when equal settings come to mean other rungs, since a stored search would no longer fit them.
_REVISION = 2
_MOST_PARTS, _FEWEST_IN_A_PART = 8, 500


class SearchState:
    def __init__(self, plan: Plan, search: Search) -> None:
        """With no trial yet. `load` and `resume` read them."""
        self.plan, self.search, self.results = plan, search, plan.results
        self.store = self.results.store
        self.settings, seeds = search.settings, plan.experiment.seeds
        #: Scenarios vary fastest, so that a trial meets all of them before a further seed.
        self.streams = [(seed, scenario) for seed in seeds for scenario in range(len(search.across))]
        self.final_seeds = search.final_seeds
        self.rules, identity = rules_of(search, len(seeds), plan), _identity(plan, search)
        self.folder = f"searches/{digest([self.settings.effective(), *identity, _REVISION])}"
        earlier = halving.settings_of(search)
        self._earlier_identity = [earlier.effective(), *identity]
        #: Its own, and the one that it had in earlier releases.
        self.possible_folders = self.folder, (was := f"searches/{digest(self._earlier_identity)}")
        if not self.store.names(self.folder) and self.store.names(was):
            self.folder, self.settings = was, halving.with_tpe(earlier)
            self.rules = halving.rules_of(self.rules, earlier, len(seeds), fewest_tasks(search, plan))
        old = self._old_search(self.store)
        self._old = None if old and old.is_replaced_by(self.folder) else old
        if self._old:
            self.folder, self.settings = self._old.folder, replace(halving.with_tpe(earlier), **rounds.SETTINGS)
            rungs = [Rung(1.0, streams) for streams in self._old.rungs]
            self.rules = replace(self.rules, rungs=rungs, data_sets=[0], barrier=True, running_means=())
        self.log, self.scheduler = DecisionLog(self.store, self.folder), Scheduler(self.rules)
        self.finalists: list[Trial] = []
        #: The runs that it has asked for so far, and those of them that it has left unfinished.
        self.runs: dict[str, Run] = {}
        self.labels: dict[str, Labels] = {}
        self.paused: set[str] = set()

    @classmethod
    def load(cls, plan: Plan, search: Search) -> Self:
        """As far as the store has it. Nothing is written."""
        state = cls(plan, search)
        if plan.is_ready:
            state._replay()
            state._list_runs()
        return state

    def resume(self) -> None:
        """Read the log, and make it ready for further decisions."""
        migrated = self._replay()
        self.log.open(self.rules, list(map(str, self.search.objectives)))
        self.log.append(migrated)
        if not self._old and (old := self._old_search(self.plan.store)):  # `--fresh` hides it
            old.replace_by(self.store, self.folder)

    @property
    def as_begun(self) -> Search:
        """With the defaults of the release that began it."""
        return replace(self.search, settings=self.settings)

    @property
    def trials(self) -> list[Trial]:
        return self.scheduler.trials

    @property
    def seconds(self) -> float:
        """What the trials' runs have taken."""
        return sum(self.scheduler.seconds)

    def ranked(self) -> list[Trial]:
        """Best first, less those with no score."""
        return [trial for trial in self.scheduler.ranked() if trial.values is not None]

    def reach(self, trial: Trial) -> float:
        """How many streams' worth of training its last score rests on."""
        return self.rules.training(len(trial.scores))

    def most_validation_runs(self) -> float:
        """In whole runs' worth, if no early leader is later overtaken. Each that is adds a promotion."""
        runs, trials = 0.0, self.rules.trials * bool(self.search.space)
        for rung in range(len(self.rules.rungs)):
            runs += trials * (self.rules.training(rung + 1) - self.rules.training(rung))
            trials = min(trials, math.ceil(trials / self.rules.halving) + 1)
        return min(runs, self.scheduler.budget.most_runs)

    def compared(self, finalists: list[Trial]) -> list[Trial]:
        """The defaults, and then the finalists."""
        return [self.trials[0], *(trial for trial in finalists if trial.number > 0)] if finalists else []

    def final_runs(self, trial: Trial) -> list[list[Run]]:
        """By scenario, then seed."""
        templates = self.search.runs(trial.final_params, is_final=True)
        return [[self.plan.bind(run, seed) for seed in self.final_seeds] for run in templates]

    def aggregate(self, objective: str, values: list[float]) -> float:
        if self.settings.aggregate == "mean":
            return fmean(values)
        return min(values) if sign_of(objective) > 0 else max(values)

    def for_validation(self, run: Run) -> Run:
        """Its anytime evaluations score only a part, unless the file has chosen how many there are."""
        manifest, parts = self.plan.manifest(run.dataset), self.settings.eval_parts
        if run.scenario.task_aware or run.train.eval_parts > 1 or manifest is None:
            return run
        if parts == "auto":
            scored = self.settings.validation * sum(manifest.kept_counts(run.dataset, "train"))
            parts = max(1, min(_MOST_PARTS, int(scored // _FEWEST_IN_A_PART)))
        return run if parts == 1 else replace(run, train=replace(run.train, eval_parts=parts))

    def validation_runs(self, trial: Trial, rung: int) -> list[Run]:
        """By stream."""
        templates = [self.for_validation(run) for run in self.search.runs(trial.params)]
        streams = self.streams[: self.rules.streams(rung)] if self.search.space else []
        return [self.plan.bind(templates[scenario], seed, self.settings.validation) for seed, scenario in streams]

    def validation_requests(self, trials: list[Trial], rung: int) -> list[Request]:
        return merged(
            self._request(trial, scenario, run, self.rules.rungs[rung].share)
            for trial in trials
            for run, (_, scenario) in zip(self.validation_runs(trial, rung), self.streams, strict=False)
        )

    def final_requests(self, finalists: list[Trial]) -> list[Request]:
        """With those of the defaults."""
        return merged(
            self._request(trial, scenario, run)
            for trial in ([Trial(0, {}), *(each for each in finalists if each.number)] if finalists else [])
            for scenario, runs in enumerate(self.final_runs(trial))
            for run in runs
        )

    def defaults_requests(self) -> list[Request]:
        """The final runs of the defaults, which are known before anything is tried."""
        return self.final_requests([Trial(0, {})])

    def _old_search(self, store: Store) -> rounds.OldSearch | None:
        if ("schedule" in self.search.written and self.search.is_async) or self.search.labels:
            return None
        return rounds.OldSearch.find(store, self._earlier_identity, len(self.streams), self.rules.signs)

    def _replay(self) -> list[Decision]:
        """Gives the decisions of an old search that its log does not hold yet."""
        self.scheduler = self.log.replay(self.rules)
        if self.log.length or not self._old:
            return []
        return self.scheduler.decide(self._old.decisions(self.settings.trials, self.settings.finalists))

    def _list_runs(self) -> None:
        requests = []
        for trial, rung in zip(self.trials, self.scheduler.rung, strict=True):
            requests += (own := self.validation_requests([trial], rung))
            self.paused |= {request.run.key for request in own if trial.state != "running"}
        self.finalists = [self.trials[number] for number in self.scheduler.finalists or ()][: self.settings.finalists]
        requests += self.final_requests(self.finalists)
        self.runs = {request.run.key: request.run for request in requests}
        self.labels = {request.run.key: request.labels for request in requests}

    def _request(self, trial: Trial, scenario: int, run: Run, until: float = 1.0) -> Request:
        stage = "Searching" if run.validation else "Final comparison on the test set"
        link = {"search_trial": f"{self.folder.removeprefix('searches/')}/{trial.number}"}
        return Request(run, until, labels=self._labels(trial, scenario, run) | link, stage=stage, params=trial.params)

    def _labels(self, trial: Trial, scenario: int, run: Run) -> Labels:
        row, column = trial_label(trial), self.search.across[scenario].heading(run).label
        if self.search.labels:
            cell = self.search.labels | {"column": ", ".join(filter(None, [self.search.labels["column"], column]))}
            stage = trial_label(trial) if run.validation else "tuned" if trial.number else "untuned"
            return {**cell, "trial": stage, "name": run_name(cell["row"], cell["column"], stage, seed=run.seed)}
        table = "search" if run.validation else "final"
        name = run_name("" if run.validation else "final", row, column, seed=run.seed)
        return {"table": table, "row": row, "column": column, "name": name}


def trial_label(trial: Trial) -> str:
    return f"trial {trial.number}" if trial.number else "defaults"


def _identity(plan: Plan, search: Search) -> list[Any]:
    """Beside its settings, all that decides which trials are tried and how they are scored."""
    settings, variants, seeds = search.settings, search.variants(), plan.experiment.seeds
    configurations = [plan.bind(template, 0).configuration for template in variants]
    objectives = [each.code.identity if isinstance(each, OwnMetric) else each for each in search.objectives]
    identity: list[Any] = [_described(search.space), configurations, seeds, objectives]
    if search.labels or search.tuned_on:  # those tuned alike may differ in their budget, or in what they are tested on
        tested = [plan.bind(template, 0).configuration for template in search.runs({}, is_final=True)]
        identity += [search.labels.get("table"), *tested, *([search.labels["row"]] if search.is_rows_own else [])]
    if any(plan.bind(template, 0, settings.validation).groups_copies for template in variants):
        identity.append("copies")  # an earlier clsweep's decisions rest on a validation set that parted them
    if _nests_a_later_key(search.space):  # records from before the nested key won are of another search
        identity.append("nested keys win")
    return identity


def _nests_a_later_key(space: Space) -> bool:
    return any(
        not nested_keys((each,)).isdisjoint(later.key for later in space[place + 1 :])
        or any(_nests_a_later_key(option.nested) for option in each.options)
        for place, each in enumerate(space)
    )


def _described(space: Space) -> list[Any]:
    def value(option: Any) -> Any:
        return option.effective() if isinstance(option, RangeSettings) else option

    return [[each.key, [[value(o.value), _described(o.nested)] for o in each.options]] for each in space]
