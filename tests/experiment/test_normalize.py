"""A pretrained backbone gets its own pixel statistics, and a paper's file those of its paper."""

import pytest

from clsweep.experiment.catalogue import bundled_experiments
from clsweep.experiment.file import load_experiment
from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.settings import digest
from tests.kit import resolve

SCENARIOS = {"online": ["si_blurry", "i_blurry"], "task_aware": ["ticl", "cil"]}
#: By paper, a hash of every configuration that its files give: at full scale, in `demo` and in `cpu`.
PINNED = {
    "mvp_": ["72815efdd00b207b", "2bb78b1a3163a80d", "dc063a74e13daba9"],
    "dap_": ["70300e8d388e1288", "c9be674cb1bdba8f", "36f47f33cfe6b40f"],
    "cil_leaderboard": ["4fb9518f71fb4c59", "50e4438b7f5d3e5f", "63f83da61c05f802"],
}


@pytest.mark.parametrize("learner", builtin_names())
@pytest.mark.parametrize("dataset", ["cifar100", "imagenet_r"])
def test_the_default_is_the_backbones_wherever_there_is_one(learner, dataset):
    settings = LearnerCode(learner).settings_class()
    for scenario in (name for protocol in settings.protocols for name in SCENARIOS[protocol]):
        run = resolve({"learner.name": learner, "scenario.name": scenario, "dataset.name": dataset})
        assert run.train.normalize == ("backbone" if settings.uses_vit else "dataset")


@pytest.mark.parametrize("paper", PINNED)
def test_a_papers_files_keep_their_run_ids(paper):
    """A change here makes users train again, so it needs a line in the changelog."""
    files = [path for name, path in bundled_experiments().items() if name.startswith(paper)]
    for profile, pinned in zip((None, "demo", "cpu"), PINNED[paper], strict=True):
        runs = (run for path in files for run in load_experiment(path, profile).templates)
        assert digest(sorted({run.configuration for run in runs})) == pinned, profile
