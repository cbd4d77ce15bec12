import copy

import pytest
import torch
import torch.nn.functional as F

from clsweep.backbones.vit import ViT
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.estimate.cost import estimate
from clsweep.experiment.file import load_experiment
from clsweep.history import Evaluation, History
from clsweep.planning.plan import Plan
from clsweep.report.figures.gallery import charts
from clsweep.report.matrix import AccuracyMatrix
from clsweep.report.model import Report
from clsweep.store.results import Results
from tests.kit import ONLINE, TASK_AWARE
from tests.learners.vectors import assert_close, logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage

JOINT = {"learner.name": "joint", "learner.epochs": 2}
HEAD = JOINT | {"learner.trains": "head"}
EVERY_TASK = {"learner.every_task": True}
SCENARIOS = pytest.mark.parametrize("scenario", [ONLINE, TASK_AWARE], ids=["online", "task_aware"])


def measured(metrics):
    return {name for name, value in metrics.items() if value is not None}


def test_it_is_a_plain_loop_over_all_tasks_though_classes_recur(world):
    labels = [torch.tensor(each) for each in ([0, 1, 0, 0], [1, 2, 0], [0, 1, 1])]
    run = world.run(TASK_AWARE, JOINT, {"learner.epochs": 4, "train.batch_size": 10, "learner.backbone_rate": 0.5})
    context = parity_stage(run, labels, classes=4)
    member, images, labels = context.member(run), context.loader.images.images, torch.cat(labels)
    heads, begin_task = [], member.learner.begin_task
    member.learner.begin_task = lambda task: (begin_task(task), heads.append(copy.deepcopy(member.learner.head)))
    losses, _ = train_recording(context, member, world.store())

    model, head, expected = context.setup.vit.build(), heads[-1], []
    groups = [{"params": head.parameters()}, {"params": model.parameters(), "lr": 0.005}]
    optimizer = torch.optim.SGD(groups, lr=0.01, momentum=0.9, weight_decay=0.0005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
    for _ in range(4):
        optimizer.zero_grad()
        loss = F.cross_entropy(head(model(images))[:, :3] + labels.bincount().log(), labels)
        loss.backward()
        optimizer.step()
        schedule.step()
        expected.append(loss.detach())
    test = inputs.images("test", torch.arange(4))
    assert_close(losses, torch.stack(expected))
    assert_close(logits_of(context, member.learner, test), head(model(test)).detach())


@pytest.mark.parametrize(("scenario", "form"), [(ONLINE, HEAD), (TASK_AWARE, JOINT)], ids=["head", "backbone"])
def test_one_training_gives_the_last_accuracy_of_many_and_no_other_metric(world, scenario, form):
    once, many = (world.train(world.run(scenario, form, each))[0] for each in ({}, EVERY_TASK))
    assert once.model == many.model
    assert [(each.task, each.correct) for each in once.evaluations] == [(2, many.evaluations[-1].correct)]
    assert measured(once.metrics) == {"a_last"}
    assert measured(many.metrics) == {"a_last", "a_avg"}


@SCENARIOS
def test_it_is_above_the_probe_that_learns_task_by_task(world, scenario):
    probe = {"learner.name": "linear_probe", "train.augment": "none", "train.cutmix": 0, "train.updates": 1}
    joint, continual = world.train(world.run(scenario, HEAD, {"learner.epochs": 15}), world.run(scenario, probe))
    assert joint.metrics["a_last"] >= max(95, continual.metrics["a_last"])


def test_more_epochs_of_the_head_cost_no_pass_of_the_backbone(world, monkeypatch):
    counts, embed = [], ViT.embed
    monkeypatch.setattr(ViT, "embed", lambda vit, images: (counts.append(len(images)), embed(vit, images))[1])
    world.train(world.run(ONLINE, HEAD, EVERY_TASK, {"learner.epochs": 3}))
    assert sum(counts) == 96 + 48


def test_a_search_that_would_pause_it_gets_its_whole_score(world):
    run, store = world.run(TASK_AWARE, HEAD), world.store()
    train_runs([run], RunWriter(store), until=0.3)
    assert Results(store).progress(run.id, 0.3).history.metrics() == Results(store).result(run.id)["metrics"]


@pytest.mark.parametrize(("domains", "rows", "columns"), [([], ["2"], ["all"]), (["a", "b"], ["b"], ["a", "b"])])
def test_its_one_evaluation_is_shown_as_the_last_tasks(domains, rows, columns):
    end = Evaluation(8, 1, True, [4, 2], None, 0, by_domain={name: [2, 1] for name in domains})
    history = History(True, [0, 1], [4, 4], [[2, 2], [2, 2]], [end], only_metrics=["a_last", "a_domains"])
    history.domains, history.domain_totals = domains, {name: [2, 2] for name in domains}
    matrix = AccuracyMatrix.of([history])
    assert (matrix.rows, matrix.columns, matrix.values) == (rows, columns, [[75] * len(columns)])
    assert {name.partition(".")[0] for name in measured(history.metrics())} == {"a_last", *["a_domains"] * any(domains)}


def test_a_metric_that_it_lacks_is_known_beforehand(world, tmp_path):
    file = world.experiment(tmp_path / "e.yaml", ONLINE, HEAD, seeds=[1])
    why_missing = Plan(load_experiment(file), world.prepared).measures.why_missing
    once, many = world.run(ONLINE, HEAD), world.run(ONLINE, HEAD, EVERY_TASK)
    assert "mean nothing for joint" in why_missing("a_avg", once)
    assert "mean nothing for joint" in why_missing("forgetting", many)
    assert why_missing("a_last", once) is why_missing("a_avg", many) is None


def test_the_estimate_counts_one_training_or_one_a_task(world, tmp_path):
    rows = {"once": JOINT, "many": JOINT | EVERY_TASK, "head": HEAD}
    file = world.experiment(tmp_path / "e.yaml", ONLINE, seeds=[1], tables={"t": {"rows": rows}})
    plan = Plan(load_experiment(file), world.prepared)
    once, many, head = (estimate(plan, run).own for run in plan.table_runs)
    assert (once.updates, many.updates) == (2 * 12, 2 * (4 + 8 + 12))
    assert head.flops == 0


@SCENARIOS
def test_a_report_shows_its_last_accuracy_alone_and_never_as_the_best(world, tmp_path, scenario):
    rows = {"joint": HEAD | {"learner.epochs": 10}, "probe": {"learner.name": "linear_probe", "train.augment": "none"}}
    file = world.experiment(tmp_path / "e.yaml", scenario, seeds=[1], tables={"t": {"rows": rows}})
    plan = Plan(load_experiment(file), world.store())
    world.train(*plan.table_runs, store=plan.store)
    report = Report(plan)
    [table] = report.tables
    [joint], _ = table.scores
    assert {metric for metric, figure in joint.items() if figure.summary} == {"a_last"}
    assert not joint["a_last"].is_best
    [curves] = [chart for chart in charts(report).values() if chart.kind == "accuracy"]
    [axes] = curves.figure().axes
    assert list(axes.lines[0].get_ydata()) == [joint["a_last"].summary.mean] * 2  # a level, across the stream
    assert axes.get_xlabel() == ("Samples seen" if scenario is ONLINE else "Tasks learned")
