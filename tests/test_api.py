import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import clsweep
from clsweep.check.synthetic import write_domains
from clsweep.tracking.location import connect
from tests.kit import ONLINE, TASK_AWARE, outcome
from tests.sweep.commands import GATED, Command

ROOT = Path(__file__).parents[1]
LEARNS = {**ONLINE, "train.augment": "none", "train.lr": 0.02, "train.buffer": 30}


@pytest.fixture(scope="module")
def trained(world, tmp_path_factory):
    store = world.store().local_path()
    file = world.experiment(tmp_path_factory.mktemp("api") / "api.yaml", LEARNS, resources={"cpus_per_worker": 1})
    experiment = clsweep.load_experiment(file, overrides={"seeds": np.array([1, 2]), "learner.gamma": 1}, store=store)
    before = experiment.results()
    return experiment, store, before, experiment.run(in_process=True, quiet=True)


def test_results_come_as_data_frames(trained):
    experiment, _, before, after = trained
    assert (before["status"].tolist(), after["status"].tolist()) == (["pending"] * 2, ["done"] * 2)
    assert after[["seed", "learner.gamma"]].to_numpy().tolist() == [[1, 1], [2, 1]]
    assert after[["table", "row", "column"]].to_numpy().tolist() == [["api", "api", ""]] * 2
    last = experiment.curves().query("task_end and task == 2").set_index("id")["accuracy"]
    assert last.to_dict() == after.set_index("id")["a_last"].to_dict()


@pytest.mark.slow
def test_image_files_are_classified_as_the_test_set_was(world, trained):
    _, store, _, results = trained
    run_id, accuracy = results.loc[0, ["id", "a_last"]]
    images, model = sorted(world.folder.glob("images/test/*/*.png")), clsweep.load_model(run_id, store=store)
    predicted = model.predict(images)
    assert accuracy > 50
    assert 100 * np.mean(
        [name == image.parent.name for name, image in zip(predicted, images, strict=True)]
    ) == pytest.approx(accuracy)
    assert model.predict([Image.open(images[0]).convert("RGBA")]) == predicted[:1]
    with Command("predict", run_id[:8], *images[::8], "--store", store) as command:
        assert command.wait() == 0
        assert (
            command.output.splitlines()
            == [f"{image}\t{name}" for image, name in zip(images, predicted, strict=True)][::8]
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {**ONLINE, "train.precision": "bf16", "train.updates": 1},
        {**TASK_AWARE, "learner.name": "dap"},
        {**TASK_AWARE, "learner.name": "coda_prompt"},
        {**TASK_AWARE, "learner.name": "icarl"},
        {**TASK_AWARE, "learner.name": "l2p", "learner.vote_at_test": True, "learner.top_k": 1},
    ],
    ids=["mvp", "dap", "coda_prompt", "icarl", "a batch that votes"],
)
def test_loading_reproduces_the_stored_predictions(world, settings):
    run, store = world.run(settings), world.store()
    [stored] = world.train(run, store=store)
    model = clsweep.load_model(run.id, store=store.local_path())
    assert model.test_accuracy() == pytest.approx(stored.metrics["a_last"])
    assert confusion_of(model) == stored.evaluations[-1].confusion
    assert model.features(model.test_images([0, 1])).ndim == 2


def confusion_of(model):
    labels = model.test_predictions()[["true_class", "predicted_class"]].map(model.class_names.index)
    return [[*pair, count] for pair, count in sorted(Counter(map(tuple, labels.to_numpy().tolist())).items())]


def test_test_images_their_predictions_and_their_features_line_up(world, trained):
    _, store, _, results = trained
    model, files = clsweep.load_model(results["id"][0], store=store), sorted(world.folder.glob("images/test/*/*.png"))
    predictions, features_ND = model.test_predictions(), model.features(model.test_images())
    assert predictions["true_class"].tolist() == [file.parent.name for file in files]
    assert predictions["predicted_class"].tolist() == model.predict(files)
    assert torch.equal(features_ND, model.features(files))
    wrong = predictions.query("not correct").index
    assert model.predict(model.test_images(wrong)) == predictions.loc[wrong, "predicted_class"].tolist() != []
    torch.testing.assert_close(model.features(files[3]), features_ND[3:4], atol=1e-4, rtol=0)
    assert (features_ND.shape, model.features([]).shape) == ((48, 32), (0, 32))
    for images, message in ((model.test_images([48]), "no test image 48"), (features_ND, "not a Tensor")):
        with pytest.raises(clsweep.InputError, match=message):
            model.features(images)


