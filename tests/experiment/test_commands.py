import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from clsweep.cli import app
from clsweep.errors import InputError
from clsweep.experiment.catalogue import bundled_experiments, sections
from clsweep.experiment.file import load_experiment
from tests.examples import example
from tests.experiment.views import meaning


@pytest.fixture
def clsweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("arguments", "copy"),
    [
        (["mvp_ablation"], "mvp_ablation.yaml"),
        (["MVP-Ablation.yaml", "my studies/"], "my studies/mvp_ablation.yaml"),
        (["mvp_ablation", "a/b/mine.YML"], "a/b/mine.YML"),
    ],
)
def test_init_copies_an_experiment_with_its_schema(clsweep, arguments, copy):
    assert copy in clsweep("init", *arguments)
    assert meaning(load_experiment(copy)) == meaning(load_experiment(bundled_experiments()["mvp_ablation"]))
    text = Path(copy).read_text(encoding="utf-8")
    assert text.startswith("# yaml-language-server: $schema=schema.json\n") and text.count("$schema") == 1
    assert Path(copy).with_name("schema.json").read_text() == clsweep("schema")


def test_init_never_overwrites(clsweep):
    for name in ("mine.yaml", "schema.json"):
        Path(name).write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        clsweep("init", "mvp_ablation", "mine.yaml")
    assert "schema.json is left as it is" in clsweep("init", "mvp_ablation")
    assert Path("mine.yaml").read_text() == Path("schema.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["mvp_ablaton"], "Did you mean 'mvp_ablation'"), (["mvp_ablation", "notes"], "notes is a file")],
)
def test_init_refuses_a_wrong_name_or_path(clsweep, arguments, cause):
    Path("notes").touch()
    with pytest.raises(InputError, match=cause):
        clsweep("init", *arguments)


def test_list_names_everything_within_a_screens_width(clsweep):
    lines = clsweep("list").splitlines()
    owners = {name: owner for section in sections().values() for name, owner in section.items()}
    keys = {key for owner in owners.values() for key in owner.fields()}
    assert {*sections(), *owners, *keys, *bundled_experiments()} <= {line.split()[0] for line in lines if line}
    assert "alpha 0.5 α, the weight of GSF [>= 0, <= 1]" in [" ".join(line.split()) for line in lines]
    assert max(map(len, lines)) <= 120


@pytest.mark.parametrize(
    ("name", "shown", "left_out"),
    [
        ("MVP", ["alpha", "head", "import MVP, MVPSettings", "key_loss(self, encoded, targets)"], "l2p"),
        ("dap", ["lr 0.01, batch_size 64", "On imagenet_r: epochs 50.", "- Adam's betas"], "Online,"),
        ("simplecil", ["A class that comes back"], "logit_mask"),
        ("eeil_pp", ["every old head", "(Liu et al., 2022)", "- `resnet18` takes", "epochs 90"], "from scratch."),
        ("misa", ["pretrained_prompt/"], "The port"),
        ("ewc++", ["learner: ewc_pp", "import EWC, EWCSettings"], "one of these"),
        ("si-blurry", ["scenario: si_blurry (online)", "tasks"], "ticl"),
        ("cifar100", ["dataset: cifar100", "train_per_class"], "cub200"),
        ("train", ["logit_mask"], "cohort_size"),
        ("learners", ["mvp (online)", "l2p"], "cub200"),
        ("datasets", ["DomainNet: 345"], "115 GB"),
        ("mvp_ablation", ["Profiles: "], "mvp_alpha"),
        ("experiments", ["mvp_ablation", "mvp_alpha"], "cohort_size"),
        ("spread.py:Spread", ["the keys' overlap", "alpha", "select_entries"], "l2p"),
        ("spread.py", ["the keys' overlap", "`encoded` has features_BD, query_BD, entries_BK."], "SpreadSettings("),
    ],
)
def test_list_describes_one_thing(clsweep, name, shown, left_out):
    Path("spread.py").write_text(example("spread.py"), encoding="utf-8")
    listed = clsweep("list", name)
    assert [words for words in shown if words not in listed] == []
    assert left_out not in listed


def test_list_prints_the_whole_description_of_every_name(clsweep):
    for section in ("dataset", "scenario", "learner"):
        for name, owner in sections()[section].items():
            listed = clsweep("list", name)
            assert [each for each in owner.__doc__.split("\n\n") if squeezed(each) not in squeezed(listed)] == []
            assert max(map(len, listed.splitlines())) <= 120


@pytest.mark.parametrize(
    ("written", "read"),
    [
        *[('"task_aware"', "(task-aware)"), ('{"online"}', "(online)"), ('"both"', None), ("()", None), ("None", None)],
        *[('["online", "task_aware"]', "(online, task-aware)"), ('("online", "task-aware")', None)],
    ],
)
def test_protocols_are_one_name_or_several_and_any_other_is_refused(clsweep, written, read):
    code = example("spread.py").replace("(MVPSettings):", f"(MVPSettings):\n    protocols = {written}")
    Path("spread.py").write_text(code, encoding="utf-8")
    if read:
        assert read in " ".join(clsweep("list", "spread.py").split())
    else:
        with pytest.raises(InputError, match=r"protocols is .* Write \('online', 'task_aware'\)"):
            clsweep("list", "spread.py")


def test_a_plan_tells_of_a_dash(clsweep):
    Path("e.yaml").write_text("tables: {t: {grid: {learner.name: [l2p, dap]}}}")
    assert "Note: table 't' has a dash for dap in si_blurry" in clsweep("plan", "e.yaml")


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mpv", "Did you mean 'mvp'"), ("", "nothing called"), ("gone.py:X", "cannot read"), ("a.py", "cannot read")],
)
def test_list_refuses_what_it_does_not_know(clsweep, name, cause):
    with pytest.raises(InputError, match=cause):
        clsweep("list", name)


@pytest.mark.parametrize(("command", "text", "code"), [("run", "gamma: 1", 2), ("plan", "learner.gamma: 1", 0)])
def test_checking_a_file_imports_nothing_slow_and_shows_no_traceback(tmp_path, command, text, code):
    (tmp_path / "e.yaml").write_text(text)
    arguments = [sys.executable, "-X", "importtime", "-m", "clsweep", command, "e.yaml", "--store", "store"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
    imports = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    said = [line for line in done.stderr.splitlines() if line not in imports]
    assert done.returncode == code
    assert said == (["Error: e.yaml:1: unknown key 'gamma'. Did you mean 'learner.gamma'?"] if code else [])
    assert {line.split()[-1] for line in imports} & {"ruamel", "torch", "ray", "optuna", "mlflow"} == {"ruamel"}
