"""An export is made by one user in one place, and read by another elsewhere."""

import json
import re
import shlex
import shutil
import socket
import zipfile
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import MagicMock

import hypothesis
import pytest
import safetensors.torch
import torch
from hypothesis import strategies as st
from typer.testing import CliRunner

from clsweep.cli import app
from clsweep.errors import ClsweepError, InputError
from clsweep.experiment.file import load_experiment
from clsweep.export.privacy import Privacy
from clsweep.export.project import Project
from clsweep.planning.plan import Plan
from clsweep.report.figures.gallery import charts
from clsweep.report.model import Report
from clsweep.store.files import Store
from clsweep.store.results import Results
from tests.examples import example
from tests.released.stores import unpack
from tests.store.lab import command, faults

USER, HOST, SECRET = "zelda", "hyrule07", "s3cr3t-triforce"
PRIVATE = (USER, "hyrule", SECRET, "deepdisk", "ganon", "pytest-")
GIVEN = ["--profile", "quick", "--set", "train.updates=1"]
EXPERIMENT = """\
# By Zelda, on ganon. The password is {secret}.
description: Trained on {host} from {disk}/images; see https://{user}:{secret}@wiki.ganon.example/notes
dataset: {{name: folder, source: &images {disk}/images, side: 16}}  # ask ganon
backbone: {{name: vit, image_size: 16}}
scenario: {{name: "~/shared/recurring.py:Recurring", tasks: 2}}
train: {{batch_size: 16, eval_every: 16, augment: none, cutmix: 0}}
seeds: [1, 2]
tables:
  main:
    title: >  # ganon
      Methods
    metrics: [a_last, "weakest.py:WeakestClass"]
    rows:
      MVP: {{learner: mvp}}
      Ours: {{learner: "methods/ours.py:Ours"}}
      Broken: {{learner: {{name: "methods/ours.py:Ours", breaks: true}}}}
      Started: {{learner: {{name: dualprompt, g_prompts: "{disk}/g.safetensors"}}}}
  ordered:
    set: {{scenario: {{name: cil, tasks: 2, class_order: {{file: ../{user}_order.txt}}}}}}
    rows: {{Means: {{learner: simplecil}}}}
  later: {{from: "{disk}/winners.yaml"}}
search:
  trials: 3
  finalists: 1
  final_seeds: 1
  space:
    learner.name: [linear_probe, "{project}/methods/ours.py:Ours"]
    backbone.name: [vit]
    train.lr: [0.1, 0.01]
profiles:
  quick: {{seeds: [1], dataset: {{source: *images, train_per_class: 6}}}}
  cloud: {{dataset.source: "s3://key:{secret}@ganon-bucket/sets/images.zip?sig={secret}"}}
"""
OURS = '''\
"""Written by Zelda <z@ganon.example>, in /mnt/deepdisk/code."""

from helper import message  # see {project}/notes

from clsweep.learners import LinearProbe, LinearProbeSettings
from clsweep.settings import setting


class OursSettings(LinearProbeSettings):
    breaks: bool = setting(False, "whether it fails")  # for the test


class Ours(LinearProbe):
    settings: OursSettings

    def loss(self, encoded, targets):
        if self.settings.breaks:
            raise RuntimeError(message())
        return super().loss(encoded, targets)
'''


@contextmanager
def someone(name, home):
    with pytest.MonkeyPatch.context() as patch:
        for variable, value in {"HOME": home, "USER": name, "CLSWEEP_CACHE": home / "cache"}.items():
            patch.setenv(variable, str(value))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.delenv("CLSWEEP_STORE", raising=False)
        patch.setattr(socket, "gethostname", lambda: f"{HOST}.ganon.example" if name == USER else "laptop")
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it asked the network"))
        patch.setattr("clsweep.sweep.driver.open_tracker", lambda *_: MagicMock(close=lambda *_: None))
        yield


