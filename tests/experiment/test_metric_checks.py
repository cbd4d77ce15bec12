"""A metric that will have no value is found before training."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clsweep.data.manifest import Manifest
from clsweep.data.prepare import prepare_dataset
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.history import METRICS
from clsweep.planning.metric_checks import MetricChecks
from clsweep.planning.plan import Plan
from clsweep.planning.streams import Streams
from clsweep.scenarios.tasks import hold_out, make_tasks
from clsweep.search.source import SearchSource
from clsweep.search.state import SearchState
from tests.experiment.views import runs
from tests.kit import ONLINE, TASK_AWARE

SPACE = {"train.lr": [0.1, 0.2]}
TICL = "scenario: ticl\nlearner: dap\n"


def search(more="", space="train.lr: [1, 2]"):
    return f"search: {{space: {{{space}}}, {more}}}\n"


@pytest.fixture
def plan_of(world, tmp_path):
    return lambda *layers, **outline: Plan(
        load_experiment(world.experiment(tmp_path / "w.yaml", *layers, **outline)), world.prepared
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TICL + search("objective: a_auc"), "ticl is task-aware"),
        (TICL + "train.measure_cost: true\n" + search("objective: step_ms"), "ticl is task-aware"),
        (search("objective: [a_last, plasticity]"), "si_blurry is online"),
        (search("objective: forgetting, across: {scenario.tasks: [3, 1]}"), "with one task"),
        (search("objective: probe_last"), "Set train.linear_probe"),
        (search("objective: step_gflop"), "Set train.measure_cost"),
        ("dataset: digits\n" + search("validation: 0.5"), "about 720 samples once the validation split is held out"),
        ("dataset.classes: 2\n" + search(), "about 900 samples"),
        ("dataset: {source: ., classes: 4, train_per_class: 10}\n" + search(), "at most 36 samples"),
        (search(space="train.eval_every: {low: 60000, high: 90000}"), "fewer than train.eval_every, 60,000"),
        (search("across: {dataset.train_per_class: [500, 5]}"), "fewer than train.eval_every, 1,000"),
    ],
)
def test_a_search_that_could_score_nothing_is_refused_on_an_empty_store(refusal, load, store, text, cause):
    message = refusal(text)
    assert message.startswith("e.yaml:") and "cannot be measured" in message and cause in message
    Plan(load(text), store).check(will_train=False)


@pytest.mark.parametrize("parts", [9, 48, 49, 1000])
def test_parts_with_fewer_images_than_classes_are_refused(plan_of, parts):
    plan_of(ONLINE, {"train.eval_parts": 8}).check()
    with pytest.raises(InputError, match=r"train.eval_parts: the test set has 48 images .* at most 8\."):
        plan_of(ONLINE, {"train.eval_parts": parts}).check()
    with pytest.raises(InputError, match=r"search.eval_parts: the validation set has 24 images .* at most 4\."):
        plan_of(ONLINE, search={"space": SPACE, "schedule": "async", "validation": 0.25, "eval_parts": parts}).check()
    for values in ([1, parts], {"low": 1, "high": parts}):
        with pytest.raises(InputError, match=r"train.eval_parts: the validation set has 24 images .* at most 4\."):
            plan_of(ONLINE, search={"space": {"train.eval_parts": values}, "validation": 0.25}).check()


def test_a_folder_with_too_few_files_is_refused_unread_and_any_other_once_prepared(world, tmp_path, store):
    def plan(every):
        file = world.experiment(tmp_path / "w.yaml", {"train.eval_every": every}, search={"space": SPACE})
        return Plan(load_experiment(file), store)

    with pytest.raises(InputError, match="at most 144 samples"):
        plan(145).check()
    plan(91).check()
    prepare_dataset(store, plan(91).templates()[0].dataset)
    with pytest.raises(InputError, match="has 90 samples once the validation split is held out"):
        plan(91).check()
    plan(90).check()


def test_a_search_needs_an_image_to_hold_out(plan_of):
    with pytest.raises(InputError, match="no class has a second training image"):
        plan_of(ONLINE, {"dataset.train_per_class": 1}, search={"space": SPACE, "objective": "a_last"}).check()


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.sampled_from([0.1, 0.29, 0.5]), st.integers(1, 4))
def test_the_foreseen_length_is_the_streams(load, store, counts, validation, tasks):
    counts[0] += 1
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    manifest = Manifest("m", "f", 8, list(map(str, counts)), {"train": counts, "test": counts}, {})
    measures = MetricChecks(lambda _: manifest, Streams(store, lambda _: manifest))
    [run] = runs(load(f"scenario.tasks: {tasks}"))
    length = sum(map(len, hold_out(make_tasks(run.scenario, labels, len(counts), 1), labels, validation, 1)[0]))
    enough, short = (runs(load(f"train.eval_every: {every}"))[0] for every in (length, length + 1))
    assert measures.why_missing("a_auc", enough, validation) is None
    assert f"has {length} samples" in measures.why_missing("a_auc", short, validation)


@pytest.mark.parametrize(
    "settings",
    [
        ONLINE | {"train.linear_probe": True, "train.measure_cost": True, "train.batch_size": 16},
        {"scenario.tasks": 1, "train.eval_every": 97, "train.measure_cost": True, "train.batch_size": 48},
        TASK_AWARE,
        TASK_AWARE | {"scenario.tasks": 1},
    ],
    ids=str,
)
def test_just_the_metrics_with_no_obstacle_get_a_value(world, plan_of, settings):
    run = world.run(settings, {"learner.name": "linear_probe", "train.updates": 1, "train.augment": "none"})
    measured = {metric for metric, value in world.train(run)[0].metrics.items() if value is not None}
    assert {metric for metric in METRICS if not plan_of().measures.why_missing(metric, run)} == measured


def test_a_table_gets_one_note_however_often_it_is_checked(plan_of):
    tables = {"t": {"grid": {"train.eval_every": [96, 97, 98]}, "metrics": ["a_auc", "a_last", "probe_avg"]}}
    plan = plan_of(tables=tables)
    plan.check()
    plan.check()
    short, probe = plan.experiment.notes
    assert short.startswith("table 't' will have no a_auc in 2 of its 3 cells: the stream has 96 samples, fewer")
    assert probe == "table 't' will have no probe_avg: no probe is fitted. Set train.linear_probe to true."


@pytest.mark.parametrize(("default", "note"), [(24, "a part of the space is not"), (500, "the winner will have no")])
def test_a_configuration_that_cannot_be_scored_is_never_proposed(plan_of, world, default, note):
    space = {"train.eval_every": [10, 90, 91, 400]}
    plan = plan_of(ONLINE, {"train.eval_every": default}, search={"space": space})
    plan = Plan(plan.experiment, world.store())
    plan.check()
    assert plan.experiment.notes[0].startswith(note)
    requests = SearchSource(SearchState(plan, plan.experiment.search)).ask(1, 1)
    assert {request.run.train.eval_every for request in requests} == {default, 10, 90}
