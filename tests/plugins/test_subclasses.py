"""Nothing that a learner says about its own code is assumed of a user's subclass."""

import pickle
from itertools import count

import pytest
import torch

from clsweep.engine.predictor import TrainedModel
from clsweep.experiment.effects import has_effect
from clsweep.learners.registry import BUILTIN, LearnerCode
from clsweep.plugins.analysis import changes_itself
from clsweep.store.migrations.superseded import SupersededRuns
from clsweep.store.results import Results
from tests.golden.record import cases
from tests.kit import ONLINE, TASK_AWARE

MVP = """
from clsweep.learners.prompts.mvp import MVP
from clsweep.learners.prompts.settings import MVPSettings
"""
OWN_CLAIM = """
class MineSettings(MVPSettings):
    weight: float = 1.0
    def inert(self):
        return super().inert() | {"weight"}
class Mine(MVP):
    settings: MineSettings
"""
_numbers = count()


def learner(folder, text, name="Mine"):
    (path := folder / f"mine{next(_numbers)}.py").write_text(text)
    return {"learner.name": f"{path}:{name}"}


def subclass(folder, builtin, body="pass"):
    family, name = BUILTIN[builtin]
    return learner(folder, f"from clsweep.learners.{family}.{builtin} import {name}\nclass Mine({name}):\n    {body}")


@pytest.mark.parametrize("builtin", BUILTIN)
def test_every_key_of_a_subclass_counts(world, tmp_path, builtin):
    for keys in cases(builtin).values():
        parent, own = world.run(keys), world.run(keys, subclass(tmp_path, builtin))
        assert isinstance(own.learner, LearnerCode(builtin).settings_class())
        assert own.learner.values() | {"name": builtin} == parent.learner.values()
        assert (own.learner.inert(), own.learner.inert_in(own.scenario.task_aware)) == (set(), set())


@pytest.mark.parametrize(
    ("text", "name", "inert"),
    [
        ("class Mine(MVP): pass", "Mine", set()),
        ("class More(MVPSettings):\n    weight: float = 1.0\nclass Mine(MVP):\n    settings: More", "Mine", set()),
        (OWN_CLAIM, "Mine", {"weight"}),
        (OWN_CLAIM + "class Child(Mine): pass", "Child", set()),
        (OWN_CLAIM + "class More(MineSettings): pass\nclass Child(Mine):\n    settings: More", "Child", set()),
    ],
)
def test_only_what_a_learners_own_settings_say_makes_a_key_inert(world, tmp_path, text, name, inert):
    own = ONLINE | learner(tmp_path, MVP + text, name) | {"learner.gsf": False}
    run = world.run(own)
    assert run.learner.inert() == inert
    assert run.id != world.run(own, {"learner.gamma": 5}).id
    assert pickle.loads(pickle.dumps(run)) == run


@pytest.mark.parametrize(
    ("scenario", "key", "value", "body"),
    [
        (ONLINE, "train.momentum", 0.5, "def lr_factor(self, *_): return self.setup.train.momentum"),
        (ONLINE, "train.epochs", 9, "def lr_factor(self, *_): return getattr(self.setup.train, 'epochs')"),
        (TASK_AWARE, "train.buffer", 9, "def notes(self): return {'size': self.setup.train.buffer}"),
    ],
)
def test_a_key_that_the_engine_ignores_counts_if_the_learner_reads_it(world, tmp_path, scenario, key, value, body):
    for own, reads in ((subclass(tmp_path, "linear_probe", body), True), (subclass(tmp_path, "linear_probe"), False)):
        run = world.run(scenario, own)
        assert (run.id != world.run(scenario, own, {key: value}).id) == has_effect(run, key) == reads


def test_a_subclass_that_predicts_with_its_parents_training_state_loads_with_it(world, tmp_path):
    own = subclass(tmp_path, "lwf", "def logits(self, encoded): return self.head(encoded) + 9 * self.teacher(encoded)")
    run, store = world.run(ONLINE, own, {"train.updates": 1, "train.augment": "none"}), world.store()
    [trained] = world.train(run, store=store)
    assert torch.equal(TrainedModel(store, run.id, "cpu")._learner.teacher.weight, trained.tensors["teacher.weight"])


@pytest.mark.slow
@pytest.mark.parametrize("builtin", ["hide_prompt", "slca", "bic", "ranpac"])
def test_a_bare_subclass_trains_as_its_parent_does(world, tmp_path, builtin):
    keys = cases(builtin)["task_aware"] | {"dataset.train_per_class": 8, "train.epochs": 1}
    parent, own = (world.train(world.run(keys, each))[0] for each in ({}, subclass(tmp_path, builtin)))
    assert own.evaluations == parent.evaluations


HOOKS = {
    "self.mean = 0.9 * self.mean; self.mean[0] += 1; self.prompt[0] = 0; self.prompt.zero_()": False,
    "edits = []; edits.append(torch.add(1, 2))": False,
    "self.prompts.append(self.make())": True,
    "self.head = self.make()": True,
    "self.heads[task.index] = self.make()": True,
    "self.prompt.requires_grad_(True)": True,
    "self.prompt.data = torch.zeros(2)": True,
    "self.task += 1": True,
    "setattr(self, 'head', self.make())": True,
    "grow(self.prompts)\ndef grow(prompts): prompts.append(nn.Parameter(torch.zeros(1)))": True,
}


@pytest.mark.parametrize("hook", HOOKS)
def test_code_that_may_change_its_learner_is_told_from_code_that_only_writes_values(hook):
    init = "self.mean, self.prompt, self.task = nn.Buffer(x), nn.Parameter(x), 0"
    text = f"class Mine:\n def __init__(self): {init}\n def begin_task(self, task): {hook}"
    assert changes_itself((("mine.py", text),)) == HOOKS[hook]


@pytest.mark.parametrize(
    ("line", "thaws"),
    [("p.requires_grad_()", True), ("p.requires_grad = True", True), ("p.requires_grad_(False)", False)],
)
def test_so_is_code_that_thaws_a_parameter_from_the_start(line, thaws):
    assert changes_itself((("mine.py", f"class Mine:\n def __init__(self, p): {line}"),)) == thaws


def test_an_earlier_result_of_such_code_is_superseded(world, tmp_path):
    bodies = ["def begin_task(self, task): self.task = task.index", "pass"]
    runs = [world.run(ONLINE, {"train.updates": 1}, subclass(tmp_path, "linear_probe", body)) for body in bodies]
    world.train(*runs, store=(store := world.store()))
    results, superseded = [Results(store).result(run.id) for run in runs], SupersededRuns(store)
    assert list(map(superseded.because, results)) == [None, None]
    for result in results:
        del result["provenance"]["finished_at"]
    assert [bool(superseded.because(result)) for result in results] == [True, False]
