"""No storage option, and no URL's credentials or query, reach what `submit` leaves behind. The job gets them."""

import os
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from clsweep import InputError
from clsweep.cli import app
from clsweep.tracking.tracker import explain

SECRET = "hunter2"
URLS = ["http://me:hunter2@", "http://me:a/hunter2@", "http://me:a?b#hunter2@", "http://hunter2@"]
URLS = [f"{start}127.0.0.1:1/x" for start in URLS] + ["http://127.0.0.1:1/x?sig=hunter2"]


@pytest.fixture
def submit(file, program, monkeypatch):
    """Gives all that is printed or kept, and the parameters of the `run` that the script starts."""
    program("sbatch", 'echo "$@" > options; /bin/cat > script; /usr/bin/env -0 > environment; echo 7')
    monkeypatch.setattr("clsweep.cli.submit.fill_store", lambda _: None)

    def call(*flags):
        said = CliRunner().invoke(app, ["submit", str(file), *flags], catch_exceptions=False).output
        script, pairs = Path("script").read_text(), Path("environment").read_text().split("\0")[:-1]
        kept = [path.read_text() for path in (Path("options"), *Path().glob("clsweep-store/**/*.json"))]
        words = shlex.split(script.partition("\nexec ")[2])
        with monkeypatch.context() as job:
            job.setattr(os, "environ", dict(pair.split("=", 1) for pair in pairs))
            run = typer.main.get_command(app).commands["run"]
            return "\n".join([said, script, *kept]), run.make_context("run", words[words.index("run") + 1 :]).params

    return call


def test_every_storage_option_is_withheld_whatever_it_is_called(submit):
    options = ["secret=hunter2", "pw=hunter2", "hunter2=true", 'headers={"X": "it\'s\n$hunter2"}', "pw=hunter2"]
    shown, given = submit(*(f"--storage-option={each}" for each in options))
    assert SECRET not in shown
    assert list(given["storage_options"]) == options


@pytest.mark.parametrize("url", URLS)
def test_a_urls_credentials_and_query_are_withheld_wherever_it_is_given(submit, url):
    store, overrides = url.replace("http", "memory"), ["seeds=2", f"dataset.source='{url}'", "seeds=3"]
    shown, given = submit("--store", store, "--mlflow", url, *(f"--set={each}" for each in overrides))
    assert SECRET not in shown
    assert (given["store"], given["mlflow"], list(given["overrides"])) == (store, url, overrides)
    with pytest.raises(InputError, match="Export it in your shell") as refusal:
        submit(f"--export=ALL,https_proxy={url}")
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("flags", "site", "exported"),
    [
        (["--export=NONE"], None, "MINE"),
        (["--export", "PATH,A=1"], "NONE", "PATH,A=1,MINE"),
        ([], "NONE", "MINE"),
        (["--export=ALL,A=1"], "NONE", "ALL,A=1"),
    ],
)
def test_they_reach_a_job_that_inherits_nothing_else(submit, monkeypatch, flags, site, exported):
    monkeypatch.setenv("MINE", "pw=hunter2")
    monkeypatch.setenv("SBATCH_EXPORT", site or "ALL")
    submit("--storage-option=env:MINE", *flags)
    assert Path("options").read_text().split()[-1] == f"--export={exported}"


def test_a_printed_script_says_what_it_needs_and_so_does_its_job(file):
    printed = CliRunner().invoke(app, ["submit", str(file), "--storage-option=pw=hunter2", "--dry-run"])
    assert SECRET not in printed.output
    assert "export CLSWEEP_STORAGE_OPTION_1" in printed.stderr
    with pytest.raises(InputError, match="CLSWEEP_STORAGE_OPTION_1, which is not set"):
        CliRunner().invoke(app, shlex.split(printed.stdout.splitlines()[-1])[5:], catch_exceptions=False)


@pytest.mark.parametrize("url", URLS)
def test_mlflows_complaint_is_logged_without_them(url):
    path = url.removeprefix("http://").partition("127.0.0.1:1")[2]
    assert SECRET not in explain(OSError(f"API request to {url}/api failed. Max retries with url: {path}/api"), url)
