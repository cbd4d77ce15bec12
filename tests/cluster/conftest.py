import pytest

from tests.kit import ONLINE


@pytest.fixture
def file(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return world.experiment(tmp_path / "my sweep.yaml", ONLINE, seeds=[1])


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Writes a stand-in, on a PATH that holds nothing else."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def write(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    return write
