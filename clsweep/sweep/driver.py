"""`clsweep run`: prepare what the store lacks, train what it lacks, and mirror it in MLflow."""

import math
import random
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from rich.console import Console

from clsweep.backends.slurm.notices import heeding_slurm
from clsweep.backends.stop import Reason, Stop
from clsweep.backends.watchdog import stuck_among
from clsweep.errors import InputError, counted
from clsweep.estimate.work import Work
from clsweep.planning.plan import Plan, subject_of
from clsweep.planning.states import RunStates
from clsweep.report.model import Report
from clsweep.report.output import write_attachments
from clsweep.search.source import SearchSource
from clsweep.search.state import SearchState
from clsweep.search.winner import have_winners, winner_file, winner_path
from clsweep.slurm.environment import SLURM, own_job
from clsweep.status import ExperimentStatus
from clsweep.store import commands
from clsweep.store.results import Results
from clsweep.store.sweeps import record_paused, sweep_key
from clsweep.sweep.claims import Claims
from clsweep.sweep.display import Display
from clsweep.sweep.feature_jobs import FeatureJobs
from clsweep.sweep.machines import Machines
from clsweep.sweep.preparation import notes_on, prepare, wanted_by
from clsweep.sweep.queue import LARGEST_AUTO_COHORT, RequestQueue
from clsweep.sweep.rerun import Rerun
from clsweep.sweep.sources import RequestSource, Tables, Together
from clsweep.sweep.sweep import Sweep
from clsweep.sweep.watcher import Watcher
from clsweep.tracking.tracker import Tracker, open_tracker

_SECONDS_BETWEEN_TRIES = 2


@dataclass(frozen=True)
class Options:
    address: str | None = None
    mlflow: str | None = None
    in_process: bool = False
    fresh: bool = False
    max_hours: float | None = None

    def __post_init__(self) -> None:
        if self.max_hours is not None and not self.max_hours > 0:
            raise InputError(f"--max-hours must be above 0, not {self.max_hours:g}.")


