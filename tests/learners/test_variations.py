"""The public classes, the methods that a variation overrides, and the manual's variations."""

import re
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
import torch

from clsweep import learners, torch_flags
from clsweep.engine.evaluation import features_of
from clsweep.engine.isolation import Encoding, PrivateBatch
from clsweep.learners.batch import Batch
from clsweep.learners.registry import BUILTIN, LearnerCode
from tests.examples import PAGES, blocks, example, saved
from tests.golden.record import cases
from tests.kit import ONLINE, TASK_AWARE

PROMPTS = {name: LearnerCode(name).learner_class() for name, (family, _) in BUILTIN.items() if family == "prompts"}
BRIEF = {"dataset.train_per_class": 4, "dataset.test_per_class": 1, "scenario.tasks": 2, "train.augment": "none"}
_NEEDS = {"coda_prompt": {"learner.orthogonality_weight": 0.1}, "dap": {"learner.lambda": 0.5}}


def test_each_builtin_learner_and_its_settings_are_public():
    for name, (_, class_name) in BUILTIN.items():
        assert getattr(learners, class_name) is LearnerCode(name).learner_class()
        assert getattr(learners, f"{class_name}Settings") is LearnerCode(name).settings_class()
    assert all(hasattr(learners, name) for name in learners.__all__)
    assert not hasattr(learners, "Nothing")


def test_settings_are_imported_without_torch():
    script = "import sys; from clsweep.learners import MVPSettings, setting; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manual_names_each_method_to_override():
    listed = {learner.__name__: {"classification_loss"} for learner in PROMPTS.values()}
    for classes, methods in re.findall(r"(?m)^\| (`[A-Z][^|]*)\|(.*)", PAGES["own-learner.md"]):
        for name in re.findall(r"`(\w+)`", classes):
            listed[name] |= set(re.findall(r"`(\w+)`", methods))
    assert listed == {learner.__name__: set(learner.overridable) for learner in PROMPTS.values()}
    assert all(getattr(learner, name).__doc__ for learner in PROMPTS.values() for name in learner.overridable)


def first_update(world, name, phase="main"):
    run = world.run(next(iter(cases(name).values())), BRIEF, _NEEDS.get(name, {}))
    context = world.context(run)
    update = context.loader.update(torch.arange(4), phase, len(context.loader.stream.rows), (0,))
    return context.member(run).learner, update


@pytest.mark.parametrize(
    ("name", "method"), [(name, each) for name in PROMPTS for each in PROMPTS[name].overridable if each != "route"]
)
def test_what_an_overridden_method_returns_reaches_the_loss(world, monkeypatch, name, method):
    def changed(self, *arguments):
        answer = torch.as_tensor(original(self, *arguments))
        return answer + 0.25 if answer.is_floating_point() else (answer == 0).long()

    learner, update = first_update(world, name, "predictor" if method == "predictor_loss" else "main")
    if name == "dap":
        learner.size.fill_(1)
        learner.weighted_sum_LD.fill_(1)
    if name == "s_prompts":
        learner.has_class_TC.fill_(True)
    original = getattr(PROMPTS[name], method)
    before = learner.loss(learner.encode(update.batch), update.targets("seen"))
    monkeypatch.setattr(PROMPTS[name], method, changed)
    assert abs(learner.loss(learner.encode(update.batch), update.targets("seen")) - before) > 0


@pytest.mark.parametrize("name", [name for name in PROMPTS if "route" in PROMPTS[name].overridable])
def test_an_overridden_route_chooses_a_test_images_prompt(world, monkeypatch, name):
    (learner, update), features = first_update(world, name), []
    if name == "hide_prompt":
        learner.finished = torch.randn(2, *learner.prompt.shape)
    for choice in (0, 1):
        monkeypatch.setattr(PROMPTS[name], "route", lambda _, given, at=choice: torch.full([len(given)], at))
        features.append(features_of(learner.encode(replace(update.batch, phase=None))))
    assert not torch.equal(*features)


