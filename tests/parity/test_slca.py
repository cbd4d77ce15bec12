from clsweep.learners.parts import Head
from tests.kit import TASK_AWARE
from tests.learners.vectors import assert_close, logits_of
from tests.parity import aligned_inputs
from tests.parity.aligned_inputs import CLASSES, WIDTH
from tests.parity.aligned_kit import every_loss, staged
from tests.parity.kit import released


def test_it_follows_the_released_program_through_training_and_alignment(world, monkeypatch):
    keys = {"learner.name": "slca", "learner.decay_after": 0.75, "train.epochs": 4, "train.batch_size": 5}
    stage, member = staged(world.run(TASK_AWARE, keys), aligned_inputs.class_stream(), CLASSES)
    first, expected = Head(WIDTH, CLASSES), released("slca", "aligned")
    first.weight.data = aligned_inputs.weight("head", CLASSES)
    member.learner._new_head = lambda: first
    assert_close(every_loss(stage, member, world.store(), monkeypatch), expected["losses"])
    assert_close(logits_of(stage, member.learner, aligned_inputs.class_test()[0]), expected["logits"])
