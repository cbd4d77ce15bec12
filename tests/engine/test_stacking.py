"""Members' passes go through the backbone as one, and each run still ends as it does alone."""

import gc
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.backbones.borrowed import BorrowedViT
from clsweep.backbones.edits import Adapter, LowRank, Prefix, Tokens, tensors_of
from clsweep.backbones.stacked import encode_stacked, signature, stacks_exactly
from clsweep.engine import stacking
from clsweep.engine.checkpoints import Position
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.workers import Workers
from tests.engine import stacked_learners
from tests.engine.test_isolation import PROTOCOLS, endings

FAILURES = {
    "ReachesPastItsPool": "in encode: return batch.encode(",
    "RaisesInItsLoss": "ZeroDivisionError",
    "RaisesInItsBackwardPass": "ZeroDivisionError",
    "TurnsToNaN": "diverged",
}
OWN = [name for name, each in vars(stacked_learners).items() if stacked_learners.Plain in getattr(each, "__mro__", ())]


def runs_of(world, name, *changes, protocol="online"):
    learner = {"learner.name": f"{Path(stacked_learners.__file__)}:{name}" if name in OWN else name}
    return [world.run(PROTOCOLS[protocol], learner, each) for each in changes or ({"train.lr": 0.01}, {})]


@pytest.fixture
def stacks(monkeypatch):
    """For each stack that ran: its passes, and whether they trained."""
    ran = []

    def recording(vit, tokens, passes, start):
        features = encode_stacked(vit, tokens, passes, start)
        ran.append((len(passes), features.requires_grad))
        return features

    monkeypatch.setattr(stacking, "encode_stacked", recording)
    return ran


@pytest.fixture
def every_stack_is_exact(world, stacks):
    endings(world, runs_of(world, "Plain"))
    if not stacks:
        pytest.skip("this processor's products round by their number of rows, so exact runs do not stack")
    stacks.clear()


@pytest.fixture(scope="module")
def vit(world):
    return world.context(world.run()).setup.vit


@pytest.mark.parametrize(
    ("name", "protocol", "changes"),
    [
        ("mvp", "online", [{"learner.alpha": 0.1}, {"learner.pool_size": 7}, {"learner.mask": False}]),
        ("l2p", "online", [{"train.lr": 0.01}, {"learner.pool_size": 6}, {}]),
        ("dap", "task_aware", [{"train.lr": rate, "train.epochs": 2} for rate in (0.01, 0.02, 0.03)]),
    ],
)
@pytest.mark.usefixtures("every_stack_is_exact")
def test_updates_and_test_batches_are_stacked_and_change_no_bit(world, stacks, name, protocol, changes):
    often = {"dataset.test_per_class": 12} | ({"train.eval_every": 12} if protocol == "online" else {})
    runs = runs_of(world, name, *[each | often for each in changes], protocol=protocol)
    assert endings(world, runs) == [endings(world, [run])[0] for run in runs]
    assert (3, True) in stacks
    assert (3, False) in stacks or protocol == "task_aware"  # there each test batch has a size of its own


@pytest.mark.slow
def test_whatever_a_learner_does_with_its_features_each_ends_as_it_does_alone(world, monkeypatch):
    monkeypatch.setattr(stacking, "_MOST_ON_CPU", 10**7)
    has_its_own_shapes = ("Adapts", "DrawsOnEitherSideOfTheBackbone")
    runs = [run for name in OWN for run in runs_of(world, name, *([] if name in has_its_own_shapes else [{}]))]
    together = endings(world, runs)
    for run, ending in zip(runs, together, strict=True):
        name = run.learner.name.rpartition(":")[2]
        assert FAILURES[name] in ending if name in FAILURES else ending == endings(world, [run])[0], name


@pytest.mark.parametrize("name", ["NamesThemAndReturnsThem", "EncodesTwice", "dualprompt", "online_lora"])
def test_an_encode_that_only_returns_its_features_is_stacked(world, stacks, name):
    world.train(*runs_of(world, name), workers=Workers(deterministic=False))
    assert (2, True) in stacks


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_stack_whose_backward_pass_fails_leaves_each_to_run_alone(world, stacks, monkeypatch, precision):
    runs = runs_of(world, "Plain", *({"train.precision": precision, "train.lr": lr} for lr in (0.01, 0.02)))
    expected = world.train(*runs, workers=Workers(deterministic=False))
    assert (2, True) in stacks
    monkeypatch.setattr(stacking, "_backward_of_a_stack", lambda *_: 1 / 0)
    for one, other in zip(expected, world.train(*runs, workers=Workers(deterministic=False)), strict=True):
        torch.testing.assert_close(one.tensors, other.tensors, atol=0.02, rtol=0)