@pytest.mark.slow
def test_a_learner_that_draws_at_random_on_domains_has_its_losses_and_its_own_predictions(world, tmp_path, monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)
    write_domains(tmp_path / "lights")
    (tmp_path / "noisy.py").write_text(
        "import torch\nfrom clsweep.learners import LinearProbe\nclass Noisy(LinearProbe):\n"
        "    def logits(self, encoded):\n        self.log(epoch=7)\n"
        "        return super().logits(encoded) + 9 * torch.rand(len(encoded), 6)"
    )
    keys = {"dataset.name": "domains", "dataset.source": "lights", "scenario.name": "domain", "train.epochs": 2}
    file = world.experiment(tmp_path / "e.yaml", keys, {"learner.name": "noisy.py:Noisy"}, seeds=[1])
    experiment = clsweep.load_experiment(file, store=(store := world.store()).local_path())
    [result] = experiment.run(in_process=True, quiet=True).to_dict("records")
    model = clsweep.load_model(result["id"], store=store.local_path())
    assert confusion_of(model) == outcome(store, result["id"]).evaluations[-1].confusion
    for domain, share in model.test_predictions().groupby("domain")["correct"].mean().items():
        assert 100 * share == pytest.approx(result[f"a_last.{domain}"])
    losses = experiment.loss_curves()
    assert losses.groupby("task")["loss"].mean().tolist() == pytest.approx(experiment.curves()["loss"].tolist())
    assert (losses["epoch"].max(), set(losses["epoch_logged"])) == (2, {7})
    [logged] = (client := connect(store, None)).search_runs(["1"], "tags.seed = '1'")
    points = client.get_metric_history(logged.info.run_id, "loss_by_update")
    assert sorted([point.step, point.value] for point in points) == losses[["updates", "loss"]].to_numpy().tolist()


def test_a_learner_predicts_with_the_code_that_trained_it_and_no_other(world, tmp_path):
    file = Path(shutil.copy(GATED.rpartition(":")[0], tmp_path / "mine.py"))
    run, store = world.run(ONLINE, {"learner.name": f"{file}:Gated", "train.updates": 1}), world.store()
    [stored] = world.train(run, store=store)
    file.write_text("raise SystemExit")
    for other in (f"{file}:Gated", "mvp"):
        with pytest.raises(clsweep.InputError, match="is not the code that run"):
            clsweep.load_model(run.id, store=store.local_path(), learner=other)
    for learner in (None, GATED):
        model = clsweep.load_model(run.id, store=store.local_path(), learner=learner)
        assert model.test_accuracy() == pytest.approx(stored.metrics["a_last"])


def test_wrong_ids_and_images_are_explained(trained, tmp_path):
    _, store, _, results = trained
    with pytest.raises(clsweep.InputError, match="no finished run"):
        clsweep.load_model("../nothing", store=store)
    (tmp_path / "notes.png").write_text("not an image")
    for name, message in (("notes.png", "damaged"), ("absent.png", "not a file")):
        with pytest.raises(clsweep.InputError, match=message):
            clsweep.load_model(results["id"][0], store=store).predict([tmp_path / name])


@pytest.mark.slow
def test_the_documented_example_runs(world, tmp_path, monkeypatch, capsys):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "models.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiments").mkdir()
    tiny = {"seeds": 1, "resources": {"cpus_per_worker": 1}, "profiles": {"demo": {"train.updates": 1}}}
    world.experiment(tmp_path / "experiments" / "mvp_ablation.yaml", ONLINE, **tiny)
    shutil.copy(next(world.folder.glob("images/test/*/*.png")), "digit.png")
    exec(example, {})
    assert "['class" in capsys.readouterr().out


@pytest.mark.servers
def test_the_wheel_runs_an_experiment_outside_the_checkout(world, tmp_path):
    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setenv("PYTHONPATH", str(tmp_path / "site"))  # ahead of the checkout's own editable install
        assert python("-c", "import clsweep; print(clsweep.__file__)").startswith(str(tmp_path / "site"))
        python(tmp_path / "site" / "bin" / "clsweep", "init", "mvp_ablation")
        tiny = f"backbone.name={world.folder / 'vit'}", "backbone.image_size=16", "dataset.train_per_class=4", "seeds=1"
        with Command("run", "mvp_ablation.yaml", "--profile", "demo", *(f"--set={each}" for each in tiny)) as command:
            assert command.wait() == 0
            assert re.search(r"\nMVP pool=10 .* \d+\.\d\d", command.output)
