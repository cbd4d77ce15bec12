import json
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil
import pytest

from clsweep.backends.ray.session import LOOPBACK, guarded_home, scratch_folder
from tests.servers import free_port
from tests.slurm.cluster import OWN
from tests.slurm.sweeps import A_SHARE, UPDATES, slurm, until

pytestmark = pytest.mark.timeout(1800)
own_cluster = pytest.mark.skipif(
    OWN not in os.environ, reason="needs the partitions or the GPUs of the tests' own cluster"
)
TWO_WORKERS = {"resources": {"workers": 2, "checkpoint_seconds": 3600}}
SCRIPT = Path(__file__).parents[2] / "cluster/slurm.sh"


def runs_in_mlflow(port, token):
    """Without the sweep's own."""
    query = json.dumps({"experiment_ids": ["1"], "filter": "tags.learner LIKE '%'"}).encode()
    url, headers = (
        f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/search?token={token}",
        {"Content-Type": "application/json"},
    )
    with suppress(OSError), urllib.request.urlopen(urllib.request.Request(url, query, headers), timeout=10) as reply:
        runs = json.load(reply).get("runs", [])
        return [(run["info"]["status"], {each["key"] for each in run["data"].get("metrics", [])}) for run in runs]
    return []


def sockets_with_no_route():
    """The kernel counts them, on each node."""
    counters = slurm("srun", "--nodes=2", *A_SHARE, "grep", "^Ip:", "/proc/net/snmp").splitlines()
    column = counters[0].split().index("OutNoRoutes")
    return sum(int(line.split()[column]) for line in counters if "OutNoRoutes" not in line)


def assert_the_nodes_are_clean_and_sought_no_way_out(before, ray_nodes):
    """`ray start` looks the route to a public address up once, and sends nothing there."""
    assert sockets_with_no_route() - before <= ray_nodes
    assert list(Path(os.environ[OWN]).glob("*-tmp/cl*")) == []
    assert [each for each in psutil.process_iter() if "ray" in each.name() or each.name() == "gcs_server"] == []


def test_a_sweep_outlasts_its_time_limit_and_harms_no_other_on_its_nodes(sweep):
    limited, undisturbed = sweep("limited", "slow", **TWO_WORKERS), sweep("other", "hold-60", **TWO_WORKERS)
    before = sockets_with_no_route()
    undisturbed.submit("--nodes", 2, "--time", 30, *A_SHARE)
    undisturbed.trains_in(0)
    nodes = undisturbed.state("NodeList")
    limited.submit("--nodes", 2, "--time", "3:00", f"--nodelist={nodes}", "--fresh", *A_SHARE)
    watch, ui = limited.start("status", limited.file, "--watch"), None
    try:
        limited.trains_in(0)
        ui = undisturbed.start("ui", "--port", port := free_port())
        assert any(f"ssh -N -L {port}:127.0.0.1:{port} " in line for line in islice(ui.stdout, 5))
        token = next(found[1] for line in ui.stdout if (found := re.search(r"token=(\w+)", line)))
        until(lambda: any("anytime_accuracy" in keys for _, keys in runs_in_mlflow(port, token)), "a curve in MLflow")
        assert [status for status, _ in runs_in_mlflow(port, token)] == ["RUNNING"]

        limited.wait_for("PENDING")
        assert "waits for allocation 2" in limited.clsweep("status", limited.file)
        (limited.folder / "slow").unlink()
        limited.hurry()
        limited.wait_for("COMPLETED")
        assert undisturbed.state() == "RUNNING"
        (undisturbed.folder / "hold-60").unlink()
        undisturbed.wait_for("COMPLETED")
        until(lambda: [status for status, _ in runs_in_mlflow(port, token)] == ["FINISHED"], "the result in MLflow")
        watched, _ = watch.communicate(timeout=60)
    finally:
        for process in filter(None, (watch, ui)):
            process.terminate()
    assert limited.outcomes() == undisturbed.outcomes()
    assert not limited.store.exists("mlflow")
    ui.wait()
    assert runs_in_mlflow(port, token) == []
    assert f"is running on {nodes}, in allocation 1, with 0:0" in watched
    assert "1 done" in watched.splitlines()[-1]

    # The other's two workers, one on each node, made every update once.
    workers = {(each.host, each.pid, each.allocation) for each in undisturbed.updates()}
    assert len(workers) == len({host for host, *_ in workers}) == 2
    assert len(undisturbed.updates()) == 2 * UPDATES
    # Only the step after the last checkpoint was made again.
    assert "as the time limit is near" in limited.log
    assert len({(each.host, each.allocation) for each in limited.updates()}) == 4
    assert len(limited.updates()) <= 2 * (UPDATES + 3)
    assert "Jobs run 1 at a time, each on 2 workers of 1 CPU." in limited.log
    assert limited.store.names("drivers") == []
    if OWN in os.environ:
        assert_the_nodes_are_clean_and_sought_no_way_out(before, ray_nodes=2 * 3)


