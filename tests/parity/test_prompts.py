"""The prompt methods, trained on `prompt_inputs` from the tensors that their released programs started from."""

from dataclasses import replace
from itertools import count

import pytest
import torch

from tests.kit import ONLINE, TASK_AWARE
from tests.learners.vectors import assert_close, in_stored_order, logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage, released
from tests.parity.prompt_inputs import CLASSES, DISJOINT_TASKS, ONLINE_TASKS, TEST_IMAGES, UNEVEN_TASKS, initial

STREAM, EPOCHS = ONLINE, TASK_AWARE | {"train.lr": 0.01}


class Trial:
    """`given` are the prefixes of the parameters that start from `initial`; by default all do."""

    def __init__(self, world, *layers, given="", tasks=None):
        self.run, self.store = world.run(*layers), world.store()
        tasks = tasks or (DISJOINT_TASKS if self.run.scenario.task_aware else ONLINE_TASKS)
        self.context = parity_stage(self.run, tasks, CLASSES)
        self.member = self.context.member(self.run)
        self.learner = self.member.learner
        for name, parameter in self.learner.named_parameters():
            if name.startswith(given):
                parameter.data.copy_(initial(name, *parameter.shape))
        in_stored_order(self.learner)

    def losses(self):
        losses, self.first_gradients = train_recording(self.context, self.member, self.store)
        return losses

    def logits(self):
        self.learner.eval()
        return logits_of(self.context, self.learner, TEST_IMAGES)

    def assert_follows(self, numbers, loss_offset=0.0):
        assert len(numbers["losses"]) >= 10
        assert_close(self.losses(), numbers["losses"] + loss_offset)
        assert_close(self.logits(), numbers["logits"])
        if "voted_logits" in numbers:
            self.learner.settings = replace(self.learner.settings, vote_at_test=True)
            assert_close(self.logits(), numbers["voted_logits"])

    def departs_from(self, numbers):
        self.losses()
        return not torch.allclose(self.logits(), numbers["logits"], atol=1e-3)


MVP = STREAM | {"learner.name": "mvp", "learner.gsf_form": "released", "learner.contrastive_form": "released"}
MVP_CASES = {
    "full": {},
    "baseline": {"learner.mask": False, "learner.contrastive": False, "learner.gsf": False, "learner.afs": False},
    "mask and CVPT": {"learner.gsf": False, "learner.afs": False},
    "GSF and AFS": {"learner.mask": False, "learner.contrastive": False},
    "other hyperparameters": {"learner.alpha": 0.3, "learner.gamma": 1.5, "learner.margin": 0.1},
}


@pytest.mark.parametrize("case", MVP_CASES)
def test_mvp_follows_the_released_program(world, case):
    trial, numbers = Trial(world, MVP, MVP_CASES[case]), released("mvp", case)
    trial.assert_follows(numbers)
    assert_close(trial.learner.counts_P, numbers["counts"])
    # Adam's steps hide a gradient's scale.
    names = ("shared_prompts", "keys_PD", "pool_prompts", "masks_PC", "head.weight", "head.bias")
    norms = [trial.first_gradients.get(name, torch.zeros(1)).norm() for name in names]
    assert_close(torch.stack(norms), numbers["first_gradient_norms"])


@pytest.mark.parametrize("form", ["learner.gsf_form", "learner.contrastive_form"])
def test_the_mvp_vector_depends_on_each_released_form(world, form):
    assert Trial(world, MVP, {form: "paper"}).departs_from(released("mvp", "full"))


DAP = TASK_AWARE | {"learner.name": "dap", "learner.anchor_form": "released"}


def dap_trial(world, *layers):
    trial = Trial(world, DAP, *layers, tasks=UNEVEN_TASKS)
    learner, begin_task = trial.learner, trial.learner.begin_task

    def begin_with_the_given_prompt(task):
        begin_task(task)
        learner.boosting_LD.copy_(initial(f"boosting {task.index}", *learner.boosting_LD.shape))

    learner.begin_task = begin_with_the_given_prompt
    return trial


def test_dap_follows_the_released_program(world):
    dap_trial(world).assert_follows(released("dap", "dynamic lambda"))


@pytest.mark.parametrize("change", [{"learner.anchor_form": "paper"}, {"learner.lambda": 0.5}])
def test_the_dap_vector_depends_on_the_anchors(world, change):
    assert dap_trial(world, change).departs_from(released("dap", "dynamic lambda"))


L2P = {"learner.name": "l2p"}


def test_task_aware_l2p_follows_the_port(world):
    # The port subtracts 0.1 × five cosines, where we add 0.5 × their mean distance.
    Trial(world, EPOCHS, L2P).assert_follows(released("l2p", "task_aware"), loss_offset=0.5)


@pytest.mark.parametrize(("case", "key_weight"), [("online", 0), ("online, with the key loss", 0.5)])
def test_online_l2p_follows_si_blurry(world, case, key_weight):
    Trial(world, STREAM, L2P, {"learner.key_weight": key_weight}).assert_follows(released("l2p", case))


