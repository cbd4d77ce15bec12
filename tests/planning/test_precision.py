"""`precision: auto` finds the runs that the store has, and is settled only by a device that works."""

import pytest
import torch

import clsweep
from clsweep.backends.local import LocalBackend
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.settings import digest
from tests.kit import ONLINE

AUTO = ONLINE | {"train.precision": "auto", "learner.name": "linear_probe", "train.updates": 1, "train.augment": "none"}
AUTO |= {"dataset.train_per_class": 8}
SEARCH = {"space": {"train.lr": [0.1, 0.2]}, "trials": 2, "validation": 0.25, "finalists": 1, "final_seeds": 1}


def rates(*values):
    return {"tables": {"rates": {"grid": {"train.lr": list(values)}}}}


@pytest.fixture
def store(world):
    return world.store()


@pytest.fixture
def file(world, tmp_path):
    return lambda name, *layers, **outline: world.experiment(
        tmp_path / f"{name}.yaml", AUTO, *layers, seeds=[1], **outline
    )


@pytest.fixture
def run_on(store, monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)

    def run(best, path):
        monkeypatch.setattr(LocalBackend, "precision", lambda *_: best)
        results = clsweep.load_experiment(path, store=store.local_path()).run(in_process=True, quiet=True)
        return results["train.precision"].tolist()

    return run


def is_complete(path, store):
    return Report(Plan(load_experiment(path), store)).is_complete


@pytest.mark.slow
@pytest.mark.parametrize(
    "outline", [rates(0.1, 0.2), {"search": SEARCH}, {"search": SEARCH | {"schedule": "async", "eval_parts": 2}}]
)
def test_a_renamed_experiment_is_still_finished(store, file, run_on, outline):
    run_on("bf16", file("another", **rates(0.5)))
    run_on("fp32", file("first", **outline))
    assert is_complete(file("second", **outline), store)


@pytest.mark.slow
def test_new_rows_join_the_finished_ones_and_unrelated_ones_ask_the_hardware(file, run_on):
    run_on("fp32", file("first", **rates(0.1)))
    assert run_on("bf16", file("more", **rates(0.1, 0.2))) == ["fp32", "fp32"]
    assert run_on("bf16", file("unrelated", **rates(0.3))) == ["bf16"]


@pytest.mark.slow
def test_rows_from_files_of_different_precisions_are_all_finished_in_one(store, file, run_on):
    run_on("fp32", file("laptop", **rates(0.1)))
    run_on("bf16", file("cluster", **rates(0.2, 0.3)))
    assert is_complete(file("both", **rates(0.1, 0.2, 0.3)), store)
    assert run_on("fp32", file("both", **rates(0.1, 0.2, 0.3, 0.4))) == ["fp32", "bf16", "bf16", "bf16"]


@pytest.mark.slow
def test_a_precision_that_was_named_is_not_taken_for_auto(file, run_on):
    run_on("bf16", file("named", {"train.precision": "fp32"}))
    assert run_on("bf16", file("open")) == ["bf16"]


@pytest.mark.parametrize("error", [RuntimeError("The NVIDIA driver is too old\nmore"), AssertionError("no CUDA")])
def test_a_gpu_that_does_not_work_settles_nothing(store, file, monkeypatch, error):
    def fail():
        raise error

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", fail)
    for precision in ("auto", "fp32"):
        experiment = clsweep.load_experiment(file("any", {"train.precision": precision}), store=store.local_path())
        with pytest.raises(InputError, match=f"cannot use the GPU: {str(error).splitlines()[0]}\\. .*gpus_per_worker"):
            experiment.run(in_process=True, quiet=True)
    assert store.names("experiments") == store.names("failures") == []


def test_the_fp16_that_such_a_gpu_left_in_a_store_is_settled_again(store, file, run_on):
    store.write(f"experiments/{digest('spoilt')}.json", {"experiment": "spoilt", "precision": "fp16"})
    assert run_on("fp32", file("spoilt")) == ["fp32"]
    assert is_complete(file("spoilt"), store)