def test_no_pass_outlives_its_round(world, stacks):
    runs = runs_of(world, "KeepsThem")
    context = world.context(runs[0])
    context.loader.workers = Workers(deterministic=False)
    cohort = context.cohort([context.member(run) for run in runs], RunWriter(world.store()))
    gc.collect()
    gc.disable()
    try:
        cohort.train(Position())
        assert (2, True) in stacks
        assert not any(type(each) is stacking.DeferredPass for each in gc.get_objects())
    finally:
        gc.enable()


def test_what_shapes_and_trials_cannot_vouch_for_is_not_stacked(vit):
    tokens, down = torch.randn(2, 5, vit.width), torch.randn(3, vit.width)

    def waits(edit, **workers):
        stacks = stacking.Stacks(vit, Workers(**workers))
        stacks.take_turns([lambda: bool(stacks.defer(tokens, [edit], 0))] * 2)
        return stacks.defer(tokens, [edit], 0) is not None

    smooth = Adapter(1, down, down.T, activation=torch.nn.functional.silu)
    assert waits(Adapter(1, down, down.T))
    assert waits(smooth, deterministic=False)
    assert not waits(smooth)
    assert not waits(Tokens(torch.tensor(1), down), deterministic=False)


@pytest.mark.parametrize("is_wrong", [lambda chosen: (chosen == 2).any(), lambda chosen: len(chosen.unique()) == 1])
def test_a_trial_does_not_go_by_the_entries_that_happen_to_be_chosen(vit, monkeypatch, is_wrong):
    def rounding(vit, tokens, passes, start):
        return torch.stack([vit.encode(tokens, each, start=start) for each in passes]) + is_wrong(
            passes[0][0].chosen_BK
        )

    monkeypatch.setattr("clsweep.backbones.stacked.encode_stacked", rounding)
    edits = [Tokens(5, torch.randn(3, 2, vit.width), chosen_BK=torch.tensor([[0], [1], [0]]))]
    assert not stacks_exactly(vit, torch.randn(3, 5, vit.width), [edits, edits], 5)


@pytest.mark.parametrize("scales", [(2,), (2, 1), (2, 1, 1)])
@pytest.mark.parametrize("front", [(), (1,), (2,)])
def test_a_scale_for_each_sample_also_holds_for_prompts_that_they_share(vit, scales, front):
    tokens, prompts = torch.randn(2, 5, vit.width), torch.randn(4, vit.width)
    down, scale = torch.randn(3, vit.width), torch.tensor([0.1, 0.7])

    def encode(tokens, prompts, scale):
        return vit.encode(tokens, [Tokens(5, prompts), LowRank(5, "v", down, down.T, scale)], start=5)

    expected = torch.cat([encode(tokens[at, None], prompts, float(scale[at])) for at in range(2)])
    actual = encode(tokens, prompts.expand(*front, -1, -1), scale.view(scales))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(RuntimeError, match="size"):
        encode(tokens.repeat(2, 1, 1), prompts, scale)


def test_a_stack_that_rounds_otherwise_is_used_only_if_runs_need_not_repeat(world, stacks, monkeypatch):
    monkeypatch.setattr("clsweep.backbones.stacked.encode_stacked", lambda *each: encode_stacked(*each) * (1 + 2e-7))
    runs = runs_of(world, "mvp")
    world.train(*runs)
    assert not stacks
    world.train(*runs, workers=Workers(deterministic=False))
    assert stacks