@pytest.fixture(scope="module")
def lab(world, tmp_path_factory):
    """A trained project, in a store that has another experiment too."""
    top = tmp_path_factory.mktemp("lab")
    home, disk = top / USER, top / "deepdisk"
    project = home / "paper"
    shutil.copytree(world.folder / "images", disk / "images")
    shutil.copytree(world.folder / "vit", project / "vit")
    width = safetensors.torch.load_file(project / "vit/model.safetensors")["cls_token"].shape[-1]
    safetensors.torch.save_file({"g": torch.ones(1, 10, width)}, disk / "g.safetensors")
    names = {"user": USER, "host": HOST, "secret": SECRET, "disk": disk, "project": project}
    classes = len(list((disk / "images/train").iterdir()))
    files = {
        project / "paper.yaml": EXPERIMENT.format(**names),
        project / "methods/ours.py": OURS.format(**names),
        project / "methods/helper.py": "import os\n\n\ndef message():\n    return os.getcwd() + ' nonag'[::-1]\n",
        project / "weakest.py": example("weakest.py"),
        home / "shared/recurring.py": example("recurring.py"),
        home / f"{USER}_order.txt": f"# from {disk}\n" + "".join(f"{each}\n" for each in reversed(range(classes))),
        disk / "winners.yaml": f"dataset: {{name: folder, source: images, side: 16}}\nbackbone.name: {project}/vit\n"
        "backbone.image_size: 16\nlearner: linear_probe\ntrain.lr: 0.02\n",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    with someone(USER, home), chdir(project):
        command("run", disk / "winners.yaml", "--set", "seeds=[7]", "--in-process")
        command("run", "paper.yaml", *GIVEN, "--in-process")
        command("export", "paper.yaml", *GIVEN)
    return project


@pytest.fixture
def author(lab):
    with someone(USER, lab.parent), chdir(lab):
        yield lab


def contents(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name.partition("/")[2]: opened.read(name) for name in opened.namelist()}


def unpacked(archive, folder):
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(folder)
        return folder / opened.namelist()[0].partition("/")[0]


def readme_commands():
    return [shlex.split(line)[1:] for line in re.findall(r"(?m)^clsweep .*", Path("README.md").read_text("utf-8"))]


def paper_parts(folder, *given):
    command("report", *given, "--out", folder / "tables.tex", "--appendix", folder / "appendix.tex")
    report = Report(Plan(load_experiment("paper.yaml", "quick", GIVEN[-1:]), Store("clsweep-store")))
    drawn = charts(report)
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}, list(drawn), drawn["mvp"].render("png")


@pytest.mark.slow
def test_no_byte_tells_whose_it_is(lab):
    files = contents(lab / "release.zip")
    everything = [(lab / "release.zip").read_bytes(), *files.values(), *map(str.encode, files)]
    assert [each for each in PRIVATE if any(each.encode() in content.lower() for content in everything)] == []
    [failure] = lab.glob("clsweep-store/failures/*")
    assert all(each in failure.read_text() for each in ("ganon", USER))
    assert b"# for the test" in files["methods/ours.py"]
    assert b'source: &images "external/1/images", side: 16}\n' in files["paper.yaml"]


@pytest.mark.slow
def test_it_holds_its_own_runs_and_no_weights(author):
    report = Report(Plan(load_experiment("paper.yaml", "quick", GIVEN[-1:]), Store("clsweep-store")))
    files = contents("release.zip")
    held = {Path(name).stem for name in files if name.startswith("clsweep-store/results/")}
    assert held == set(report.results) < set(Results(report.plan.store).outcomes().done)
    assert {Path(name).suffix for name in files if name.startswith("clsweep-store/")} == {".json"}


