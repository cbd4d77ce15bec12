import re
from functools import cache
from pathlib import Path

import pytest

from clsweep.experiment.catalogue import bundled_experiments, sections
from clsweep.experiment.file import load_experiment
from clsweep.experiment.plan import Plan
from clsweep.runs import cohorts_of

FILES = bundled_experiments()
DATA_OF_PROFILE = {"demo": "digits", "cpu": "cifar100"}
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


@every_experiment
@pytest.mark.parametrize("profile", DATA_OF_PROFILE)
def test_a_profile_is_small_and_shows_nothing_published(name, profile, store):
    experiment = load(name, profile)
    is_daps_demo = profile == "demo" and name in ("dap_ablation", "dap_search")
    backbone = "google/vit-base-patch16-224-in21k" if is_daps_demo else "facebook/dinov2-small"
    for run in Plan(experiment, store).templates():
        assert (run.dataset.name, run.backbone.name) == (DATA_OF_PROFILE[profile], backbone)
        assert run.backbone.image_size <= (32 if is_daps_demo else 70)
        assert run.dataset.train_per_class <= 100
        assert run.backbone.image_size % (16 if is_daps_demo else 14) == 0
    assert not any(cell.published for table in experiment.tables for cell in cells(table))


@every_experiment
def test_every_cell_of_a_papers_table_has_its_published_values_and_no_other_has_any(name):
    for table in load(name).tables:
        expected = table.metrics if "(Table" in table.title else []
        assert all(list(cell.published) == expected for cell in cells(table)), table.title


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


@every_experiment
def test_the_docs_give_its_number_of_runs(name, store):
    page = (Path(__file__).parents[1] / "docs/experiments.md").read_text(encoding="utf-8")
    [runs] = re.findall(rf"^\| `{name}` \|[^|]*\| ([^|]*) \|", page, re.MULTILINE)
    search = load(name).search
    assert runs == (f"{search.settings.trials} trials" if search else str(len(Plan(load(name), store).table_runs)))
