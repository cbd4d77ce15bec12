"""What a second Unix user gets from the servers that these tests start."""

import ipaddress
import json
import os
import re
import shutil
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests
from mlflow.tracking import MlflowClient

from clsweep import load_experiment
from tests.kit import ONLINE
from tests.servers import free_port, wait_for
from tests.sweep.commands import GATED, Command, Gate

pytestmark = pytest.mark.servers
second_user = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("curl"), reason="acting as a second user needs root, and curl"
)
SEARCH = "/ajax-api/2.0/mlflow/experiments/search?max_results=9"
RENAME, NEW_NAME = "/ajax-api/2.0/mlflow/experiments/update", {"experiment_id": "1", "new_name": "renamed"}


def as_nobody(*command):
    user = {"user": "nobody", "group": 65534, "extra_groups": []}
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd="/", **user)


def status_for_nobody(*request):
    return as_nobody("curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *request).stdout


def sockets(command, kind):
    found = []
    for process in command.processes():
        with suppress(psutil.NoSuchProcess):
            found += process.net_connections(kind)
    return found


def listening(command):
    return {tuple(each.laddr) for each in sockets(command, "inet") if not each.raddr}


@pytest.fixture(scope="module")
def ui(world, tmp_path_factory):
    file, store = world.experiment(tmp_path_factory.mktemp("ui") / "mine.yaml", ONLINE, seeds=[1]), world.store()
    load_experiment(file, store=str(store)).run(in_process=True, quiet=True)
    with Command("ui", "--store", store, "--port", port := free_port()) as command:

        def printed():
            assert command.process.poll() is None, command.output
            return re.search(r"(http\S+)#", command.output)

        yield command, f"http://127.0.0.1:{port}", wait_for(printed, "a link")[1]
        command.process.terminate()
        assert command.wait() == 130
        assert command.processes() == []


@second_user
def test_a_second_user_can_neither_read_nor_write_through_the_ui(ui):
    command, address, printed = ui
    write = "-H", "Content-Type: application/json", "-d", json.dumps(NEW_NAME), address + RENAME
    wrong = [("-H", "Authorization: Bearer", address), (f"{address}/?token=",), (f"{address}/?token=%C3%A9",)]
    for request in [(address,), (address + SEARCH,), write, *wrong]:
        assert status_for_nobody(*request) == "403"

    assert [f"http://{host}:{port}" for host, port in listening(command)] == [address]
    [behind] = {each.laddr for each in sockets(command, "unix") if each.laddr}
    assert status_for_nobody("--unix-socket", behind, "http://localhost/health") == "000"
    shown = as_nobody(
        "cat", *(f"/proc/{each.pid}/{name}" for each in command.processes() for name in ("cmdline", "environ"))
    )
    assert "mlflow" in shown.stdout
    assert printed.partition("token=")[2] not in shown.stdout
    assert status_for_nobody(printed) == "200"  # a colleague who was given the address


@pytest.mark.parametrize("host", [None, "localhost:8080"], ids=["here", "through a tunnel"])
def test_the_printed_address_lets_a_browser_in_for_good(ui, host):
    _, address, printed = ui
    first = requests.get(printed, headers={"Accept": "text/html", "Host": host}, allow_redirects=False)
    assert (first.status_code, first.headers["Location"]) == (303, "/")
    own_page = {"Host": host, "Origin": f"http://{host}" if host else address}
    own_page["Cookie"] = first.headers["Set-Cookie"].partition(";")[0]
    assert "<title>MLflow" in requests.get(address, headers=own_page).text
    assert '"mine"' in requests.get(address + SEARCH, headers=own_page).text
    same_name = NEW_NAME | {"new_name": "mine"}
    assert requests.post(address + RENAME, json=same_name, headers=own_page).status_code == 200
    for other_page in ({"Origin": "http://localhost:8081"}, {"Origin": None, "Sec-Fetch-Site": "same-site"}):
        assert requests.post(address + RENAME, json=NEW_NAME, headers=own_page | other_page).status_code == 403


def test_mlflows_client_moves_files_through_the_ui_with_the_token(ui, tmp_path, monkeypatch):
    _, address, printed = ui
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", printed.partition("token=")[2])
    client, content = MlflowClient(address), os.urandom(3_000_000)
    run = client.create_run(client.create_experiment("über & more")).info.run_id
    (tmp_path / "a b+é.bin").write_bytes(content)
    client.log_artifact(run, tmp_path / "a b+é.bin")
    (tmp_path / "a b+é.bin").unlink()
    assert Path(client.download_artifacts(run, "a b+é.bin", tmp_path)).read_bytes() == content
    assert client.get_experiment_by_name("über & more") is not None


def test_two_workers_on_one_machine_listen_on_loopback_alone_and_keep_their_folder_private(world, tmp_path):
    gate = Gate(tmp_path / "gate", 1)
    settings = {"learner.name": GATED, "learner.gate": str(gate.folder), "train.batch_size": 48}
    resources = {"workers": 2, "cpus_per_worker": 1}
    file = world.experiment(tmp_path / "e.yaml", ONLINE, settings, seeds=[1], resources=resources)
    with Command("run", file, "--store", world.store()) as command:
        gate.reached(1, command)
        addresses = {ipaddress.ip_address(host) for host, _ in listening(command)}
        assert {(getattr(each, "ipv4_mapped", None) or each).is_loopback for each in addresses} == {True}

        [raylet] = [each for each in command.processes() if each.name() == "raylet"]
        folder = Path(re.search(r"--session_dir=(\S+)", " ".join(raylet.cmdline()))[1])
        assert 0o700 in [stat.S_IMODE(each.stat().st_mode) for each in folder.parents]
        if os.geteuid() == 0:
            assert "Permission denied" in as_nobody("env", "LC_ALL=C", "ls", folder).stderr
        gate.open(1)
        assert command.wait() == 0
    assert not folder.parents[1].exists()
