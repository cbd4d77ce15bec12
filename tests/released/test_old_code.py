"""A user's learner that is written for an earlier release: its stored runs open, and it is never trained amiss."""

import json
import sys
from types import SimpleNamespace

import pytest
import torch

import clsweep
from clsweep.backbones.edits import Prefix, Tokens
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.structure import KEY, Structure
from clsweep.engine.train import ModelContext, train_runs
from clsweep.errors import InputError
from clsweep.learners.base import Learner, Setup
from clsweep.learners.settings import LearnerSettings
from clsweep.plugins.code import Code, run_file
from clsweep.store.migrations.backbone import for_stored_code
from clsweep.store.migrations.imports import MOVED
from clsweep.store.results import Results
from clsweep.train_settings import TrainSettings
from tests.kit import ONLINE
from tests.released.stores import unpack

LEARNER = """
from clsweep.learners.base import Learner
from clsweep.learners.parts import Head
from clsweep.learners.settings import HeadSettings

class ParentSettings(HeadSettings):
    {settings}

class Parent(Learner):
    {learner}

class Settings(ParentSettings): ...

class Own(Parent):
    settings: Settings

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.head = Head(self.vit.width, setup.classes)

    def logits(self, encoded):
        return self.head(encoded)
"""


def own(tmp_path, settings="pass", learner="pass"):
    (tmp_path / "own.py").write_text(LEARNER.format(settings=settings, learner=learner))
    return ONLINE | {"learner.name": f"{tmp_path}/own.py:Own", "train.updates": 1, "train.augment": "none"}


def failure_of(world, keys):
    train_runs([run := world.run(keys)], RunWriter(store := world.store()))
    return (Results(store).failure(run.id) or {}).get("reason")


@pytest.mark.parametrize(("owner", "hook"), [("learner", "phases"), ("settings", "schedule"), ("settings", "passes")])
def test_a_removed_hook_is_refused_by_a_sweep_and_by_the_engine(world, tmp_path, owner, hook):
    keys = own(tmp_path, **{owner: f"def {hook}(self, _): return ()"})
    experiment = clsweep.load_experiment(world.experiment(tmp_path / "e.yaml", keys), store=tmp_path / "store")
    with pytest.raises(InputError, match=f"defines `{hook}`.*CHANGELOG.md"):
        experiment.run(in_process=True, quiet=True)
    assert f"defines `{hook}`" in failure_of(world, keys)


def test_a_variation_that_replaces_mvps_private_key_loss_is_refused(world, tmp_path):
    text = "from clsweep.learners.prompts.mvp import MVP\nclass Own(MVP):\n    def _key_loss(self, encoded): return 0"
    (tmp_path / "own.py").write_text(text)
    assert "Use `key_loss`" in failure_of(world, ONLINE | {"learner.name": f"{tmp_path}/own.py:Own"})


def test_a_stored_models_code_may_still_choose_from_a_pool():
    text = "from clsweep.learners.prompts.pools import choose"
    choose = run_file(Code("learner", "own.py:Own", (("own.py", text),))).choose
    entries_BK, distances_BK = choose(SimpleNamespace(features_BD=torch.eye(3).flip(0)), torch.eye(3), 1)
    assert (entries_BK.tolist(), distances_BK.tolist()) == ([[2], [1], [0]], [[0]] * 3)


def test_a_setting_may_have_a_removed_hooks_name(world, tmp_path):
    assert failure_of(world, own(tmp_path, settings="schedule: str = 'cosine'; passes: int = 2")) is None


def test_finished_runs_with_removed_hooks_open_but_a_new_seed_is_refused(tmp_path):
    kept = unpack("a4b0bcc", tmp_path)
    more = clsweep.load_experiment(kept / "old_hooks.yaml", store=kept / "store", overrides={"seeds": [1, 2]})
    assert list(more.results().status) == ["done", "pending"]
    with pytest.raises(InputError, match="no longer calls"):
        more.run(in_process=True, quiet=True)


@pytest.mark.parametrize("arguments", ["{0: self.head.weight}", "None, self.head.weight", "prefixes={}"])
def test_the_old_arguments_of_encode_fail_in_training(world, tmp_path, arguments):
    method = f"def encode(self, batch): return self.vit.encode(batch.tokens_BND, {arguments})"
    assert "TypeError" in failure_of(world, own(tmp_path, learner=method))


def test_a_stored_models_code_may_still_give_them(world):
    model = ModelContext.load(world.prepared, world.run(ONLINE), torch.device("cpu"))
    new, old = model.setup.vit, for_stored_code(model).setup.vit
    tokens, prompts, prefix = torch.randn(2, 5, new.width), torch.randn(3, new.width), torch.randn(2, 3, new.width)
    read = Tokens(0, prompts, read=True)
    for now, then in (
        ([Prefix(1, prefix)], old.encode(tokens, {1: prefix, 2: None, 99: prefix})),
        ([Prefix(1, prefix), read], old.encode(tokens, prefixes={1: prefix}, prompts_BLD=prompts)),
        ([Tokens(2, prompts)], old.encode(tokens, {2: old.as_prefix(2, prompts)})),
    ):
        assert torch.equal(new.encode(tokens, now), then)
    assert not hasattr(new, "as_prefix")


def test_a_users_file_loads_whichever_way_it_imports_a_module_that_has_moved():
    forms = (
        "from clsweep.learners.{old} import __name__ as found",
        "import clsweep.learners.{old}; found = clsweep.learners.{old}.__name__",
        "from {parent} import {name}; found = {name}.__name__",
    )
    for number, old in enumerate(MOVED):
        parent, _, name = f"clsweep.learners.{old}".rpartition(".")
        text = forms[number % len(forms)].format(old=old, parent=parent, name=name)
        found = run_file(Code("learner", "own.py:Own", (("own.py", text),))).found
        assert found.startswith("clsweep.learners.")
        assert found.removeprefix("clsweep.learners.") not in MOVED


@pytest.mark.parametrize("path", ["prompts.router.Router", "adapters.plateaus.Plateaus", "prompts.pools.Matched"])
def test_saved_state_may_name_a_class_that_has_moved(monkeypatch, path):
    module, _, name = f"clsweep.learners.{path}".rpartition(".")
    monkeypatch.delitem(sys.modules, module, raising=False)
    is_tuple = name == "Matched"
    kept = {"fields": [1, 2], "class": [module, name]} if is_tuple else {"added": 0}
    added = [] if is_tuple else [{"class": [module, name], "attributes": {}}]
    text = json.dumps({"changed": {"": {"kept": kept}}, "added": added})
    learner = Learner(LearnerSettings(name="own"), Setup(None, 2, 1, False, 16, TrainSettings()))
    Structure(learner).restore({KEY: torch.tensor(list(text.encode()), dtype=torch.uint8)}, torch.device("cpu"))
    assert type(learner.kept).__name__ == name