@own_cluster
def test_the_script_checkpoints_and_comes_back_when_preempted_but_not_when_cancelled(sweep):
    own = sweep("sweep", "slow", resources={"checkpoint_seconds": 3600, "gpus_per_worker": 0})
    own.sbatch("--nodes=1", "--nodelist=birch", SCRIPT, own.file)
    own.trains_in(0)
    assert own.checkpoints() == set()
    slurm("srun", "--partition=urgent", "--nodelist=birch", "true")
    own.hurry()
    assert len(first := own.checkpoints()) == 1
    own.trains_in(1)
    assert min(each.number for each in own.updates() if each.allocation == 1) > 3

    slurm("scancel", "--batch", "--signal=USR1", own.job)
    own.hurry()
    assert own.checkpoints() - first
    own.trains_in(2)

    slurm("scancel", own.job)
    own.wait_for("CANCELLED")
    assert "has ended (CANCELLED)" in own.clsweep("status", own.file, "--watch")
    assert own.store.names("drivers") == []


@own_cluster
def test_a_job_whose_node_loses_its_ray_comes_back(sweep):
    own = sweep("sweep", "slow", resources={"checkpoint_seconds": 0})
    own.submit(*A_SHARE)
    own.trains_in(0)
    until(own.checkpoints, "a checkpoint")
    [raylet] = [each for each in psutil.Process(own.updates()[-1].pid).parents() if each.name() == "raylet"]
    raylet.kill()
    own.wait_for("PENDING")
    assert own.store.names("failures") == own.store.names("drivers") == []


@own_cluster
def test_a_job_of_one_node_listens_on_loopback_alone_and_keeps_its_folders_private(sweep):
    own = sweep("sweep", "hold-5", **TWO_WORKERS)
    before = sockets_with_no_route()
    own.submit("--cpus-per-task=2", "--mem=3900M")
    own.trains_in(0)
    sockets = slurm("srun", f"--jobid={own.job}", "--overlap", "ss", "--no-header", "-lntup").splitlines()
    hosts = {line.split()[4].rpartition(":")[0] for line in sockets if not re.search('"(slurm|srun)', line)}
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "[::ffff:127.0.0.1]", "[::1]"}
    assert {folder.stat().st_mode & 0o777 for folder in Path(os.environ[OWN]).glob("*-tmp/cl*")} == {0o700}
    (own.folder / "hold-5").unlink()
    own.wait_for("COMPLETED")
    assert_the_nodes_are_clean_and_sought_no_way_out(before, ray_nodes=1)


def test_an_allocation_that_makes_no_progress_is_the_last(sweep):
    stuck = sweep("sweep", "hold-1")
    stuck.submit("--time", 1, *A_SHARE)
    stuck.wait_for("FAILED")
    assert "made no progress" in stuck.clsweep("status", stuck.file, "--watch")
    assert stuck.log.count("allocation 1.") == 1
    assert "allocation 2" not in stuck.log


def test_sbatch_reads_the_printed_script_as_it_was_meant(sweep):
    own, comment = sweep("sweep"), """it's a "test" # of \\ $HOME"""
    own.sbatch(input=own.clsweep("submit", own.file, "--dry-run", "--hold", "--comment", comment, "-J", "a b"))
    assert (own.state("Comment"), own.state("Name"), own.state("Requeue")) == (comment, "a b", "1")
    assert "unrecognized option" in own.clsweep("submit", own.file, "--partitoin=gpu", status=2)


def test_doctor_reaches_every_node_and_reports_what_slurm_gave(sweep):
    said = sweep("sweep").clsweep("doctor", "--nodes", 2, *A_SHARE)
    assert said.count("1 CPU and 4.1 GB of memory") == said.count("The store can be read and written") == 2


@own_cluster
def test_doctor_finds_a_store_that_is_not_shared_and_a_gpu_that_does_not_work(sweep):
    flags = ["--gpus-per-node", 1, *A_SHARE, "--store", "/var/tmp"]
    said = sweep("sweep").clsweep("doctor", *flags, status=1)
    assert "this node sees another /var/tmp" in said
    assert "torch can use 0 of 1 GPU" in said


def test_doctor_reaches_every_node_of_a_ray_cluster(sweep):
    own, command = sweep("sweep"), [sys.executable, Path(__file__).parents[1] / "sweep/local_cluster.py"]
    with scratch_folder() as home, guarded_home(home):
        own.environment |= {**LOOPBACK, "RAY_TMPDIR": str(home), "HOME": str(home)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=own.environment, **pipes) as cluster:
            said = own.clsweep("doctor", "--address", cluster.stdout.readline().strip())
    assert said.count("The store can be read and written") == 3
