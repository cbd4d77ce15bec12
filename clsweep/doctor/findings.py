"""What a node's facts mean, and how to mend what is wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from clsweep.doctor.facts import Facts
from clsweep.store.files import Record

_GIGABYTE = 1e9
#: The bytes that a folder cannot do without, those that it should have, and how to move it.
_ROOM = {
    "cache": (1e9, 10e9, "set CLSWEEP_CACHE to a folder"),
    "temporary folder": (0.5e9, 2e9, "set TMPDIR to a folder"),
    "store": (1e9, 10e9, "give a --store"),
}


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    text: str


def findings(facts: Facts, own_versions: Mapping[str, str | None]) -> Iterator[Finding]:
    memory = f" and {facts.memory / _GIGABYTE:.1f} GB of memory" if facts.memory else ""
    yield Finding("ok", f"{facts.cpus:g} CPU{memory}.")
    yield _of_gpus(facts)
    yield _of_versions(facts, own_versions)
    yield _of_compiler(facts)
    if facts.store_problem:
        advice = "Give a --store that every node can write: a shared file system, or a bucket."
        yield Finding("FAIL", f"The store does not work: {facts.store_problem}. {advice}")
    else:
        yield Finding("ok", "The store can be read and written.")
    if facts.cache_problem:
        yield Finding("FAIL", f"The cache cannot be written: {facts.cache_problem}. CLSWEEP_CACHE moves it.")
    for name, (folder, free) in facts.disks.items():
        least, enough, remedy = _ROOM[name]
        text = f"The {name}, {folder}, has {free / _GIGABYTE:,.1f} GB free."
        if free >= enough:
            yield Finding("ok", text)
        else:
            yield Finding("FAIL" if free < least else "note", f"{text} Make room, or {remedy} on a larger disk.")


def of_collective(part: Record, problems: Iterable[str | None]) -> Finding:
    what = f"An all-reduce among {part['world']} processes, by {part['backend']},"
    if (problem := next(filter(None, problems), None)) is None:
        return Finding("ok", f"{what} works.")
    advice = f"resources.workers above 1 needs it. {part['backend'].upper()}_SOCKET_IFNAME names the network to use"
    advice += ", /dev/shm must have room, and NCCL_DEBUG=INFO tells more." if part["backend"] == "nccl" else "."
    return Finding("FAIL", f"{what} fails: {problem}. {advice}")


def _of_gpus(facts: Facts) -> Finding:
    expected = len(facts.listed_gpus) if facts.granted_gpus is None else facts.granted_gpus
    if facts.torch_problem:
        advice = "Install a torch that suits this machine and its GPU's driver."
        return Finding("FAIL", f"torch does not work: {facts.torch_problem}. {advice}")
    if facts.working_gpus and len(facts.working_gpus) >= (facts.granted_gpus or 0):
        kinds = ", ".join(f"{count} × {name}" for name, count in Counter(facts.working_gpus).items())
        return Finding("ok", f"torch computes on {kinds}.")
    if not expected:
        advice = "" if facts.granted_gpus is None else " --gpus-per-node asks Slurm for some."
        return Finding("note", f"There is no GPU, so runs train on the CPU.{advice}")
    if facts.cuda is None:
        advice = "This torch is built without CUDA. Install a CUDA build."
    elif not facts.listed_gpus:
        advice = "nvidia-smi lists none. Ask the administrators about the node's driver."
    else:
        advice = (
            f"nvidia-smi lists {facts.listed_gpus[0]} as GPU and driver, and this torch needs a driver for CUDA"
            f" {facts.cuda}. Check CUDA_VISIBLE_DEVICES, or install a torch for an older CUDA."
        )
    return Finding("FAIL", f"torch can use {len(facts.working_gpus)} of {expected} GPU. {advice}")


def _of_versions(facts: Facts, own: Mapping[str, str | None]) -> Finding:
    if lacking := [name for name, found in facts.versions.items() if found is None]:
        return Finding("FAIL", f"Not installed: {', '.join(lacking)}. Install clsweep again, with its dependencies.")
    if other := [f"{name} is {found}, not {own[name]}" for name, found in facts.versions.items() if found != own[name]]:
        return Finding("FAIL", f"{'; '.join(other)}. Give every node the environment that doctor was started in.")
    return Finding("ok", ", ".join(f"{name} {found}" for name, found in facts.versions.items()) + ".")


def _of_compiler(facts: Facts) -> Finding:
    if facts.compiler_problem is None:
        return Finding("ok", "A C compiler and Python's headers are there, for torch.compile.")
    return Finding(
        "FAIL" if facts.working_gpus else "note",
        f"torch.compile, which speeds up GPUs, cannot work: {facts.compiler_problem}. Install gcc and Python's"
        " headers (python3-dev), load your cluster's compiler module, or set resources.compile to false.",
    )
