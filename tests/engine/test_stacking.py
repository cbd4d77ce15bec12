"""Members' passes go through the backbone as one, and each run still ends as it does alone."""

from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.backbones.borrowed import BorrowedViT
from clsweep.backbones.edits import Adapter, LowRank, Prefix, Tokens, tensors_of
from clsweep.backbones.stacked import encode_stacked, signature
from clsweep.engine import stacking
from clsweep.engine.checkpoints import Position
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.workers import Workers
from tests.engine import stacked_learners
from tests.engine.test_isolation import PROTOCOLS, endings

FAILURES = {"ReachesPastItsPool": "IndexError", "RaisesInItsLoss": "ZeroDivisionError", "TurnsToNaN": "diverged"}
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
    runs = runs_of(world, name, *[each | {"dataset.test_per_class": 12} for each in changes], protocol=protocol)
    assert endings(world, runs) == [endings(world, [run])[0] for run in runs]
    assert (3, True) in stacks
    assert (3, False) in stacks or protocol == "task_aware"  # there each test batch has a size of its own


@pytest.mark.slow
def test_whatever_a_learner_does_with_its_features_each_ends_as_it_does_alone(world, monkeypatch):
    monkeypatch.setattr(stacking, "_MOST_ON_CPU", 10**7)
    runs = [run for name in OWN for run in runs_of(world, name, *([] if name == "Adapts" else [{}]))]
    together = endings(world, runs)
    for run, ending in zip(runs, together, strict=True):
        name = run.learner.name.rpartition(":")[2]
        assert FAILURES[name] in ending if name in FAILURES else ending == endings(world, [run])[0], name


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
    assert not member.learner.vit.is_built
    weights = sum(each.nbytes for each in member.learner.vit.parameters())
    assert member.size_in_bytes - before == weights > 0


@pytest.mark.parametrize(
    "change",
    [
        lambda vit: [each.data.zero_() for each in vit.parameters()],
        lambda vit: [each.zero_() for each in vit.state_dict().values()],
        lambda vit: vit.apply(lambda each: each.weight.data.zero_() if hasattr(each, "weight") else None),
        lambda vit: vit.get_submodule("model.blocks.1.mlp").register_forward_hook(lambda *each: -each[-1]),
        lambda vit: vit.model.blocks[0].attn.qkv.weight.zero_(),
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