@pytest.mark.slow
def test_elsewhere_it_gives_the_same_paper_and_trains_to_the_same_ids(lab, world, tmp_path):
    with someone(USER, lab.parent), chdir(lab):
        ours = paper_parts(tmp_path / "ours", "paper.yaml", *GIVEN)
    away = lab.parents[1].rename(lab.parents[1].with_name("away"))
    try:
        folder = unpacked(away / USER / "paper/release.zip", tmp_path / "there")
        with someone("link", tmp_path / "link"), chdir(folder):
            shown, _, retrain = readme_commands()
            assert CliRunner().invoke(app, shown).output == Path("tables.txt").read_text("utf-8")
            assert paper_parts(tmp_path / "theirs", *shown[1:]) == ours
            store = Store("clsweep-store")
            assert faults(store) == []
            done = set(Results(store).outcomes().done)
            assert {run["id"] for run in json.loads(command("runs", "status=done", "--format", "json"))} == done
            with pytest.raises(InputError, match="without --models"):
                Results(store).model(Results(store).result(min(done)))
            command("export", *shown[1:], "--out", "again.zip")
            assert contents("again.zip")["tables.txt"] == Path("tables.txt").read_bytes()

            shutil.copytree(world.folder / "images", "external/1/images")
            shutil.copytree(world.folder / "vit", "vit")
            command(*retrain, "--in-process", "--set", "search=null", "--set", "tables.main=null")
            again = set(Results(Store("retrained")).outcomes().done)
            assert len(again) == 2
            assert again < done
            command("store", "copy", "retrained", "clsweep-store")
            command("store", "copy", "clsweep-store", "retrained")
            assert all(Results(store).model(each) for each in Results(store).results(again).values())
            assert set(Results(Store("retrained")).outcomes().done) == done
    finally:
        away.rename(lab.parents[1])


@pytest.mark.slow
def test_a_remote_copy_of_the_store_gives_the_same_bytes_and_replaces_an_earlier_export(author, tmp_path):
    command("store", "copy", "clsweep-store", remote := "memory://ganon-bucket/store")
    command("export", "paper.yaml", *GIVEN, "--out", out := tmp_path / "other.zip", "--models")
    assert any("/models/" in name for name in contents(out))
    command("export", "paper.yaml", *GIVEN, "--out", out, "--store", remote)
    assert out.read_bytes() == Path("release.zip").read_bytes()


@pytest.mark.slow
def test_another_file_is_left_alone_and_an_unfinished_experiment_needs_a_flag(author, tmp_path):
    (out := tmp_path / "thesis.zip").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        command("export", "paper.yaml", *GIVEN, "--out", out)
    assert out.read_text() == "mine"
    more = ["export", "paper.yaml", *GIVEN, "--out", out := tmp_path / "part.zip"]
    with pytest.raises(ClsweepError, match="no finished run"):
        command(*more, "--store", tmp_path / "empty", "--unfinished")
    with pytest.raises(ClsweepError, match="--unfinished"):
        command(*more, "--set", "tables.main.rows.L2P.learner=l2p")
    assert not out.exists()
    command(*more, "--set", "tables.main.rows.L2P.learner=l2p", "--unfinished")
    assert b"1 pending" in contents(out)["README.md"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "given"),
    [
        ("format1", ["table.yaml", "--set", "train.normalize=dataset", "--unfinished"]),
        ("a4b0bcc", ["rounds.yaml"]),
        ("a4b0bcc", ["tuned.yaml"]),
    ],
)
def test_what_earlier_releases_stored_is_exported(release, given, tmp_path):
    with chdir(unpack(release, tmp_path)):
        command("export", *given, "--store", "store")
        files = contents("release.zip")
        assert b"/tmp/" not in b"".join(files.values())
        assert files["tables.txt"].decode() == command("report", *given[:3], "--store", "store")


@pytest.mark.slow
def test_the_size_of_data_that_an_override_replaces_is_still_told(author, tmp_path):
    (file := author / "small.yaml").write_text(
        "dataset: {name: folder, source: ../../deepdisk/images, side: 16}\nbackbone: {name: vit, image_size: 16}\n"
        "learner: simplecil\nscenario: {name: cil, tasks: 2}\nseeds: [1]\n"
    )
    given = ["--set", "dataset={name: digits, train_per_class: 2, test_per_class: 2}", "--store", tmp_path / "store"]
    command("prepare", file, *given[2:])
    command("run", file, *given, "--in-process")
    command("export", file, *given, "--out", tmp_path / "small.zip")
    assert b"full scale has 96 training images" in contents(tmp_path / "small.zip")["tables.txt"]


