"""The engine against the plain way, on ViT-B/16 at 224 with random weights, augmentation included.

Each kind of batch is timed by itself, and the times are added in the proportions of the papers' protocols.
"""

import resource
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import timm
import torch

from benchmarks.common import DEVICE, make_run, parser, random_stage, seconds, show
from benchmarks.plain import PlainDAP, PlainMVP
from clsweep.backbones.kernels import pack_linear_layers
from clsweep.backbones.vit import DTYPES
from clsweep.engine.evaluation import seen_logits
from clsweep.engine.provenance import best_precision
from clsweep.engine.train import deterministic
from clsweep.learners.base import Phase, Task
from clsweep.scenarios.settings import SiBlurry, TaskImbalanced

ARCHITECTURE, SIZE, CLASSES, COHORT = "vit_base_patch16_224", 224, 100, 8
TOKENS, WIDTH, DEPTH = 197, 768, 12
#: For each stream sample of Si-Blurry CIFAR-100: updates, tested images, and tested images met for the first time.
UPDATES, TESTS, FIRST_TESTS = 3, 7.8, 0.2
#: For each training image of TICL CIFAR-100: updates in each of the two phases, and tested images.
DAP_UPDATES, DAP_TESTS = 5, 5.16


@dataclass(frozen=True)
class Costs:
    """For one batch: what a cohort pays once, and what each member pays."""

    shared_update: float
    own_update: float
    shared_test: float
    own_test: float
    test_query: float = 0.0

    def of_mvp(self, members: int) -> float:
        shared = UPDATES * self.shared_update + TESTS * self.shared_test + FIRST_TESTS * self.test_query
        return shared / members + UPDATES * self.own_update + TESTS * self.own_test

    def of_dap(self, members: int) -> float:
        shared = DAP_UPDATES * (2 * self.shared_update + self.own_update) + DAP_TESTS * self.shared_test
        return shared / members + DAP_UPDATES * self.own_update + DAP_TESTS * self.own_test


class Bench:
    def __init__(self, learner: str, precision: str, batch: int, repeats: int) -> None:
        scenario = SiBlurry(name="si_blurry", tasks=1) if learner == "mvp" else TaskImbalanced(name="ticl", tasks=1)
        self.run, self.repeats = make_run(learner, scenario, SIZE, {"precision": precision}), repeats
        self.stage = random_stage(self.run, ARCHITECTURE, CLASSES, per_class=4, scored=0)
        self.feed, self.rows, self.keys = self.stage.feed, torch.arange(batch), count()

    def fastest(self, action: Callable[[], object]) -> float:
        action()
        return min(seconds(action) for _ in range(self.repeats))

    def update(self) -> Any:
        return self.feed.update(self.rows, "general", len(self.feed.stream.rows), (next(self.keys),))

    def test_batch(self) -> Any:
        return self.feed.plain(self.feed.images, self.rows, oracle=False)

    def engine(self) -> Costs:
        member, is_mvp = self.stage.member(self.run), self.run.learner.name == "mvp"
        member.begin_phase(Phase("general"), resuming=False)
        task = Task(0, self.rows, self.feed.stream.classes, self.feed.stream.classes[:0], self.feed)
        member.call(member.learner.begin_task, (0,), task)
        update, tested, seen = self.update(), self.test_batch(), torch.ones(CLASSES, dtype=torch.bool, device=DEVICE)
        assert self.feed.vit is not None
        with deterministic(DEVICE):
            return Costs(
                self.fastest(lambda: getattr(self.update().batch, "early_features_BD" if is_mvp else "tokens_BND")),
                self.fastest(lambda: member.step(member.backward(update), update, task, 0)),
                self.fastest(lambda: self.test_batch().tokens_BND),
                self.fastest(lambda: seen_logits(member.learner, tested, seen)),
                self.fastest(partial(self.feed.vit.before_last_block, tested.tokens_BND)) if is_mvp else 0.0,
            )

    def plain(self) -> Costs:
        vit = timm.create_model(ARCHITECTURE, num_classes=0)
        model = (PlainMVP if self.run.learner.name == "mvp" else PlainDAP)(vit, CLASSES).to(DEVICE)
        optimizer = torch.optim.Adam([parameter for parameter in model.parameters() if parameter.requires_grad])

        def step() -> None:
            update = self.update()
            optimizer.zero_grad()
            model.loss(update.batch.images_B3SS, update.targets("seen").labels_B).backward()
            optimizer.step()

        test = torch.no_grad()(lambda: model.logits(self.test_batch().images_B3SS))
        return Costs(0.0, self.fastest(step), 0.0, self.fastest(test))


