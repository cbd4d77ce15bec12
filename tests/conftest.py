import os
from contextlib import suppress
from pathlib import Path

import pytest

from clsweep.store.files import Store

# Nothing that the tests start may reach beyond loopback, or use the developer's own cloud account.
for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_", "RAY_", "SLURM_JOB_", "SLURM_CPUS_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    MLFLOW_DISABLE_TELEMETRY="true",
    HF_HUB_OFFLINE="1",
    OMP_NUM_THREADS="1",
)

# Unless they are asked for by name, `test_bare_machine.py` runs these, among only the packages that a GPU machine has.
collect_ignore = ["device"]
collect_ignore += ["slurm"]  # `make test-slurm` runs these
# `make test-autoscaler` runs this one, which takes minutes.
collect_ignore += ["autoscaler"]

with suppress(ModuleNotFoundError):  # a bare GPU machine may lack it
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "quick",
        derandomize=True,
        max_examples=40,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CLSWEEP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(scope="session")
def reference():
    """The folder that holds `vectors/` and `data/cifar100/`."""
    folder = os.environ.get("CLSWEEP_REFERENCE")
    if not folder:
        pytest.skip("CLSWEEP_REFERENCE does not name a folder with the reference vectors and CIFAR-100")
    return Path(folder)


@pytest.fixture(scope="session")
def world(tmp_path_factory, private_cache):
    from tests.kit import World, resolve

    return World(tmp_path_factory.mktemp("world"), resolve)


@pytest.fixture(scope="session")
def s3_endpoint():
    from tests.servers import s3_server

    with s3_server() as endpoint:
        yield endpoint


def pytest_collection_modifyitems(items):
    """Files that start servers or another pytest take longest, so they go first, and none is left for the end."""
    slow = {item.path for item in items if item.get_closest_marker("servers")}
    slow |= {item.path for item in items if item.path.stem == "test_bare_machine"}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture
def load(tmp_path):
    """Save text or bytes as `e.yaml`, and load it with these `--set` values."""
    from clsweep.experiment.file import load_experiment  # a bare GPU machine cannot

    def load(content, *overrides, profile=None):
        path = tmp_path / "e.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_experiment(path, profile, overrides)

    return load