@pytest.mark.slow
def test_a_key_whose_path_is_in_the_ids_is_refused_until_it_is_kept(author, tmp_path):
    (tmp_path / "ours.py").write_text(
        "from clsweep.learners import LinearProbe, LinearProbeSettings\nfrom clsweep.settings import setting\n"
        "class Settings(LinearProbeSettings):\n    logs: str = setting('', 'a folder', path=True)\n"
        "class Ours(LinearProbe):\n    settings: Settings\n"
    )
    given = ["--set", f"learner={{name: '{tmp_path}/ours.py:Ours', logs: /shared/logs}}", "--set", "seeds=[1]"]
    given = [author.parents[1] / "deepdisk/winners.yaml", *given, "--store", tmp_path / "store"]
    command("run", *given, "--in-process")
    with pytest.raises(InputError, match=r"learner\.logs is /shared/logs"):
        command("export", *given, "--out", tmp_path / "ours.zip")
    command("export", *given, "--out", tmp_path / "ours.zip", "--keep", "/shared")
    assert b"logs: /shared/logs" in contents(tmp_path / "ours.zip")["README.md"]


def test_a_path_is_found_among_tensors_but_not_by_chance():
    tensors = {"weight": torch.randn(500, 500, generator=torch.Generator().manual_seed(0))}
    assert Privacy([], []).found_in_bytes(safetensors.torch.save(tensors)) is None
    assert Privacy([], []).found_in_bytes(safetensors.torch.save(tensors, {"from": "/mnt/a/b.pt"})) == "/mnt/a/b.pt"


@pytest.mark.parametrize(
    "line",
    ['LOGS = "/home/someone/logs"', f'NAME = "{USER}"', 'URL = "https://wiki.lab/x"', 'api_token = "abcdef123456"'],
)
def test_private_text_that_counts_in_the_ids_is_refused_until_it_is_kept(line, load, tmp_path):
    (tmp_path / "recurring.py").write_text(f"{example('recurring.py')}\n{line}\n")
    with someone(USER, tmp_path / USER):
        experiment = load('scenario: "recurring.py:Recurring"')
        with pytest.raises(InputError, match=r"recurring.py:\d+ holds") as refusal:
            Project(experiment, Privacy([], []))
        [found] = re.findall(r"holds '(.*)', which", str(refusal.value))
        assert line.encode() in Project(experiment, Privacy([], [found])).files["recurring.py"]


@pytest.mark.parametrize("name", ["lora.py", "recurring.py", "listed.py", "spread.py", "growing.py", "distilled.py"])
def test_ordinary_code_has_nothing_private(name):
    assert not any(map(Privacy([], []).found_in_code, example(name).splitlines()))


@pytest.mark.parametrize(
    ("override", "exported"),
    [
        ("dataset.source=/mnt/disk/my images", 'dataset.source="external/1/my images"'),
        ("dataset={name: cifar10, source: /mnt/c}", 'dataset={name: cifar10, source: "external/1/c"}'),
        ("dataset.source=https://u:p@lab.example/c.tar.gz?sig=1", 'dataset.source="external/1/c.tar.gz"'),
        ("dataset.source=https://u:p@open.example/c.tar", 'dataset.source="external/1/c.tar"'),
        ("dataset.source=https://open.example/c.tar", "dataset.source=https://open.example/c.tar"),
        ("dataset.source=s3://bucket", 'dataset.source="external/1/data"'),
        (f"backbone=~/{USER}-vit", 'backbone="./external/1/redacted-vit"'),
        ("backbone=facebook/dino-vitb16", "backbone=facebook/dino-vitb16"),
        ("scenario={name: cil, class_order: seed}", "scenario={name: cil, class_order: seed}"),
    ],
)
def test_an_override_keeps_all_but_its_place(override, exported, load, tmp_path):
    with someone(USER, tmp_path / "home" / USER):
        (tmp_path / "e").mkdir()
        (file := tmp_path / "e/e.yaml").write_text("learner: simplecil")
        privacy = Privacy([], ["https://open.example"])
        assert Project(load_experiment(file, None, [override]), privacy).overrides == [exported]


@hypothesis.given(
    st.sampled_from(
        ["/mnt/{}/x", "~/{}", "~{}/x", "ssh://{}/x", r"C:\Users\{}", "{}@lab.org", "{}.lab.edu", "token: {}"]
    ),
    st.sampled_from(["", "see ", "(", "a='", "x,\n"]),
    st.sampled_from(["", ".", ")", "' b"]),
)
def test_prose_loses_a_private_text_wherever_it_stands(form, before, after):
    assert "ganondorf" not in Privacy([], []).prose(before + form.format("ganondorf") + after)
