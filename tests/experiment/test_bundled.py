import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from clsweep.experiment.catalogue import bundled_experiments, sections
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.runs.feature_sets import declared_sets
from clsweep.runs.run import cohorts_of
from clsweep.scenarios.base import DatasetInfo

FILES = bundled_experiments()
QUOTE_OTHER_TABLES = {"cil_leaderboard", "frozen_features", "simple_baselines"}
DATA_OF_PROFILE = {"demo": "digits", "cpu": "cifar100"}
SMALL_BACKBONE = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
every_experiment = pytest.mark.parametrize("name", FILES)


@cache
def load(name, profile=None):
    return load_experiment(FILES[name], profile)


def cells(table):
    return [cell for row in table.cells for cell in row]


@every_experiment
def test_it_is_named_and_described(name):
    experiment = load(name)
    assert experiment.name == name
    assert len(experiment.description.splitlines()) == 1


@every_experiment
@pytest.mark.parametrize("profile", [None, *DATA_OF_PROFILE])
def test_it_plans_with_an_empty_store(name, profile, store):
    plan = Plan(load(name, profile), store)
    plan.check()
    assert plan.templates()
    assert [note for note in plan.experiment.notes if not note.startswith("misa: without")] == []


@every_experiment
@pytest.mark.parametrize("profile", DATA_OF_PROFILE)
def test_a_profile_is_small_and_shows_nothing_published(name, profile, store):
    experiment = load(name, profile)
    for run in Plan(experiment, store).templates():
        assert (run.dataset.name, run.backbone.name) == (DATA_OF_PROFILE[profile], SMALL_BACKBONE)
        assert run.backbone.image_size == {"demo": 16, "cpu": 96}[profile]
        assert (run.dataset.train_per_class or run.dataset.usual_size[1]) * (run.dataset.classes or 10) <= 1500
        assert run.train.batch_size == 8  # so short a stream learns only from many small steps
    assert not any(cell.published for table in experiment.tables for cell in cells(table))


def is_the_authors(run):
    """Whether the two papers' programs ran this. MVP with no component is not the paper's baseline."""
    own = run.learner.effective()
    if run.learner.name == "mvp" and not any(own[part] for part in ("mask", "contrastive", "gsf", "afs")):
        return False
    return "paper" not in {own.get(key) for key in ("gsf_form", "contrastive_form", "anchor_form")}


@pytest.mark.parametrize("name", sorted(FILES.keys() - QUOTE_OTHER_TABLES))
def test_a_papers_table_has_published_values_beside_all_that_its_authors_ran_and_nothing_else(name):
    for table in load(name).tables:
        for cell in cells(table):
            is_published = "(Table" in table.title and is_the_authors(cell.run)
            assert list(cell.published) == (table.metrics if is_published else []), table.title


def published_runs(paper):
    tables = (table for name in FILES if name.startswith(paper) for table in load(name).tables)
    return [cell.run for table in tables for cell in cells(table) if cell.published]


def test_mvps_figures_stand_beside_the_rates_of_its_authors_scripts():
    rates = dict.fromkeys(("finetune", "linear_probe", "ewc_pp", "er", "clib"), 3e-4)
    rates |= dict.fromkeys(("lwf", "dualprompt", "mvp"), 5e-3) | {"l2p": 0.03, "rainbow_memory": 0.05}
    runs = published_runs("mvp_")
    assert {(run.learner.name, run.train.lr) for run in runs} == set(rates.items())
    assert {run.learner.name for run in runs if run.train.cutmix} == {
        "finetune",
        "linear_probe",
        "ewc_pp",
        "rainbow_memory",
    }
    assert {run.learner.key_weight for run in runs if run.learner.name == "l2p"} == {0}


def test_the_published_probe_stands_only_beside_its_programs_updates():
    runs = [*published_runs("mvp_"), *published_runs("simple_baselines")]
    assert {run.train.updates for run in runs if run.learner.name == "linear_probe"} == {96}


