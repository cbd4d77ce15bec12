"""Jobs that are asked for in the ways that sites' manuals show. The GPUs are stand-ins, which Slurm and Ray count."""

import os
import re
import shlex
from contextlib import suppress

import psutil
import pytest

from tests.servers import s3_store, serving
from tests.slurm.cluster import LOGIN, OWN
from tests.slurm.sweeps import A_SHARE, slurm, until

pytestmark = [
    pytest.mark.timeout(1800),
    pytest.mark.skipif(OWN not in os.environ, reason="needs the GPUs and the network of the tests' own cluster"),
]
INTERACTIVE = ["salloc", "--mem-per-cpu=1G", "--gpus-per-task=1", "--ntasks=1", "srun"]
TOO_MANY = "clsweep run 'my sweep.yaml' --set resources.workers=9"


def output_of(own, header, command):
    own.sbatch("--nodes=2", *header.split(), f"--wrap={command}")
    own.wait_for("COMPLETED", "FAILED")
    return own.log


def gpus_in_ray(own, header, command):
    """The refusal of too many workers lists Ray's nodes."""
    said = output_of(own, header, command)
    return sorted(
        int(count) for count in re.findall(r"CPU, (\d) GPU", said.partition("can never give")[2]) if count != "0"
    )


@pytest.mark.parametrize(
    ("header", "gpus"),
    [("--ntasks-per-node=4 --gpus-per-task=1 --cpus-per-task=1 --mem=2G", [4, 4]), ("--gpus=5 --mem=2G", [1, 4])],
)
def test_ray_gets_every_gpu_of_the_job(sweep, header, gpus):
    assert gpus_in_ray(sweep("sweep"), header, f"{TOO_MANY} --address slurm") == gpus


def test_ray_starts_on_the_gpus_that_are_left_visible(sweep):
    assert gpus_in_ray(sweep("sweep"), "--gpus-per-node=4 --mem=2G", f"CUDA_VISIBLE_DEVICES=1,3 {TOO_MANY}") == [2]


@pytest.mark.parametrize(
    ("header", "gpus", "gigabytes"),
    [
        ("--ntasks=6 --gpus-per-task=a100:1 --mem-per-gpu=1G", "24", ["2.1", "4.3"]),
        ("--gpus=4 --ntasks-per-gpu=1 --mem-per-cpu=1G", "22", ["2.1", "2.1"]),
    ],
)
def test_each_node_knows_its_whole_share(sweep, header, gpus, gigabytes):
    said = output_of(sweep("sweep"), header, "clsweep doctor --address slurm")
    assert sorted(re.findall(r"torch can use 0 of (\d) GPU", said)) == list(gpus)
    assert sorted(re.findall(r"([\d.]+) GB of memory", said)) == gigabytes


def test_a_task_of_an_array_queues_only_itself_again(sweep):
    """The last task has the array's own id."""
    own, run = sweep("sweep", "slow"), "exec clsweep run 'my sweep.yaml' --address slurm --requeue"
    script = f"[ $SLURM_ARRAY_TASK_ID = 0 ] && exec sleep 900; {run}"
    own.sbatch("--array=0-1", "--requeue", *A_SHARE, f"--wrap={script}")
    array, own.job = own.job, f"{own.job}_1"
    try:
        own.trains_in(0)
        assert own.state("JobID") == array
        slurm("scancel", "--batch", "--signal=USR1", own.job)
        own.wait_for("PENDING")
        assert slurm("squeue", "--noheader", f"--jobs={array}_0", "--Format=State,RestartCnt").split() == [
            "RUNNING",
            "0",
        ]
    finally:
        slurm("scancel", array)


def test_a_job_from_an_interactive_one_starts_and_keeps_its_secrets_over_a_requeue(sweep):
    own, endpoint = sweep("sweep", "slow"), f"http://{LOGIN}:9000"
    with serving(["-m", "moto.server", "-H", LOGIN, "-p", "9000"], endpoint):
        own.store = s3_store(endpoint)
        flags = ["--store", own.store, "--mlflow", f"http://me:a/hunter2@{LOGIN}:9000/x?sig=hunter2"]
        for option in (f"endpoint_url={endpoint}", "key=me", "secret=hunter2"):
            flags += ["--storage-option", option]
        submit = ["clsweep", "submit", own.file.name, *flags, *A_SHARE]
        said = slurm(*INTERACTIVE, *submit, cwd=own.folder, env=own.environment)
        own.job = re.search(r"Slurm job (\d+)", said)[1]
        own.trains_in(0)
        shown = [
            said,
            slurm("scontrol", "write", "batch_script", own.job, "-"),
            slurm("scontrol", "show", "job", own.job),
        ]
        for process in psutil.process_iter():
            with suppress(psutil.NoSuchProcess):
                shown.append(shlex.join(process.cmdline()))
        slurm("scancel", "--batch", "--signal=USR1", own.job)
        own.hurry()
        (own.folder / "slow").unlink()
        own.wait_for("COMPLETED")
        assert {each.allocation for each in own.updates()} == {0, 1}
        assert len(own.store.names("results")) == 1
        records = [own.store.read_bytes(path) for folder in own.store.names("") for path in own.store.sizes(folder)]
    assert "MLflow is behind the store" in own.log
    assert [text for text in (*shown, own.log) if "hunter2" in text] == []
    assert not any(b"hunter2" in record for record in records)


def test_a_script_from_an_interactive_job_takes_its_own_memory_and_variables(sweep):
    own = sweep("sweep")
    own.environment["MINE"] = "pw=hunter2"
    script = own.clsweep(
        "submit", own.file, "--dry-run", "--storage-option=env:MINE", "--export=PATH,PYTHONPATH", *A_SHARE
    )
    script = script.replace(" run ", " doctor ").replace(shlex.quote(str(own.file)), "").replace(" --requeue", "")
    interactive = [*INTERACTIVE, "sbatch", "--parsable"]
    own.job = slurm(*interactive, input=script, cwd=own.folder, env=own.environment)
    until(lambda: own.state() in ("COMPLETED", "FAILED"), "the job to end")
    assert "1 CPU and 4.1 GB of memory" in own.log
