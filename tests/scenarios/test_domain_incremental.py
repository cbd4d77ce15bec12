import shutil
from statistics import fmean

import pytest
import torch

import clsweep
from clsweep.check.synthetic import write_domains, write_images
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers
from clsweep.errors import InputError
from clsweep.estimate.cost import estimate
from clsweep.experiment.file import load_experiment
from clsweep.learners.prompts.settings import L2PSettings
from clsweep.planning.plan import Plan
from clsweep.report.figures.gallery import charts
from clsweep.report.model import Report
from clsweep.report.one_run import write_repetition
from clsweep.report.output import render
from clsweep.search.rules import rules_of
from tests.kit import resolve

ORDER = ["dim", "dark", "bright"]


def on(source):
    return {"dataset.name": "domains", "dataset.source": str(source), "scenario.name": "domain"}


@pytest.fixture(scope="module")
def lights(tmp_path_factory):
    """The first domain lacks a class, and one that is only for testing is twice as large as the others."""
    write_domains(source := tmp_path_factory.mktemp("lights"))
    shutil.rmtree(source / "dim/train/class2")
    write_images(source / "night", 1, 4, brightness=0.2)
    shutil.rmtree(source / "night/train")
    return source


@pytest.fixture(scope="module")
def videos(lights, tmp_path_factory):
    """As in CORe50, no training domain has test images."""
    source = shutil.copytree(lights, tmp_path_factory.mktemp("videos") / "set")
    for name in ORDER:
        shutil.rmtree(source / name / "test")
    return source


def stage_of(plan, validation=0.0, seed=1):
    return CohortContext.load(plan.store, plan.bind(plan.templates()[0], seed, validation), Workers())


def test_each_domain_is_counted_as_its_images_are_classified(plan_of, trained, lights, tmp_path):
    plan = plan_of(on(lights), {"scenario.order": ORDER, "train.epochs": 3}, tables={"t": {"matrices": True}})
    result, history = trained(plan)
    metrics, model = result["metrics"], clsweep.load_model(result["id"], store=plan.store.local_path())
    right = {}
    for name in [*ORDER, "night"]:
        images = list(lights.glob(f"{name}/test/*/*"))
        right[name] = [100 * (own == each.parent.name) for own, each in zip(model.predict(images), images, strict=True)]
        assert metrics[f"a_last.{name}"] == pytest.approx(fmean(right[name]))
    assert metrics["a_last"] == pytest.approx(fmean(each for own in right.values() for each in own))
    assert metrics["a_domains"] == pytest.approx(fmean(map(fmean, right.values())))
    assert metrics["a_domains"] != pytest.approx(metrics["a_last"])
    assert [sum(end.part_totals) for end in history.task_ends] == [10 + 20, 24 + 24, 36 + 24]
    matrix = history.task_matrix()
    assert (matrix[0][1:], matrix[1][2]) == ([None, None], None)
    assert metrics["forgetting.dark"] == matrix[1][1] - matrix[2][1]
    assert metrics["forgetting"] == fmean([metrics["forgetting.dim"], metrics["forgetting.dark"]])

    text = render(report := Report(plan), "md")
    assert "| after | dim | dark | bright | night |" in text
    assert "Forgetting in each domain" in text
    assert charts(report)["task-matrix-t"].render("png")[0].startswith(b"\x89PNG")
    again = Plan(load_experiment(write_repetition(plan.store, result, tmp_path / "again")), plan.store)
    assert again.table_runs[0].id == result["id"]


def test_all_the_listed_domains_can_be_tested_from_the_start(plan_of, trained, lights):
    plan = plan_of(on(lights), {"scenario.order": ["dark", "bright"], "scenario.test_on": "all"})
    result, history = trained(plan)
    assert [list(end.by_domain) for end in history.task_ends] == [["dark", "bright", "night"]] * 2
    [run] = plan.table_runs
    assert [sum(end.part_totals) for end in history.task_ends] == [48, 48]
    assert run.scenario.evaluation_sizes(plan.streams.data(run.dataset)) == (48, 48)
    model = clsweep.load_model(result["id"], store=plan.store.local_path())
    assert model.test_accuracy() == pytest.approx(result["metrics"]["a_last"])


