"""Nothing that a store holds or names is run, unless this user has loaded that code before or says to trust it."""

import json
import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.plugins import code as codes
from clsweep.plugins.code import Code
from clsweep.plugins.stored import code_path
from clsweep.store.files import Store
from clsweep.store.sweeps import record_run_list
from tests.examples import example
from tests.kit import ONLINE
from tests.report.sweeps import searched

QUICK = ONLINE | {"train.updates": 1, "train.augment": "none"}
#: Leaves a line with its own file's name whenever it is run.
WITNESS = "import os\n\nwith open(os.environ['WITNESS'], 'a') as file:\n    file.write(__file__ + '\\n')\n"
FILES = {"helper.py": WITNESS, "lora.py": "import helper\n" + example("lora.py")}
FILES["recurring.py"] = "import helper\n" + example("recurring.py")


def project(folder, **changes):
    folder.mkdir()
    for name, text in (FILES | changes).items():
        (folder / name).write_text(text)
    return {"learner.name": f"{folder}/lora.py:LoRA", "scenario.name": f"{folder}/recurring.py:Recurring"}


def become(monkeypatch, home):
    """Another user, in a new process. Gives the file that tells what has run since."""
    home.mkdir()
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    monkeypatch.setenv("WITNESS", str(home / "ran"))
    codes._load.cache_clear()
    return home / "ran"


