"""No run mixes devices, and no step makes the host wait, beyond the few that must."""

import math
import warnings

import pytest
import torch
import torch.nn.functional as F

from clsweep.data.images import send
from clsweep.engine import stacking
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers
from tests.device.checks import CASES, against_the_cpu, resumed, trained
from tests.device.simulated import DEVICE, Wait, simulated_device
from tests.kit import ONLINE

MVP, DAP = CASES["mvp-online"], CASES["dap-task_aware"]
STEPS = CASES | {
    "mvp-r": MVP
    | {"train.buffer": 10, "train.cutmix": 1, "train.logit_mask": "batch", "train.clip_norm": 1, "learner.top_k": 2}
    | {"learner.gsf_form": "released", "learner.contrastive_form": "released", "train.optimizer": "sgd"},
    "dap's oracle": DAP | {"learner.prompts": "task_specific", "train.linear_probe": True},
}
#: A step is an update or a test batch. Between them the engine reads counts and losses back, and writes checkpoints.
STEP = {"Cohort._learn_from_stream", "Cohort._update", "Feed.update", "Evaluator.batches", "Member.score"}
#: The first step that needs them loads the weights and a resumed optimiser's state, and writes a shard of features.
ONCE = {"ViT._build", "Optimizers._make", "Features._compute"}
INHERENT = {
    # Which sample leaves the memory, once a stream step, and which rate comes next, once a span, are the host's choice.
    "clib-online": {"CLIB.before_step", "CLIB.after_update"},
    # Whether the loss is on a plateau, and which batches stay in the buffer, are the host's choice too.
    "online_lora-online": {"OnlineLoRA.after_update"},
    # An evaluation's first batch solves for the weights, and reads each penalty's success and error.
    "ranpac-online": {"factorise", "_series", "best_penalty", "System.columns"},
    "flyprompt-online": {"factorise"},
}


def in_steps(waits):
    return {wait.callers[0] for wait in waits if STEP.intersection(wait.callers) and ONCE.isdisjoint(wait.callers)}


@pytest.mark.parametrize("case", STEPS)
def test_a_run_keeps_a_gpus_rules_and_gives_the_cpus_numbers(world, case):
    run = world.run(STEPS[case])
    with simulated_device() as waits:
        actual = resumed(world.store(), Workers(DEVICE), run)
    assert in_steps(waits) == INHERENT.get(case, set())
    assert any("Cohort._record" in wait.callers for wait in waits)
    compared = against_the_cpu(trained(world.store(), Workers(), run), actual, "fp32")
    assert compared["device"]["losses"] == pytest.approx(compared["cpu"]["losses"], rel=0.01)
    assert compared["passed"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only CUDA reports its waits")
@pytest.mark.parametrize("case", STEPS)
def test_cuda_waits_where_the_simulated_device_does(world, device, case):
    run, waits = world.run(STEPS[case], {"train.precision": "bf16"}), set()
    trained(world.store(), Workers(device), run)  # libraries wait as they start
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "called a synchronizing CUDA operation")
        warnings.showwarning = lambda *_: waits.add(Wait.here("a CUDA call"))
        torch.cuda.set_sync_debug_mode("warn")
        try:
            trained(world.store(), Workers(device), run)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert in_steps(waits) == INHERENT.get(case, set())


@pytest.mark.parametrize("room", [0, math.inf], ids=["images on the host", "images on the device"])
@pytest.mark.parametrize("augment", ["autoaugment", "autoaugment_each", "resized_crop", "crop_flip"])
def test_augmentation_never_waits(world, monkeypatch, augment, room):
    def images(device):
        loader = CohortContext.load(world.prepared, run, Workers(device)).loader
        if not augment.startswith("autoaugment"):
            return [loader.update(torch.arange(4), "main", 8, (0,)).batch.images_B3SS]
        drawn = []
        for operation in loader.transforms.autoaugment._AUGMENTATION_SPACE:
            loader.transforms.autoaugment._policies = [[(operation, 1.0, 5)]]
            drawn.append(loader.update(torch.arange(4), "main", 8, (0,)).batch.images_B3SS)
        return drawn

    run = world.run(ONLINE, {"train.augment": augment})
    expected = torch.stack(images(torch.device("cpu")))
    monkeypatch.setattr("clsweep.data.images.room_for_images", lambda device: room)
    with simulated_device() as waits:
        actual = torch.stack(images(DEVICE)).cpu()
    assert not [wait for wait in waits if "Feed._augmented" in wait.callers]
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda there: there + torch.ones(3), "mixes devices"),
        (lambda there: torch.ones(3)[there.long()], "mixes devices"),
        (lambda there: torch.zeros(()).add_(there.sum()), "mixes devices"),
        (torch.rand_like, "the device's generator"),
        (
            lambda there: F.adaptive_avg_pool2d(there.requires_grad_().expand(1, 3, 3), 2).sum().backward(),
            "no deterministic kernel",
        ),
    ],
)
def test_the_simulated_device_refuses_what_a_gpu_would(mistake, message):
    with simulated_device(), pytest.raises(RuntimeError, match=message):
        mistake(send(torch.ones(3), DEVICE))


@pytest.mark.parametrize(
    "action",
    [
        lambda there: there.sum().item(),
        lambda there: bool(there[0]),
        lambda there: there.tolist(),
        lambda there: there[there > 0],
        lambda there: there[torch.arange(2)],
        lambda there: torch.ones(3).to(there),
        lambda there: torch.tensor([1.0], device=there.device),
    ],
)
def test_the_simulated_device_notices_a_wait(action):
    with simulated_device() as waits:
        there = send(torch.ones(3), DEVICE) * torch.tensor(2)
        assert not waits
        action(there)
    assert waits


def test_stacked_passes_keep_a_gpus_rules(world, monkeypatch):
    sizes, backward = [], stacking._backward_of_a_stack
    monkeypatch.setattr(stacking, "_backward_of_a_stack", lambda *each: (backward(*each), sizes.append(len(each[1]))))
    runs = [world.run(MVP, {"train.lr": 0.00123}), world.run(MVP)]
    with simulated_device() as waits:
        actual = trained(world.store(), Workers(DEVICE, deterministic=False), *runs)
    assert 2 in sizes
    assert not in_steps(waits)
    assert against_the_cpu(trained(world.store(), Workers(), runs[-1]), actual, "fp32")["passed"]
