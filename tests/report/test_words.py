import pytest

from clsweep.experiment.variants import Heading
from clsweep.learners.registry import builtin_names
from clsweep.report.words import heading_words, setting_words


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("learner.lambda", 0.5, "λ = 0.5"),
        ("learner.lambda_from", "latest_task", "λ from = latest task"),
        ("learner.backbone_lr", 1e-4, "backbone learning rate = 0.0001"),
        ("learner.mask", False, "mask = off"),
        ("train.updates", 1, "updates a batch = 1"),
        ("scenario.name", "si_blurry", "Si-Blurry"),
        ("learner.name", "/home/me/my_method.py:Mine", "Mine"),
        ("backbone.name", "vit_tiny_patch16_224", "vit_tiny_patch16_224"),
    ],
)
def test_a_setting_reads_as_in_a_paper(key, value, words):
    assert setting_words(key, value) == words


def test_every_built_in_learner_has_its_papers_name():
    assert [name for name in builtin_names() if setting_words("learner.name", name).islower()] == []


def test_a_heading_keeps_the_users_name_and_tells_only_what_its_label_does():
    swept = {"learner.name": "l2p", "learner.pool_size": 5, "learner.gamma": 2}
    assert heading_words(Heading("my_row", {})) == "my_row"
    assert heading_words(Heading("l2p, pool_size=5", swept)) == "L2P, pool size = 5"
    assert heading_words(Heading("l2p, pool_size=5", swept), "learner.pool_size") == "L2P"