def test_daps_shuffled_figures_stand_beside_its_programs_order():
    scenarios = {run.scenario for run in [*published_runs("dap_"), *load("simple_baselines").templates]}
    [listed] = {each for each in scenarios if each.name == "ticl" and each.order not in ("descending", "ascending")}
    tasks = listed.task_counts(DatasetInfo(train_counts=[500] * 100))
    assert [max(task.values()) for task in tasks] == [6, 76, 142, 3, 21, 11, 1, 40, 500, 266]


def test_daps_one_run_is_the_papers_and_has_its_figures():
    [cell] = (cell for table in load("dap_comparison", "one_run").tables for cell in cells(table))
    assert (cell.run.learner.name, cell.run.scenario.order) == ("dap", "descending")
    assert [each.mean for each in cell.published.values()] == [79.09, 61.49]


def test_the_simple_baselines_share_one_set_of_features():
    assert len({each.folder for run in load("simple_baselines").templates for each in declared_sets(run)}) == 1


def test_the_whole_profile_trains_the_papers_runs_on_another_backbone():
    full, whole = load("mvp_ablation").templates, load("mvp_ablation", "whole").templates
    assert len(whole) == 2
    enlarged = (replace(run, backbone=full[0].backbone, train=replace(run.train, eval_parts=1)) for run in whole)
    assert {run.configuration for run in enlarged} < {run.configuration for run in full}


def test_tables_that_report_the_same_run_agree():
    """The papers repeat runs across tables, so a wrong setting or a miscopied value shows as a disagreement."""
    figures = {}
    for table in (table for name in FILES for table in load(name).tables):
        for cell in cells(table):
            for metric, figure in cell.published.items():
                figures.setdefault((cell.run.configuration, metric), []).append(figure)
    repeated = [each for each in figures.values() if len(each) > 1]
    assert len(repeated) >= 25
    assert [each for each in repeated if len(set(each)) > 1] == []


@pytest.mark.parametrize("profile", [None, *DATA_OF_PROFILE])
def test_the_leaderboard_has_every_online_learner_on_equal_terms(profile):
    without, with_memory = ([cell.run for cell in cells(table)] for table in load("leaderboard", profile).tables)
    online = {name for name, settings in sections()["learner"].items() if "online" in settings.protocols}
    assert {run.learner.name for run in without + with_memory} == online
    for run in without + with_memory:
        assert (getattr(run.learner, "head", "cosine"), run.train.logit_mask) == ("cosine", "batch")
    assert len(cohorts_of(without)) == 1
    assert len({run.train.buffer for run in with_memory}) == 1


@pytest.mark.parametrize("profile", [None, *DATA_OF_PROFILE])
def test_the_class_incremental_leaderboard_has_every_task_aware_learner_on_a_vit(profile):
    learners = sections()["learner"].items()
    wanted = {name for name, settings in learners if "task_aware" in settings.protocols and settings.uses_vit}
    assert {cell.run.learner.name for cell in cells(load("cil_leaderboard", profile).tables[0])} == wanted


@every_experiment
def test_the_docs_give_its_number_of_runs(name, store):
    page = (Path(__file__).parents[2] / "docs/experiments.md").read_text(encoding="utf-8")
    [runs] = re.findall(rf"^\| `{name}` \|[^|]*\| ([^|]*) \|", page, re.MULTILINE)
    budgets = [search.settings for search in load(name).searches if search.space]
    worth, trials = sum(each.max_runs or 0 for each in budgets), sum(each.trials for each in budgets)
    tuning = f"{worth:g} runs' worth" if worth else trials and f"{trials} trials"
    assert runs == (tuning or str(len(Plan(load(name), store).table_runs)))


@every_experiment
def test_a_cpu_profile_has_seeds_enough_for_an_interval(name):
    experiment = load(name, "cpu")
    assert min([search.settings.final_seeds for search in experiment.searches] or [len(experiment.seeds)]) >= 3
    assert all(search.is_async for search in experiment.searches)


def test_daps_ablation_has_a_control_that_differs_only_in_its_learner():
    [control] = [table for table in load("dap_ablation").tables if table.name == "control"]
    for plain, prompted in zip(*control.cells, strict=True):
        assert (plain.run.learner.name, prompted.run.learner.name) == ("linear_probe", "dap")
        assert (plain.run.scenario, plain.run.train) == (prompted.run.scenario, prompted.run.train)