class Driver:
    def __init__(self, plan: Plan, options: Options, console: Console) -> None:
        self.plan, self.experiment, self.store, self.options = plan, plan.experiment, plan.store, options
        if options.in_process and (options.address or self.experiment.resources.workers > 1):
            raise InputError("--in-process uses no Ray, so it takes neither --address nor resources.workers above 1.")
        if options.address == SLURM and own_job() is None:
            raise InputError("--address slurm works inside a Slurm job. `clsweep submit` makes one.")
        self._stop = Stop(3600 * (options.max_hours or math.inf))
        #: Why the sweep stopped before its end, if it did.
        self.stopped_by: Reason | None = None
        self._is_over = False
        size = self.experiment.resources.cohort_size
        self._work, self._cohort_size = Work(plan), None if size == "auto" else size
        self._tracker: Tracker | None = None
        self.display = Display(console)
        self.log = self.display.log

    def run(self, show: Callable[[Report], None] = lambda _: None) -> Report:
        """`show` gets the report as soon as it is known, before MLflow's figures are drawn."""
        try:
            with closing(Claims(self.store)) as claims:
                if self.options.fresh:
                    report = self._run_again(claims, Rerun(self.plan))
                else:
                    if Rerun.is_half_done(self.plan):
                        self.log(
                            "A --fresh of this experiment has replaced only some results. With --fresh it goes on."
                        )
                    report = self._train(claims)
        except BaseException as error:
            if self._tracker:
                self._tracker.close("failed" if isinstance(error, Exception) else "stopped")
            raise
        state: commands.CommandState = "stopped" if self.stopped_by else "finished" if report.is_complete else "failed"
        try:
            show(report)
        finally:
            if self._tracker and (problem := self._tracker.close(state, report)):
                self.log(problem)
        return report

    def _run_again(self, claims: Claims, rerun: Rerun) -> Report:
        claims.take([f"{rerun.folder} {uuid.uuid4().hex}"])
        if before := rerun.publish_all():
            self.log(f"Going on with an earlier --fresh, which has trained {counted(before, 'run')} again.")
        usual, self.plan.results = self.plan.results, rerun.results
        try:
            report = self._train(claims, rerun)
        finally:
            self.plan.results = usual
        if self.stopped_by:
            return report
        failures, results = report.failures, report.results  # read now, before the rerun's own copies go
        if kept := len(Results(self.store).outcomes().done_among(failures)):
            self.log(f"The store keeps the earlier results of {counted(kept, 'run')} that failed this time.")
        # An error that comes back in a command that gains nothing else must not hold the next --fresh back for ever.
        has_errors = len(results) > before and not all(failure["permanent"] for failure in failures.values())
        if has_errors or not self._is_over:
            self.log("The same command, with --fresh, goes on with what is left.")
            return report
        claims.withdraw()
        if not any(key.startswith(rerun.folder) for key in claims.of_others()):  # the last to leave ends it
            rerun.end()
        return report

    def _train(self, claims: Claims, rerun: Rerun | None = None) -> Report:
        with closing(self.display), ExitStack() as cleanup:
            address, stop = self.options.address, self._stop
            if address == SLURM and (job := own_job()):
                cleanup.enter_context(heeding_slurm(job, stop))
            machines = Machines(self.plan, address, self.options.in_process, self.log, cleanup, stop)
            if all(map(self.plan.prepared.record, wanted_by(self.plan))):
                self._prepare()
            else:  # what is new to the store has no results there, so Ray will be needed
                machines.start_during(self._prepare)
            self._tracker = open_tracker(self.plan, self.options.mlflow, write_attachments)
            watcher = Watcher(self.display, self._tracker, self._work, self._cohort_size or LARGEST_AUTO_COHORT)
            if not self.plan.is_ready:
                self.plan.settle_precision(machines.backend.precision(machines.capacity))
            if source := self._source(claims):
                sweep = self._sweep_of(source, machines, claims, watcher, rerun)
                if sweep.has_work():  # a finished sweep starts no Ray
                    machines.backend.run(sweep)
                self._is_over = source.is_over
            if stop.is_due() and not self._is_over:
                self.stopped_by = stop.reason
                watcher.observe(stop.note)
        report = Report(self.plan)
        self.stopped_by = None if report.is_complete else self.stopped_by
        if rerun:
            rerun.publish_all()
            for state in report.search_states if source else ():  # only the command that holds a search writes it
                if state.finalists:
                    rerun.publish_search(state.folder, state.paused)
        if not self.stopped_by:
            self._conclude(report)
        return report

    def _sweep_of(
        self, source: RequestSource, machines: Machines, claims: Claims, watcher: Watcher, rerun: Rerun | None
    ) -> Sweep:
        results = self.plan.results
        of_tables = {run.key for run in self.plan.table_runs}
        return Sweep(
            source,
            RequestQueue(self._work.of, self._cohort_size, partial(stuck_among, results.store)),
            machines,
            results,
            RunStates(results, sweep_key(self.experiment.title)),
            claims,
            watcher,
            self._stop,
            FeatureJobs(self.plan, self.display.preparing),
            retries_errors=lambda run_id: run_id not in of_tables,
            on_run_end=rerun.publish if rerun else lambda _: None,
        )

    def _prepare(self) -> None:
        wanted = wanted_by(self.plan)
        prepare(
            self.plan, wanted, self.display, lambda: self.options.fresh or not ExperimentStatus(self.plan).is_complete
        )
        for note in notes_on(self.store, wanted):
            self.log(note)
        told = {subject_of(note) for note in self.experiment.notes}
        self.plan.check()
        for note in self.experiment.notes:  # the data's real size can bring new ones
            if subject_of(note) not in told:
                self.log(f"Note: {note}")

    def _source(self, claims: Claims) -> RequestSource | None:
        """Equal cells of tuned tables have one search between them. None if the sweep stops while it waits for one."""
        states = [SearchState(self.plan, search) for search in self.experiment.searches]
        by_folder = {state.folder: state for state in reversed(states)}
        if not self._hold(claims, set(by_folder)):
            return None
        for folder, state in by_folder.items():  # it may go on, so `gc` must spare its checkpoints
            record_paused(state.store, folder, ())
        sources = {state.folder: SearchSource(state) for state in states if by_folder[state.folder] is state}
        tables = Tables(self.plan, {state.search: sources[state.folder] for state in states})
        return Together([tables, *sources.values()])

    def _hold(self, claims: Claims, searches: set[str]) -> bool:
        """One command holds a search at a time. It takes all of its searches or none, or two could block each other."""
        has_said = False
        while claims.take(searches):
            claims.withdraw(searches)
            if self._stop.is_due():
                return False
            if not has_said:
                self.log("Another command is running this search. Waiting until it ends, or its hold lapses.")
            has_said = True
            time.sleep(_SECONDS_BETWEEN_TRIES * random.SystemRandom().uniform(0.5, 1.5))
        return True

    def _conclude(self, report: Report) -> None:
        report.update_index()
        self.plan.first_release.remember()
        for state in (state for state in report.search_states if state.finalists):
            record_paused(self.store, state.folder, state.paused)
        if have_winners(states := report.search_states):
            self.store.write_bytes(winner_path(states), winner_file(*states).encode())
