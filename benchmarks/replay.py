"""Searches tables of learning curves, and gives the winner's regret after 10, 20 and 40 runs' worth of training.

clsweep's real scheduler and sampler run on one slot, with each budget as `max_runs`, from defaults drawn at random.
Optuna's own searches use their defaults, know the order of numbers, and pay nothing for a trial that they repeat.
What cohorts save is not counted.
"""

import argparse
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.pruners import NopPruner, SuccessiveHalvingPruner
from optuna.samplers import GPSampler, RandomSampler, TPESampler
from optuna.trial import TrialState
from scipy.stats import spearmanr

from benchmarks.curve_tables import Params, Problem, read_recorded, recorded, running_mean, taskset
from clsweep.experiment.reader import FilePosition
from clsweep.experiment.space import UNLIMITED_TRIALS, Dimension, Option, RangeSettings, Search, SearchSettings
from clsweep.search.rules import Rules, Rung, rungs_of
from clsweep.search.sampler import Sampler
from clsweep.search.scheduler import Scheduler
from clsweep.store.migrations import halving

BUDGETS = (10, 20, 40)
#: Plain TPE goes on for this many runs, to show what it needs for our regret. A rival that only repeats is cut off.
_MOST_RUNS, _MOST_TRIALS = 80, 200


class _Run(NamedTuple):
    configuration: str
    settings: Callable[[], Params]


@dataclass(frozen=True)
class _TableSearch(Search):
    """Its keys are a table's, and no learner's."""

    defaults: Params = field(default_factory=dict)

    def runs(self, params: Params, is_final: bool = False) -> list[Any]:
        return [_Run(repr(values := self.defaults | params), values.copy)]

    def types_of(self, key: str, params: Params) -> list[Any]:
        return [float]


def _search(problem: Problem, settings: SearchSettings) -> Search:
    draw, place, whole = random.Random(settings.sampler_seed), FilePosition("", Path()), [RangeSettings(low=0, high=1)]
    defaults = {key: draw.choice(own) if own else draw.random() for key, own in problem.space.items()}
    space = tuple(Dimension(key, tuple(map(Option, own or whole)), place) for key, own in problem.space.items())
    return _TableSearch(settings, space, [], [problem.objective], place, None, [], defaults=defaults)  # type: ignore[arg-type]


def _rules(problem: Problem, settings: SearchSettings, budget: float, is_earlier: bool) -> Rules:
    rungs, means = rungs_of(settings, 1, problem.scenarios, 1, None), [0] * (problem.objective == "a_auc")
    rules = Rules(rungs, [0] * problem.scenarios, [1], UNLIMITED_TRIALS, settings.halving, settings.batch)
    rules = replace(rules, max_runs=budget, running_means=means)
    rules = halving.rules_of(rules, settings, 1, None) if is_earlier else rules
    # A run pauses at its next evaluation, and pays for that.
    paid = (Rung(problem.evaluations_until(share) / problem.evaluations, streams) for share, streams in rules.rungs)
    return replace(rules, rungs=list(dict.fromkeys(paid)))


def ours(problem: Problem, seed: int, is_earlier: bool = False, **changes: Any) -> list[int]:
    """The winner's place in the table for each budget. With no winner, the worst stands for it."""
    settings, winners = SearchSettings(sampler_seed=seed, **changes), []
    for budget in BUDGETS:
        scheduler = Scheduler(_rules(problem, settings, budget, is_earlier))
        sampler = Sampler(_search(problem, settings), [])
        while scheduler.finalists is None:
            scheduler.ask(1, 1, sampler.propose)
            for number in scheduler.running:
                share, streams = scheduler.rules.rungs[scheduler.rung[number]]
                at = (
                    problem.place(scheduler.trials[number].params),
                    slice(streams),
                    problem.evaluations_until(share) - 1,
                )
                scores_SO = np.stack([problem.objective_KSE[at], problem.accuracy_KSE[at]], axis=1)
                if np.isnan(scores_SO).any():
                    scheduler.fail(number, "diverged")
                else:
                    scheduler.tell(number, scores_SO.tolist())
        places = (problem.place(scheduler.trials[number].params) for number in scheduler.finalists)
        winners.append(next(places, int(problem.regret_K.argmax())))
    return winners


def optunas(problem: Problem, seed: int, sampler: Any, pruner: Any = NopPruner, runs: int = BUDGETS[-1]) -> list[int]:
    """The place of the best finished trial after 1, 2, 3 and so on to `runs` runs' worth."""
    study = optuna.create_study(direction="maximize", sampler=sampler(seed=seed), pruner=pruner())
    trained, winners, best = dict[str, int](), np.full(runs, problem.regret_K.argmax()), -np.inf
    for _ in range(_MOST_TRIALS):
        trial = study.ask()
        place = problem.place(params := {key: _suggest(trial, key, own) for key, own in problem.space.items()})
        scores_E = problem.objective_KSE[place].mean(axis=0)
        reached = problem.evaluations if pruner is NopPruner else _until_pruned(trial, scores_E)
        trained[repr(params)] = max(reached, trained.get(repr(params), 0))
        spent = int(np.ceil(sum(trained.values()) * problem.scenarios / problem.evaluations))
        if spent > runs:
            break
        if reached < problem.evaluations:
            study.tell(trial, state=TrialState.PRUNED)
        elif np.isnan(scores_E[-1]):
            study.tell(trial, np.nanmin(problem.objective_KSE[:, :, -1]))
        else:
            study.tell(trial, scores_E[-1])
            if scores_E[-1] > best:
                best, winners[spent - 1 :] = scores_E[-1], place
    return winners.tolist()


