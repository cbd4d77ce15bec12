from tests.parity.baseline_kit import RESNET, WithExemplars

FIRST = {
    "learner.first_stage_form": "released",
    "learner.finetune_epochs": 2,
    "learner.finetune_lr": RESNET["train.lr"] / 2,
}
BALANCE = {"learner.balance_form": "released", "learner.balance_epochs": 1, "learner.balance_lr": RESNET["train.lr"]}


def test_its_released_forms_match_long_tailed_cil(world, store):
    WithExemplars(world, "eeil_pp", RESNET, FIRST, BALANCE).train(store).assert_matches("task_aware")
