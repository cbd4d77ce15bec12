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
from clsweep.check.bench import Bench, Finding, RunFailed
from clsweep.check.properties import Properties
from clsweep.check.subjects import Subject, subjects_of
from clsweep.data.prepare import prepare_dataset
from clsweep.errors import InputError
from clsweep.learners.registry import LearnerCode
from clsweep.metrics import OwnMetric, limits_of
from clsweep.plugins.code import Code
from clsweep.runs import Run
from clsweep.scenarios.settings import SCENARIOS, ScenarioSettings

_SCENARIOS: dict[str, dict[str, Any]] = {
    "online": {"scenario.name": "si_blurry", "scenario.tasks": 3, "train.eval_every": 24, "train.updates": 2},
    "task_aware": {"scenario.name": "ticl", "scenario.tasks": 3, "scenario.rho": 0.3, "train.epochs": 2},
}
_EASY = {"scenario.tasks": 1, "train.augment": "none", "train.cutmix": 0, "train.updates": 8, "train.epochs": 8}
#: The learner that a scenario, a data set or a metric is tried with.
_PLAIN = {"learner.name": "linear_probe", "train.cutmix": 0, "train.logit_mask": "seen"}

Say = Callable[[str], object]


def findings(written: str, overrides: list[str], say: Say) -> Iterator[Finding]:
    subjects, threads = subjects_of(written), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.enter_context(environment({"CLSWEEP_CACHE": f"{folder}/cache"}))
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(1)
        bench = Bench(Path(folder), overrides)
        checks = {"learner": _learner, "scenario": _scenario, "dataset": _dataset, "metric": _metric}
        for subject in subjects:
            yield from checks[subject.kind](bench, subject, say)


def _learner(bench: Bench, subject: Subject, say: Say) -> Iterator[Finding]:
    protocols = LearnerCode.find(subject.name).settings_class().protocols
    settings = {protocol: {**_SCENARIOS[protocol], "learner.name": subject.name} for protocol in protocols}
    runs = {f"{subject}, {protocol.replace('_', '-')}": bench.run(own) for protocol, own in settings.items()}
    yield from _each_property(bench, runs, [bench.run(own | _EASY) for own in settings.values()], say)
    if "task_aware" in protocols:
        yield from _recurring_classes(bench, subject, list(runs.values())[protocols.index("task_aware")], say)


def _recurring_classes(bench: Bench, subject: Subject, task_aware: Run, say: Say) -> Iterator[Finding]:
    reason = task_aware.needs_new_classes_because
    run = None if reason else bench.run_on_domains(subject.name)
    if reason or run:
        say(f"{subject}, where classes recur")
    if reason:
        yield Finding(True, f"It is refused there, because {reason}.")
    elif run:
        is_sound, text = _attempt(Properties(bench, run).trains)
        advice = "A task may bring no new class. If it cannot allow for that, say why in `needs_new_classes_because`."
        yield Finding(is_sound, text if is_sound else f"{text}\n{advice}")


def _scenario(bench: Bench, subject: Subject, say: Say) -> Iterator[Finding]:
    settings = {"scenario.name": subject.name, "scenario.tasks": 3, "train.eval_every": 24, "train.epochs": 2, **_PLAIN}
    scenario = Code.find("scenario", subject.name, SCENARIOS).load(ScenarioSettings)
    run = bench.run(settings | (bench.domain_data() if scenario.tasks_are_domains else {}))
    say(f"{subject}, a scenario")
    try:
        feeds = [bench.stage(run.with_seed(seed)).feed for seed in (1, 1, 2)]
    except InputError as error:
        yield Finding(False, str(error))
        return
    first, again, other = (feed.stream.tasks for feed in feeds)
    images = len(feeds[0].labels_N)
    rows, sizes = torch.cat(first), ", ".join(str(len(task)) for task in first)
    yield Finding(True, f"Its tasks have {sizes} images: {len(rows.unique())} different ones of {images}.")
    if all(map(torch.equal, first, again)):
        varies = "Every seed gives the same one." if all(map(torch.equal, first, other)) else "Another gives another."
        yield Finding(True, f"A seed gives the same stream each time. {varies}")
    else:
        advice = "Draw from the global generators, which are seeded, and keep no state."
        yield Finding(False, f"`make_tasks` gives another stream each time for the same seed. {advice}")
    yield from _each_property(bench, {f"A linear probe on {subject}": run}, [None], say)


def _dataset(bench: Bench, subject: Subject, say: Say) -> Iterator[Finding]:
    say(f"{subject}, a data set")
    small = {"dataset.name": subject.name, "dataset.train_per_class": 8, "dataset.test_per_class": 4}
    run = bench.run(_SCENARIOS["online"] | _PLAIN | small)
    again = prepare_dataset(bench.store(), run.dataset)
    counts = " and ".join(f"{sum(own):,} {split}" for split, own in again.counts.items())
    yield Finding(True, f"It has {len(again.class_names)} classes, and {counts} images.")
    if again.fingerprint == run.data_fingerprint:
        yield Finding(True, "It gives the same images in the same order each time.")
    else:
        yield Finding(False, "`images` gives other images, or another order, each time. Sort them, and seed any draws.")
    yield _attempt(Properties(bench, run).trains)


def _metric(bench: Bench, subject: Subject, say: Say) -> Iterator[Finding]:
    say(f"{subject}, a metric")
    metric = OwnMetric.of(Code.find("metric", subject.name, ()))
    for protocol, settings in _SCENARIOS.items():
        history, where = bench.train(bench.run(settings | _PLAIN)).history, protocol.replace("_", "-")
        try:
            value, again = metric.measure(history), metric.measure(history)
            metric.measure(history.until(0.5) or history)  # as a search asks of a paused run
        except InputError as error:
            yield Finding(False, str(error))
            continue
        low, high = limits_of(metric)
        if value != again or not (value is None or low <= value <= high):
            yield Finding(
                False, f"`measure` gives {value} and then {again} for one {where} run; its limits are {low} to {high}."
            )
        else:
            yield Finding(True, f"For one {where} run it gives {'no value' if value is None else f'{value:.4g}'}.")


def _each_property(bench: Bench, runs: dict[str, Run], easy: list[Any], say: Say) -> Iterator[Finding]:
    store, splittable = bench.store(), [run for run in runs.values() if not run.learner.one_worker_because]
    with two_workers.training(splittable, store) as workers:
        for (title, run), easier in zip(runs.items(), easy, strict=True):
            say(title)
            properties = Properties(bench, run)
            yield (trains := _attempt(properties.trains))
            if trains.is_sound:
                learns = [partial(properties.learns, easier)] if easier else []
                splits = partial(properties.splits, store, lambda: [worker.wait() for worker in workers])
                checks: list[Callable[[], Finding]] = [*learns, properties.resumes, properties.keeps_to_itself, splits]
                yield from map(_attempt, checks)


def _attempt(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except RunFailed as error:
        during = {
            "trains": "",
            "learns": " on one long task",
            "resumes": " on resuming",
            "keeps_to_itself": " in a cohort",
        }
        return Finding(False, f"It fails{during.get(getattr(check, 'func', check).__name__, '')}: {error}")
