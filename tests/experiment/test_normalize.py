"""A pretrained backbone gets its own pixel statistics, and a paper's file those of its paper."""

import pytest

from clsweep.experiment.catalogue import bundled_experiments
from clsweep.experiment.file import load_experiment
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.settings import digest
from tests.kit import resolve

SCENARIOS = {"online": ["si_blurry", "i_blurry"], "task_aware": ["ticl", "cil"]}
#: By paper, a hash of every configuration that its files gave, in any profile, while these were the defaults.
RELEASED = {"mvp_": "a90cdd35d8c9155a", "dap_": "ddaf297be11429d6", "cil_leaderboard": "bd816b9b04386017"}


@pytest.mark.parametrize("learner", builtin_names())
@pytest.mark.parametrize("dataset", ["cifar100", "imagenet_r"])
def test_the_default_is_the_backbones_wherever_there_is_one(learner, dataset):
    settings = LearnerCode(learner).settings_class()
    for scenario in (name for protocol in settings.protocols for name in SCENARIOS[protocol]):
        run = resolve({"learner.name": learner, "scenario.name": scenario, "dataset.name": dataset})
        assert run.train.normalize == ("backbone" if settings.uses_vit else "dataset")


@pytest.mark.parametrize("paper", RELEASED)
def test_a_papers_files_keep_their_run_ids(paper):
    files = [path for name, path in bundled_experiments().items() if name.startswith(paper)]
    experiments = (load_experiment(path, profile) for path in files for profile in (None, "demo", "cpu"))
    assert digest(sorted({run.configuration for each in experiments for run in each.templates})) == RELEASED[paper]
