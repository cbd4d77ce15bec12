"""Searches the recorded learning curves of `curves.json`: what it costs to come within a point of the best.

The cost is in whole runs, until a configuration that ends that well has been trained to its end. What cohorts save is
not counted. A rival that proposes a configuration again pays only for what it has not trained yet.
"""

import argparse
import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import numpy as np
import optuna
from scipy.stats import spearmanr

from clsweep.experiment.file import load_experiment
from clsweep.search.rules import rules_of
from clsweep.search.sampler import Sampler
from clsweep.search.scheduler import Scheduler

GRID = Path(__file__).with_name("curves.yaml")
MARGIN = 1.0
#: A rival is then cut off, and what it has spent counts as its cost.
_MOST_TRIALS = 500


class Curves:
    """K configurations, S scenarios, E evaluations."""

    def __init__(self) -> None:
        record = json.loads(GRID.with_suffix(".json").read_text())
        self.keys: list[str] = record["keys"]
        self.places = {tuple(values): place for place, (values, _) in enumerate(record["curves"])}
        self.accuracy_KSE = np.array([anytime for _, anytime in record["curves"]])
        _, self.scenarios, self.evaluations = self.accuracy_KSE.shape
        #: `a_auc` so far.
        self.score_KSE = self.accuracy_KSE.cumsum(axis=-1) / np.arange(1, self.evaluations + 1)
        self.final_K = self.score_KSE[:, :, -1].mean(axis=1)
        self.is_good_K = self.final_K >= self.final_K.max() - MARGIN

    def place(self, params: dict[str, Any]) -> int:
        return self.places[tuple(params[key] for key in self.keys)]

    def predictions(self) -> dict[str, dict[str, float]]:
        """By share of the stream: the rank correlation with the end, and what a cut to a third keeps of the best."""
        return {
            f"{(at + 1) / self.evaluations:g}": {
                "spearman": round(float(spearmanr(early_K, self.final_K).statistic), 3),
                "top_tenth_kept_by_a_third": round(float(kept(early_K, self.final_K)), 2),
            }
            for at, early_K in enumerate(self.score_KSE.mean(axis=1).T[:-1])
        }


def kept(early_K: np.ndarray, final_K: np.ndarray) -> float:
    best = np.argsort(-final_K)[: len(final_K) // 10]
    return float(np.isin(best, np.argsort(-early_K)[: len(early_K) // 3]).mean())


class Spending:
    def __init__(self, curves: Curves) -> None:
        self._curves, self._trained = curves, np.zeros(len(curves.final_K), dtype=int)

    def train(self, place: int, evaluations: int) -> None:
        self._trained[place] = max(self._trained[place], evaluations)

    @property
    def has_arrived(self) -> bool:
        return bool((self._curves.is_good_K & (self._trained == self._curves.evaluations)).any())

    @property
    def runs(self) -> float:
        return float(self._trained.sum() / self._curves.evaluations * self._curves.scenarios)


def ours(curves: Curves, overrides: list[str], seed: int) -> Spending:
    """The real scheduler and sampler, on one slot."""
    settings = [f"search.trials={len(curves.places)}", f"search.sampler_seed={seed}"]
    search = load_experiment(GRID, overrides=[*settings, *overrides]).search
    assert search is not None
    scheduler, sampler, spending = Scheduler(rules_of(search, seeds=1)), Sampler(search, []), Spending(curves)
    while scheduler.finalists is None:
        scheduler.ask(1, 1, sampler.propose)
        for number in scheduler.running:
            place, rung = curves.place(scheduler.trials[number].params), scheduler.rules.rungs[scheduler.rung[number]]
            at = math.ceil(rung.share * curves.evaluations - 1e-9) - 1
            spending.train(place, at + 1)
            scheduler.tell(number, np.stack([curves.score_KSE, curves.accuracy_KSE], -1)[place, :, at].tolist())
        if spending.has_arrived:  # only once the whole cohort is paid for
            break
    return spending


def optunas(curves: Curves, sampler: Callable[..., Any], pruner: Callable[[], Any], seed: int) -> Spending:
    study, spending = (
        optuna.create_study(direction="maximize", sampler=sampler(seed=seed), pruner=pruner()),
        Spending(curves),
    )
    choices = dict(
        zip(curves.keys, (list(dict.fromkeys(each)) for each in zip(*curves.places, strict=True)), strict=True)
    )
    while not spending.has_arrived and len(study.get_trials(deepcopy=False)) < _MOST_TRIALS:
        trial = study.ask()
        place = curves.place({key: trial.suggest_categorical(key, own) for key, own in choices.items()})
        for at in range(curves.evaluations):
            spending.train(place, at + 1)
            trial.report(curves.score_KSE[place, :, at].mean(), at + 1)
            if at + 1 < curves.evaluations and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curves.final_K[place])
    return spending


def summary(search: Callable[[int], Spending], seeds: range) -> dict[str, float]:
    spent = [search(seed) for seed in seeds]
    runs = [each.runs for each in spent]
    figures = {"mean": fmean(runs), "error": stdev(runs) / len(runs) ** 0.5, "median": median(runs)}
    return {name: round(value, 1) for name, value in figures.items()} | {
        "missed": sum(not s.has_arrived for s in spent)
    }


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--seeds", type=int, nargs=2, default=(0, 50), metavar=("FIRST", "STOP"))
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--no-rivals", action="store_true")
    arguments, curves = options.parse_args(), Curves()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tpe, never, halving = optuna.samplers.TPESampler, optuna.pruners.NopPruner, optuna.pruners.SuccessiveHalvingPruner
    searches = {"clsweep": partial(ours, curves, arguments.set)}
    if not arguments.no_rivals:
        good, best = curves.is_good_K.sum(), curves.final_K.max()
        print(f"Within {MARGIN:g} of the best, {best:.2f}: {good} of {len(curves.places)}.")
        print(json.dumps(curves.predictions()))
        searches["random"] = partial(optunas, curves, optuna.samplers.RandomSampler, never)
        searches["TPE"] = partial(optunas, curves, tpe, never)
        searches["TPE with ASHA"] = partial(optunas, curves, tpe, halving)
    for name, search in searches.items():
        print(name, summary(search, range(*arguments.seeds)), flush=True)


if __name__ == "__main__":
    main()
