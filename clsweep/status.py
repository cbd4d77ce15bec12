"""How far an experiment has come: the runs of its tables, those that its searches have asked for, and their states."""

from clsweep.planning.plan import Plan, unique
from clsweep.planning.states import RunStates, State
from clsweep.runs import Run
from clsweep.search.course import Course
from clsweep.store.sweeps import sweep_key


class ExperimentStatus:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.experiment, self.store = plan, plan.experiment, plan.results
        #: Of the experiment's search; and of every search, those of tuned tables too.
        self.courses = [Course.load(plan, search) for search in plan.experiment.searches]
        self.course = self.courses[0] if plan.experiment.search else None
        self.runs = unique([*plan.table_runs, *(run for course in self.courses for run in course.runs.values())])
        self.states = RunStates(plan.results, sweep_key(plan.experiment.title))
        self.states.add(run.key for run in self.runs)
        for key in (key for course in self.courses for key in course.paused if self.states.get(key) == "pending"):
            self.states[key] = "paused"

    def status(self, run: Run) -> State:
        self.states.add([run.key])
        return self.states[run.key]

    def with_status(self, state: State) -> list[Run]:
        return [run for run in self.runs if self.states[run.key] == state]

    @property
    def is_complete(self) -> bool:
        """Whether the tables' runs are done, and each search's winner is. A trial that failed is only a bad one."""
        if self.with_status("pending") or not all(course.finalists for course in self.courses):
            return False
        won = (run for course in self.courses for runs in course.final_runs(course.finalists[0]) for run in runs)
        return all(self.status(run) == "done" for run in (*self.plan.table_runs, *won))
