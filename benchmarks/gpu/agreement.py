"""The checks: the device gives the CPU's results, and gives its own again."""

import io
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.common import DEVICE, seconds
from benchmarks.gpu.bench import WORKERS, Bench
from benchmarks.gpu.runner import Figures
from clsweep.backbones import compiled
from clsweep.engine.provenance import best_precision
from clsweep.engine.train import ModelContext
from clsweep.engine.workers import Workers, deterministic
from clsweep.runs.run import Run
from clsweep.store.files import Store
from clsweep.store.results import Results
from tests.device.checks import CASES, against_the_cpu, resumed, trained

_COMPANION = {"train.lr": 0.00123}


def learner(bench: Bench, case: str) -> Figures:
    """On the tests' tiny ViT, uncompiled: against the CPU's fp32, and identical however it is trained."""
    world, workers, best = bench.world, Workers(DEVICE), best_precision(DEVICE)
    expected = trained(world.store(), Workers(), world.run(CASES[case]))
    figures: Figures = {}
    for precision in dict.fromkeys(["fp32", best]):
        actual = trained(world.store(), workers, world.run(CASES[case], {"train.precision": precision}))
        figures[precision] = against_the_cpu(expected, actual, precision)
    make_run = partial(world.run, CASES[case], {"train.precision": best})
    figures["identical"] = _identity(actual, make_run, world.store, workers, lambda: None)
    return {"passed": all(each["passed"] for each in figures.values()), **figures}


def compiling(bench: Bench) -> Figures:
    """It passes if the blocks compile, and give the uncompiled features. A CPU traces them, and generates no code."""
    vit = ModelContext.load(bench.random_store, run := bench.random_run({"learner.name": "mvp"}), DEVICE).setup.vit
    assert vit is not None
    side, handler = run.backbone.image_size, logging.StreamHandler(warning := io.StringIO())
    tokens_BND = vit.embed(torch.randn(8, 3, side, side, generator=torch.Generator().manual_seed(0)).to(DEVICE))
    compiled.log.addHandler(handler)
    try:
        with deterministic(WORKERS):
            expected_BD = vit.encode(tokens_BND)
            taken = seconds(partial(vit.compile_blocks, "inductor" if WORKERS.compiles else "eager"))
            error = float((vit.encode(tokens_BND) - expected_BD).norm() / expected_BD.norm())
    finally:
        compiled.log.removeHandler(handler)
    passed = not warning.getvalue() and error < 0.05
    return {"passed": passed, "seconds": taken, "relative_error": error, "warning": warning.getvalue() or None}


def identity(bench: Bench, name: str) -> Figures:
    """A short stream on the full backbone, compiled: the tiny ViT has too few tokens for attention to vary."""

    def make_run(settings: dict[str, Any]) -> Run:
        short = {"dataset.classes": 4, "dataset.train_per_class": 100, "dataset.test_per_class": 20}
        brief = {"scenario.tasks": 2} | ({"scenario.rho": 0.9, "train.epochs": 1} if name == "dap" else {})
        return bench.random_run({"learner.name": name} | short | brief | settings)

    def emptied_store() -> Store:
        Results(bench.random_store).forget(make_run(each).key for each in ({}, _COMPANION))
        return bench.random_store

    alone = trained(emptied_store(), WORKERS, make_run({}))
    return _identity(alone, make_run, emptied_store, WORKERS, torch.compiler.reset)


def _identity(
    alone: object,
    make_run: Callable[[dict[str, Any]], Run],
    new_store: Callable[[], Store],
    workers: Workers,
    restart: Callable[[], None],
) -> Figures:
    figures = {
        "in_a_cohort": trained(new_store(), workers, make_run(_COMPANION), make_run({})) == alone,
        "resumed": resumed(new_store(), workers, make_run({}), restart) == alone,
    }
    return {"passed": all(figures.values()), **figures}
