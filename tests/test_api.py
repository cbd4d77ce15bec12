import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import clsweep
from tests.kit import ONLINE, TASK_AWARE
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
    ],
    ids=["mvp", "dap", "coda_prompt", "icarl"],
)
def test_loading_reproduces_the_stored_accuracy(world, settings):
    run, store = world.run(settings), world.store()
    [stored] = world.train(run, store=store)
    assert clsweep.load_model(run.id, store=store.local_path()).test_accuracy() == pytest.approx(
        stored.metrics["a_last"]
    )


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
            assert re.search(r"\nMask \+ Cont .* \d+\.\d\d", command.output)
