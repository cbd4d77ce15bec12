"""What a job sets up for a GPU. The tests that run on one are in `tests/device`."""

from types import SimpleNamespace

import pytest
import torch
import torch._inductor.config

from clsweep.backends.job import Job
from clsweep.engine.events import Noted
from clsweep.engine.workers import Workers, deterministic
from clsweep.planning.capacity import Capacity
from clsweep.planning.requests import Request
from clsweep.store.results import Results
from clsweep.sweep.watcher import Watcher
from tests.device.checks import CASES
from tests.kit import build_run, outcome, resolve

ONE_CORE = Capacity(workers=1, cpus=1, gpus=0, jobs=1, memory=None)


@pytest.mark.slow
def test_with_no_c_compiler_jobs_train_uncompiled_and_the_command_says_so_once(world, monkeypatch, tmp_path):
    monkeypatch.setattr("clsweep.backbones.vit.pack_linear_layers", lambda *_: None)  # as on a GPU
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    runs, store, said = [world.run(CASES["mvp-online"], seed=seed) for seed in (1, 2)], world.store(), []
    watcher, events = Watcher(SimpleNamespace(log=said.append), None, None, 1), []
    with torch._inductor.config.patch({"cpp.cxx": (str(tmp_path / "no-such-compiler"),)}):
        for run in runs:
            Job([Request(run)], store, ONE_CORE).perform(Workers(compiles=True), events.append)
    for event in events:
        if isinstance(event, Noted):
            watcher.observe(event)
    torch.compiler.reset()
    [note] = [each for each in said if "torch.compile" in each]
    assert "No working C++ compiler" in note
    assert "set resources.compile to false" in note
    assert [outcome(store, run.id) for run in runs] == world.train(*runs)


def switches():
    return {
        "strict": torch.get_deterministic_debug_mode() == 2,
        "compiler": torch._inductor.config.deterministic,
        "untimed convolutions": not torch.backends.cudnn.benchmark,
    }


def test_a_gpu_gets_strictly_deterministic_kernels_and_the_callers_switches_come_back(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with deterministic(Workers(torch.device("cuda", 0))):
        assert all(switches().values())
    assert not any(switches().values())


@pytest.mark.parametrize("asked", [True, False])
def test_a_job_trains_as_deterministically_as_it_is_asked_to_and_records_that(world, asked):
    run, store, met = world.run(CASES["linear_probe-online"]), world.store(), set()
    job = Job([Request(run)], store, ONE_CORE, deterministic=asked)
    job.perform(Workers(), lambda event: met.add(torch.are_deterministic_algorithms_enabled()))
    assert met == {asked}
    assert Results(store).find(run.id)["provenance"]["deterministic"] is asked


@pytest.mark.parametrize("case", CASES)
def test_the_bare_machines_runs_are_those_of_an_experiment_file(case):
    assert build_run(CASES[case]) == resolve(CASES[case])
