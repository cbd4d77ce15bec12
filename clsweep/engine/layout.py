"""Which images a run trains on, task by task, and which it is scored on."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from clsweep.data.images import Images
from clsweep.runs import Run
from clsweep.scenarios.outline import Outline
from clsweep.scenarios.settings import DomainIncremental, ScenarioSettings
from clsweep.scenarios.tasks import Origins, hold_out, hold_out_of_each, make_tasks


@dataclass(frozen=True)
class ScoredDomain:
    name: str
    #: As `Images.domains_N` has it.
    number: int
    #: From this task's end on it is scored.
    first_task: int


@dataclass(frozen=True)
class Layout:
    tasks: list[Tensor]
    #: All the training data, for the linear probe.
    training_rows: Tensor
    #: The training images that are scored in place of the test set, if any are.
    held_rows: Tensor | None
    #: Each task's domain, and those that are scored. Both are empty unless the tasks are domains.
    domains: list[str] = field(default_factory=list)
    scored_domains: list[ScoredDomain] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, data: Outline, images: Images) -> "Layout":
        """`images` is the training split, as it is loaded."""
        scenario, every = run.scenario, torch.arange(len(images))
        tasks = tasks_of(scenario, data, images, run.seed)
        if isinstance(scenario, DomainIncremental):
            return cls._of_domains(run, scenario, data, tasks, images.labels_N)
        if not run.validation:
            return cls(tasks, every, None)
        tasks, held = hold_out(tasks, images.labels_N, run.validation, run.seed)
        return cls(tasks, every[~torch.isin(every, held)], held)

    @classmethod
    def _of_domains(
        cls, run: Run, scenario: DomainIncremental, data: Outline, tasks: list[Tensor], labels_N: Tensor
    ) -> "Layout":
        order, held = scenario.ordered_domains(data, run.seed), None
        if not run.validation:
            due = scenario.scored_domains(data, order)
        elif run.tasks < len(tasks):  # a domain's images may be near copies, as a video's frames are
            held, due = tasks.pop(), {order.pop(): 0}
        else:
            tasks, held = hold_out_of_each(tasks, labels_N, run.validation, run.seed)
            due = {name: scenario.first_scored(task) for task, name in enumerate(order)}
        scored = [ScoredDomain(name, data.domain_names.index(name), task) for name, task in due.items()]
        return cls(tasks, torch.cat(tasks).sort().values, held, order, scored)


def tasks_of(scenario: ScenarioSettings, data: Outline, images: Images, seed: int) -> list[Tensor]:
    assert data.classes is not None
    return make_tasks(scenario, images.labels_N, data.classes, seed, Origins(data, images.index_N, images.domains_N))
