"""The manual's links, files and commands are checked without training. `tests/test_manual.py` trains."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from clsweep.cli import app
from clsweep.experiment.catalogue import bundled_experiments, sections
from clsweep.experiment.file import TOP_LEVEL_KEYS, load_experiment
from clsweep.experiment.reader import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from clsweep.experiment.table_layout import TABLE_KEYS
from clsweep.experiment.variants import MAX_RUNS
from clsweep.runs.run import SECTIONS
from tests.examples import FENCE, PAGES, PATHS, ROOT, blocks, example

CLI = get_command(app)


def anchors(text):
    """As GitHub names the headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    names = [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings]
    return {f"{name}-{earlier}" if (earlier := names[:at].count(name)) else name for at, name in enumerate(names)}


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text(encoding="utf-8"))):
            yield link


def yaml_examples():
    for page in PAGES:
        for number, text in enumerate(blocks(page, "yaml")):
            is_alternatives = len({line.partition(":")[0] for line in text.splitlines()}) == 1
            for each in text.splitlines() if is_alternatives else [text]:
                yield pytest.param(page, each, id=f"{page}-{number}")


def command_lines():
    """With each, whether it stands in prose, where a command may be named without its arguments."""
    for page, text in PAGES.items():
        lines = [
            line
            for each in blocks(page, "sh", "bash", "console", "")
            for line in each.replace("\\\n", " ").splitlines()
        ]
        spans = re.findall(r"`([^`]+)`", FENCE.sub("", text).replace("\n", " "))
        for line, is_prose in [*((line, False) for line in lines), *((span, True) for span in spans)]:
            # At the start of a command, perhaps after variables or a folder, or in the quotes of a remote one.
            if match := re.search(r"""(?:^\s*|\$ |&& |\w=\S+ |bin/|(["']))clsweep (.*)""", line):
                command = match[2].partition(match[1])[0] if match[1] else match[2]
                yield pytest.param(command, is_prose, id=f"{page}: {command}")


def leaves(group, path=()):
    for name, command in group.commands.items():
        yield from leaves(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]


@pytest.mark.parametrize("page", PATHS, ids=list(PAGES))
def test_links_lead_to_a_file_and_a_heading(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# What `x` does\n```\n# c\n```\n[a](#what-x-does) [`b`](b.md) [c](a.md#c) [d](https://d.example)")
    assert list(broken_links(page)) == ["b.md", "a.md#c"]


@pytest.mark.parametrize(("page", "text"), list(yaml_examples()))
def test_yaml_examples_load_with_each_profile(load, tmp_path, page, text):
    for name in re.findall(r"(\w+\.py):\w", text):
        (tmp_path / name).write_text(example(name), encoding="utf-8")
    for profile in [None, *load(text).profiles]:
        experiment = load(text, profile=profile)
        assert experiment.tables or experiment.search


@pytest.mark.parametrize(("line", "is_prose"), list(command_lines()))
def test_command_lines_parse_and_their_experiments_load(line, is_prose, monkeypatch):
    for name in re.findall(r"env:(\w+)", line):
        monkeypatch.setenv(name, "key=value")
    words = shlex.split(re.split(r" (?:[>|#]|&&|2>)", line)[0])
    if words[0].startswith("-"):
        assert set(words) <= {"--help", *(flag for each in CLI.params for flag in each.opts)}
        return
    if words[1:] == ["--help"]:
        assert words[0] in CLI.commands
        return
    found = [(path, command) for path, command in leaves(CLI) if tuple(words[: len(path)]) == path]
    assert found, "there is no such command"
    path, command = found[0]
    arguments = [word for word in words[len(path) :] if word != "--help"]
    if is_prose and (not arguments or arguments[0].startswith("-")):
        arguments[:0] = [each.name for each in command.params if each.required]
    given = command.make_context(path[-1], arguments).params
    file = Path(given.get("file") or "")
    if file.parent.name == "experiments" or file.stem in bundled_experiments():
        load_experiment(bundled_experiments()[file.stem], given["profile"], given["overrides"] or [])
    if path == ("init",) and given["name"].lower() != "name":
        assert given["name"] in bundled_experiments()


def test_every_command_and_variable_is_described():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("clsweep/**/*.py"))
    wanted = {*(f"clsweep {' '.join(path)}" for path, _ in leaves(CLI)), *re.findall(r'"(CLSWEEP_\w+)"', sources)}
    assert {each for each in wanted if not re.search(f"`{each}[ `]", PAGES["commands.md"])} == set()


def test_every_flag_is_described_by_its_help_or_the_manual():
    parameters = [each for _, command in leaves(CLI) for each in command.params]
    bare = {flag for each in parameters for flag in each.opts if flag.startswith("--") and not each.help}
    assert {flag for flag in bare if not re.search(f"`{flag}[ `]", "".join(PAGES.values()))} == set()


def test_every_key_and_limit_is_described_by_the_manual_or_the_listing():
    page, listing = PAGES["experiment-file.md"], CliRunner().invoke(app, ["list"]).output
    assert [key for key in (*SECTIONS, *TOP_LEVEL_KEYS, *TABLE_KEYS) if not re.search(f"`{key}[`:]", page)] == []
    assert [limit for limit in (MAX_BYTES, MAX_VALUES, MAX_DEPTH, MAX_RUNS) if f" {limit:,} " not in page] == []
    keys = [key for name in ("backbone", "train", "resources") for key in sections()[name][name].fields()]
    assert [key for key in keys if f"\n    {key} " not in listing] == []
