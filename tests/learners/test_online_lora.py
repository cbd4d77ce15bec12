import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from clsweep.errors import InputError
from clsweep.learners.adapters.online_lora import HardBuffer, Plateaus
from clsweep.learners.adapters.settings import OnlineLoRASettings
from clsweep.report.footnotes import memory
from tests.kit import ONLINE
from tests.learners.by_hand import Driver, nonzero_rows

ONLINE_LORA = ONLINE | {"learner.name": "online_lora", "train.augment": "none", "train.lr": 0.01}
ROWS = torch.arange(0, 96, 12)


def plateaus_in(losses, **changes):
    plateaus = Plateaus(OnlineLoRASettings(name="online_lora", window=3, **changes))
    return [step for step, loss in enumerate(losses) if plateaus.reached(torch.tensor(float(loss)))]


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([2] * 12, [2]),
        ([6] * 12, []),
        ([1, 4] * 6, []),
        ([4, 4, 4, 3, 3, 3, 3], [2]),  # a fall does not arm the detector
        ([4, 4, 4, 9, 3, 3, 3, 3], [2, 6]),
    ],
)
def test_a_plateau_is_a_low_and_level_loss_after_a_rise(losses, expected):
    assert plateaus_in(losses) == expected


def test_without_a_full_window_the_first_loss_can_be_a_plateau():
    assert plateaus_in([2, 2, 2], full_window=False) == [0]


@pytest.mark.parametrize(("form", "is_exact"), [("paper", True), ("released", False)])
def test_a_fold_changes_no_logit_and_the_rank_stays_within_the_width(world, form, is_exact):
    driver = Driver(world, ONLINE_LORA, {"learner.rank": 12, "learner.fold_form": form})
    learner, moved = driver.learner, []
    for number in range(4):
        learner.up_KPDR.data.normal_(std=0.1, generator=torch.Generator().manual_seed(number))
        learner.plateaus.count += 1
        before = driver.logits(ROWS)
        driver.member.call(learner._fold, (number,))
        moved.append((driver.logits(ROWS) - before).abs().max())
    assert not learner.up_KPDR.any()
    assert (max(moved) < 1e-5) == is_exact
    assert learner.folded.down_KPRD.shape[2] <= learner.vit.width


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=8), st.integers(1, 3), st.randoms())
def test_the_buffer_keeps_the_hardest_batches_with_their_labels(sizes, capacity, random):
    hard, losses = HardBuffer(capacity, torch.float32), random.sample(range(len(sizes)), len(sizes))
    for size, loss in zip(sizes, losses, strict=True):
        hard.add(torch.full((size, 2, 3), float(loss)), torch.full((size,), loss))
        hard.losses_M = hard.labels_M.float()
        hard.keep_hardest(hard.by_batch(hard.losses_M))
    hardest = sorted(zip(losses, sizes, strict=True), reverse=True)[:capacity]
    expected = [loss for loss, size in hardest for _ in range(size)]
    assert hard.labels_M.tolist() == hard.tokens_MND[:, 0, 0].tolist() == expected


def test_importance_is_the_mean_squared_gradient_of_the_four_hardest_samples(world):
    plateau = {"learner.window": 2, "learner.plateau_mean": 100, "learner.plateau_variance": 100}
    driver = Driver(world, ONLINE_LORA, plateau)
    learner, rows = driver.learner, driver.stream.tasks[0][:16]
    driver.step(driver.update(rows[:8]))
    losses = F.cross_entropy(driver.logits(rows), driver.loader.labels_N[rows], reduction="none")
    learner._fold = lambda: None  # so that the weights stay those of the estimate
    driver.step(driver.update(rows[8:]))
    squares = []
    for row in rows[losses.topk(4).indices, None]:
        loss = F.cross_entropy(learner.logits(learner.encode(driver.plain(row))), driver.loader.labels_N[row])
        squares.append(torch.autograd.grad(loss, learner.up_KPDR)[0].square())
    assert learner.importance_up.any()
    torch.testing.assert_close(learner.importance_up, sum(squares) / 4, atol=1e-9, rtol=1e-3)


@pytest.mark.parametrize("masked", [False, True])
def test_a_mask_is_optional_and_never_hides_a_replayed_class(world, masked):
    driver = Driver(world, ONLINE_LORA, {"learner.masked": masked, "train.logit_mask": "batch"})
    driver.step(driver.update(ROWS[:1]))
    gradient = driver.gradients(driver.update(ROWS[-1:]))["head.weight"]
    assert gradient.isfinite().all()
    assert nonzero_rows(gradient) == ({0, 5} if masked else set(range(6)))


def test_tables_note_its_memory(world):
    assert memory(world.run(ONLINE_LORA, {"train.batch_size": 64})) == "256 images"


def test_cutmix_is_refused(world):
    with pytest.raises(InputError, match="Set it to 0"):
        world.run(ONLINE_LORA, {"train.cutmix": 0.5})
