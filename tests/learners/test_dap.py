import pytest
import torch
import torch.nn.functional as F

from clsweep.engine.checkpoints import Position
from clsweep.engine.member import Member
from clsweep.engine.run_writer import RunWriter
from tests.kit import TASK_AWARE

DAP = {**TASK_AWARE, "learner.name": "dap"}


def test_the_papers_anchor_is_equation_3_of_the_kept_prompts(world, store):
    run = world.run(DAP)
    context = world.context(run)
    member = context.member(run)
    learner, end_task, kept = member.learner, member.learner.end_task, []

    def compare_then_end(task):
        kept.append((learner.boosting_LD.detach().clone(), len(task.rows)))
        equation_3 = sum(prompt / size for prompt, size in kept) / sum(1 / size for _, size in kept)
        directions = (F.normalize(each.flatten(), dim=0) for each in (learner.stabilizing_anchor(), equation_3))
        torch.testing.assert_close(*directions)
        end_task(task)

    learner.end_task = compare_then_end
    context.cohort([member], RunWriter(store)).train(Position())
    assert len(member.history.task_ends) == len({size for _, size in kept}) == 3


@pytest.mark.parametrize(("order", "expected"), [("descending", [0, 0, 0]), ("ascending", [0, 1, 1])])
def test_dynamic_lambda_is_1_for_the_largest_task_yet_and_0_for_the_first(world, order, expected):
    [outcome] = world.train(world.run(DAP, {"scenario.order": order}))
    assert [each.notes["lambda"] for each in outcome.evaluations] == expected


@pytest.mark.slow
@pytest.mark.parametrize(("mask", "first_phases"), [("task", 1), ("seen", 8)])
def test_eight_lambdas_in_a_cohort_equal_eight_runs_and_share_phase_1(world, monkeypatch, mask, first_phases):
    values = ["dynamic", 0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
    runs = [world.run(DAP, {"learner.lambda": value, "train.logit_mask": mask}) for value in values]
    separate = [world.train(run)[0] for run in runs]
    phases, backward = [], Member.backward
    monkeypatch.setattr(Member, "backward", lambda self, *rest: phases.append(self.phase.name) or backward(self, *rest))

    assert world.train(*runs) == separate

    assert len({outcome.model for outcome in separate}) == 8
    assert phases.count("boosting") * 8 == phases.count("general") * first_phases


def test_the_ablations_train_only_their_own_prompt(world):
    runs = [world.run(DAP, {"learner.prompts": prompts}) for prompts in ("general", "task_specific")]
    initial = world.context(runs[0]).member(runs[0]).learner.general_LD
    general, oracle = (outcome.tensors for outcome in world.train(*runs))
    assert not torch.equal(general["general_LD"], initial)
    assert torch.equal(oracle["general_LD"], initial)
    assert len(oracle["task_prompts_TLD"].unique(dim=0)) == 3
    assert oracle["task_of_class_C"].bincount().tolist() == [2, 2, 2]


def test_the_linear_probe_scores_all_classes_and_changes_no_training(world):
    plain, probed = world.train(world.run(DAP), world.run(DAP, {"train.linear_probe": True}))
    assert probed.model == plain.model
    assert probed.evaluations[0].notes["probe"] > 75  # two classes of six have been trained on
    assert probed.metrics["probe_last"] == probed.evaluations[-1].notes["probe"]
