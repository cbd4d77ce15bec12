import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clsweep.errors import InputError
from clsweep.scenarios.settings import ClassIncremental, IBlurry, Outline, TaskImbalanced
from clsweep.scenarios.tasks import make_tasks
from tests.kit import resolve

CIFAR = torch.arange(100).repeat(5)
CIL = {"scenario.name": "cil", "learner.name": "l2p"}


def classes_of(settings, labels=CIFAR, seed=1):
    return [set(labels[rows].tolist()) for rows in make_tasks(settings, labels, int(labels.max()) + 1, seed)]


def test_the_default_order_is_the_fields():
    settings = ClassIncremental(name="cil")
    assert settings.ordered_classes(10, seed=7) == [4, 2, 7, 6, 0, 3, 5, 8, 9, 1]
    assert settings.ordered_classes(200, seed=7)[:5] == [168, 136, 51, 9, 183]
    tasks = classes_of(settings)
    assert (tasks[0], tasks[-1]) == ({68, 56, 78, 8, 23, 84, 90, 65, 74, 76}, {51, 48, 73, 93, 39, 67, 29, 49, 57, 33})


def test_the_order_can_follow_the_runs_seed_or_be_natural():
    seeded, natural = (ClassIncremental(name="cil", class_order=order) for order in ("seed", "natural"))
    assert classes_of(seeded, seed=1993) == classes_of(ClassIncremental(name="cil")) != classes_of(seeded, seed=2)
    assert classes_of(natural)[1] == set(range(10, 20))


@pytest.mark.parametrize(
    ("keys", "sizes"),
    [
        ({"first_task": 50, "increment": 20}, [50, 20, 20, 10]),
        ({"increment": 30}, [30, 30, 30, 10]),
        ({"first_task": 50, "tasks": 6}, [50, 10, 10, 10, 10, 10]),
        ({"tasks": 3}, [34, 33, 33]),
    ],
)
def test_the_sizes_of_the_tasks(keys, sizes):
    scenario = resolve(CIL | {f"scenario.{key}": value for key, value in keys.items()}).scenario
    assert list(map(len, classes_of(scenario))) == sizes
    assert scenario.tasks == len(sizes)


@given(st.integers(2, 30), st.integers(0, 29), st.integers(1, 40), st.integers(0, 10_000))
def test_every_image_is_in_one_task_and_no_class_in_two(classes, first, increment, order):
    labels = torch.arange(classes).repeat(3)
    settings = ClassIncremental(name="cil", first_task=first % classes, increment=increment, class_order=order)
    settings = settings.fitted(Outline(classes))
    tasks = make_tasks(settings, labels, classes, 1)
    assert len(tasks) == settings.tasks
    assert all(map(len, tasks))
    assert sorted(torch.cat(tasks).tolist()) == list(range(len(labels)))
    assert sum(map(len, classes_of(settings, labels))) == classes


def test_the_long_tail_follows_the_class_order():
    settings = TaskImbalanced(name="ticl", order="descending", class_order=1993)
    assert classes_of(settings) == classes_of(ClassIncremental(name="cil"))
    assert [len(rows) for rows in make_tasks(settings, CIFAR, 100, 1)][:3] == [50, 20, 10]


def test_an_online_stream_takes_a_class_order():
    settings = IBlurry(name="i_blurry", tasks=10, disjoint_ratio=1, class_order=1993)
    assert classes_of(settings) == classes_of(ClassIncremental(name="cil"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scenario.first_task": 100}, "100 of 100 classes leave none for a later task"),
        ({"scenario.first_task": 95}, "there can be 2 to 6 tasks"),
        ({"scenario.class_order": "naturel"}, "Did you mean 'natural'"),
        ({"scenario.class_order": "3,1,2"}, "Write a list in brackets"),
        ({"scenario.class_order": -1}, "must be a whole number at least 0 or a list or a file"),
    ],
)
def test_a_split_that_cannot_be_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        resolve(CIL | keys)
