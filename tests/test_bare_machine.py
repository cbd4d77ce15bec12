"""Runs `tests/device` as a bare GPU machine would: in an environment that links to a few packages and no others."""

import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

GIVEN = ["torch", "torchvision", "timm", "pyarrow", "fsspec", "pytest"]
ABSENT = ["pydantic", "ruamel", "rich", "typer", "ray", "mlflow", "optuna", "hypothesis", "scipy", "pandas", "xdist"]


def with_requirements(names):
    waiting, met = list(map(Requirement, names)), set()
    while waiting:
        wanted = waiting.pop()
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) not in met:
                met.add(key)
                needed = map(Requirement, distribution(wanted.name).requires or [])
                waiting += [each for each in needed if each.marker is None or each.marker.evaluate({"extra": extra})]
    return [distribution(name) for name in {name for name, _ in met}]


def linked_environment(folder, names):
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for each in with_requirements(names):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():  # NVIDIA's libraries share a folder
                (packages / top).symlink_to(each.locate_file(top))
    return folder / "bin" / Path(sys.executable).name


@pytest.mark.slow
def test_the_device_tests_pass_with_only_a_bare_machines_packages(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python = linked_environment(tmp_path / "bare", GIVEN)
    present = f"from importlib.util import find_spec; print(*filter(find_spec, {ABSENT}))"
    assert subprocess.check_output([python, "-c", present], text=True).split() == []
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'run'}", "tests/device"]
    ran = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
