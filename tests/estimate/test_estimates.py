import os

import pytest
from rich.console import Console

from clsweep.cli.overview import print_work
from clsweep.engine.cost import flop_counter
from clsweep.errors import InputError
from clsweep.estimate import throughput
from clsweep.estimate.cost import estimate, total_operations
from clsweep.experiment.file import load_experiment
from clsweep.planning.capacity import Nodes
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from tests.kit import ONLINE, TASK_AWARE, tuning


def said(plan, gpu=None):
    console = Console(record=True, width=1000)
    print_work(Report(plan), console, gpu)
    return console.export_text()


def test_the_papers_run_is_estimated_before_anything_is_downloaded(load, store):
    plan = Plan(load("seeds: 1"), store)
    work = estimate(plan, plan.table_runs[0])
    # 35 GFLOP a pass; 150,000 updates of about two passes, and 390,000 tests, at an eighth of the shared queries.
    assert work.own.flops + work.shared.flops / 8 == pytest.approx(35e9 * (2 * 150e3 + 390e3 + 160e3 / 8), rel=0.1)
    assert "72 seconds on one H100, assuming 40%" in said(plan, throughput.of_gpu("h100"))
    assert not store.local_path().exists()


@pytest.mark.parametrize("text", ["backbone: {name: someone/mystery}", "dataset: {name: folder, source: s3://b/x}"])
def test_what_no_name_tells_is_not_guessed(load, store, text):
    assert "is known once" in said(Plan(load(text), store))


def test_a_search_has_a_bound_that_grows_with_its_trials(load, store):
    texts = [said(Plan(load(f"search: {{space: {{train.lr: [1, 2]}}, trials: {n}}}"), store)) for n in (32, 3200)]
    few, many = (float(text.partition("at most about ")[2].partition(" EFLOP")[0]) for text in texts)
    assert 20 * few < many < 100 * few  # the final runs are the same in both


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        *((name, "online") for name in ("mvp", "rainbow_memory", "clib")),
        *((name, "task_aware") for name in ("dap", "bic", "simplecil", "aper", "ease")),
    ],
)
def test_what_a_learner_declares_is_near_what_it_computes(world, tmp_path, name, protocol):
    scenario = ONLINE | {"train.updates": 1, "train.eval_every": 48} if protocol == "online" else TASK_AWARE
    # The images are larger, so that the prompts are a small part of the tokens.
    larger = {
        "backbone.image_size": 80,
        "dataset.test_per_class": 4,
        "learner.name": name,
        "train.augment": "crop_flip",
    }
    file = world.experiment(tmp_path / "e.yaml", scenario, tuning(name).get(protocol, {}), larger, seeds=1)
    plan = Plan(load_experiment(file), world.store())
    with flop_counter() as counter:
        world.train(*plan.table_runs)
    assert total_operations(plan, plan.table_runs).flops == pytest.approx(counter.get_total_flops(), rel=0.3)


def test_finished_runs_set_the_pace(world, tmp_path):
    experiment = load_experiment(world.experiment(tmp_path / "e.yaml", ONLINE, {"train.updates": 1}, seeds=[1, 2, 3]))
    plan = Plan(experiment, world.store())
    first = Plan(experiment, plan.store).table_runs[0]
    world.train(first, store=plan.store)
    path = f"results/{first.id}.json"
    plan.store.write(path, plan.store.read(path) | {"seconds": 5400})
    assert "That is 3.0 hours on one job's hardware" in said(plan)


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("h100-pcie", "H100 PCIe"),
        ("NVIDIA A100-SXM4-40GB", "A100"),
        ("a10g", "A10G"),
        ("NVIDIA A10", "A10"),
        ("rtx4090", "RTX 4090"),
        ("NVIDIA L40S", "L40S"),
    ],
)
def test_a_gpu_is_known_as_people_and_drivers_name_it(name, known):
    assert throughput.of_gpu(name).hardware == f"one {known}"


@pytest.mark.parametrize("name", ["", "NVIDIA L40", "RTX A1000", "T400"])
def test_another_gpu_is_not_mistaken_for_a_known_one(name):
    with pytest.raises(InputError, match="It knows H200"):
        throughput.of_gpu(name)


@pytest.mark.parametrize(
    ("script", "expected"),
    [("echo Tesla T4", "on one T4"), ("echo Voodoo 2", "is not a known one"), ("exit 9", "this machine's CPUs")],
)
def test_the_hardware_at_hand_is_asked(load, store, tmp_path, monkeypatch, script, expected):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert expected in said(Plan(load("seeds: 1"), store))


@pytest.mark.parametrize("learner", ["{name: ranpac, lambda: 1}", "{name: flyprompt}"])
def test_a_wide_ridge_is_charged_for_its_full_matrix_only_on_a_long_stream(load, store, learner):
    def algebra(images):
        text = f"learner: {learner}\ndataset: {{name: cifar100, train_per_class: {images}, test_per_class: 1}}"
        plan = Plan(load(text), store)
        return estimate(plan, plan.table_runs[0]).own.float64

    one_factorisation = 10_000**3 / 3
    assert algebra(2) < 0.1 * one_factorisation
    assert 50 * one_factorisation < algebra(500) < 80 * one_factorisation  # one for each evaluation, and the sums


@pytest.mark.parametrize(
    ("cpus", "in_process", "expected"),
    [
        ("auto", False, "4 jobs at a time on 1 thread"),
        ("auto", True, "1 job at a time on 4 threads"),
        (2, False, "2 jobs at a time on 2 threads"),
        (2, True, "1 job at a time on 2 threads"),
    ],
)
def test_the_estimate_is_for_the_jobs_that_will_run_at_once(load, store, monkeypatch, cpus, in_process, expected):
    monkeypatch.setenv("PATH", "")  # so no GPU is found
    monkeypatch.setattr(Nodes, "here", lambda: Nodes(4, 0))
    plan = Plan(load(f"seeds: [1, 2, 3, 4]\nresources: {{cpus_per_worker: {cpus}}}"), store)
    assert expected in throughput.of_this_machine(plan, in_process).basis
