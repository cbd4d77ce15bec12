"""A user's scenario can do all that a built-in one does."""

import ast
import pickle
from pathlib import Path

import pytest

import clsweep
from clsweep.check.synthetic import write_domains
from clsweep.errors import InputError
from clsweep.estimate.cost import estimate
from clsweep.experiment.file import load_experiment
from clsweep.learners.prompts.settings import L2PSettings
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.report.one_run import write_repetition
from clsweep.report.output import render
from clsweep.scenarios.settings import SCENARIOS

OWN = """
from dataclasses import replace

import torch

from clsweep.scenarios.settings import ScenarioSettings, SiBlurry
from clsweep.settings import setting


class Backwards(ScenarioSettings):
    task_aware = classes_recur = tasks_are_domains = True
    task_mask = "seen"
    train_defaults = {"logit_mask": "task"}

    def fitted(self, data):
        return replace(self, tasks=len(data.domains)) if data.domains else self

    def ordered_domains(self, data, seed):
        return sorted(data.domains, reverse=True)

    def draw_tasks(self, data, seed):
        numbers = map(data.info.domain_names.index, self.ordered_domains(data.info, seed))
        return [(data.domains_N == number).nonzero().flatten() for number in numbers]

    def task_counts(self, data):
        return [dict(enumerate(data.domain_train_counts[name])) for name in self.ordered_domains(data, 0)]

    def trained_tasks(self, validation):
        return self.tasks - bool(validation)

    def why_no_metric(self, metric, data, validation):
        return "it says so." if metric == "plasticity" else super().why_no_metric(metric, data, validation)


class Listed(ScenarioSettings):
    rows: str = setting("", "a file of rows", file="samples")

    def draw_tasks(self, data, seed):
        return [torch.tensor(task[::-1]) for task in self.rows.tasks]


class Halves(SiBlurry):
    def make_tasks(self, labels_N, classes):
        return torch.arange(len(labels_N)).chunk(2)
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return lambda name: {"scenario.name": f"{tmp_path}/own.py:{name}"}


@pytest.fixture(scope="module")
def domains(tmp_path_factory):
    write_domains(source := tmp_path_factory.mktemp("domains"))
    return {"dataset.name": "domains", "dataset.source": str(source)}


def test_its_tasks_can_be_domains_with_the_built_in_ones_scores_and_costs(plan_of, trained, own, domains):
    keys = {"scenario.name": "domain", "scenario.order": ["dim", "dark", "bright"], "scenario.hold_out": "domain"}
    plans = plan_of(domains, keys), plan_of(domains, own("Backwards"))
    for validation in (0.0, 0.2):
        built_in, users = (
            (trained(plan, run := plan.bind(plan.templates()[0], 1, validation))[0]["metrics"], estimate(plan, run))
            for plan in plans
        )
        assert users == built_in
        assert ("a_last.dim" in users[0], "a_last.bright" in users[0]) == (not validation, True)
    assert "A<sub>last</sub> in each domain" in render(Report(plans[1]), "md")


def test_it_can_refuse_a_metric_and_a_learner(plan_of, own, domains, monkeypatch):
    with pytest.raises(InputError, match="plasticity cannot be measured: it says so"):
        plan_of(domains, own("Backwards"), search={"space": {"train.lr": [1, 2]}, "objective": "plasticity"})
    monkeypatch.setattr(L2PSettings, "needs_new_classes_because", "of its pool")
    with pytest.raises(InputError, match="whose classes recur, because of its pool"):
        plan_of(domains, own("Backwards"), {"learner.name": "l2p"})


def test_its_file_of_rows_reaches_a_worker_and_the_store(plan_of, trained, own, tmp_path):
    (tmp_path / "rows.json").write_text("[[0, 16], [32, 48]]")
    plan = plan_of(own("Listed"), {"scenario.rows": "rows.json", "scenario.tasks": 2})
    (tmp_path / "rows.json").unlink()
    result, history = trained(plan, pickle.loads(pickle.dumps(plan.table_runs[0])))
    assert history.classes == [1, 0, 3, 2]
    repetition = write_repetition(plan.store, result, tmp_path / "again")
    assert Plan(load_experiment(repetition), plan.store).table_runs[0].id == result["id"]


def test_make_tasks_replaces_a_built_in_parents_draw(world, plan_of, own):
    stream = world.context(plan_of(own("Halves"), {"scenario.tasks": 2}).table_runs[0]).loader.stream
    assert stream.rows.tolist() == list(range(96))


def test_no_other_package_knows_a_built_in_scenarios_class():
    package, built_in = Path(clsweep.__file__).parent, {each.__name__ for each in SCENARIOS.values()}
    for file in set(package.rglob("*.py")) - set(package.glob("scenarios/*.py")):
        imports = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom))
        assert built_in.isdisjoint(alias.name for node in imports for alias in node.names), file