@pytest.mark.parametrize(("precision", "threads"), [("bf16", 1), ("fp32", 2)])
def test_exact_runs_do_not_stack_where_one_trial_cannot_tell(world, stacks, monkeypatch, precision, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    world.train(*runs_of(world, "mvp", *({"train.precision": precision, "train.lr": lr} for lr in (0.01, 0.02))))
    assert not stacks


def test_a_stack_holds_no_more_than_its_limit(world, stacks, monkeypatch):
    runs = runs_of(world, "mvp", *({"train.lr": number / 100, "train.buffer": 0} for number in range(1, 6)))
    loader = world.context(runs[0]).loader
    monkeypatch.setattr(
        stacking, "_MOST_ON_CPU", 2 * loader.plain(loader.images, torch.arange(12), False).tokens_BND.numel()
    )
    monkeypatch.setattr(stacking, "stacks_exactly", lambda *_: True)
    world.train(*runs)
    assert min(size for size, trains in stacks if trains) == 2


@settings(max_examples=25)
@given(st.data())
def test_any_edits_give_in_a_stack_what_they_give_alone(vit, data):
    size, width = data.draw(st.integers(1, 3)), vit.width
    front = st.sampled_from([(), (1,), (size,)])
    kinds = st.sampled_from(["dropped", "kept", "read", "prefix", "lora", "adapter"])
    plan = data.draw(st.lists(st.tuples(kinds, st.integers(3, 5), front, front, st.booleans()), min_size=1, max_size=3))

    def edit(pool, kind, block, first, second, pools):
        def drawn(*shape):
            return torch.randn(shape).div(4).requires_grad_()

        if kind in ("lora", "adapter"):
            parts = drawn(*first, 2, width), drawn(*second, width, 2), drawn(*second) if pools else 0.5
            bias = drawn(*second, 2)
            return LowRank(block, "k", *parts) if kind == "lora" else Adapter(block, *parts, down_bias=bias)
        first, chosen_BK = ((pool,), torch.randint(-pool, pool, (size, 2))) if pools else (first, None)
        if kind == "prefix":
            return Prefix(block, drawn(*first, 2, 3, width), chosen_BK=chosen_BK)
        return Tokens(block, drawn(*first, 3, width), kept=kind == "kept", read=kind == "read", chosen_BK=chosen_BK)

    passes, tokens = [[edit(pool, *each) for each in plan] for pool in (2, 9, 4)], torch.randn(size, 5, width)
    assert len(set(map(signature, passes))) == 1
    trained = [each for edits in passes for each in tensors_of(edits) if each.requires_grad]
    stacked = encode_stacked(vit, tokens, passes, 3)
    alone = torch.stack([vit.encode(tokens, edits, start=3) for edits in passes])
    gradients = [torch.autograd.grad(each[..., :2].sum(), trained, materialize_grads=True) for each in (stacked, alone)]
    torch.testing.assert_close((stacked, gradients[0]), (alone, gradients[1]), atol=1e-4, rtol=1e-3)


def test_a_users_learner_holds_no_backbone_until_it_reaches_into_it(world):
    [run] = runs_of(world, "Plain", {})
    context = world.context(run)
    member = context.member(run)
    context.cohort([member], RunWriter(world.store())).train(Position())
    before = member.size_in_bytes
    assert not member.learner.vit.eval().requires_grad_(False).is_built
    weights = sum(each.nbytes for each in member.learner.vit.parameters())
    assert member.size_in_bytes - before == weights > 0
    resumed, (tensors, record) = context.member(run), member.state()
    resumed.restore(tensors, record | {"history": {"evaluations": [], "costs": {}}})
    assert resumed.learner.vit.is_built


@pytest.mark.parametrize(
    "change",
    [
        lambda vit: [each.data.zero_() for each in vit.parameters()],
        lambda vit: [each.zero_() for each in vit.state_dict().values()],
        lambda vit: vit.apply(lambda each: each.weight.data.zero_() if hasattr(each, "weight") else None),
        lambda vit: vit.get_submodule("model.blocks.1.mlp").register_forward_hook(lambda *each: -each[-1]),
        lambda vit: vit.model.blocks[0].attn.qkv.weight.zero_(),
        lambda vit: setattr(vit, "_run_block", lambda index, tokens, *_: tokens),
    ],
)
def test_every_way_into_a_borrowed_backbone_leads_to_a_copy(vit, change):
    tokens, borrowed = torch.randn(2, 5, vit.width), BorrowedViT(vit)
    before = vit.encode(tokens), vit.class_position_D.clone()
    assert torch.equal(borrowed.encode(tokens), before[0])
    borrowed.class_position_D.zero_()
    change(borrowed)
    assert not torch.equal(borrowed.encode(tokens), before[0])
    assert all(map(torch.equal, (vit.encode(tokens), vit.class_position_D), before))
