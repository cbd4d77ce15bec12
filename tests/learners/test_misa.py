import copy
import hashlib
import os

import pytest
import safetensors.torch
import torch

from clsweep.engine.predictor import TrainedModel
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.learners.prompts import settings
from clsweep.runs.stored import stored_run
from clsweep.store.results import Results
from tests.kit import ONLINE, TASK_AWARE
from tests.learners.by_hand import Driver

MISA = ONLINE | {"learner.name": "misa", "train.updates": 1, "train.batch_size": 32, "train.eval_every": 1000}
G, E = torch.linspace(-2, 2, 20 * 32).view(1, 20, 32), torch.linspace(3, -3, 10 * 60 * 32).view(10, 60, 32)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("made by the pickle",)


def files(folder, g=G, e=E):
    folder.mkdir(exist_ok=True)
    torch.save(g, folder / "g.pt")
    safetensors.torch.save_file({"any name": e}, folder / "e.safetensors")
    return {"learner.g_prompts": str(folder / "g.pt"), "learner.e_prompts": str(folder / "e.safetensors")}


def test_the_prompts_equal_the_files_before_the_first_update_and_go_on_training(world, tmp_path):
    driver = Driver(world, MISA, files(tmp_path, g=torch.nn.Parameter(G.half())))
    states = driver.record("before_step")
    driver.train()
    assert torch.equal(states[0]["general"], G.half().float().view(2, 10, 32))
    assert torch.equal(torch.stack([states[0][f"experts.{each}"] for each in range(10)]), E.view(10, 3, 20, 32))
    assert not torch.equal(states[-1]["general"], states[0]["general"])


def test_without_files_it_is_dualprompt_with_the_batch_mask(world):
    plain = {"learner.name": "dualprompt", "learner.g_length": 10, "train.logit_mask": "batch"}
    misa, dualprompt = world.train(world.run(MISA), world.run(MISA, plain))
    assert misa == dualprompt


def test_the_id_follows_a_files_content_and_not_its_path(world, tmp_path):
    first, moved = (world.run(MISA, files(tmp_path / folder)).id for folder in "ab")
    assert first == moved != world.run(MISA, files(tmp_path / "a", e=-E)).id
    assert first != world.run(MISA).id


def test_task_aware_dualprompt_does_not_read_them(world):
    plain = TASK_AWARE | {"learner.name": "dualprompt"}
    assert world.run(plain, {"learner.g_prompts": "/nowhere/g.pt"}).id == world.run(plain).id


def test_a_worker_trains_and_the_store_predicts_without_the_files(world, tmp_path):
    run, store = world.run(MISA, files(tmp_path)), world.store()
    for path in tmp_path.iterdir():
        path.unlink()
    [outcome] = world.train(copy.deepcopy(run), store=store)  # a copy is made as a pickle is
    torch.testing.assert_close(outcome.tensors["general"], G.view(2, 10, 32), atol=0.1, rtol=0)
    assert stored_run(store, Results(store).find(run.id)).id == run.id
    assert TrainedModel(store, run.id, "cpu").test_accuracy() == pytest.approx(outcome.metrics["a_last"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (torch.zeros(1, 20, 768), "is 1 × 20 × 768, but learner.g_length and the backbone's width ask for 1 × 20 × 32"),
        ({"g": G, "e": E}, "holds 2 tensors"),
        (G * torch.nan, "finite floating-point numbers"),
        (Payload(), "never run"),
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
    ids=["width", "two", "nan", "code", "empty", "pointer"],
)
def test_a_wrong_file_fails_its_run_with_the_cause(world, tmp_path, monkeypatch, content, cause):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "g.pt"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    run, store = world.run(MISA, {"learner.g_prompts": str(path)}), world.store()
    train_runs([run], RunWriter(store))
    reason = Results(store).failure(run.id)["reason"]
    assert "learner.g_prompts" in reason
    assert cause in reason
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("path", "cause"), [("/nowhere/g.pt", "does not exist"), ("/", "is not a file"), ("s3://lab/g.pt", "local path")]
)
def test_a_wrong_path_is_refused_at_once(world, path, cause):
    with pytest.raises(InputError, match=f"learner.g_prompts: .*{cause}"):
        world.run(MISA, {"learner.g_prompts": path})


def test_the_user_is_told_of_missing_prompts_and_of_other_weights(world, tmp_path, monkeypatch):
    def notes(*layers):
        return " ".join(load_experiment(world.experiment(tmp_path / "misa.yaml", MISA, *layers)).notes)

    given = files(tmp_path)
    assert "not the published method" in notes()
    assert notes(given) == ""
    published = {hashlib.sha256((tmp_path / "g.pt").read_bytes()).hexdigest()}
    monkeypatch.setattr(settings, "MISAS_FILES", published)
    assert "fit only the weights of google/vit-base-patch16-224-in21k" in notes(given)
    assert notes(given, {"backbone.name": "google/vit-base-patch16-224-in21k"}) == ""
