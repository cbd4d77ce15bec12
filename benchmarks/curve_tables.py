"""Tables of learning curves as problems to search. K configurations, R seeds, S scenarios, E evaluations, A keys."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import rankdata

RECORDED = Path(__file__).with_name("recorded")
Params = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    #: For each key its choices, or None for the range from 0 to 1.
    space: dict[str, list[Any] | None]
    place: Callable[[Params], int]
    objective: str
    #: What a search sees: the objective so far, and the accuracy. NaN once a run has diverged.
    objective_KSE: np.ndarray
    accuracy_KSE: np.ndarray
    #: What it is judged by: how far each lies under the best, on data that the search does not see.
    regret_K: np.ndarray
    #: The same by the scores that it sees, which leaves out the luck of its seed.
    seen_regret_K: np.ndarray

    @property
    def scenarios(self) -> int:
        return self.objective_KSE.shape[1]

    @property
    def evaluations(self) -> int:
        return self.objective_KSE.shape[2]

    def evaluations_until(self, share: float) -> int:
        return math.ceil(share * self.evaluations - 1e-9)


@cache
def read_recorded(name: str, size: str) -> tuple[list[str], list[list[Any]], np.ndarray]:
    """The keys, each configuration's values, and the accuracies, of shape (K, R, S, E)."""
    record = json.loads((RECORDED / f"{name}.{size}.json").read_text())
    values, curves = zip(*record["curves"], strict=True)
    return record["keys"], list(values), np.array(curves)


def running_mean(accuracies: np.ndarray) -> np.ndarray:
    return accuracies.cumsum(axis=-1) / np.arange(1, accuracies.shape[-1] + 1)


def recorded(name: str, number: int, scenarios: int | None = None) -> Problem:
    """Searched on one seed and judged on the others. Seeds and the order of scenarios take turns by `number`."""
    keys, values, accuracy_KRSE = read_recorded(name, "full")
    turn, seed = divmod(number, accuracy_KRSE.shape[1])
    accuracy_KRSE = np.roll(accuracy_KRSE, turn, axis=2)[:, :, :scenarios]
    judged_K = np.delete(accuracy_KRSE, seed, axis=1).mean(axis=(1, 2, 3))
    seen_K = accuracy_KRSE[:, seed].mean(axis=(1, 2))
    places = {tuple(own): place for place, own in enumerate(values)}
    return Problem(
        {key: list(dict.fromkeys(own)) for key, own in zip(keys, zip(*values, strict=True), strict=True)},
        lambda params: places[tuple(params[key] for key in keys)],
        "a_auc",
        running_mean(accuracy_KRSE[:, seed]),
        accuracy_KRSE[:, seed],
        judged_K.max() - judged_K,
        seen_K.max() - seen_K,
    )


def taskset(folder: Path, number: int) -> Problem:
    """A task of TaskSet (Metz et al., 2020), as `data/taskset/` of machinelearningnuremberg/DPL has them."""
    paths = sorted(folder.glob("*.json"))
    return _task(paths[number % len(paths)])


@cache
def _task(path: Path) -> Problem:
    """Searched by validation loss, and judged by test loss, in percent of the way from the best to the median.

    Its configurations were drawn at random, so a key is searched by its quantile, and the nearest one answers.
    """
    rows = json.loads(path.read_text())
    keys = list(rows[0]["hp"])
    points_KA = (rankdata([[row["hp"][key] for key in keys] for row in rows], axis=0) - 0.5) / len(rows)
    # The first point of a curve is from before any training.
    gain_KSE = -np.array([[row["valid"]["loss"][1:]] for row in rows], dtype=float)
    gain_KSE[~np.isfinite(gain_KSE)] = np.nan
    loss_K = np.array([row["test"]["loss"][-1] for row in rows], dtype=float)
    return Problem(
        dict.fromkeys(keys),
        lambda params: int(((points_KA - [params[key] for key in keys]) ** 2).sum(axis=1).argmin()),
        "a_last",
        gain_KSE,
        gain_KSE,
        _percent_of_the_median(loss_K),
        _percent_of_the_median(-gain_KSE[:, 0, -1]),
    )


def _percent_of_the_median(loss_K: np.ndarray) -> np.ndarray:
    best, median = np.nanmin(loss_K), np.nanmedian(loss_K)
    return 100 * np.fmin((loss_K - best) / (median - best), 1)
