from tests.parity.baseline_kit import RESNET, WithExemplars

BALANCE = {"learner.balance_form": "released", "learner.balance_epochs": 3, "learner.balance_lr": RESNET["train.lr"]}
BALANCE["learner.skip_small_tasks"] = True


def test_its_released_form_matches_long_tailed_cil(world, store):
    WithExemplars(world, "lucir_pp", RESNET, BALANCE, sizes=(22, 33, 12)).train(store).assert_matches("task_aware")
