"""`clsweep doctor`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from clsweep.cli.arguments import (
    STORE,
    GpusPerNode,
    NodeCount,
    StorageOptions,
    StoreUrl,
    TimeLimit,
    open_store,
    terminal,
)
from clsweep.errors import InputError

_MINUTES_ASKED_FOR = 10


def doctor(
    context: typer.Context,
    store: StoreUrl = STORE,
    storage_options: StorageOptions = None,
    address: Annotated[str | None, typer.Option(help="Check a cluster's nodes: auto, HOST:PORT or slurm.")] = None,
    nodes: NodeCount = None,
    gpus_per_node: GpusPerNode = None,
    time: TimeLimit = None,
) -> None:
    """Check GPUs, versions, compiler, store, disks and network, here or on every node. Other options go to srun.

    With --nodes or any other option of srun, it checks the nodes that Slurm grants. Each needs working GPUs where it
    should have them, the same versions, a C compiler if it has a GPU, and the same writable store. The cache and the
    store need 1 GB free, and the temporary folder 0.5 GB.

    The nodes must also manage an all-reduce together: by NCCL if all have GPUs and there are several, or else by gloo.
    """
    from clsweep.doctor import facts
    from clsweep.doctor import nodes as asking
    from clsweep.doctor.findings import Finding, findings
    from clsweep.slurm.environment import SLURM, own_job
    from clsweep.slurm.script import slurm_options

    opened, console, faults = open_store(store, storage_options), terminal(), 0
    options = [word for option in slurm_options(nodes, gpus_per_node, time, context.args) for word in option]
    if options and address not in (None, SLURM):
        raise InputError(f"--address {address} names a Ray cluster, so {options[0]}, which is Slurm's, has no use.")
    answers: Iterable[facts.Facts | Finding]
    if address == SLURM and own_job() and not options:
        answers = asking.on_slurm(opened, [])
    elif options or address == SLURM:  # a short job starts sooner, and a later --time wins
        answers = asking.on_slurm(opened, ["--job-name=clsweep-doctor", f"--time={_MINUTES_ASKED_FOR}", *options])
    else:
        answers = asking.on_ray(opened, address) if address else asking.here(opened)
    for own in answers:
        console.print("Together" if isinstance(own, Finding) else own.host, style="bold")
        for finding in [own] if isinstance(own, Finding) else findings(own, facts.versions()):
            console.print(f"  {finding.verdict:4}  {finding.text}")
            faults += finding.verdict == "FAIL"
    console.print(f"Checks that failed: {faults}." if faults else "All checks passed.")
    raise typer.Exit(1 if faults else 0)
