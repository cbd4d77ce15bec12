"""What a user's hooks add or replace trains, resumes and loads. What cannot is an error that names it."""

import json
from itertools import count

import pytest
import safetensors.torch
import torch

from clsweep.engine.checkpoints import Position
from clsweep.engine.member import load_state
from clsweep.engine.predictor import TrainedModel
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.structure import KEY, Structure
from clsweep.engine.train import train_runs
from clsweep.store.results import Results
from tests.engine import growing
from tests.kit import ONLINE, logits_of, outcome

BRIEF = ONLINE | {"scenario.name": "i_blurry", "train.updates": 1, "train.augment": "none", "train.eval_every": 8}
BRIEF |= {"dataset.train_per_class": 12, "dataset.test_per_class": 2}
FAILURES = {
    "ForgetsItsPrompts": "No optimiser holds self.prompts.0,",
    "ForgetsThemInEveryPhase": "No optimiser holds self.prompts.0,",
    "KeepsAPlainList": "self.prompts.0 needs a gradient",
    "LeavesTheBackboneLoose": "self.vit.model.norm.weight",
    "AddsALambda": "activations.0",
    "ReturnsNoOptimizer": "must return an optimiser or a list of them, not None",
}
SOUND = [
    name
    for name, each in vars(growing).items()
    if isinstance(each, type) and growing.Base in each.__mro__[1:] and name not in (*FAILURES, "UsesWhatIsLost")
]


class Killed(BaseException):
    pass


def run_of(world, name, *layers):
    precision = {"train.precision": "bf16"} if name.endswith("InHalfPrecision") else {}
    return world.run(BRIEF, {"learner.name": f"{growing.__file__}:{name}"}, precision, *layers)


def trained(world, run, store):
    context = world.context(run)
    member = context.member(run)
    context.cohort([member], RunWriter(store)).train(Position())
    return context, member


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND)
def test_it_trains_resumes_and_loads(world, name):
    run, store = run_of(world, name), world.store()
    context, member = trained(world, run, store)
    unbroken = outcome(store, run.id)
    newest = member.learner.newest().flatten()[-1].item()
    logged = [each.scalars["newest"] for each in unbroken.evaluations if each.task == 2 and each.scalars]
    assert newest != 0 and (name == "AnOptimizerForEachPhase" or len(set(logged)) > 1)

    rows, images = torch.arange(12), context.evaluator.images
    batch = context.loader.plain(images, rows, oracle=False)
    expected = logits_of(member.learner, batch)
    model = TrainedModel(store, run.id, "cpu")
    torch.testing.assert_close(model.logits(model.test_images(range(12))), expected, atol=1e-4, rtol=1e-4)

    def save_then_die(steps):
        if next(steps) == 3:
            raise Killed
        return True

    other = world.store()
    for kills in count():
        try:
            train_runs([run], RunWriter(other, preempted=lambda steps=count(1): save_then_die(steps)))  # noqa: B008
            break
        except Killed:
            assert kills < 30
    assert kills >= 2
    assert outcome(other, run.id) == unbroken


def test_steps_too_small_for_half_precision_add_up(world):
    run = run_of(world, "ThawsALayerInHalfPrecision", {"train.lr": 0.001})
    context, member = trained(world, run, world.store())
    frozen, own = context.setup.vit.model, member.learner
    assert (frozen.norm.weight > 0.5).all()  # in bf16 such numbers lie 0.004 apart or more
    assert (own.norm.weight != frozen.norm.weight).any()
    assert (own.layer.weight != frozen.blocks[-1].mlp.fc1.weight).any()


def test_the_other_parameters_keep_their_optimiser_state(world):
    context, member = trained(world, run_of(world, "AppendsPrompts"), world.store())
    tensors, record = member.state()
    owners = enumerate(record["optimizers"]["run"])
    steps = {owner["parameter"]: int(tensors[f"run/{place}/step"]) for place, owner in owners}
    by_task = [-(-len(rows) // 8) for rows in context.loader.stream.tasks]
    of_prompts = {f"prompts.{task}": updates for task, updates in enumerate(by_task)}
    assert steps == {"head.weight": sum(by_task), "head.bias": sum(by_task), **of_prompts}


@pytest.mark.parametrize("name", FAILURES)
def test_what_would_not_train_or_be_saved_fails_early_and_is_named(world, name):
    run, store = run_of(world, name), world.store()
    train_runs([run], RunWriter(store))
    assert FAILURES[name] in Results(store).failure(run.id)["reason"]
    assert Results(store).task_reached(run.id) == (name == "ForgetsThemInEveryPhase")


def test_what_could_not_be_saved_is_never_taken_for_what_init_left(world):
    run, store = run_of(world, "UsesWhatIsLost"), world.store()
    trained(world, run, store)
    with pytest.raises(LookupError, match=r"No checkpoint can hold self\.scales\.0"):
        TrainedModel(store, run.id, "cpu").test_accuracy()


@pytest.mark.parametrize(
    "described",
    [
        {"changed": {"": {"edits": {"function": ["os", "getcwd"]}}}, "added": []},
        {"changed": {}, "added": [{"class": ["pathlib", "Path"], "attributes": {}}]},
        {"changed": {}, "added": [{"class": ["this", "Anything"], "attributes": {}}]},
    ],
)
def test_a_saved_model_names_no_code_but_modules_and_the_users_own(world, described):
    run = run_of(world, "AppendsPrompts")
    learner = world.context(run).member(run).learner
    saved = learner.state_dict() | {KEY: torch.tensor(list(json.dumps(described).encode()), dtype=torch.uint8)}
    with pytest.raises(ValueError, match="the saved state needs"):
        load_state(learner, safetensors.torch.load(safetensors.torch.save(saved)), Structure(learner))
