"""Where the time of `benchmarks.engine`'s MVP cohort goes, by operation."""

from collections import defaultdict

import torch

from benchmarks.common import DEVICE, parser, show
from benchmarks.engine import COHORT, Bench, Costs
from clsweep.engine.provenance import best_precision


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--batch", type=int, default=32 if DEVICE.type == "cuda" else 4)
    arguments, precision = options.parse_args(), best_precision(DEVICE)
    torch.set_num_threads(1)
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for kind, action in Bench("mvp", precision, arguments.batch).engine().items():
        action()  # warms up
        with torch.profiler.profile() as profile:
            action()
        for event in profile.key_averages():
            on_gpu = event.device_type == torch.autograd.DeviceType.CUDA
            if on_gpu == (DEVICE.type == "cuda"):
                times[event.key][kind] = event.self_device_time_total if on_gpu else event.self_cpu_time_total
    totals = {operation: Costs(**own).online(COHORT) for operation, own in times.items()}
    slowest = sorted(totals, key=totals.__getitem__, reverse=True)[:12]
    shares = {operation: totals[operation] / sum(totals.values()) for operation in slowest}
    show({"precision": precision, **shares}, arguments.json)


if __name__ == "__main__":
    main()