def mvp_flops() -> Costs:
    """The matrix products that the engine does for one image. Work that it skips does not count."""
    linear, keys_and_values = 24 * TOKENS * WIDTH**2, 4 * TOKENS * WIDTH**2
    attention, embedding = 4 * TOKENS**2 * WIDTH, 2 * (TOKENS - 1) * WIDTH**2
    query = (DEPTH - 2) * (linear + attention) + keys_and_values
    forward = query + linear + attention
    backward = (DEPTH - 1) * (linear + 2 * attention) + keys_and_values - linear / 4  # block 0's input needs none
    return Costs(embedding + query, forward + backward, embedding, forward, query)


def matmul_peak(precision: str) -> float:
    """FLOP/s of a large product, by the faster of torch's own route and the engine's."""
    side = 8192 if DEVICE.type == "cuda" else 2048
    layer = torch.nn.Linear(side, side).requires_grad_(False).to(DEVICE, DTYPES[precision])
    inputs = torch.randn_like(layer.weight)
    times = [seconds(partial(layer, inputs)) for _ in range(5)]
    pack_linear_layers(layer, DTYPES[precision])
    return 2 * side**3 / min(*times, *(seconds(partial(layer, inputs)) for _ in range(5)))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--batch", type=int, default=32 if DEVICE.type == "cuda" else 8)
    options.add_argument("--repeats", type=int, default=3)
    options.add_argument("--threads", type=int, default=1)
    arguments = options.parse_args()
    torch.set_num_threads(arguments.threads)
    default, bench = best_precision(DEVICE), partial(Bench, batch=arguments.batch, repeats=arguments.repeats)
    plain = {learner: bench(learner, "fp32").plain() for learner in ("mvp", "dap")}
    plain_mvp, plain_dap = plain["mvp"].of_mvp(1), plain["dap"].of_dap(1)
    by_precision = {}
    for precision in dict.fromkeys(["fp32", default]):
        mvp, dap, peak = bench("mvp", precision).engine(), bench("dap", precision).engine(), matmul_peak(precision)
        by_precision[precision] = {
            "speedup_alone": plain_mvp / mvp.of_mvp(1),
            "speedup_cohort8": plain_mvp / mvp.of_mvp(COHORT),
            "share_of_matmul_peak": arguments.batch * mvp_flops().of_mvp(COHORT) / mvp.of_mvp(COHORT) / peak,
            "matmul_peak_gflops": peak / 1e9,
            "dap_speedup_alone": plain_dap / dap.of_dap(1),
            "dap_speedup_cohort8": plain_dap / dap.of_dap(COHORT),
            "ms_an_image": {name: round(1000 * cost / arguments.batch, 1) for name, cost in vars(mvp).items()},
        }
    last = bench("mvp", default)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    figures = {
        "precision": default,
        **by_precision.pop(default),
        **{f"{precision}_{name}": value for precision, own in by_precision.items() for name, value in own.items()},
        "plain_ms_an_image": {
            name: round(1000 * cost / arguments.batch, 1) for name, cost in vars(plain["mvp"]).items() if cost
        },
        "member_megabytes": last.stage.member(last.run).size_in_bytes / 1e6,
        "peak_gigabytes": (torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else peak_bytes) / 1e9,
    }
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
