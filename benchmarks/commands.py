"""Time and memory of a command, in a process of its own."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measure(*arguments: str | Path) -> dict[str, float]:
    """Memory is the highest sample of what the process holds, less the mapped files that the system can drop."""
    started, megabytes, cpu_seconds = time.monotonic(), 0.0, 0.0
    process = psutil.Popen([sys.executable, "-m", "clsweep", *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory, cpu_seconds = process.memory_info(), sum(process.cpu_times()[:4])
            megabytes = max(megabytes, (memory.rss - getattr(memory, "shared", 0)) / 1e6)
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    seconds = time.monotonic() - started
    return {"seconds": round(seconds, 2), "cpu_seconds": round(cpu_seconds, 2), "megabytes": round(megabytes)}