@pytest.fixture(scope="module")
def theirs(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("colleague")
    with pytest.MonkeyPatch.context() as patch:
        become(patch, folder / "home")
        run, store = world.run(QUICK, project(folder / "project")), world.store()
        world.train(run, store=store)
    record_run_list(
        store, "theirs", "", [run.to_record() | {"labels": {"table": "t", "row": "r", "column": "", "name": "r"}}]
    )
    return run, store


@pytest.fixture
def shared(theirs, tmp_path, monkeypatch):
    """The colleague's run, a copy of their store, and this user's witness."""
    run, store = theirs
    return run, Store(shutil.copytree(store.local_path(), tmp_path / "store")), become(monkeypatch, tmp_path / "me")


def command(store, *words):
    return CliRunner().invoke(app, [*map(str, words), "--store", str(store)])


def refusal(outcome):
    assert outcome.exit_code
    return outcome.output + str(outcome.exception)


def change(store, path, **fields):
    store.write(path, store.read(path) | fields)


def test_a_colleagues_code_is_refused_with_where_to_read_all_of_it(shared, world, tmp_path):
    run, store, ran = shared
    image = next(world.folder.glob("images/test/*/*.png"))
    asks = [("predict", run.id, image), ("show", run.id, "--out", tmp_path / "out")]
    with pytest.raises(clsweep.InputError, match="trust_code=True") as refused:
        clsweep.load_model(run.id, store=str(store))
    assert all("--trust-code" in refusal(command(store, *words)) for words in asks)
    folders = map(Path, re.findall(r": (\S+), a copy of", str(refused.value)))
    assert {path.name: path.read_text() for folder in folders for path in folder.iterdir()} == FILES
    assert not ran.exists()
    assert not (tmp_path / "out").exists()

    assert [command(store, *words, "--trust-code").exit_code for words in asks] == [0, 0]
    assert clsweep.load_model(run.id, store=str(store), trust_code=True).predict([image])
    assert ran.exists()
    with pytest.raises(clsweep.InputError, match="never loaded"):  # that was for once
        clsweep.load_model(run.id, store=str(store))


def test_commands_that_only_read_run_nothing(shared, tmp_path):
    run, store, ran = shared
    for words in (["runs"], ["show", run.id], ["store", "verify"], ["store", "gc"], ["sync"]):
        assert command(store, *words).exit_code == 0
    assert clsweep.load_runs(store=str(store))["id"].tolist() == [run.id]
    assert CliRunner().invoke(app, ["store", "copy", str(store), str(tmp_path / "copy"), "--data"]).exit_code == 0
    with pytest.raises(clsweep.InputError, match="never loaded"):
        clsweep.load_model(run.id, store=tmp_path / "copy")
    assert not ran.exists()


def test_code_that_the_user_has_loaded_runs_from_their_own_text_and_folder(shared, tmp_path):
    run, store, ran = shared
    mine = project(tmp_path / "mine", **{"helper.py": f"# mine\n{WITNESS}"})
    Code.find("learner", mine["learner.name"], ())
    with pytest.raises(clsweep.InputError, match=r"Read it first:\n  its scenario Recurring[^\n]*\nIf"):
        clsweep.load_model(run.id, store=str(store))
    assert not ran.exists()

    Code.find("scenario", mine["scenario.name"], ())
    shutil.rmtree(tmp_path / "mine")
    assert command(store, "show", run.id, "--out", tmp_path / "out").exit_code == 0
    assert set(ran.read_text().splitlines()) == {str(tmp_path / "mine/helper.py")}
    assert (tmp_path / "out/learner/helper.py").read_text().startswith("# mine")


def test_the_same_file_with_another_helper_is_other_code(shared, tmp_path):
    run, store, ran = shared
    for key, name in project(tmp_path / "mine", **{"helper.py": ""}).items():
        Code.find(key.partition(".")[0], name, ())
    with pytest.raises(clsweep.InputError, match="never loaded"):
        clsweep.load_model(run.id, store=str(store))
    assert not ran.exists()


def test_a_file_that_a_record_names_is_no_more_trusted_than_kept_code(shared):
    run, store, ran = shared
    store.remove("code")
    with pytest.raises(clsweep.InputError, match=r"(?s)never loaded.*project/lora\.py"):
        clsweep.load_model(run.id, store=str(store))
    with pytest.raises(clsweep.InputError, match="its scenario"):  # naming the learner vouches for it alone
        clsweep.load_model(run.id, store=str(store), learner=run.learner.name)
    assert not ran.exists()


@pytest.mark.parametrize(
    "modules",
    [
        [["lora.py", WITNESS]],
        [["lora.py", "def ("]],
        [],
        "text",
        [["../lora.py", FILES["lora.py"]], ["helper.py", WITNESS]],
    ],
    ids=["other code", "no code", "none", "no list", "outside"],
)
def test_kept_code_that_does_not_match_its_name_is_never_run(shared, modules):
    run, store, ran = shared
    change(store, code_path(run.code.identity), modules=modules)
    with pytest.raises(clsweep.ClsweepError, match="is not the code that it is named after"):
        clsweep.load_model(run.id, store=str(store), trust_code=True)
    assert not ran.exists()


def test_a_record_chooses_neither_a_module_nor_where_files_are_written(shared, tmp_path):
    run, store, ran = shared
    change(store, code_path(run.code.identity), kind="../beside")
    assert command(store, "show", run.id, "--out", tmp_path / "out", "--trust-code").exit_code == 0
    assert not (tmp_path / "beside").exists()
    ran.unlink()
    result = store.read(path := f"results/{run.id}.json")
    for key, name in (("learner.name", "this:s"), ("dataset.name", run.learner.name)):
        change(store, path, settings=result["settings"] | {key: name})
        with pytest.raises(clsweep.ClsweepError):
            clsweep.load_model(run.id, store=str(store))
    assert not ran.exists()


def test_a_list_that_others_can_write_to_vouches_for_nothing(shared, tmp_path):
    run, store, _ = shared
    for key, name in project(tmp_path / "mine").items():
        Code.find(key.partition(".")[0], name, ())
    assert clsweep.load_model(run.id, store=str(store)).class_names
    (tmp_path / "me/clsweep/loaded").chmod(0o777)
    with pytest.raises(clsweep.InputError, match="never loaded"):
        clsweep.load_model(run.id, store=str(store))


def test_a_searchs_records_do_not_choose_the_code(world, tmp_path, monkeypatch):
    ran, name = become(monkeypatch, tmp_path / "me"), project(tmp_path / "theirs")["learner.name"]
    space = {"learner.name": ["l2p", "mvp"]}
    report = searched(world, tmp_path, lambda run: {"a_auc": 50.0}, space=space, final_seeds=1)
    for path in (records := list(report.plan.store.local_path("searches").rglob("*.json"))):
        text = path.read_text().replace('"learner.name":"l2p"', f'"learner.name":{json.dumps(name)}')
        path.write_text(re.sub(r',"crc32":"\w+"', "", text))
    assert any(name in path.read_text() for path in records)
    for verb in ("plan", "report", "status"):
        assert command(report.plan.store, verb, report.experiment.path).exit_code in (0, 1)
    assert not ran.exists()
