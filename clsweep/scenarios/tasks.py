"""A scenario is a pure function from the training set and a seed to tasks, each an ordered list of rows."""

import torch
from torch import Tensor

from clsweep.errors import InputError
from clsweep.plugins import failures
from clsweep.randomness import Draws, generator, generators_restored
from clsweep.scenarios.base import DatasetInfo, ScenarioSettings, TrainingSet, floor_share
from clsweep.scenarios.draws import shuffled_classes
from clsweep.torch_flags import scoped_flags


class BadScenario(InputError):
    """A scenario gave no stream."""


def make_tasks(scenario: ScenarioSettings, labels_N: Tensor, classes: int, seed: int) -> list[Tensor]:
    """From bare labels, which is all that most scenarios need."""
    return draw_tasks(scenario, TrainingSet(DatasetInfo(classes), labels_N, classes, torch.arange(len(labels_N))), seed)


def draw_tasks(scenario: ScenarioSettings, data: TrainingSet, seed: int) -> list[Tensor]:
    copy = TrainingSet._make(each.clone() if isinstance(each, Tensor) else each for each in data)
    try:
        with scoped_flags(), generators_restored():
            Draws(seed, "tasks").resume()
            tasks = [torch.as_tensor(rows).cpu() for rows in scenario.draw_tasks(copy, seed)]
        return _checked(tasks, scenario.tasks, len(data.labels_N))
    except (Exception, SystemExit) as error:  # it may be a user's code
        method = "make_tasks" if type(scenario).draw_tasks is ScenarioSettings.draw_tasks else "draw_tasks"
        raise BadScenario(f"{type(scenario).__name__}.{method} failed: {failures.describe_briefly(error)}") from error


def hold_out(tasks: list[Tensor], labels: Tensor, share: float, seed: int) -> tuple[list[Tensor], Tensor]:
    """Take a validation split from the training data: the tasks that remain, and its rows.

    Each class gives `share` of its images. They come from those that the scenario discards where it has any, and
    otherwise from the stream, which keeps at least one.
    """
    streamed = torch.zeros(len(labels), dtype=torch.bool)
    streamed[torch.cat(tasks)] = True
    held = []
    for rows in shuffled_classes(labels, int(labels.max()) + 1, generator(seed, "validation")):
        discarded = rows[~streamed[rows]]
        held.append((discarded if len(discarded) else rows[1:])[: max(1, floor_share(len(rows), share))])
    validation = torch.cat(held).sort().values
    return [rows[~torch.isin(rows, validation)] for rows in tasks], validation


def hold_out_of_each(tasks: list[Tensor], labels: Tensor, share: float, seed: int) -> tuple[list[Tensor], Tensor]:
    """The same, but every task gives that share of its own images of each class."""
    held = [rows[hold_out([torch.arange(len(rows))], labels[rows], share, seed)[1]] for rows in tasks]
    validation = torch.cat(held).sort().values
    return [rows[~torch.isin(rows, validation)] for rows in tasks], validation


def _checked(tasks: list[Tensor], count: int, images: int) -> list[Tensor]:
    if len(tasks) != count:
        raise ValueError(f"it gave {len(tasks)} tasks, and scenario.tasks is {count}")
    for index, rows in enumerate(tasks):
        if rows.ndim != 1 or (len(rows) and rows.dtype not in (torch.int64, torch.int32)):
            raise TypeError(f"task {index} must be a list of row numbers, not {rows.dtype} of shape {list(rows.shape)}")
        if ((rows < 0) | (rows >= images)).any():
            raise ValueError(f"task {index} names a row beyond the {images:,} training images")
    if not any(map(len, tasks)):
        raise ValueError("every task is empty")
    return [rows.long().clone() for rows in tasks]
