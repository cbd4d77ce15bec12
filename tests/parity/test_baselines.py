"""The baselines, trained on `baseline_inputs`."""

from dataclasses import replace

import pytest
import torch

from tests.learners.vectors import assert_close, logits_of, train_recording
from tests.parity import baseline_inputs as given
from tests.parity.baseline_inputs import disjoint_tasks, first_lowest
from tests.parity.kit import parity_stage, released

ONLINE = {"scenario.name": "si_blurry", "scenario.tasks": 3, "train.batch_size": 8}
TASK_AWARE = {"scenario.name": "ticl", "scenario.tasks": 3, "train.batch_size": 12, "train.epochs": 2}
#: At its own rate a ResNet turns rounding into another run. The large decay makes up for the few steps.
RESNET = {"train.lr": 0.003, "train.weight_decay": 0.05, "learner.exemplars": 4}


class Replica:
    """Our side of a vector."""

    def __init__(self, world, name, tasks, *layers):
        self.name, run = name, world.run({"learner.name": name}, *layers)
        self.context = parity_stage(run, tasks, given.CLASSES)
        self.context.loader.cutmix = run.train.cutmix
        self.member = self.context.member(run)
        self.learner = self.member.learner
        self._fix_epoch_orders()

    def _fix_epoch_orders(self):
        complete = self.learner.complete_phase

        def in_order(phase, task):
            phase = complete(phase, task)
            rows = task.rows if phase.rows is None else phase.rows
            return phase if phase.stream else replace(phase, order=lambda: self.epoch_order(rows))

        self.learner.complete_phase = in_order

    def epoch_order(self, rows):
        return rows[given.epoch_order(rows)]

    def after_begin_task(self, action):
        original = self.learner.begin_task

        def begin_task(task):
            original(task)
            action(task)

        self.learner.begin_task = begin_task

    def train(self, store):
        self.losses, _ = train_recording(self.context, self.member, store)
        assert len(self.member.history.task_ends) == 3, "the run failed"
        return self

    def assert_matches(self, case, **others):
        logits = logits_of(self.context, self.learner.eval(), given.TEST_IMAGES)[:, : given.CLASSES - 1]
        ours, theirs = {"losses": self.losses, "logits": logits, **others}, released(self.name, case)
        assert ours.keys() == theirs.keys()
        for name, numbers in theirs.items():
            assert_close(ours[name], numbers)


class OneHead(Replica):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.after_begin_task(self._start_rows)

    def _start_rows(self, task):
        """A program that grows its head draws each task's rows as it begins, so no weight decay has reached them."""
        classes = task.new_classes if self.context.setup.task_aware else slice(None if task.index == 0 else 0)
        values = given.head(self.learner.vit.width + 1)[classes]
        self.learner.head.weight[classes], self.learner.head.bias[classes] = values[:, :-1], values[:, -1]


class Online(OneHead):
    def __init__(self, world, name, *layers, sizes=(24, 16, 16)):
        super().__init__(world, name, given.blurry_tasks(*sizes), ONLINE, *layers)

    def epoch_order(self, rows):
        return rows

    def train(self, store):
        draws = given.Draws()

        def rand(size, generator=None, dtype=None):
            if generator is not None:
                return draws.reservoir_shares(size)
            # Rainbow Memory's scores rise, so it evicts the first slot that it may.
            return draws.share() if size == () else torch.linspace(0, 1, size)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "rand", rand)
            patch.setattr(torch, "randint", lambda side, _: torch.tensor([draws.pixel(side), draws.pixel(side)]))
            patch.setattr(torch, "randperm", lambda count, generator=None: draws.permutation(count))
            return super().train(store)


class WithExemplars(Replica):
    def __init__(self, world, name, *layers, sizes=(22, 33, 22)):
        super().__init__(world, name, given.disjoint_tasks(*sizes), TASK_AWARE, *layers)
        backbone, heads = self.learner.network.backbone, self.learner.network.heads
        if not self.learner.settings.uses_vit:
            backbone.load_state_dict(given.resnet_weights(backbone.state_dict()), strict=False)
        self.after_begin_task(lambda task: heads.newest.copy_(given.head(*heads.newest.shape[1:])))

    def train(self, store):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "randperm", lambda count: torch.arange(count).roll(1))
            return super().train(store)

    def assert_matches(self, case, **others):
        super().assert_matches(case, exemplars=self.learner.exemplar_rows.sort().values, **others)


def test_finetune_matches_si_blurry(world, store):
    Online(world, "finetune", {"train.lr": 0.0003}).train(store).assert_matches("online")


