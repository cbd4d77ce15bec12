"""The compiled backbone. On a CPU both passes are traced as for a GPU, but no code is generated."""

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

from clsweep.backbones.edits import Adapter, LowRank
from clsweep.backbones.vit import ViT
from clsweep.engine.provenance import best_precision
from clsweep.engine.workers import Workers
from tests.device.checks import CASES, against_the_cpu, resumed, trained

MVP = CASES["mvp-online"]


@pytest.fixture
def compile_with(monkeypatch):
    compile_blocks = ViT.compile_blocks
    monkeypatch.setattr("clsweep.backbones.vit.pack_linear_layers", lambda *_: None)
    torch.compiler.reset()
    counters.clear()
    yield lambda backend: monkeypatch.setattr(ViT, "compile_blocks", lambda vit: compile_blocks(vit, backend))
    torch.compiler.reset()


def test_five_whole_graphs_serve_any_member_setting_or_batch(world, device, compile_with, caplog):
    compile_with(backend := CompileCounterWithBackend("inductor" if device.type == "cuda" else "aot_eager"))
    compiled, precision = Workers(device, compiles=True), best_precision(device) if device.type == "cuda" else "fp32"
    run, *others = (
        world.run(each, {"train.precision": precision})
        for each in (
            MVP,
            MVP | {"learner.top_k": 3, "learner.pool_size": 5, "train.batch_size": 31},
            *(CASES[case] for case in ("l2p-online", "dualprompt-task_aware")),
        )
    )
    actual = trained(world.store(), compiled, run)
    assert "uncompiled" not in caplog.text
    assert against_the_cpu(trained(world.store(), Workers(), world.run(MVP)), actual, precision)["passed"]
    assert trained(world.store(), compiled, *others, run) == resumed(world.store(), compiled, run) == actual
    assert backend.frame_count == 5
    assert not counters["graph_break"]


@pytest.mark.slow
def test_one_graph_serves_lora_and_adapters_of_any_rank_and_scale(world, device, compile_with, caplog, monkeypatch):
    monkeypatch.setattr("clsweep.backbones.compiled._GRAPHS", ())
    compile_with(backend := CompileCounterWithBackend("inductor" if device.type == "cuda" else "aot_eager"))
    vit = ViT(world.context(world.run(MVP)).setup.vit.build).to(device)
    compiled = ViT(vit.build).to(device)
    compiled.compile_blocks()
    graphs = []
    for size, rank, scale in ((4, 2, 0.5), (7, 5, 2.0), (3, 3, 1)):
        shapes = [(rank, vit.width), (vit.width, rank), (rank,), (size, 5, vit.width)]
        down, up, bias, tokens = (torch.randn(shape).div(4).to(device).requires_grad_() for shape in shapes)
        edits = [
            each
            for at in (4, 5, 3)
            for each in (LowRank(at, "v", down, up, scale), Adapter(at, down, up, down_bias=bias))
        ]
        # The graph is built at its first use, which may be inside a learner's checkpoint.
        ours, plain = (checkpoint(each.encode, tokens, edits, start=3, use_reentrant=False) for each in (compiled, vit))
        gradients = (torch.autograd.grad(each[:, 0].sum(), [down, up, bias]) for each in (ours, plain))
        torch.testing.assert_close((ours, next(gradients)), (plain, next(gradients)), atol=1e-4, rtol=1e-3)
        graphs.append(backend.frame_count)
    assert graphs == [1, 1, 1]
    assert "uncompiled" not in caplog.text


def test_a_backward_pass_that_does_not_compile_is_found_before_training(world, device, compile_with, caplog):
    def fail(graph, inputs):
        raise FileNotFoundError("Python.h: No such file or directory")

    compile_with(aot_autograd(fw_compiler=lambda graph, inputs: graph, bw_compiler=fail))
    run = world.run(MVP)
    assert trained(world.store(), Workers(device, compiles=True), run) == trained(world.store(), Workers(device), run)
    [warning] = [each for each in caplog.records if each.name.startswith("clsweep")]
    assert "uncompiled (FileNotFoundError: Python.h" in warning.getMessage()
