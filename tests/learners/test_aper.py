import torch
import torch.nn.functional as F

from clsweep.learners.batch import Batch
from clsweep.learners.parts import pairwise_cosine
from tests.kit import TASK_AWARE, build_run
from tests.learners.by_hand import Driver, changed
from tests.learners.vectors import logits_of, train_recording
from tests.parity import inputs
from tests.parity.kit import parity_stage

APER = TASK_AWARE | {"learner.name": "aper", "learner.bottleneck": 4, "train.lr": 0.3}


def test_untrained_it_scores_as_simplecil(world):
    drivers = [Driver(world, APER), Driver(world, TASK_AWARE, {"learner.name": "simplecil"})]
    for driver in drivers:
        driver.learner.end_task(driver.task(0))
    torch.testing.assert_close(*(driver.logits(driver.stream.rows) for driver in drivers))


def test_only_the_first_task_has_updates(world):
    driver = Driver(world, APER)
    before, ends = driver.state(), driver.record("end_task")
    driver.train()
    assert changed(before, ends[0]) == set(before)
    assert changed(ends[0], ends[-1]) == {"sums_CE"}
    assert [each.loss is not None for each in driver.member.history.task_ends] == [True, False, False]


def test_a_class_that_recurs_adds_to_its_mean(store):
    run, tasks = build_run(APER | {"scenario.tasks": 2}), [torch.arange(6) % 3, torch.arange(4) % 3]
    context, labels = parity_stage(run, tasks, 3), torch.cat(tasks)
    member = context.member(run)
    train_recording(context, member, store)
    features = context.loader.encode(member.learner, torch.arange(10))
    expected = pairwise_cosine(features, F.one_hot(labels).float().T @ features)
    torch.testing.assert_close(logits_of(context, member.learner, inputs.images("train", labels)), expected)


def test_dropout_gives_a_sample_the_same_mask_however_workers_split_the_batch(world):
    adapters = Driver(world, APER, {"learner.dropout": 0.25}).learner.adapters

    def dropped(places):
        torch.manual_seed(0)
        edit = adapters.edits(Batch(None, None, 0, share=(places, 6)))[0]
        return edit.activation(torch.ones(len(places), 100, 4))

    whole = dropped(torch.arange(6))
    assert torch.equal(dropped(torch.arange(3, 6)), whole[3:])
    assert not torch.equal(whole[0], whole[1])
    assert abs((whole == 0).float().mean() - 0.25) < 0.03
    assert abs(whole.mean() - 1) < 0.04
