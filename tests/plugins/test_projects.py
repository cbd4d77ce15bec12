"""A user's code of several files: what it imports, what its id rests on, and what the store keeps of it."""

import pickle
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.errors import InputError, StoreError
from clsweep.plugins.code import Code
from clsweep.store.results import Results
from tests.examples import example, saved
from tests.kit import ONLINE

QUICK = ONLINE | {"train.updates": 1, "train.augment": "none"}
PROJECT = {
    "myhelp.py": "from tools.sizes import half\n\nSCALE = half(2)\n",
    "tools/__init__.py": "",
    "tools/sizes.py": "def half(x):\n    from . import two\n\n    return x / two.VALUE\n",
    "tools/two.py": "VALUE = 2\n",
    "unused.py": "raise SystemExit\n",
    "lora.py": "from myhelp import SCALE\n" + example("lora.py").replace("down, up) for", "down, up, SCALE) for"),
}


def written(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def project(folder, **changes):
    return {"learner.name": f"{written(folder, PROJECT | changes) / 'lora.py'}:LoRA"}


@pytest.mark.parametrize(
    ("statement", "files"),
    [
        ("from helper import X", {"helper.py": "X = 7"}),
        ("import helper as h; X = h.X", {"helper.py": "X = 7"}),
        ("from helper import *", {"helper.py": "X = 7"}),
        ("from .helper import X", {"helper.py": "X = 7"}),
        ("from . import helper; X = helper.X", {"helper.py": "X = 7"}),
        ("import a.b.c; X = a.b.c.X", {"a/b/c.py": "X = 7"}),
        ("import a.b as b; X = b.X", {"a/__init__.py": "", "a/b.py": "X = 7"}),
        ("from a import b; X = b.X", {"a/b.py": "from ..top import X", "top.py": "X = 7"}),
        ("from a import X", {"a/__init__.py": "from .b import X", "a/b.py": "X = 7"}),
        ("import one; X = one.get()", {"one.py": "import two\ndef get(): return two.X", "two.py": "import one\nX = 7"}),
        ("from rich import X", {"rich.py": "X = 7"}),
        ("import numpy; X = numpy.int64(7)", {"numpy/notes.txt": ""}),
        ("import json; X = json.loads('7')", {"json.py": "raise SystemExit"}),
        ("from helper import X", {"helper.py": "\ufeffX = 7  # größe\r\n".encode()}),
        ("from helper import X", {"helper.py": "# coding: latin-1\nX = 7  # größe\n".encode("latin-1")}),
    ],
)
def test_it_imports_what_a_script_in_its_folder_would_and_leaves_no_name_behind(tmp_path, statement, files):
    written(tmp_path, files | {"main.py": f"{statement}\nclass Own:\n    x = X\n"})
    code, before = Code.find("metric", f"{tmp_path}/main.py:Own", ()), set(sys.modules)
    shutil.rmtree(tmp_path)
    assert pickle.loads(pickle.dumps(code)).load(object).x == 7
    assert {"helper", "a", "one", "top"}.isdisjoint(set(sys.modules) - before)


def test_two_projects_with_a_module_of_one_name_keep_their_own(world, tmp_path):
    other = {"tools/two.py": "VALUE = 0.1\n"}
    runs = [world.run(QUICK, project(tmp_path / "a")), world.run(QUICK, project(tmp_path / "b", **other))]
    first, second = world.train(*runs)
    assert first == world.train(world.run(QUICK, {"learner.name": saved(tmp_path / "c", "lora.py")}))[0] != second


@given(
    st.sampled_from(["lora.py", "myhelp.py", "tools/sizes.py", "unused.py"]), st.text("ab é#'", max_size=9), st.data()
)
def test_comments_docstrings_and_layout_change_no_id(tmp_path_factory, path, words, data):
    lines = PROJECT[path].splitlines()
    at = data.draw(st.integers(0, len(lines) - 1))
    lines[at : at + 1] = [f"{lines[at]}  # {words}", ""]
    changed = data.draw(st.sampled_from(["\n", "\r\n"])).join([f'"""{words}."""', *lines])
    names = (project(tmp_path_factory.mktemp("p"), **own)["learner.name"] for own in ({}, {path: changed}))
    assert len({Code.find("learner", name, ()).identity for name in names}) == 1


@pytest.mark.parametrize("text", ["VALUE = 3", "VALUE = 2.0", "VALUE = '2'", "VALUE = -2", "VALUE = 2\nOTHER = None"])
def test_an_edit_deep_in_the_project_changes_the_id(tmp_path, text):
    names = (
        project(tmp_path / place, **own)["learner.name"] for place, own in (("a", {}), ("b", {"tools/two.py": text}))
    )
    assert len({Code.find("learner", name, ()).identity for name in names}) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tools/two.py": "VALUE = (\n"}, r"SyntaxError: .*two\.py, line 1"),
        ({"tools/two.py": "VALUE = 0\n"}, r"ZeroDivisionError.*sizes\.py, line 4, in half: return x / two\.VALUE"),
        ({"myhelp.py": "from tools import three\n"}, "cannot import name 'three'"),
        ({"myhelp.py": "from .. import above\n"}, "only modules in the file's own folder"),
        ({"myhelp.py": "x = 1\n" * 900_000}, "over the limit"),
        ({"myhelp.py": b"x = '\xff'\n"}, "encoding"),
    ],
    ids=["syntax", "raises", "missing", "above", "huge", "bytes"],
)
def test_a_mistake_in_a_module_beside_it_is_named(world, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        world.run(QUICK, project(tmp_path, **changes))


def test_an_error_in_training_gives_the_users_own_line(world, tmp_path):
    broken = PROJECT["lora.py"].replace("self.settings.decay * size", "self.settings.decy * size")
    run, store = world.run(QUICK, project(tmp_path, **{"lora.py": broken})), world.store()
    with pytest.raises(AssertionError):
        world.train(run, store=store)
    assert (
        "lora.py, line 34, in loss: return fit + self.settings.decy * size" in Results(store).failure(run.id)["reason"]
    )


def test_after_its_folder_is_gone_a_run_predicts_and_can_be_repeated(world, tmp_path):
    own = project(tmp_path / "mine") | {"scenario.name": saved(tmp_path / "mine", "recurring.py")}
    run, store = world.run(QUICK, own), world.store()
    [trained] = world.train(run, store=store)
    shutil.rmtree(tmp_path / "mine")

    assert clsweep.load_model(run.id, store=str(store)).test_accuracy() == pytest.approx(trained.metrics["a_last"])
    shown = CliRunner().invoke(app, ["show", run.id[:8], "--store", str(store), "--out", str(tmp_path / "again")])
    assert "learner.rank" in shown.output
    again = clsweep.load_experiment(tmp_path / f"again/run_{run.id}.yaml", store=str(store)).results()
    assert again[["id", "status"]].to_numpy().tolist() == [[run.id, "done"]]
    assert not (tmp_path / "again/learner/unused.py").exists()

    for name in store.names("code"):
        record = store.read(f"code/{name}")
        store.write(
            f"code/{name}", record | {"modules": [[path, f"{text}\nx = 1"] for path, text in record["modules"]]}
        )
    with pytest.raises(StoreError, match="is not the code"):
        clsweep.load_model(run.id, store=str(store))


def test_a_lone_file_may_be_named_after_the_package_that_it_imports(tmp_path):
    written(tmp_path, {"timm.py": "import timm\nclass Own:\n    x = timm.create_model\n"})
    assert Code.find("metric", f"{tmp_path}/timm.py:Own", ()).load(object).x is sys.modules["timm"].create_model
