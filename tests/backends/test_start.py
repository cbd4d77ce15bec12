"""The private Ray starts while the driver prepares what the store lacks."""

import os
from contextlib import suppress

import psutil
import pytest

from clsweep import load_experiment
from clsweep.backends.ray import session
from clsweep.errors import ClsweepError, InputError
from clsweep.store.cache import scratch_folder
from tests.kit import ONLINE
from tests.servers import wait_for


def rays_processes():
    with suppress(psutil.Error):
        children = psutil.Process().children(recursive=True)
        return children if any(each.name() == "gcs_server" for each in children) else None


@pytest.mark.servers
@pytest.mark.parametrize("error", [InputError("a bad image"), KeyboardInterrupt()], ids=["an error", "Ctrl-C"])
def test_data_is_prepared_in_the_users_home_as_ray_starts_and_an_early_end_leaves_nothing(
    world, tmp_path, monkeypatch, error
):
    def prepare(*_):
        started.extend(set(wait_for(rays_processes, "Ray's head")) - before)
        homes.update(
            ours=os.environ["HOME"], rays={each.environ()["HOME"] for each in started if each.name() == "gcs_server"}
        )
        assert all(os.listdir(home).count("ray_bootstrap_config.yaml") for home in homes["rays"])  # noqa: PTH208
        raise error

    before, started, homes, environment = set(psutil.Process().children(recursive=True)), [], {}, dict(os.environ)
    monkeypatch.setattr("clsweep.data.prepare.prepare_dataset", prepare)
    experiment = load_experiment(world.experiment(tmp_path / "e.yaml", ONLINE, seeds=[1]), store=tmp_path / "store")
    with pytest.raises(type(error)):
        experiment.run(quiet=True)
    [guarded] = homes["rays"]
    assert homes["ours"] == environment["HOME"] != guarded
    assert not os.path.exists(guarded)  # noqa: PTH110
    assert not any(map(session._is_alive, started))
    assert "RAY_AUTH_TOKEN" not in os.environ


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("def init(*_, **__): raise Exception('The node timed out.')", "The node timed out"),
        ("import os; os.write(2, b'Illegal instruction\\n'); os._exit(1)", "Illegal instruction"),
        ("import os; os._exit(1)", "its process died"),
    ],
)
def test_a_head_that_does_not_start_says_why(tmp_path, monkeypatch, module, cause):
    (tmp_path / "ray.py").write_text(module)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (
        scratch_folder() as scratch,
        session._head_process(scratch) as address,
        pytest.raises(ClsweepError, match=cause),
    ):
        address()
