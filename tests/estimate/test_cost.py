import re

import pytest
from typer.testing import CliRunner

from clsweep.cli import app
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from tests.kit import ONLINE


def plan(file, store, *options):
    return CliRunner().invoke(app, ["plan", str(file), "--store", str(store), *options], catch_exceptions=False).stdout


@pytest.fixture
def file(tmp_path):
    (tmp_path / "e.yaml").write_text("seeds: [1, 2, 3, 4, 5]")
    return tmp_path / "e.yaml"


def test_the_cost_is_the_hours_on_the_named_gpu_at_the_price(file, store):
    said = plan(file, store, "--gpu", "T4", "--price", "100")
    [hours] = re.findall(r"(\S+) hours on one T4", said)
    [(gpu_hours, cost)] = re.findall(r"(\S+) GPU-hours, which cost (\S+)", said)
    assert hours == gpu_hours
    assert float(cost) == pytest.approx(100 * float(hours), abs=5)
    assert f"{hours} GPU-hours.\n" in plan(file, store, "--gpu", "T4")


@pytest.mark.parametrize(
    ("hardware", "workers", "share", "expected"),
    [
        ("NVIDIA A10G", 2, "auto", "6.0 GPU-hours, which cost 9.00 at 1.5 each"),
        ("NVIDIA A10G", 1, "0.25", "0.75 GPU-hours, which cost 1.1"),
        ("Intel Xeon", 1, "auto", "Add --gpu NAME"),
    ],
)
def test_finished_runs_count_the_gpus_of_a_job(world, tmp_path, hardware, workers, share, expected):
    keys = {"train.updates": 1, "learner.name": "singleprompt"}  # its runs share no features, so they cost the same
    file, store = world.experiment(tmp_path / "e.yaml", ONLINE, keys, seeds=[1, 2, 3]), world.store()
    first = Plan(load_experiment(file), store).table_runs[0]
    world.train(first, store=store)
    result = store.read(path := f"results/{first.id}.json")
    provenance = result["provenance"] | {"hardware": hardware, "workers": workers}
    store.write(path, result | {"seconds": 5400, "provenance": provenance})
    assert expected in plan(file, store, "--price", "1.5", "--set", f"resources.gpus_per_worker={share}")


@pytest.mark.parametrize("price", ["-1", "nan", "inf"])
def test_a_price_that_is_none_is_refused(file, store, price):
    with pytest.raises(InputError, match="--price takes"):
        plan(file, store, "--price", price)
