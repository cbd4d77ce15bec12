from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import clsweep
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.report.formats.records import report_record
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.scenarios.base import DatasetInfo
from clsweep.scenarios.settings import ClassIncremental, IBlurry, TaskImbalanced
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
    settings = settings.fitted(DatasetInfo(classes))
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
        ({"scenario.increment": 3, "dataset.classes": 10}, "task 4 has one class"),
        ({"learner.name": "clib"}, "It needs an online scenario: si_blurry, i_blurry or file_stream."),
        ({"scenario.name": "i_blurry", "learner.name": "dap"}, "a task-aware scenario: ticl, cil"),
        ({"scenario.class_order": "naturel"}, "Did you mean 'natural'"),
        ({"scenario.class_order": "3,1,2"}, "Write a list in brackets"),
        ({"scenario.class_order": -1}, "must be a whole number at least 0 or a list or a file"),
    ],
)
def test_a_split_that_cannot_be_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        resolve(CIL | keys)


def test_the_matrix_follows_the_tasks_of_a_shuffled_order(world, plan_of, trained):
    order = {"scenario.class_order": ["class5", "class0", "class3", "class1", "class4", "class2"]}
    plan = plan_of({"scenario.name": "cil", "scenario.first_task": 4, "scenario.increment": 2, **order})
    result, history = trained(plan)
    assert (result["settings"]["scenario.tasks"], result["settings"]["scenario.class_order"]) == (2, [5, 0, 3, 1, 4, 2])
    assert (set(history.classes[:4]), set(history.classes[4:])) == ({5, 0, 3, 1}, {4, 2})
    model = clsweep.load_model(result["id"], store=plan.store.local_path())

    def accuracy(*labels):
        images = [image for label in labels for image in world.folder.glob(f"images/test/class{label}/*")]
        return 100 * fmean(name == each.parent.name for name, each in zip(model.predict(images), images, strict=True))

    assert history.task_matrix()[-1] == pytest.approx([accuracy(5, 0, 3, 1), accuracy(4, 2)])
    assert accuracy(5, 0, 3, 1) != accuracy(4, 2)


def test_a_report_has_the_matrix_and_the_max_form_of_an_earlier_store(plan_of, trained):
    table = {"t": {"metrics": ["max_forgetting"], "matrices": True}}
    plan = plan_of({"scenario.name": "cil", "scenario.tasks": 3}, tables=table)
    result, history = trained(plan)
    expected = result["metrics"].pop("max_forgetting")
    plan.store.write(f"results/{result['id']}.json", result)
    [cell] = report_record(Report(plan))["tables"][0]["cells"]
    assert cell["metrics"]["max_forgetting"]["summary"]["mean"] == expected
    assert cell["matrix"]["values"] == history.task_matrix()
    assert f"| 1 | {history.task_matrix()[0][0]:.2f} |  |  |" in render(Report(plan), "md")


def test_published_figures_hold_for_a_copy_of_the_data(tmp_path):
    file = tmp_path / "e.yaml"
    tables = "tables: {t: {rows: {a: }, published: {a: [90, 80]}}}"
    file.write_text(f"learner: l2p\nscenario: {{name: cil, increment: 5}}\n{tables}")
    [[cell]] = load_experiment(file, overrides=[f"dataset.source={tmp_path}"]).tables[0].cells
    assert cell.published["a_last"].mean == 80
