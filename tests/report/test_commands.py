import subprocess
import sys

import pytest
from typer.testing import CliRunner

from clsweep.cli import app
from clsweep.errors import InputError
from clsweep.report.output import render, write_attachments
from tests.report.sweeps import made_up

SIGNATURES = {".png": b"\x89PNG", ".pdf": b"%PDF", ".tex": b"% Ne"}
FIGURES = {"accuracy-t": b"Accu", "classes-t": b"Accu", "stream": b"The "}


@pytest.fixture(scope="module")
def report(world, tmp_path_factory):
    """One task, so that the only figures are the curve, the classes and the stream."""
    return made_up(
        world, tmp_path_factory.mktemp("small"), {"a": [50.0, 52.0], "b": [51.0, 54.0]}, {"scenario.tasks": 1}
    )


def arguments(report):
    return [str(report.experiment.path), "--store", str(report.plan.store.local_path())]


def clsweep(command, report, *options):
    return CliRunner().invoke(app, [command, *arguments(report), *map(str, options)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "options", "format_name"),
    [
        *[("r.md", [], "md"), ("r.CSV", [], "csv"), ("r.tex", [], "latex"), ("r.html", [], "html")],
        *[("r.json", [], "json"), ("r.log", [], "table"), ("r.html", ["--format", "md"], "md")],
    ],
)
def test_the_suffix_gives_the_format_unless_one_is_named(report, tmp_path, name, options, format_name):
    clsweep("report", report, "--out", tmp_path / "new" / name, *options)
    assert (tmp_path / "new" / name).read_text(encoding="utf-8") == render(report, format_name)


@pytest.mark.parametrize("format_name", ["md", "csv", "latex", "json"])
def test_a_piped_report_is_the_same_in_any_locale(awkward, format_name):
    piped = CliRunner(charset="ascii").invoke(app, ["report", *arguments(awkward), "--format", format_name])
    assert piped.stdout_bytes == render(awkward, format_name).encode()


def test_figures_are_written_with_their_captions_beside_a_clean_output(report, tmp_path):
    assert clsweep("report", report, "--format", "csv", "--figures", tmp_path).stdout == render(report, "csv")
    files = {path.name: path.read_bytes()[:4] for path in tmp_path.iterdir()}
    assert files == {
        **{name + suffix: start for name in FIGURES for suffix, start in SIGNATURES.items()},
        **{f"{name}.txt": start for name, start in FIGURES.items()},
        "classes-t.csv": b"clas",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--figures", "unused", "--figure-rows", "a,bb"], "no table has a row 'bb'. Did you mean 'b'"),
        (["--format", "html", "--figure-rows", "c"], "no table has a row 'c'"),
        (["--figure-rows", "a"], "needs --figures"),
        (["--figure-width", "5"], "needs --figures"),
        *((["--figures", "unused", "--figure-width", width], "in inches") for width in ("0", "240", "nan")),
    ],
)
def test_a_mistaken_option_of_the_figures_is_explained(report, options, message):
    with pytest.raises(InputError, match=message):
        clsweep("report", report, *options)


@pytest.mark.parametrize("name", ["a.tex", "a.MD", "a.txt"])
def test_the_appendix_is_written_beside_the_tables(report, tmp_path, name):
    clsweep("report", report, "--out", tmp_path / "t.tex", "--appendix", tmp_path / name)
    text = " ".join((tmp_path / name).read_text(encoding="utf-8").replace("~", " ").split())
    assert "pool size = 10" in text
    assert ("\\begin" in text, "## Compute" in text) == (name == "a.tex", name == "a.MD")


@pytest.mark.parametrize(("name", "cause"), [("a.pdf", "must end in"), ("t.tex", "that of --out")])
def test_a_wrong_appendix_is_refused_before_anything_is_written(report, tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        clsweep("report", report, "--out", tmp_path / "t.tex", "--appendix", tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_attachments_hold_the_tables_the_page_and_the_figures(report, tmp_path):
    write_attachments(report, tmp_path)
    tables = {f"tables.{suffix}" for suffix in ("txt", "md", "csv", "tex")}
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*")}
    assert files == {*tables, "report.html", *(f"figures/{name}.{end}" for name in FIGURES for end in ("png", "txt"))}
    assert (tmp_path / "tables.tex").read_text() == render(report, "latex")


def test_plan_draws_the_stream(report, tmp_path):
    clsweep("plan", report, "--set", "scenario.tasks=4", "--draw", tmp_path / "stream.pdf")
    assert (tmp_path / "stream.pdf").read_bytes().startswith(SIGNATURES[".pdf"])


def test_plan_says_what_it_needs_to_draw(report, tmp_path):
    with pytest.raises(InputError, match="clsweep data prepare folder --source"):
        clsweep("plan", report, "--store", tmp_path / "empty", "--draw", tmp_path / "stream.png")
    with pytest.raises(InputError, match="must end in"):
        clsweep("plan", report, "--draw", tmp_path / "stream.txt")
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        clsweep("report", report, "--figures", tmp_path / "file")


def test_only_figures_load_matplotlib_and_no_report_loads_torch(report):
    script = """
import sys
from clsweep.cli import app

def loaded(*command):
    app([*command, *sys.argv[1:]], standalone_mode=False)
    return {"matplotlib", "matplotlib.pyplot", "torch"} & set(sys.modules)

for command in (["status"], ["plan"], *(["report", "--format", f] for f in ("table", "json", "md", "csv", "latex"))):
    assert not loaded(*command), command
assert loaded("report", "--format", "html") == {"matplotlib"}
"""
    done = subprocess.run([sys.executable, "-c", script, *arguments(report)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
