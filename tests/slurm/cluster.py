"""`python -m tests.slurm.cluster COMMAND...` runs a command on a login node of Slurm.

Where this machine is part of a cluster, that is the one. Otherwise, as root, a real Slurm is started in Linux
namespaces: a login node and two nodes, each with its own name, address and /var/tmp, and with no route out. It all
lives in one namespace of processes, and so ends with the command. Failing both, the command is run as it is.

That needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2. On a real cluster, SBATCH_PARTITION and the
like apply.
"""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NODES = {"alder": "192.0.2.2", "birch": "192.0.2.3"}
LOGIN = "192.0.2.1"
PROGRAMS = ["slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter"]
#: Set in a cluster that was started here, whose partitions and network the tests may rely on.
OWN = "CLSWEEP_TEST_OWN_SLURM"


def is_configured():
    """Slurm's commands are not asked: without a configuration they look for one in DNS."""
    files = [os.environ.get("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"]
    return shutil.which("sbatch") is not None and any(file and Path(file).exists() for file in files)


def why_none_can_start():
    if lacking := [name for name in PROGRAMS if shutil.which(name) is None]:
        packages = "slurmctld slurmd slurm-client munge iproute2"
        return f"there is no Slurm here, and starting one needs {', '.join(lacking)} (Debian: {packages})"
    if subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True).returncode:
        return "there is no Slurm here, and starting one needs root and Linux namespaces"
    return None


def call(*command):
    subprocess.run(list(map(str, command)), check=True)


def configuration(folder):
    settings = {
        "ClusterName": "tests",
        "SlurmctldHost": f"login({LOGIN})",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.socket",
        "StateSaveLocation": folder,
        "SlurmctldPidFile": folder / "login.pid",
        "SlurmctldLogFile": folder / "login.log",
        "SlurmdSpoolDir": folder / "%n",
        "SlurmdPidFile": folder / "%n.pid",
        "SlurmdLogFile": folder / "%n.log",
        # Nothing is enforced, and a signal goes to every process of a job: the harder case on both counts.
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        "GresTypes": "gpu",
    }
    nodes = [f"NodeName={name} NodeAddr={at} CPUs=4 RealMemory=8000 Gres=gpu:a100:4" for name, at in NODES.items()]
    partitions = [
        "PartitionName=usual Nodes=ALL Default=YES GraceTime=60",
        "PartitionName=urgent Nodes=ALL PriorityTier=2",
    ]
    return "\n".join([*(f"{key}={value}" for key, value in settings.items()), *nodes, *partitions, ""])


def cover(path, text, folder):
    (copy := folder / Path(path).name).write_text(text)
    call("mount", "--bind", copy, path)


def start_node(name, address, folder):
    """A sleeping process holds the node's namespaces."""
    holder = subprocess.Popen(
        ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE
    )
    holder.stdout.readline()
    call(
        "ip",
        "link",
        "add",
        name,
        "master",
        "switch",
        "up",
        "type",
        "veth",
        "peer",
        "name",
        "fabric",
        "netns",
        holder.pid,
    )
    (folder / name).mkdir()
    (folder / f"{name}-tmp").mkdir()
    for command in (
        ["hostname", name],
        ["ip", "address", "add", f"{address}/24", "dev", "fabric"],
        *(["ip", "link", "set", device, "up"] for device in ("lo", "fabric")),
        ["mount", "--bind", folder / f"{name}-tmp", "/var/tmp"],
        ["slurmd"],
    ):
        call("nsenter", "--target", holder.pid, "--net", "--uts", "--mount", *command)


def start(folder):
    os.environ.update({"SLURM_CONF": str(folder / "slurm.conf"), OWN: str(folder)})
    (folder / "slurm.conf").write_text(configuration(folder))
    # Slurm hands these out, and torch cannot find them.
    for index in range(4):
        os.mknod(folder / f"gpu{index}", stat.S_IFCHR, Path("/dev/zero").stat().st_rdev)
    (folder / "gres.conf").write_text(f"Name=gpu Type=a100 File={folder}/gpu[0-3]\n")
    cover(
        "/etc/hosts",
        "".join(f"{at} {name}\n" for name, at in {"localhost": "127.0.0.1", "login": LOGIN, **NODES}.items()),
        folder,
    )
    cover("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n", folder)
    call("hostname", "login")
    call("ip", "link", "set", "lo", "up")
    call("ip", "link", "add", "switch", "up", "type", "bridge")
    call("ip", "address", "add", f"{LOGIN}/24", "dev", "switch")
    (key := folder / "munge.key").write_bytes(os.urandom(128))
    key.chmod(0o600)
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
    call("munged", "--force", f"--socket={folder}/munge.socket", *files)
    call("slurmctld")
    for name, address in NODES.items():
        start_node(name, address, folder)
    for _ in range(120):
        idle = subprocess.check_output(["sinfo", "--noheader", "--Node", "--states=idle", "--format=%N"], text=True)
        if set(idle.split()) == set(NODES):
            return
        time.sleep(0.5)
    sys.exit("The nodes did not come up:\n" + "".join(log.read_text() for log in folder.glob("*.log")))


def main(command):
    if os.getpid() == 1 and OWN in os.environ:
        start(Path(os.environ[OWN]))
        # A shell that is the first process reaps the orphans, and Slurm waits for that.
        os.execvp("bash", ["bash", "-c", '"$@"; exit', "bash", *command])
    if is_configured() or why_none_can_start():
        os.execvp(command[0], command)
    with tempfile.TemporaryDirectory(prefix="slurm") as folder:
        apart = ["unshare", "--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child"]
        inside = [*apart, sys.executable, "-m", "tests.slurm.cluster", *command]
        sys.exit(subprocess.run(inside, env={**os.environ, OWN: folder}).returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
