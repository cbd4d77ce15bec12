"""Trains a prompt method on `prompt_inputs`, from the tensors that its released program started from."""

from dataclasses import replace

import torch

from tests.kit import ONLINE, TASK_AWARE
from tests.learners.vectors import assert_close, in_stored_order, logits_of, train_recording
from tests.parity.kit import parity_stage
from tests.parity.prompt_inputs import CLASSES, DISJOINT_TASKS, ONLINE_TASKS, TEST_IMAGES, initial

STREAM, EPOCHS = ONLINE, TASK_AWARE | {"train.lr": 0.01}


class Trial:
    """`given` are the prefixes of the parameters that start from `initial`; by default all do."""

    def __init__(self, world, *layers, given=""):
        self.run, self.store = world.run(*layers), world.store()
        self.stage = parity_stage(self.run, DISJOINT_TASKS if self.run.scenario.task_aware else ONLINE_TASKS, CLASSES)
        self.member = self.stage.member(self.run)
        self.learner = self.member.learner
        for name, parameter in self.learner.named_parameters():
            if name.startswith(given):
                parameter.data.copy_(initial(name, *parameter.shape))
        in_stored_order(self.learner)

    def losses(self):
        return train_recording(self.stage, self.member, self.store)[0]

    def logits(self):
        self.learner.eval()
        return logits_of(self.stage, self.learner, TEST_IMAGES)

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
