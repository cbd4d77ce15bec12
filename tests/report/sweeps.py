"""Sweeps on the tiny world for reports to tell of: trained, or with outcomes made up."""

import html
import json
import random

from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.experiment.file import load_experiment
from clsweep.history import Evaluation, History
from clsweep.planning.plan import Plan
from clsweep.report.figures.gallery import Gallery
from clsweep.report.formats import latex, markdown
from clsweep.report.formats.page import as_html
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.store.results import Results
from tests.kit import ONLINE
from tests.search.kit import simulate

FORMATS = ("table", "md", "latex", "html", "csv", "json")
HOSTILE = [
    "<script>alert(1)</script>",
    "_a_b 5% & c #1",
    "x | y $\\frac$ {z}",
    "=1+1",
    "[a](b) *c* `d` ~e^",
    "α γ λ ρ Δ ± · × é 中",
]


def planned(world, folder, *layers, **outline):
    path = world.experiment(folder / "sweep.yaml", *layers, **outline)
    return Plan(load_experiment(path), world.store())


def finish(plan, run, fields=None, **metrics):
    """Store a result with these further fields and metrics, and a history of three tasks."""
    draw, evaluations = random.Random(run.key), []
    for task in range(3):
        for task_end in (False, True):
            correct = [draw.randint(2, 8) for _ in range(2 * task + 2)]
            evaluations.append(Evaluation(32 * task + (32 if task_end else 24), task, task_end, correct, 1.0, 0))
    stream = [[16 * (label // 2 == task) for label in range(6)] for task in range(3)]
    history = History(run.scenario.task_aware, list(range(6)), [8] * 6, stream, evaluations)
    Results(plan.store).finish(
        {**run.to_record(), **(fields or {}), "metrics": history.metrics() | metrics}, history, b""
    )


def fail(plan, run, reason="diverged"):
    Results(plan.store).fail(run.to_record(), reason, permanent=True)


def made_up(world, folder, rows, layer=None, **table):
    """One table. `rows` gives each row's a_auc for each seed, or "failed" or "pending"."""
    overrides = {label: {"train.lr": 0.001 * (1 + number)} for number, label in enumerate(rows)}
    seeds = list(range(1, 1 + len(next(iter(rows.values())))))
    tables = {"t": {"rows": overrides, "metrics": ["a_auc"], **table}}
    plan = planned(world, folder, ONLINE, {"learner.name": "l2p"}, layer or {}, seeds=seeds, tables=tables)
    for cells, values in zip(plan.experiment.tables[0].cells, rows.values(), strict=True):
        for run, value in zip(plan.seeded(cells[0].run), values, strict=True):
            if value == "failed":
                fail(plan, run, f"diverged: {HOSTILE[0]}")
            elif value != "pending":
                finish(plan, run, a_auc=value)
    return Report(plan)


def written(report, format_name):
    """The page comes without its figures, which are slow to draw."""
    return as_html(report, Gallery([], 0)) if format_name == "html" else render(report, format_name)


def said(report, format_name, words):
    """How often a format holds these words, escaped in its own way."""
    document = written(report, format_name)
    if format_name == "html":
        return html.unescape(document).count(words)
    escapes = {"md": markdown.escape, "latex": latex.escape, "json": lambda text: json.dumps(text)[1:-1]}
    return document.count(escapes.get(format_name, str)(words))


def trained(plan):
    train_runs(plan.table_runs, RunWriter(plan.store))
    return Report(plan)


def searched(world, folder, score, layer=None, **search):
    """A whole search that stops no trial early, in which `score` gives a run's metrics, or None to fail it."""
    search = {"halving": 1} | search
    plan = planned(world, folder, layer or ONLINE | {"learner.name": "l2p"}, seeds=[1, 2, 3], search=search)
    simulate(plan, score, finish=lambda run, metrics: finish(plan, run, **metrics))
    return Report(plan)
