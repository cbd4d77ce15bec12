import json
from collections import Counter
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clsweep.scenarios.base import DatasetInfo, floor_share
from clsweep.scenarios.draws import BlurryDraw
from clsweep.scenarios.settings import IBlurry, SiBlurry, TaskImbalanced
from clsweep.scenarios.tasks import hold_out, make_tasks

ratios = st.integers(0, 100).map(lambda percent: percent / 100)
class_sizes = st.lists(st.integers(1, 30), min_size=4, max_size=12)
seeds = st.integers(0, 10_000)
CIFAR = torch.arange(100).repeat(500)


def labels_of(sizes):
    return torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))


def per_class(rows, labels):
    return labels[rows].bincount()[labels[rows].unique()].unique().tolist()


@pytest.mark.parametrize("seed", range(1, 6))
def test_si_blurry_draws_the_released_streams(reference, seed):
    expected = json.loads((reference / "vectors" / "si_blurry_cifar100.json").read_text())[str(seed)]
    files = sorted((reference / "data" / "cifar100").glob("train-*.parquet"))
    labels = torch.tensor(pq.read_table(files, columns=["fine_label"])["fine_label"].to_pylist())
    draw = BlurryDraw(SiBlurry(name="si_blurry"), 100, seed)
    tasks = draw.tasks(labels)
    assert list(expected.values()) == [
        [classes.tolist() for classes in draw.disjoint_classes],
        [classes.tolist() for classes in draw.blurry_classes],
        [len(rows) for rows in tasks],
        [rows[:8].tolist() for rows in tasks],
    ]


@given(st.sampled_from([SiBlurry, IBlurry]), class_sizes, st.integers(1, 8), ratios, ratios, seeds)
def test_every_row_is_streamed_once_and_disjoint_classes_stay_in_one_task(kind, sizes, count, disjoint, blurry, seed):
    labels = labels_of(sizes)
    draw = BlurryDraw(kind(name="", tasks=count, disjoint_ratio=disjoint, blurry_ratio=blurry), len(sizes), seed)
    tasks = draw.tasks(labels)
    assert len(tasks) == count
    assert sorted(torch.cat(tasks).tolist()) == list(range(len(labels)))
    for rows, classes in zip(tasks, draw.disjoint_classes, strict=True):
        assert torch.isin(labels[rows], classes).sum() == torch.isin(labels, classes).sum()


def test_i_blurry_has_even_tasks_that_leak():
    tasks = make_tasks(IBlurry(name="i_blurry"), CIFAR, 100, 1)
    assert [len(rows) for rows in tasks] == [10_000] * 5
    assert all(len(CIFAR[rows].unique()) == 60 for rows in tasks)  # its 10 disjoint classes, and all 50 blurry ones


@given(st.integers(0, 100), st.integers(0, 10_000))
def test_a_decimal_ratio_is_floored_exactly(percent, count):
    assert floor_share(count, percent / 100) == count * percent // 100


def test_the_long_tail_of_cifar100():
    tail = [[500], [266], [142], [76], [40], [21], [11], [6], [3], [1]]
    orders = ("descending", "ascending", "shuffled", "balanced", "one_shot")
    tasks = {order: make_tasks(TaskImbalanced(name="ticl", order=order), CIFAR, 100, 1) for order in orders}
    assert [per_class(rows, CIFAR) for rows in tasks["descending"]] == tail
    assert [per_class(rows, CIFAR) for rows in tasks["ascending"]] == tail[::-1]
    descending, shuffled = ([rows.tolist() for rows in tasks[order]] for order in ("descending", "shuffled"))
    assert shuffled != descending
    assert sorted(shuffled) == sorted(descending)
    assert len(torch.cat(tasks["balanced"])) == len(torch.cat(tasks["descending"]))
    assert per_class(torch.cat(tasks["balanced"]), CIFAR) == [106, 107]
    assert per_class(torch.cat(tasks["one_shot"]), CIFAR) == [1]


@given(st.permutations(range(4)), class_sizes, seeds)
def test_a_listed_order_rearranges_the_same_tasks_whatever_the_seed_and_a_plan_knows_it(order, sizes, seed):
    labels, listed = labels_of(sizes), TaskImbalanced(name="ticl", tasks=4, rho=0.1, order=tuple(order))
    descending = make_tasks(replace(listed, order="descending"), labels, len(sizes), seed)
    tasks = make_tasks(listed, labels, len(sizes), seed)
    assert [rows.tolist() for rows in tasks] == [descending[task].tolist() for task in order]
    assert listed.task_counts(DatasetInfo(train_counts=sizes)) == [Counter(labels[rows].tolist()) for rows in tasks]


def test_left_over_classes_go_to_the_first_tasks():
    labels = labels_of([5] * 11)
    tasks = make_tasks(TaskImbalanced(name="ticl", tasks=3, order="descending"), labels, 11, 1)
    assert [labels[rows].unique().tolist() for rows in tasks] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]]


@given(st.booleans(), class_sizes, st.floats(0.01, 0.5), seeds)
def test_validation_prefers_discarded_images_and_leaves_every_class_some(is_imbalanced, sizes, share, seed):
    labels = labels_of(sizes)
    settings = TaskImbalanced(name="ticl", tasks=2, rho=0.1) if is_imbalanced else SiBlurry(name="si_blurry")
    tasks = make_tasks(settings, labels, len(sizes), seed)
    left, validation = hold_out(tasks, labels, share, seed)
    before, after = (labels[torch.cat(each)].bincount(minlength=len(sizes)) for each in (tasks, left))
    assert not torch.isin(validation, torch.cat(left)).any()
    assert (after >= 1).all()
    assert (after == before)[before < torch.tensor(sizes)].all()
    assert labels[validation].unique().tolist() == [label for label, size in enumerate(sizes) if size > 1]