def test_the_task_mask_is_the_seen_mask(plan_of, lights):
    loader = stage_of(plan_of(on(lights), {"scenario.order": ["dark", "dim"]})).loader
    loader.task = 1
    assert (
        loader.update(loader.stream.tasks[1][:1], "main", len(loader.stream.rows), (0,)).targets("task").allowed_C.all()
    )


def test_a_seed_can_draw_the_order(plan_of, lights):
    plan = plan_of(on(lights), {"scenario.order": "seed"})
    orders = {tuple(stage_of(plan, seed=seed).domains) for seed in (0, 1, 2)}
    assert len(orders) > 1
    assert all(sorted(order) == sorted(ORDER) for order in orders)


def test_without_test_images_of_its_domains_nothing_is_forgotten(plan_of, trained, videos):
    plan = plan_of(on(videos), tables={"t": {"metrics": ["a_last", "forgetting"]}})
    assert any("will have no forgetting" in note for note in plan.experiment.notes)
    metrics = trained(plan)[0]["metrics"]
    assert [metrics[name] for name in ("forgetting", "max_forgetting", "plasticity")] == [None] * 3
    assert metrics["a_last"] == metrics["a_domains"] == metrics["a_last.night"]


def test_a_search_holds_out_a_whole_domain_where_only_unseen_ones_are_tested(plan_of, trained, videos):
    search = {"space": {"train.lr": [0.1, 0.2]}, "schedule": "async", "first_rung": 0.3}
    plan = plan_of(on(videos), {"scenario.order": ORDER}, search=search)
    context, bright = stage_of(plan, 0.1), plan.manifest(plan.templates()[0].dataset).domain_names.index("bright")
    domains_N = context.loader.images.domains_N
    assert domains_N[context.evaluator.rows].tolist() == [bright] * 24
    assert bright not in domains_N[torch.cat([context.loader.stream.rows, context.probe_rows])]
    _, history = trained(plan, plan.bind(plan.templates()[0], 1, 0.1))
    assert (context.setup.tasks, history.domains, list(history.domain_totals)) == (2, ORDER[:2], ["bright"])
    assert [rung.share for rung in rules_of(plan.experiment.search, 1, plan).rungs] == [1]
    with pytest.raises(InputError, match="a whole domain is held out"):
        plan_of(on(videos), search=search | {"objective": "forgetting"})


def test_otherwise_each_domain_gives_a_share(plan_of, lights):
    context = stage_of(plan_of(on(lights), {"scenario.order": ["dark", "bright"]}), 0.25)
    assert context.evaluator.domain_totals == {"dark": [1] * 6, "bright": [1] * 6}
    assert [len(rows) for rows in context.loader.stream.tasks] == [18, 18]
    assert not torch.isin(context.evaluator.rows, context.loader.stream.rows).any()


def test_the_estimate_counts_each_domains_steps(plan_of, lights):
    plan = plan_of(on(lights), {"scenario.order": ORDER[:2]})
    assert estimate(plan, plan.table_runs[0]).own.updates == 3 + 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scenario.order": ["dark", "dimm"]}, "no domain 'dimm'. Did you mean 'dim'"),
        ({"scenario.order": ["dark", "Dark"]}, "names 'dark' more than once"),
        ({"scenario.order": ["dark", "night"]}, "no training images of 'night'"),
        ({"scenario.order": ["dark"], "scenario.hold_out": "domain"}, "cannot be held out"),
        ({"scenario.order": "dark,dim"}, "Write a list in brackets"),
    ],
)
def test_a_wrong_order_is_refused(plan_of, lights, keys, message):
    with pytest.raises(InputError, match=message):
        plan_of(on(lights), keys)


def test_data_without_domains_and_learners_that_need_new_classes_are_refused(plan_of, monkeypatch):
    for refuse in (plan_of, resolve):  # once the data is prepared, and before any download
        with pytest.raises(InputError, match="needs data with domains"):
            refuse({"scenario.name": "domain"})
    digits = {"dataset.name": "rotated_digits", "scenario.name": "domain", "learner.name": "l2p"}
    assert resolve(digits).tasks == 4
    monkeypatch.setattr(L2PSettings, "needs_new_classes_because", "it says so")
    with pytest.raises(
        InputError, match=r"because it says so\. It needs tasks of new classes: ticl, cil or file_tasks"
    ):
        resolve(digits)
