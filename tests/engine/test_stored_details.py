"""A run's confusion matrix, and its loss within each task."""

import math
from collections import Counter
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clsweep.engine.evaluation import Confusion, ScoredBatch
from clsweep.engine.member import Member
from clsweep.engine.scalars import POINTS_IN_A_PHASE, LossCurve, Scalars
from clsweep.engine.workers import Workers
from clsweep.store.results import Results
from tests.kit import ONLINE, TASK_AWARE


def history_of(world, *layers):
    run, store = world.run(*layers), world.store()
    world.train(run, store=store)
    return Results(store).histories([Results(store).result(run.id)])[0]


def test_the_confusion_matrix_has_the_last_evaluations_counts(world):
    history = history_of(world, ONLINE, {"learner.name": "linear_probe", "train.updates": 1})
    *earlier, last = history.evaluations
    images, right = Counter(), Counter()
    for true, predicted, count in last.confusion:
        images[true] += count
        right[true] += count * (true == predicted)
    assert [images[label] for label in history.classes] == history.totals
    assert [right[label] for label in history.classes] == last.correct != history.totals
    assert not any(each.confusion for each in earlier)
    assert history.loss_curve() == []


def test_a_confusion_matrix_of_many_classes_has_no_more_entries_than_images():
    labels_N = torch.arange(0, 1_000_000, 1000)
    confusion = Confusion(labels_N, Workers())
    for start in range(0, len(labels_N), 300):
        confusion.add(ScoredBatch(None, None, None, None, start), labels_N[start : start + 300] + 1)
    assert confusion.entries() == [[label, label + 1, 1] for label in labels_N.tolist()]


def test_a_task_aware_run_has_the_loss_of_its_updates_in_each_phase(world, monkeypatch):
    losses, step = [], Member.step
    monkeypatch.setattr(Member, "step", lambda self, *given: (losses.append(given[0].loss.item()), step(self, *given)))
    curve = history_of(world, TASK_AWARE, {"learner.name": "dap"}).loss_curve()
    assert [point.loss for _, point in curve] == pytest.approx(losses, rel=1e-6)
    assert [updates for updates, _ in curve] == list(range(1, len(losses) + 1))
    ends = [(point.task, point.phase) for _, point in curve if point.epoch == 2]
    assert ends == [(task, phase) for task in range(3) for phase in ("boosting", "general")]


@given(st.integers(1, 120), st.integers(0, 119))
def test_a_phase_has_few_points_and_each_is_the_mean_since_the_one_before(steps, resumed_at):
    curve, scalars, total = LossCurve(Workers()), Scalars(Workers()), torch.zeros((), dtype=torch.float64)
    for step in range(steps):
        total += step
        scalars.accumulate([("twice", 2.0 * step), ("vector", torch.ones(2)), ("infinite", math.inf)])
        if LossCurve.is_due(step, steps):
            curve.mark(0, "main", step + 1, total, step + 1, scalars)
        if step == resumed_at:
            curve = LossCurve(Workers(), curve.to_record())
    points = curve.take_points()
    assert (len(points), sum(point.updates for point in points)) == (min(steps, POINTS_IN_A_PHASE), steps)
    for point in points:
        mean = fmean(range(int(point.epoch) - point.updates, int(point.epoch)))
        assert (point.loss, point.scalars) == (mean, {"twice": 2 * mean})
    assert curve.take_points() == []