@pytest.mark.parametrize("name", ["mvp", "l2p"])
@pytest.mark.parametrize("wrong", [lambda d: d.argmin(dim=1), lambda d: d.topk(1), lambda d: d[:, :1], lambda d: None])
def test_a_choice_of_the_wrong_kind_is_explained(world, monkeypatch, name, wrong):
    monkeypatch.setattr(PROMPTS[name], "select_entries", lambda _, __, distances_BP: wrong(distances_BP))
    context = world.context(run := world.run(ONLINE, BRIEF, {"learner.name": name}))
    with pytest.raises(TypeError, match=r"`select_entries` must return indices, torch.int64 of shape \[4, K\]"):
        context.member(run).learner.encode(context.loader.update(torch.arange(4), "main", 4, (0,)).batch)


def test_the_variation_of_mvp_is_short_and_chooses_otherwise(world, tmp_path):
    assert len(example("spread.py").splitlines()) < 25
    keys = ONLINE | BRIEF | {"train.updates": 1, "train.eval_every": 12}
    own = {"learner.name": saved(tmp_path, "spread.py"), "learner.spread": 0}
    parent, varied = world.train(world.run(keys), world.run(keys, own))
    assert not torch.equal(parent.tensors["counts_P"], varied.tensors["counts_P"])
    assert varied.evaluations[0].scalars["overlap"] > 0


def test_the_prompt_grows_with_each_task_and_what_is_added_trains(world, tmp_path):
    keys = TASK_AWARE | BRIEF | {"learner.name": saved(tmp_path, "growing.py"), "scenario.tasks": 3, "train.epochs": 1}
    slow, fast = world.train(*(world.run(keys, {"train.lr": lr}) for lr in (0.001, 0.1)))
    assert slow.tensors["prompts_PLD"].shape == (10, 5 + 2, 32)
    assert not torch.equal(slow.tensors["prompts_PLD"][:, -1], fast.tensors["prompts_PLD"][:, -1])


def test_the_teacher_follows_the_student_and_its_view_changes_no_other_run(world, tmp_path):
    keys = ONLINE | BRIEF | {"train.updates": 1, "train.augment": "crop_flip"}
    own, plain = (world.run(keys, {"learner.name": name}) for name in (saved(tmp_path, "distilled.py"), "l2p"))
    distilled, beside = world.train(own, plain)
    assert [beside] == world.train(plain)
    start = world.context(plain).member(plain).learner.head.weight
    moved = [(distilled.tensors[name] - start).norm() for name in ("teacher.head.weight", "head.weight")]
    assert 0 < moved[0] < moved[1] / 10


@pytest.mark.parametrize("augment", ["none", "crop_flip", "resized_crop", "autoaugment_each"])
def test_each_view_is_another_draw_that_repeats_and_is_a_members_own(world, augment):
    def batch():
        return context.loader.update(torch.arange(6), "main", 6, (0,)).batch

    context = world.context(run := world.run(ONLINE, {"train.augment": augment, "train.cutmix": 1}))
    views = [batch().augmented_view(number).images_B3SS for number in range(3)]
    assert torch.equal(views[0], batch().images_B3SS)
    assert len(torch.stack(views).unique(dim=0)) == (1 if augment == "none" else 3)
    shared, encoding = batch(), Encoding(context.member(run).learner, torch_flags.current())
    PrivateBatch(shared, encoding).augmented_view().images_B3SS.zero_()
    assert torch.equal(PrivateBatch(shared, encoding).augmented_view().images_B3SS, views[1])
    tested = Batch(lambda: views[0], None, task=0)
    assert tested.augmented_view() is tested


def test_a_learner_reads_the_names_of_the_classes_that_it_has(world):
    context = world.context(run := world.run(ONLINE, {"dataset.classes": 4}))
    assert context.member(run).learner.setup.class_names == ("class0", "class1", "class2", "class3")


def test_the_example_of_phases_adds_three_epochs(world, tmp_path):
    [method] = blocks("own-learner.md", "py")
    text = example("lora.py").replace("\n\nclass LoRA(", f"\n{textwrap.indent(method, '    ')}\n\nclass LoRA(")
    name = saved(tmp_path, "lora.py", f"from clsweep.learners import Passes, Phase\n{text}")
    [trained] = world.train(world.run(TASK_AWARE, BRIEF, {"learner.name": name, "learner.blocks": 1}))
    assert {point.phase: point.epoch for point in trained.evaluations[0].loss_curve} == {"main": 2, "head": 3}
