"""`clsweep submit`."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    ExperimentFile,
    GpusPerNode,
    Mlflow,
    NodeCount,
    Overrides,
    Profile,
    StorageOptions,
    StoreUrl,
    TimeLimit,
    read_plan,
)
from clsweep.cli.plan import fill_store
from clsweep.cli.run import Fresh, MaxHours
from clsweep.errors import InputError


def submit(
    context: typer.Context,
    file: ExperimentFile,
    nodes: NodeCount = None,
    gpus_per_node: GpusPerNode = None,
    time: TimeLimit = None,
    profile: Profile = None,
    overrides: Overrides = None,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    mlflow: Mlflow = None,
    fresh: Fresh = False,
    max_hours: MaxHours = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the batch script, and do nothing else.")] = False,
) -> None:
    """Run a sweep on Slurm, over as many allocations as it takes. Other options after FILE go to sbatch.

    The log is slurm-JOB.out. A job that is submitted from an interactive one inherits none of its memory, GPUs or
    other shares.

    The script names each secret as env:NAME. If you do so too, the script of --dry-run and the `status` command that
    is printed work as they are. Otherwise you are told which variables they need.
    """
    from clsweep.slurm import controller, environment
    from clsweep.slurm.script import BatchScript, SecretArguments, slurm_options
    from clsweep.slurm.submissions import Submission, Submissions

    if str(file).startswith("-"):
        raise InputError(f"Give the experiment file before options for sbatch such as {file}.")
    options = slurm_options(nodes, gpus_per_node, time, context.args)
    plan, secrets = read_plan(file, profile, overrides, store, storage_options), SecretArguments()
    sweep = [str(file), *[f"--profile={profile}"] * (profile is not None), *secrets.flags("--set", *overrides or [])]
    sweep += secrets.flags("--store", str(plan.store) if plan.store.is_local else store)
    sweep += secrets.flags("--storage-option", *storage_options or [], every_one=True)
    command = [sys.executable, "-P", "-m", "clsweep", "run", *sweep, "--address=slurm", "--requeue"]
    command += secrets.flags("--mlflow", mlflow)
    command += [f"--max-hours={max_hours}"] * bool(max_hours) + ["--fresh"] * fresh
    batch = BatchScript(f"clsweep-{plan.experiment.title}", options, Path.cwd(), command, secrets.variables)
    unset = [name for name, value in secrets.variables.items() if os.environ.get(name) != value]
    if dry_run:
        plan.check()
        print(batch.script, end="")
        if unset:
            print(f"Before sbatch, export {_what_they_hold(unset)}", file=sys.stderr)
        return
    if shutil.which("sbatch") is None:  # before a long download
        raise InputError(str(controller.missing("sbatch")))
    fill_store(plan)  # here, where there is a network
    job, cluster = controller.submit(batch.script, batch.arguments, environment.for_a_new_job() | secrets.variables)
    Submissions(plan.store, plan.experiment.title).open(Submission(job, cluster))
    print(f"Queued as Slurm job {job}. `scancel {job}` ends it, and this follows it:")
    print(f"  clsweep status {shlex.join(sweep)} --watch")
    if needed := [name for name in unset if any(word.endswith(name) for word in sweep)]:
        print(f"It needs {_what_they_hold(needed)}")


def _what_they_hold(variables: list[str]) -> str:
    return f"{', '.join(variables)}, each set to the argument that it stands for, which may be secret."
