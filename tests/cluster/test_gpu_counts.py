"""How many GPUs a command counts on, and how many workers on each."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clsweep.backends.ray.session import usable_gpus
from clsweep.experiment.resources import Resources
from clsweep.planning.capacity import Nodes, fit
from clsweep.slurm.controller import gpus_by_node


@given(st.integers(1, 8), st.integers(1, 3), st.integers(5, 100))
@example(4, 1, 40)
def test_fractions_are_packed_device_by_device(devices, nodes, percent):
    left, placed = [100] * (devices * nodes), 0
    while max(left) >= percent:
        left[left.index(max(left))] -= percent
        placed += 1
    assert fit(Resources(gpus_per_worker=percent / 100), [Nodes(999, devices, count=nodes)], 999, 0).jobs == placed


@pytest.mark.parametrize(
    ("visible", "gpus"),
    [("0,1,2,3", 4), ("0,1,2,3,4", 4), ("2", 1), ("3,1,", 2), ("GPU-8f,MIG-a1", 2), ("0,-1,1", 1), ("", 0), ("-1", 0)],
)
def test_ray_is_told_only_of_the_granted_gpus_that_are_visible(monkeypatch, visible, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert usable_gpus() == (None if gpus else 0)  # outside a job, Ray counts them
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "4")
    assert usable_gpus() == gpus


@pytest.mark.parametrize(
    ("resources", "count"),
    [
        ("gpu:4(IDX:0-3)", 4),
        ("gpu:2080:2(IDX:0,2)", 2),
        ("gpu:(null):3(IDX:0-2)", 3),
        ("gpu:a100:1(IDX:0),gpu:3g.20gb:2(IDX:1-2),nvme:100(CNT:100)", 3),
        ("", 0),
    ],
)
def test_a_nodes_gpus_are_counted_whatever_their_types(program, resources, count):
    details = f"TresPerTask=cpu=4,gres/gpu=1\n   Nodes=n1 CPU_IDs=0 Mem=9 GRES={resources}"
    program("scontrol", f"""if [ "$2" = hostnames ]; then echo "$3"; else echo '{details}'; fi""")
    assert gpus_by_node("7") == {"n1": count}
