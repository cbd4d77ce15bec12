"""A Ray cluster of three nodes, an S3 server and an MLflow server."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch

from clsweep.engine.checkpoints import latest_checkpoint
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.tracking.location import connect
from tests.examples import saved
from tests.kit import ONLINE
from tests.servers import end_with_children, mlflow_server, s3_store
from tests.sweep.commands import GATED, Command, Gate, assert_mlflow_holds_each_run_once, outcomes

pytestmark = pytest.mark.servers
SECRET = "s3cr3t-never-shown"


class LocalCluster:
    def __init__(self, home):
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.home, self.environment = (
            home,
            {
                "HOME": str(home),
                "RAY_TMPDIR": str(home),
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": secrets.token_hex(32),
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_USAGE_STATS_REPORT_URL": "disabled",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
                "RAY_worker_niceness": "0",  # by default the tests beside this one would starve its workers
                "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            },
        )
        nodes = {**os.environ, **self.environment, "CLSWEEP_CACHE": str(home / "cache")}
        command = [sys.executable, Path(__file__).with_name("local_cluster.py")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=nodes)
        self.address = self.process.stdout.readline().strip()

    def tell(self, order):
        print(order, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def run(self, file, *arguments):
        return Command("run", file, "--address", self.address, *arguments, **self.environment)


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="cl", dir="/tmp", ignore_cleanup_errors=True) as home:
        cluster = LocalCluster(Path(home))
        try:
            assert cluster.address.startswith("127.0.0.1:")
            yield cluster
        finally:
            end_with_children(cluster.process)


def test_a_sweep_on_s3_survives_the_loss_of_a_node(world, cluster, s3_endpoint, tmp_path):
    gate, store = Gate(tmp_path / "gate", 3), s3_store(s3_endpoint)
    settings = {"learner.name": GATED, "train.updates": 1, "train.buffer": 10, "scenario.name": "i_blurry"}
    # The manual's examples, from a folder that no worker reads. They come last, as they cost least.
    own = {"learner.name": saved(tmp_path / "own", "lora.py"), "scenario.name": saved(tmp_path / "own", "recurring.py")}
    tables = {"t": {"rows": {"gated": {}, "own": own | {"scenario.tasks": 3, "train.buffer": 0}}}}
    resources = {"workers": 2, "checkpoint_seconds": 0}
    file = world.experiment(tmp_path / "spot.yaml", ONLINE, settings, seeds=1, resources=resources, tables=tables)
    options = [f"--storage-option={each}" for each in (f"endpoint_url={s3_endpoint}", "key=a", f"secret={SECRET}")]

    with mlflow_server(tmp_path) as mlflow:
        arguments = "--store", store, *options, "--mlflow", mlflow, "--set", f"learner.gate={gate.folder}"
        with cluster.run(file, *arguments) as command:
            gate.reached(3, command)
            [run_id] = store.names("checkpoints")
            assert latest_checkpoint(store, run_id).position[:2] == (0, 0)
            cluster.tell("remove")
            gate.open(3)
            cluster.tell("add")
            assert command.wait() == 0
            assert SECRET not in command.output
        results = outcomes(file, store)
        assert_mlflow_holds_each_run_once(connect(store, mlflow), "spot", results)

    assert [update for update, _ in gate.log()].count(1) == 2  # two workers, and neither began again
    written = [*cluster.home.rglob("*"), tmp_path / "mlflow.db"]
    assert not [path for path in written if path.is_file() and SECRET.encode() in path.read_bytes()]
    runs = Plan(load_experiment(file), store).table_runs
    for on_the_cluster, alone in zip(results.values(), world.train(*runs), strict=True):
        assert on_the_cluster.metrics == alone.metrics
        torch.testing.assert_close(
            on_the_cluster.tensors["head.weight"], alone.tensors["head.weight"], atol=1e-4, rtol=0
        )


def test_a_job_whose_node_is_taken_back_starts_again_on_another(world, cluster, tmp_path):
    """Tune would start a pre-empted trial again by itself, behind the back of the sweep."""
    gate, store = Gate(tmp_path / "gate", 1), world.store()
    file = world.experiment(tmp_path / "spot.yaml", ONLINE, {"learner.name": GATED, "train.updates": 1}, seeds=1)
    cluster.tell("remove")
    try:
        with cluster.run(file, "--store", store, "--set", f"learner.gate={gate.folder}") as command:
            gate.reached(1, command)
            for order in ("warn", "remove", "add"):
                cluster.tell(order)
            gate.open(1)
            assert command.wait() == 0
    finally:
        cluster.tell("add")
    assert len(outcomes(file, store)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--set", "resources.workers=3"], "can never give"), (["--store", "memory://mine"], "cannot see it")],
)
def test_what_can_never_work_is_refused_with_the_reason(world, cluster, tmp_path, arguments, message):
    file = world.experiment(tmp_path / "refused.yaml", ONLINE, seeds=1)
    with cluster.run(file, "--store", world.store(), *arguments) as command:
        assert command.wait() == 2
        assert message in command.output