def test_under_the_task_mask_finetune_matches_lamda_pilot(world, store):
    settings = {"train.logit_mask": "task", "train.weight_decay": 0.05, "learner.later_weight_decay": 0.02}
    ours = OneHead(world, "finetune", disjoint_tasks(22, 33, 22), TASK_AWARE, settings)
    ours.train(store).assert_matches("task_aware")


def test_linear_probe_matches_si_blurry(world, store):
    Online(world, "linear_probe").train(store).assert_matches("online")


def test_linear_probe_matches_lamda_pilots_fine_tuning_of_a_frozen_backbone(world, store):
    sgd = {"train.optimizer": "sgd", "train.lr": 0.05, "train.momentum": 0.0, "train.weight_decay": 0.05}
    ours = OneHead(world, "linear_probe", disjoint_tasks(22, 33, 22), TASK_AWARE, sgd)
    ours.train(store).assert_matches("task_aware")


def test_lwf_matches_si_blurry(world, store):
    ours = Online(world, "lwf")
    # An unseen class's first gradient is rounding alone, which in fp32 is large enough for Adam to scale up to a step.
    for head in (ours.learner.head, ours.learner.teacher):
        head.double().register_forward_pre_hook(lambda _, features: features[0].double())
    ours.train(store).assert_matches("online")


def test_er_matches_si_blurry(world, store):
    Online(world, "er", {"train.buffer": 24}).train(store).assert_matches("online")


EWC_PP = {"train.buffer": 12, "train.cutmix": 0.0, "learner.penalty_weight": 10_000.0}


def test_ewc_pp_matches_i_blurry(world, store):
    Online(world, "ewc_pp", EWC_PP).train(store).assert_matches("online")


RAINBOW_MEMORY = {"train.buffer": 12, "learner.memory_epochs": 6, "learner.memory_batch_size": 8}


def test_rainbow_memory_matches_si_blurry(world, store):
    ours = Online(world, "rainbow_memory", RAINBOW_MEMORY).train(store)
    ours.assert_matches("online", memory=ours.learner.memory.rows_M)


CLIB_TRAIN = {"train.buffer": 48, "train.batch_size": 4, "train.updates": 1, "train.cutmix": 0.0}
CLIB_RATE = {"learner.rate_step": 0.05, "learner.rate_records": 2}


def test_clib_matches_i_blurry(world, store, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "argmin", first_lowest)
    ours = Online(world, "clib", CLIB_TRAIN, CLIB_RATE, sizes=(120, 120, 240)).train(store)
    ours.assert_matches("online", memory=ours.learner.memory.rows_M, importance=ours.learner.importance_M)
    assert ours.learner.rate.moves > 0


ICARL_DECAY = {"train.weight_decay": 0.05, "learner.later_weight_decay": 0.02}
ICARL_MEMORIES = {"per_class": {"learner.exemplars": 4}, "total": {"learner.total_exemplars": 16}}


@pytest.mark.parametrize("case", ICARL_MEMORIES)
def test_icarl_matches_lamda_pilot(world, store, case):
    WithExemplars(world, "icarl", ICARL_DECAY, ICARL_MEMORIES[case]).train(store).assert_matches(case)


BIC = {"learner.held_out": 1, "learner.bias_epochs": 4}


def test_bic_matches_long_tailed_cil(world, store):
    ours = WithExemplars(world, "bic", RESNET, BIC).train(store)
    ours.assert_matches("task_aware", correction=torch.stack([ours.learner.alpha, ours.learner.beta]))


EEIL_FIRST_STAGE = {
    "learner.first_stage_form": "released",
    "learner.finetune_epochs": 2,
    "learner.finetune_lr": RESNET["train.lr"] / 2,
}
EEIL_PP_BALANCE = {
    "learner.balance_form": "released",
    "learner.balance_epochs": 1,
    "learner.balance_lr": RESNET["train.lr"],
}


def test_eeil_pps_released_forms_match_long_tailed_cil(world, store):
    WithExemplars(world, "eeil_pp", RESNET, EEIL_FIRST_STAGE, EEIL_PP_BALANCE).train(store).assert_matches("task_aware")


LUCIR_PP_BALANCE = {
    "learner.balance_form": "released",
    "learner.balance_epochs": 3,
    "learner.balance_lr": RESNET["train.lr"],
}
LUCIR_PP_BALANCE["learner.skip_small_tasks"] = True


def test_lucir_pps_released_form_matches_long_tailed_cil(world, store):
    WithExemplars(world, "lucir_pp", RESNET, LUCIR_PP_BALANCE, sizes=(22, 33, 12)).train(store).assert_matches(
        "task_aware"
    )


def test_with_padded_shortcuts_podnet_matches_long_tailed_cil(world, store):
    ours = WithExemplars(world, "podnet", RESNET, {"learner.padded_shortcuts": True})
    ours.train(store).assert_matches("task_aware")