def _suggest(trial: optuna.Trial, key: str, choices: list[Any] | None) -> Any:
    if choices is None:
        return trial.suggest_float(key, 0, 1)
    if isinstance(choices[0], str):
        return trial.suggest_categorical(key, choices)
    return choices[trial.suggest_int(key, 0, len(choices) - 1)]


def _until_pruned(trial: optuna.Trial, scores_E: np.ndarray) -> int:
    for reached, score in enumerate(scores_E[:-1], 1):
        trial.report(score, reached)
        if trial.should_prune():
            return reached
    return len(scores_E)


SEARCHES: dict[str, Callable[[Problem, int], list[int]]] = {
    "tpe": partial(optunas, sampler=TPESampler, runs=_MOST_RUNS),
    "tpe+asha": partial(optunas, sampler=TPESampler, pruner=SuccessiveHalvingPruner),
    "random": partial(optunas, sampler=RandomSampler),
    "clsweep": ours,
    "clsweep-tpe": partial(ours, sampler="tpe"),
    "a4b0bcc": partial(ours, is_earlier=True, sampler="tpe", first_rung=0.2),
    "GPSampler": partial(optunas, sampler=GPSampler),
}


def compare(problem_of: Callable[[int], Problem], names: list[str], seeds: range) -> None:
    """Prints the mean regrets with their standard errors, and how many runs plain TPE needs for each."""
    problems, plain = list(map(problem_of, seeds)), dict[str, np.ndarray]()
    for name in names:
        began = time.process_time()
        found = [(problem, SEARCHES[name](problem, seed)) for problem, seed in zip(problems, seeds, strict=True)]
        print(f"  {name} ({time.process_time() - began:.0f} s)")
        judged = np.array([problem.regret_K[winners] for problem, winners in found])
        seen = np.array([problem.seen_regret_K[winners] for problem, winners in found])
        for label, regrets in (("judged", judged), ("as seen", seen)):
            print(f"    {label:8}{_summary(regrets, plain.get(label))}", flush=True)
            if name == "tpe":
                plain[label] = regrets.mean(axis=0)


def _summary(regrets: np.ndarray, plain: np.ndarray | None) -> str:
    regrets = regrets if regrets.shape[1] == len(BUDGETS) else regrets[:, np.subtract(BUDGETS, 1)]
    means, errors = regrets.mean(axis=0), regrets.std(axis=0, ddof=1) / len(regrets) ** 0.5
    cells = [f"{mean:6.2f} ± {error:.2f}" for mean, error in zip(means, errors, strict=True)]
    if plain is not None:
        needs = (str(np.argmax(plain <= mean) + 1) if plain.min() <= mean else f">{_MOST_RUNS}" for mean in means)
        cells.append(f"TPE needs {', '.join(needs)}")
    return "  ".join(cells)


def predictions(name: str) -> None:
    """Prints how well each cheap score on one seed ranks the configurations, as the other seeds rank them."""
    full_KRSE, cheap_KRSE = (running_mean(read_recorded(name, size)[2]) for size in ("full", "cheap"))
    final_KR, evaluations = full_KRSE[..., -1].mean(axis=2), full_KRSE.shape[-1]
    predictors = {
        f"{at / evaluations:.0%} of one scenario": full_KRSE[:, :, 0, at - 1] for at in range(1, evaluations + 1)
    }
    for label, score_KR in (predictors | {"the cheap size, one scenario": cheap_KRSE[:, :, 0, -1]}).items():
        figures = []
        for seed, score_K in enumerate(score_KR.T):
            judged_K = np.delete(final_KR, seed, axis=1).mean(axis=1)
            good, chosen = np.argsort(-judged_K)[: len(judged_K) // 3], np.argsort(-score_K)[:5]
            correlations = [spearmanr(score_K[own], judged_K[own]).statistic for own in (slice(None), good)]
            figures.append([*correlations, judged_K.max() - judged_K[chosen].mean()])
        print(
            "  {:30} Spearman {:.2f}, in the best third {:5.2f}; regret of its top 5 {:.1f}".format(
                label, *np.mean(figures, 0)
            )
        )


def main() -> None:
    problems: dict[str, Callable[[int], Problem]] = {
        "linear_probe": partial(recorded, "linear_probe"),
        "linear_probe-1": partial(recorded, "linear_probe", scenarios=1),
        "mvp": partial(recorded, "mvp"),
    }
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--tables", nargs="*", choices=problems, default=list(problems))
    options.add_argument("--taskset", type=Path, metavar="FOLDER", help="also search the tasks in this folder")
    options.add_argument("--searches", nargs="*", choices=SEARCHES, default=list(SEARCHES)[:4])
    options.add_argument("--seeds", type=int, nargs=2, default=(100, 150), metavar=("FIRST", "STOP"))
    options.add_argument(
        "--predictions", action="store_true", help="show how well early scores and the cheap size rank"
    )
    arguments = options.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    chosen = {name: problems[name] for name in arguments.tables}
    for name, problem_of in (
        chosen | ({"TaskSet": partial(taskset, arguments.taskset)} if arguments.taskset else {})
    ).items():
        print(name)
        if arguments.predictions and name in ("linear_probe", "mvp"):
            predictions(name)
        compare(problem_of, arguments.searches, range(*arguments.seeds))


if __name__ == "__main__":
    main()
