"""Where a result came from, and which precision the hardware is good at."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version

import torch

from clsweep.backbones.kernels import CPU_HAS_BF16
from clsweep.code_version import code_version
from clsweep.engine.workers import Workers
from clsweep.errors import InputError, first_line
from clsweep.store.files import Record
from clsweep.train_settings import Precision

#: Of the code that was imported, whatever becomes of its files while a sweep runs.
_CODE_VERSION = code_version()


def working_gpu() -> torch.device:
    """A GPU is counted even if its driver is too old, or torch has no kernels for it. Only a kernel tells."""
    try:
        device = torch.device("cuda", torch.cuda.current_device())
        ones = torch.ones(8, 8, device=device)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        raise InputError(
            f"torch {torch.__version__} cannot use the GPU: {first_line(error)}. Install a torch that suits the GPU"
            " and its driver, or set resources.gpus_per_worker to 0 to train on the CPU."
        ) from None
    return device


def best_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if CPU_HAS_BF16 else "fp32"


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


def provenance(workers: Workers) -> Record:
    return {
        "clsweep": _CODE_VERSION,
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        **{package: version(package) for package in ("torch", "torchvision", "timm")},
        "hardware": hardware_name(workers.device),
        "threads": torch.get_num_threads(),
        "workers": workers.count,
        "deterministic": workers.deterministic,
    }
