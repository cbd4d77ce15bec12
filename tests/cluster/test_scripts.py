import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests

CLUSTER = Path(__file__).parents[2] / "cluster"


def write_program(path, body):
    path.write_text(f"#!{shutil.which('bash')}\n{body}\n")
    path.chmod(0o755)


def run_script(name, *arguments, **options):
    command = [shutil.which("bash"), CLUSTER / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


@pytest.fixture
def sbatch(tmp_path):
    """Run slurm.sh as Slurm would, with a stand-in for clsweep. `tests/slurm` has the real ones."""
    programs = tmp_path / "bin"
    programs.mkdir()
    write_program(programs / "clsweep", """printf '%s\\n' "$@" > clsweep.log; exit "${CLSWEEP_EXITS_WITH:-0}" """)
    job = {"PATH": str(programs), "SLURM_JOB_ID": "1"}
    return lambda *arguments, **changes: run_script("slurm.sh", *arguments, cwd=tmp_path, env=job | changes)


def lines(path):
    return path.read_text().splitlines()


@pytest.mark.parametrize("script", sorted(path.name for path in CLUSTER.glob("*.sh")))
def test_scripts_parse(script):
    subprocess.run(["bash", "-n", CLUSTER / script], check=True)


def test_slurm_hands_its_arguments_to_clsweep_unchanged(sbatch, tmp_path):
    arguments = ["my sweep.yaml", "--set", "seeds=[1, 2]", "--store", "/shared/$USER/*"]
    sbatch(*arguments)
    assert lines(tmp_path / "clsweep.log") == ["run", *arguments, "--address", "slurm", "--requeue"]


@pytest.mark.parametrize("status", [0, 1, 2, 130])
def test_slurm_exits_as_clsweep_does(sbatch, tmp_path, status):
    assert sbatch("sweep.yaml", CLSWEEP_EXITS_WITH=str(status)).returncode == status


def test_slurm_starts_nothing_when_misused(sbatch, tmp_path):
    refusals = [sbatch(), sbatch("sweep.yaml", SLURM_JOB_ID="")]
    (tmp_path / "bin/clsweep").unlink()
    refusals.append(sbatch("sweep.yaml"))
    assert [done.returncode for done in refusals] == [2, 2, 2]
    assert not (tmp_path / "clsweep.log").exists()


def test_setup_refuses_another_python(tmp_path):
    write_program(tmp_path / "python", "echo Python 3.12.3")
    done = run_script("setup.sh", tmp_path / "venv", env=os.environ | {"PYTHON": str(tmp_path / "python")})
    assert done.returncode == 2
    assert "Python 3.11" in done.stderr


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def with_programs_from(folder, home):
    return os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "HOME": str(home)}


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="mlflow.sh runs on the head, and needs setsid")


@linux_only
@pytest.mark.servers
def test_mlflow_starts_once_and_on_loopback_only_for_those_with_its_token(tmp_path, port):
    environment = with_programs_from(Path(sys.executable).parent, tmp_path)
    pid_file = tmp_path / "mlflow/server.pid"
    try:
        first = run_script("mlflow.sh", pid_file.parent, port, env=environment)
        assert first.returncode == 0, first.stderr
        server = psutil.Process(int(pid_file.read_text()))
        listening = {
            tuple(connection.laddr)
            for process in [server, *server.children(recursive=True)]
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        assert listening == {("127.0.0.1", port)}
        assert os.getsid(server.pid) != os.getsid(0)
        token, health = pid_file.with_name("token"), f"http://127.0.0.1:{port}/health"
        assert token.stat().st_mode & 0o077 == 0
        assert requests.get(health).status_code == 403
        assert requests.get(health, headers={"Authorization": f"Bearer {token.read_text()}"}).status_code == 200

        assert run_script("mlflow.sh", pid_file.parent, port, env=environment).returncode == 0
        assert int(pid_file.read_text()) == server.pid
    finally:
        with suppress(ProcessLookupError, FileNotFoundError):
            os.killpg(int(pid_file.read_text()), signal.SIGTERM)


@linux_only
def test_mlflow_shows_the_log_of_a_server_that_dies(tmp_path, port):
    write_program(tmp_path / "python", "echo the database is damaged >&2; exit 1")
    done = run_script("mlflow.sh", tmp_path / "server", port, env=with_programs_from(tmp_path, tmp_path))
    assert done.returncode == 1
    assert "the database is damaged" in done.stderr
