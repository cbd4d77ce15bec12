"""What a GPU needs of a step, checked without one. A tensor on the `meta` device has no values to read back."""

from dataclasses import replace

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters

from clsweep.backbones.vit import ViT
from clsweep.engine.evaluation import seen_logits
from clsweep.engine.journal import Journal
from clsweep.engine.train import Stage
from clsweep.engine.workers import Workers
from clsweep.learners.base import Learner
from tests.kit import CLASSES, ONLINE, TASK_AWARE

STEPS = {
    "mvp": ONLINE,
    "mvp-r": ONLINE | {"train.buffer": 10, "learner.top_k": 2, "train.logit_mask": "batch", "train.clip_norm": 1},
    "mvp's other forms": ONLINE | {"learner.gsf_form": "paper", "learner.contrastive_form": "paper"},
    "dap": TASK_AWARE | {"learner.name": "dap"},
    **{name: ONLINE | {"learner.name": name} for name in ("l2p", "dualprompt", "coda_prompt", "singleprompt")},
    "er": ONLINE | {"learner.name": "er", "train.buffer": 10, "train.cutmix": 1},
}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def steps_of(world, run, device):
    """Gives a function that makes updates in each phase of the second task, and a test batch's scores."""
    stage = Stage.load(world.prepared, run, Workers(device))
    member = stage.member(run)
    cohort = stage.cohort([member], Journal(world.store(), stage.feed.workers))
    cohort.journal.fail = lambda run, error: pytest.fail(repr(error))
    task, seen = cohort._task(1), torch.ones(CLASSES, dtype=torch.bool, device=device)
    stage.feed.task, phases = 1, member.phases(task)

    def steps():
        for phase in phases:
            member.begin_phase(phase, resuming=False)
            rows = cohort._with_replay(task.rows[:8], 8, (0,))
            cohort._update(stage.feed.update(rows, phase.name, len(cohort.stream.rows), (0,)), task, 0)
        return seen_logits(member.learner, next(stage.evaluator.batches(CLASSES, oracle=False))[0], seen)

    return steps


@pytest.mark.parametrize("settings", STEPS.values(), ids=STEPS)
def test_a_step_reads_no_value_back_from_the_device(world, settings, monkeypatch):
    # There is no fused Adam for `meta`, and torch's other kinds keep their step count on the host.
    monkeypatch.setattr(Learner, "make_optimizer", lambda learner, *_, **__: torch.optim.SGD(learner.parameters()))
    assert steps_of(world, world.run(settings), torch.device("meta"))().is_meta


@pytest.mark.parametrize("augment", ["autoaugment", "resized_crop", "crop_flip"])
def test_augmentation_stays_on_the_device(world, augment):
    feed = Stage.load(world.prepared, world.run(ONLINE, {"train.augment": augment}), Workers(torch.device("meta"))).feed
    draws = range(100 if augment == "autoaugment" else 1)  # it picks one of 25 pairs of operations
    assert all(feed.update(torch.arange(4), "main", 8, (draw,)).batch.images_B3SS.is_meta for draw in draws)


@needs_cuda
@pytest.mark.parametrize("settings", STEPS.values(), ids=STEPS)
def test_a_step_never_waits_for_cuda(world, settings):
    steps = steps_of(world, world.run(settings, {"train.precision": "bf16"}), torch.device("cuda", 0))
    steps()
    torch.cuda.set_sync_debug_mode("error")
    try:
        scores = steps()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert scores.isfinite().all()


@pytest.fixture
def compiler(monkeypatch):
    """Traces both passes as for a GPU, but generates no code."""
    backend, compile_blocks = CompileCounterWithBackend("aot_eager"), ViT.compile_blocks
    monkeypatch.setattr("clsweep.backbones.vit.pack_linear_layers", lambda *_: None)
    monkeypatch.setattr(ViT, "compile_blocks", lambda vit: compile_blocks(vit, backend))
    torch._dynamo.reset()
    counters.clear()
    yield backend
    torch._dynamo.reset()


def losses(outcome):
    return [each.loss for each in outcome.evaluations if each.loss]


def test_the_backbone_compiles_whole_and_once_for_any_member_setting_or_batch(world, compiler):
    brief, compiled = ONLINE | {"train.updates": 1}, Workers(compiles=True)
    [expected], [actual] = (world.train(world.run(brief), workers=each) for each in (Workers(), compiled))
    assert losses(actual) == pytest.approx(losses(expected), rel=1e-3)
    graphs = compiler.frame_count
    others = [{"learner.top_k": 3, "learner.pool_size": 5}, {"learner.gamma": 0.5, "learner.mask": False}]
    world.train(*(world.run(brief, each) for each in [*others, {"train.batch_size": 31}]), workers=compiled)
    assert compiler.frame_count == graphs > 0
    world.train(world.run(brief, {"learner.name": "l2p"}), world.run(STEPS["dap"]), workers=compiled)
    assert compiler.frame_count <= 6  # with or without a prefix, and a gradient to pass on; torch allows 8
    assert not counters["graph_break"]


@needs_cuda
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_compiled_cuda_follows_plain_cuda(world, precision):
    run, plain = world.run(ONLINE, {"train.precision": precision}), Workers(torch.device("cuda", 0))
    [expected], [actual] = (world.train(run, workers=each) for each in (plain, replace(plain, compiles=True)))
    assert losses(actual)[0] == pytest.approx(losses(expected)[0], rel=0.01 if precision == "fp32" else 0.15)
