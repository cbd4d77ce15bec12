"""How far an experiment has come: the runs of its tables, those that its searches have asked for, and their states."""

from clsweep.planning.plan import Plan, unique
from clsweep.planning.states import RunState, RunStates
from clsweep.runs.run import Run
from clsweep.search.state import SearchState
from clsweep.store.sweeps import sweep_key


class ExperimentStatus:
    def __init__(self, plan: Plan) -> None:
        self.search_states = [SearchState.load(plan, search) for search in plan.experiment.searches]
        #: That of the file's `search` section.
        self.search_state = self.search_states[0] if plan.experiment.search else None
        plan.start_from({each.search: each.finalists[0].final_params for each in self.search_states if each.finalists})
        self.plan, self.experiment, self.store = plan, plan.experiment, plan.results
        self.runs = unique([*plan.table_runs, *(run for state in self.search_states for run in state.runs.values())])
        self.states = RunStates(plan.results, sweep_key(plan.experiment.title))
        self.states.add(run.key for run in self.runs)
        for key in (key for state in self.search_states for key in state.paused if self.states.get(key) == "pending"):
            self.states[key] = "paused"

    def status(self, run: Run) -> RunState:
        self.states.add([run.key])
        return self.states[run.key]

    def with_status(self, state: RunState) -> list[Run]:
        return [run for run in self.runs if self.states[run.key] == state]

    @property
    def is_complete(self) -> bool:
        """Whether the tables' runs are done, and each search's winner is. A trial that failed is only a bad one."""
        if self.with_status("pending") or self.experiment.waiting:
            return False
        if not all(state.finalists for state in self.search_states):
            return False
        won = (run for state in self.search_states for runs in state.final_runs(state.finalists[0]) for run in runs)
        return all(self.status(run) == "done" for run in (*self.plan.table_runs, *won))
