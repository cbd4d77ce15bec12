"""Which checks a user's class gets, by its kind."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from clsweep.backends.ray.session import environment
from clsweep.check import two_workers
from clsweep.check.harness import CheckResult, Harness, RunFailed
from clsweep.check.properties import Properties
from clsweep.check.subjects import Subject, subjects_of
from clsweep.data.prepare import prepare_dataset
from clsweep.errors import InputError
from clsweep.learners.registry import LearnerCode
from clsweep.metrics import OwnMetric, limits_of
from clsweep.plugins.code import Code
from clsweep.runs.run import Run
from clsweep.scenarios.settings import SCENARIOS, ScenarioSettings

_SCENARIOS: dict[str, dict[str, Any]] = {
    "online": {"scenario.name": "si_blurry", "scenario.tasks": 3, "train.eval_every": 24, "train.updates": 2},
    "task_aware": {"scenario.name": "ticl", "scenario.tasks": 3, "scenario.rho": 0.3, "train.epochs": 2},
}
_EASY = {"scenario.tasks": 1, "train.augment": "none", "train.cutmix": 0, "train.updates": 8, "train.epochs": 8}
#: The learner that a scenario, a data set or a metric is tried with.
_PLAIN = {"learner.name": "linear_probe", "train.cutmix": 0, "train.logit_mask": "seen"}

Log = Callable[[str], object]


def findings(written: str, overrides: list[str], log: Log) -> Iterator[CheckResult]:
    subjects, threads = subjects_of(written), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.enter_context(environment({"CLSWEEP_CACHE": f"{folder}/cache"}))
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(1)
        harness = Harness(Path(folder), overrides)
        checks = {"learner": _learner, "scenario": _scenario, "dataset": _dataset, "metric": _metric}
        for subject in subjects:
            yield from checks[subject.kind](harness, subject, log)


def _learner(harness: Harness, subject: Subject, log: Log) -> Iterator[CheckResult]:
    protocols = LearnerCode.find(subject.name).settings_class().protocols
    settings = {protocol: {**_SCENARIOS[protocol], "learner.name": subject.name} for protocol in protocols}
    runs = {f"{subject}, {protocol.replace('_', '-')}": harness.run(own) for protocol, own in settings.items()}
    yield from _each_property(harness, runs, [harness.run(own | _EASY) for own in settings.values()], log)
    if "task_aware" in protocols:
        yield from _recurring_classes(harness, subject, list(runs.values())[protocols.index("task_aware")], log)


def _recurring_classes(harness: Harness, subject: Subject, task_aware: Run, log: Log) -> Iterator[CheckResult]:
    reason = task_aware.needs_new_classes_because
    run = None if reason else harness.run_on_domains(subject.name)
    if reason or run:
        log(f"{subject}, where classes recur")
    if reason:
        yield CheckResult(True, f"It is refused there, because {reason}.")
    elif run:
        passed, text = _attempt(Properties(harness, run).trains)
        advice = "A task may bring no new class. If it cannot allow for that, say why in `needs_new_classes_because`."
        yield CheckResult(passed, text if passed else f"{text}\n{advice}")


def _scenario(harness: Harness, subject: Subject, log: Log) -> Iterator[CheckResult]:
    settings = {"scenario.name": subject.name, "scenario.tasks": 3, "train.eval_every": 24, "train.epochs": 2, **_PLAIN}
    scenario = Code.find("scenario", subject.name, SCENARIOS).load(ScenarioSettings)
    run = harness.run(settings | (harness.domain_data() if scenario.tasks_are_domains else {}))
    log(f"{subject}, a scenario")
    try:
        feeds = [harness.context(run.with_seed(seed)).loader for seed in (1, 1, 2)]
    except InputError as error:
        yield CheckResult(False, str(error))
        return
    first, again, other = (loader.stream.tasks for loader in feeds)
    images = len(feeds[0].labels_N)
    rows, sizes = torch.cat(first), ", ".join(str(len(task)) for task in first)
    yield CheckResult(True, f"Its tasks have {sizes} images: {len(rows.unique())} different ones of {images}.")
    if all(map(torch.equal, first, again)):
        varies = "Every seed gives the same one." if all(map(torch.equal, first, other)) else "Another gives another."
        yield CheckResult(True, f"A seed gives the same stream each time. {varies}")
    else:
        advice = "Draw from the global generators, which are seeded, and keep no state."
        yield CheckResult(False, f"`make_tasks` gives another stream each time for the same seed. {advice}")
    yield from _each_property(harness, {f"A linear probe on {subject}": run}, [None], log)


def _dataset(harness: Harness, subject: Subject, log: Log) -> Iterator[CheckResult]:
    log(f"{subject}, a data set")
    small = {"dataset.name": subject.name, "dataset.train_per_class": 8, "dataset.test_per_class": 4}
    run = harness.run(_SCENARIOS["online"] | _PLAIN | small)
    again = prepare_dataset(harness.store(), run.dataset)
    counts = " and ".join(f"{sum(own):,} {split}" for split, own in again.counts.items())
    yield CheckResult(True, f"It has {len(again.class_names)} classes, and {counts} images.")
    if again.fingerprint == run.data_fingerprint:
        yield CheckResult(True, "It gives the same images in the same order each time.")
    else:
        yield CheckResult(
            False, "`images` gives other images, or another order, each time. Sort them, and seed any draws."
        )
    yield _attempt(Properties(harness, run).trains)


def _metric(harness: Harness, subject: Subject, log: Log) -> Iterator[CheckResult]:
    log(f"{subject}, a metric")
    metric = OwnMetric.of(Code.find("metric", subject.name, ()))
    for protocol, settings in _SCENARIOS.items():
        history, where = harness.train(harness.run(settings | _PLAIN)).history, protocol.replace("_", "-")
        try:
            value, again = metric.measure(history), metric.measure(history)
            metric.measure(history.until(0.5) or history)  # as a search asks of a paused run
        except InputError as error:
            yield CheckResult(False, str(error))
            continue
        low, high = limits_of(metric)
        if value != again or not (value is None or low <= value <= high):
            yield CheckResult(
                False, f"`measure` gives {value} and then {again} for one {where} run; its limits are {low} to {high}."
            )
        else:
            yield CheckResult(True, f"For one {where} run it gives {'no value' if value is None else f'{value:.4g}'}.")


def _each_property(harness: Harness, runs: dict[str, Run], easy: list[Any], log: Log) -> Iterator[CheckResult]:
    store, splittable = harness.store(), [run for run in runs.values() if not run.learner.one_worker_because]
    with two_workers.training(splittable, store) as workers:
        for (title, run), easier in zip(runs.items(), easy, strict=True):
            log(title)
            properties = Properties(harness, run)
            yield (trains := _attempt(properties.trains))
            if trains.passed:
                learns = [partial(properties.learns, easier)] if easier else []
                splits = partial(properties.splits, store, lambda: [worker.wait() for worker in workers])
                checks: list[Callable[[], CheckResult]] = [*learns, properties.resumes, properties.is_isolated, splits]
                yield from map(_attempt, checks)


def _attempt(check: Callable[[], CheckResult]) -> CheckResult:
    try:
        return check()
    except RunFailed as error:
        during = {
            "trains": "",
            "learns": " on one long task",
            "resumes": " on resuming",
            "is_isolated": " in a cohort",
        }
        return CheckResult(False, f"It fails{during.get(getattr(check, 'func', check).__name__, '')}: {error}")