def test_the_l2p_vector_depends_on_the_keys_training(world):
    assert Trial(world, EPOCHS, L2P, {"learner.key_weight": 0}).departs_from(released("l2p", "task_aware"))


DUALPROMPT = {"learner.name": "dualprompt"}


@pytest.mark.parametrize(
    ("case", "keys"),
    [
        ("task_aware", {}),
        ("task_aware, one image a batch", {"train.batch_size": 1, "train.epochs": 1}),
    ],
)
def test_task_aware_dualprompt_follows_the_port(world, case, keys):
    # The port subtracts the cosine, where we add the distance.
    Trial(world, EPOCHS, DUALPROMPT, keys).assert_follows(released("dualprompt", case), loss_offset=1)


def test_online_dualprompt_follows_si_blurry(world):
    Trial(world, STREAM, DUALPROMPT).assert_follows(released("dualprompt", "online"))


def test_the_dualprompt_vector_depends_on_the_keys_training(world):
    assert Trial(world, EPOCHS, DUALPROMPT, {"learner.key_weight": 0}).departs_from(
        released("dualprompt", "task_aware")
    )


CODA = EPOCHS | {
    "learner.name": "coda_prompt",
    "learner.components": 6,
    "learner.drop_short_batch": True,
    "train.epochs": 4,
}


@pytest.fixture
def given_draws(world, monkeypatch):
    """Components are orthonormalised from the Gaussian draws that the released program was given."""
    numbers, randn = count(), torch.randn

    def draw(*shape, **options):
        is_of_components = isinstance(shape[0], torch.Size)
        return inputs.normal(f"draw {next(numbers)}", *shape[0]) if is_of_components else randn(*shape, **options)

    monkeypatch.setattr(torch, "randn", draw)


@pytest.mark.parametrize(("case", "weight"), [("task_aware", 0), ("with the penalty", 0.1)])
def test_coda_prompt_follows_the_released_program(world, given_draws, case, weight):
    trial = Trial(world, CODA, {"learner.orthogonality_weight": weight}, given="head.")
    trial.assert_follows(released("coda_prompt", case))


def test_the_coda_prompt_vector_depends_on_the_schedules_lag(world, given_draws):
    trial = Trial(world, CODA, given="head.")
    lagging = trial.learner.lr_factor
    trial.learner.lr_factor = lambda task, phase, epoch: lagging(task, phase, epoch + 1)
    assert trial.departs_from(released("coda_prompt", "task_aware"))


MISA = STREAM | {"learner.name": "misa"}


@pytest.mark.parametrize(("case", "choice"), [("nearest key", "nearest"), ("no memory", "released")])
def test_misa_follows_the_released_program(world, tmp_path, case, choice):
    torch.save(initial("g file", 1, 20, 32), tmp_path / "g.pt")
    torch.save(initial("e file", 10, 60, 32), tmp_path / "e.pt")
    files = {f"learner.{kind}_prompts": str(tmp_path / f"{kind}.pt") for kind in "ge"}
    Trial(world, MISA, files, {"learner.training_choice": choice}).assert_follows(released("misa", case))


def test_the_misa_vector_depends_on_the_files(world):
    assert Trial(world, MISA).departs_from(released("misa", "nearest key"))


SINGLEPROMPT = STREAM | {"learner.name": "singleprompt"}


def test_singleprompt_follows_the_released_program(world):
    Trial(world, SINGLEPROMPT).assert_follows(released("singleprompt", "online"))


def test_the_singleprompt_vector_depends_on_the_batch_mask(world):
    assert Trial(world, SINGLEPROMPT, {"train.logit_mask": "seen"}).departs_from(released("singleprompt", "online"))


FLYPROMPT = STREAM | {
    "learner.name": "flyprompt",
    "learner.experts": 3,
    "learner.projection_size": 64,
    "learner.lambda": 10,
    "learner.idle_experts": "released",
}


def flyprompt_trial(world, *layers):
    trial = Trial(world, FLYPROMPT, *layers, given=("head.", "prompts"))
    trial.learner.router.projection_DM.copy_(inputs.normal("projection", 32, 64))
    for slow in trial.learner.slow_heads:
        slow.load_state_dict(trial.learner.head.state_dict())
    return trial


def test_flyprompt_follows_the_released_program(world):
    trial, numbers = flyprompt_trial(world), released("flyprompt", "online")
    trial.assert_follows(numbers)
    vit = trial.learner.vit
    assert_close(trial.learner.router(vit.encode(vit.embed(TEST_IMAGES))), numbers["routes"])
    assert len(numbers["routes"].argmax(dim=1).unique()) > 1


@pytest.mark.parametrize("change", [{"learner.idle_experts": "frozen"}, {"learner.long_decay": 0.9}])
def test_the_flyprompt_vector_depends_on_the_retired_experts_and_the_slow_heads(world, change):
    assert flyprompt_trial(world, change).departs_from(released("flyprompt", "online"))
