"""`submit`, `status`, `prepare` and `doctor`, as far as they go without Slurm. `tests/slurm` has the real one."""

import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from clsweep import InputError, load_experiment
from clsweep.backends.slurm.cluster import head_address
from clsweep.cli import app
from clsweep.doctor import facts
from clsweep.doctor.collective import parts_for, take_part
from clsweep.doctor.findings import findings, of_collective
from clsweep.experiment.resources import Resources
from clsweep.planning.capacity import Nodes, fit
from clsweep.slurm.controller import requeue, seconds_in
from clsweep.slurm.environment import NodeResources
from clsweep.slurm.script import BatchScript, slurm_options
from clsweep.store.files import Store
from tests.kit import ONLINE

WORDS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=12)


def clsweep(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_dry_run_prints_the_script_and_writes_nothing(file, tmp_path):
    flags = [
        "--nodes",
        4,
        "--gpus-per-node",
        "a100:2",
        "-p",
        "gpu",
        "--time",
        "4:00:00",
        "--mem=9G",
        "--set",
        "seeds=2",
    ]
    lines = clsweep("submit", file, *flags, "--max-hours", 9, "--dry-run").splitlines()
    options = ["--nodes=4", "--gpus-per-node=a100:2", "--time=4:00:00", "--cpus-per-task=8", "-p gpu", "--mem=9G"]
    assert lines[-8:-2] == [f"#SBATCH {option}" for option in options]
    assert f"--set=seeds=2 --store={tmp_path}/clsweep-store --address=slurm --requeue --max-hours=9.0" in lines[-1]
    assert not (tmp_path / "clsweep-store").exists()


@pytest.mark.parametrize("own", [["-c", "2"], ["--cpus-per-gpu=2"], ["--exclusive"]])
def test_the_users_own_count_of_cpus_stands(own):
    assert slurm_options(None, "4", None, own) == [("--gpus-per-node=4",), tuple(own)]


@pytest.mark.parametrize("tasks", [["--ntasks-per-node=4"], ["-n", "8"]])
def test_the_users_own_count_of_tasks_stands_and_multiplies_no_cpus(tasks):
    script = BatchScript("a", slurm_options(2, "4", None, tasks), Path("/"), ["true"]).script
    assert [text in script for text in ("--cpus-per-gpu=4", "--cpus-per-task", "tasks-per-node=1")] == [
        True,
        False,
        False,
    ]


def test_a_job_inherits_nothing_of_the_one_that_it_is_submitted_from(file, program, monkeypatch):
    stale = ["SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SLURM_RESTART_COUNT", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES"]
    own = ["SLURM_CONF", "SBATCH_ACCOUNT", "AWS_PROFILE"]
    for name in stale + own:
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr("clsweep.cli.submit.fill_store", lambda _: None)
    program("sbatch", "/usr/bin/env > environment; echo 7")
    clsweep("submit", file, "--mem=1G")
    assert [name for name in stale + own if f"{name}=1" in Path("environment").read_text().splitlines()] == own


@pytest.mark.parametrize(("job", "named"), [("70", "70_3"), ("71", "71")])
def test_a_task_of_an_array_queues_only_itself_again(program, tmp_path, monkeypatch, job, named):
    for name, value in {"JOB_ID": job, "ARRAY_JOB_ID": "70", "ARRAY_TASK_ID": "3"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    program("scontrol", f'echo "$@" > {tmp_path}/asked')
    requeue(job)
    assert (tmp_path / "asked").read_text() == f"requeue {named}\n"


@given(st.lists(WORDS, min_size=1, max_size=3), WORDS)
def test_the_script_hands_any_text_on_as_it_is(words, name):
    script = BatchScript(name, [], Path("/"), ["printf", "%s\\0", *words]).script
    assert subprocess.check_output(["sh"], input=script.encode()).decode().split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--time", "4h"], "--time takes"),
        (["--gpus-per-node", "many"], "--gpus-per-node takes"),
        (["other.yaml"], "neither an option"),
        (["--mem=1G", "other.sh"], "neither an option"),
        (["--comment", "a\n#SBATCH --exclusive"], "line break"),
        (["--array=1-3"], "cannot be given"),
        (["--set", "learner.alhpa=1"], "Did you mean"),
        ([], "sbatch is not on PATH"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_prepared(file, tmp_path, program, flags, message):
    with pytest.raises(InputError, match=message):
        clsweep("submit", file, *flags)
    assert not (tmp_path / "clsweep-store").exists()


@pytest.mark.parametrize("flags", [["--requeue"], ["--address", "slurm"]])
def test_run_refuses_slurms_flags_outside_a_job(file, flags):
    with pytest.raises(InputError, match="`clsweep submit` makes one"):
        clsweep("run", file, *flags)


def test_status_tells_of_the_job_that_submit_queued(file, program):
    program("sbatch", "echo '77;far'")
    assert "Slurm job 77" in clsweep("submit", file)
    assert "its state is not known (squeue is not on PATH" in clsweep("status", file)
    program("squeue", """case "$*" in *--clusters=far) echo '77|RUNNING|1-02:03:04|2-00:00:00|N/A|gpu[1-2]'; esac""")
    assert "is running on gpu[1-2], in allocation 1, with 1 day, 2:03:04 left" in clsweep("status", file)
    program("squeue", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1")
    assert "Slurm job 77 has ended" in clsweep("status", file, "--watch")


def test_a_prepared_store_needs_neither_the_sources_nor_a_network(world, tmp_path, monkeypatch):
    sources = {"dataset.source": tmp_path / "sources/images", "backbone.name": tmp_path / "sources/vit"}
    for key, folder in sources.items():
        shutil.copytree(world.base[key], folder)
    file = world.experiment(tmp_path / "e.yaml", ONLINE, {key: str(each) for key, each in sources.items()}, seeds=[1])
    clsweep("prepare", file, "--store", tmp_path / "store")
    assert not (tmp_path / "store/results").exists()
    shutil.rmtree(tmp_path / "sources")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setattr(socket.socket, "connect", lambda *address: pytest.fail(f"it connected to {address}"))
    results = load_experiment(file, store=tmp_path / "store").run(in_process=True, quiet=True)
    assert list(results.status) == ["done"]


@given(st.integers(0, 10**7))
def test_squeues_durations_are_read(seconds):
    days, hours, rest = seconds // 86400, seconds // 3600 % 24, f"{seconds // 60 % 60:02}:{seconds % 60:02}"
    assert seconds_in(f"{days}-{hours:02}:{rest}" if days else f"{hours}:{rest}" if hours else rest) == seconds


@pytest.mark.parametrize(
    ("variables", "gpus", "mebibytes"),
    [
        ({"MEM_PER_NODE": "900"}, 0, 900),
        ({"MEM_PER_NODE": "0", "JOB_GPUS": "1,3"}, 2, None),
        ({"MEM_PER_CPU": "100", "GPUS_ON_NODE": "1"}, 1, 300),
        ({"MEM_PER_GPU": "100", "GPUS_ON_NODE": "4"}, 4, 400),
    ],
)
def test_the_grant_is_read_however_it_was_asked_for(variables, gpus, mebibytes):
    environment = {f"SLURM_{name}": value for name, value in {"CPUS_ON_NODE": "3", **variables}.items()}
    assert NodeResources.read(environment) == NodeResources(3, gpus, mebibytes and mebibytes << 20)


@pytest.mark.parametrize(
    ("variables", "threads", "jobs"),
    [
        ({"OMP_NUM_THREADS": ""}, 8, 2),
        ({"OMP_NUM_THREADS": "3,1"}, 3, 5),
        ({"OMP_NUM_THREADS": "64", "SLURM_CPUS_ON_NODE": "4"}, 2, 2),
        ({"OMP_NUM_THREADS": "0", "SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_NODE": "2000"}, 4, 1),
    ],
)
def test_auto_keeps_within_the_thread_limit_and_the_grant(monkeypatch, variables, threads, jobs):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr("os.sysconf", lambda _: 1 << 20)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    capacity = fit(Resources(), [Nodes.here()], 2, 0)
    assert (capacity.cpus, capacity.jobs) == (threads, jobs)
    assert fit(Resources(cpus_per_worker=4), [Nodes.here()], 2, 0).cpus == 4


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has another OpenMP")
@pytest.mark.parametrize(("own", "turns"), [({}, "1000"), ({"OMP_WAIT_POLICY": "passive"}, "0")])
def test_a_commands_threads_spin_briefly_unless_the_user_has_chosen(own, turns):
    [library] = {each.path for each in psutil.Process().memory_maps() if "torch/lib/libgomp" in each.path}
    code = f"import atexit, ctypes, clsweep.cli; atexit.register(ctypes.CDLL, {library!r}); clsweep.cli.main()"
    command, environment = [sys.executable, "-c", code, "--version"], {"OMP_DISPLAY_ENV": "verbose", **own}
    assert (
        f"GOMP_SPINCOUNT = '{turns}'" in subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    )


def test_the_head_listens_on_loopback_unless_another_node_must_reach_it():
    own, other = {"host": "a", "launcher": "192.0.2.9"}, {"host": "b", "launcher": "192.0.2.1"}
    assert head_address([own], "a") == "127.0.0.1"
    assert head_address([own, other], "a") == "192.0.2.1"
    assert head_address([own, other | {"launcher": "127.0.1.1"}], "a") == "192.0.2.9"


def test_doctor_finds_a_broken_compiler_store_and_cache(tmp_path, monkeypatch, program):
    program("gcc", "echo 'probe.c:1: fatal error: Python.h: No such file or directory' >&2; exit 1")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("CLSWEEP_CACHE", str(tmp_path / "gcc/cache"))
    found = facts.gather(Store(tmp_path / "store"), ".elsewhere")
    assert facts.Facts(**json.loads(json.dumps(vars(found)))).versions == facts.versions()
    wrong = " ".join(each.text for each in findings(found, facts.versions()) if each.verdict != "ok")
    assert [text for text in ("Python.h", "python3-dev", "sees another", "CLSWEEP_CACHE") if text not in wrong] == []


@pytest.mark.slow
def test_doctor_tries_a_collective_and_gives_its_error(monkeypatch):
    alone = {"backend": "gloo", "first": 0, "count": 2, "world": 2, "meeting": None}
    assert of_collective(alone, [take_part(**alone)]).verdict == "ok"
    monkeypatch.setattr("clsweep.doctor.collective.LOOPBACK_INTERFACE", "no-such-network")
    verdict, text = of_collective(alone, [take_part(**alone)])
    assert verdict == "FAIL" and "no-such-network" in text and "GLOO_SOCKET_IFNAME" in text


@given(st.lists(st.integers(0, 8), min_size=1, max_size=5))
def test_doctors_collective_has_each_rank_once_and_takes_every_gpu_if_all_nodes_have_some(gpus):
    parts = parts_for([SimpleNamespace(working_gpus=["L4"] * count, address="a", free_port=1) for count in gpus])
    ranks = [part["first"] + device for part in parts for device in range(part["count"])]
    assert ranks == list(range(parts[0]["world"])) and len(ranks) > 1
    if all(gpus) and gpus != [1]:
        assert [(part["backend"], part["count"]) for part in parts] == [("nccl", count) for count in gpus]


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({}, None),
        ({"working_gpus": [], "cuda": None}, "Install a CUDA build"),
        ({"working_gpus": []}, "needs a driver for CUDA 13.0"),
        ({"granted_gpus": 2}, "1 of 2 GPU"),
        ({"versions": {"torch": "2.11.0"}}, "torch is 2.11.0, not 2.14.1"),
        ({"compiler_problem": "no gcc"}, "resources.compile"),
        ({"disks": {"cache": ("/home", 10**8)}}, "set CLSWEEP_CACHE"),
    ],
)
def test_doctor_fails_only_what_is_wrong_and_says_what_to_do(changes, advice):
    sound = facts.Facts(
        "n", "n", 1, 4, 9e9, {"torch": "2.14.1"}, None, ["L4, 535"], ["L4"], "13.0", None, None, None, None, {}
    )
    failed = [each.text for each in findings(replace(sound, **changes), sound.versions) if each.verdict == "FAIL"]
    assert [advice in text for text in failed] == ([True] if advice else [])
