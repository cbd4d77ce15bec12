"""Which images a run trains on, task by task, and which it is scored on."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from clsweep.data.copies import Copies
from clsweep.data.cuts import keep_together
from clsweep.data.images import Images
from clsweep.randomness import generator
from clsweep.runs.run import Run
from clsweep.scenarios.base import DatasetInfo, ScenarioSettings, TrainingSet
from clsweep.scenarios.tasks import BadScenario, draw_tasks, hold_out, hold_out_of_each

#: Rows with equal pixels.
Groups = list[list[int]]
#: The stratum of a row whose domain the run leaves out.
_UNUSED = -1


@dataclass(frozen=True)
class ScoredDomain:
    name: str
    #: As `Images.domains_N` has it.
    number: int
    #: From this task's end on it is scored.
    first_task: int


@dataclass(frozen=True)
class TaskSplit:
    tasks: list[Tensor]
    #: All the training data, for the linear probe.
    training_rows: Tensor
    #: The training images that are scored in place of the test set, if any are.
    held_rows: Tensor | None
    #: Each task's domain, and those that are scored. Both are empty unless the tasks are domains.
    domains: list[str] = field(default_factory=list)
    scored_domains: list[ScoredDomain] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, data: DatasetInfo, images: Images, copies: Copies | None = None) -> "TaskSplit":
        """`images` is the training split, as it is loaded. Its `copies` stay on one side of a validation set."""
        scenario, labels_N, held = run.scenario, images.labels_N, None
        tasks = tasks_of(scenario, data, images, run.seed)
        equal = copies.training_rows(labels_N, images.domains_N) if copies else []
        if run.tasks < len(tasks):
            tasks, later = tasks[: run.tasks], tasks[run.tasks :]
            held = _without_copies_of(torch.cat(tasks), torch.cat(later), equal)
        elif run.validation and scenario.tasks_are_domains:
            _, held = hold_out_of_each(tasks, labels_N, run.validation, run.seed)
            strata_N = torch.full_like(labels_N, _UNUSED)
            for task, rows in enumerate(tasks):
                strata_N[rows] = labels_N[rows] * len(tasks) + task
            tasks, held = _parting_no_copies(tasks, held, equal, strata_N, run.seed)
        elif run.validation:
            _, held = hold_out(tasks, labels_N, run.validation, run.seed)
            tasks, held = _parting_no_copies(tasks, held, equal, labels_N, run.seed)
        if not scenario.tasks_are_domains:
            every = torch.arange(len(images))
            return cls(tasks, every if held is None else every[~torch.isin(every, held)], held)
        order = scenario.ordered_domains(data, run.seed)
        due = scenario.scored_domains(data, order, run.validation)
        scored = [ScoredDomain(name, data.domain_names.index(name), task) for name, task in due.items()]
        return cls(tasks, torch.cat(tasks).sort().values, held, order[: run.tasks], scored)


def tasks_of(scenario: ScenarioSettings, data: DatasetInfo, images: Images, seed: int) -> list[Tensor]:
    assert data.classes is not None
    return draw_tasks(
        scenario, TrainingSet(data, images.labels_N, data.classes, images.index_N, images.domains_N), seed
    )


def _parting_no_copies(
    tasks: list[Tensor], held: Tensor, equal: Groups, strata_N: Tensor, seed: int
) -> tuple[list[Tensor], Tensor]:
    """The tasks that remain, and the validation rows."""
    if equal:
        drawn = torch.randperm(len(strata_N), generator=generator(seed, "copies"))
        pairs = zip(drawn.tolist(), strata_N[drawn].tolist(), strict=True)
        strata = {row: stratum for row, stratum in pairs if stratum != _UNUSED}
        groups = [[row for row in group if row in strata] for group in equal]
        held = _validation_rows(keep_together(held.tolist(), groups, strata, torch.cat(tasks).tolist()))
    return [rows[~torch.isin(rows, held)] for rows in tasks], held


def _without_copies_of(trained: Tensor, held: Tensor, equal: Groups) -> Tensor:
    """A held-out task is never trained on, so its copies of other tasks' images are left unscored."""
    known = set(trained.tolist())
    copies = (group for group in equal if not known.isdisjoint(group))
    return _validation_rows(set(held.tolist()).difference(known, *copies))


def _validation_rows(rows: set[int]) -> Tensor:
    if not rows:
        raise BadScenario("no image can be held out for validation, as each is a copy of one that is trained on.")
    return torch.tensor(sorted(rows))
