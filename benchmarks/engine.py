"""The engine against the plain way, with random weights, augmentation included.

Each kind of batch is timed by itself, and the times are added in the proportions of the papers' protocols. All take
turns, so that a machine whose speed drifts favours none, and each one's fastest time counts.
"""

import resource
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import timm
import torch

from benchmarks.common import DEVICE, Clock, make_run, parser, random_stage, seconds, show
from benchmarks.plain import PlainMVP, PlainPrompts
from clsweep.backbones.kernels import pack_linear_layers
from clsweep.backbones.vit import DTYPES
from clsweep.engine.provenance import best_precision
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.workers import deterministic
from clsweep.learners.base import Phase, Task
from clsweep.scenarios.settings import SiBlurry, TaskImbalanced
from clsweep.store.files import Store


class Model(NamedTuple):
    architecture: str
    size: int
    width: int
    batch_on_a_cpu: int


MODELS = {"base": Model("vit_base_patch16_224", 224, 768, 4), "tiny": Model("vit_tiny_patch16_224", 96, 192, 32)}
CLASSES, COHORT, DEPTH = 100, 8, 12
#: For each stream sample of Si-Blurry CIFAR-100: updates, tested images, and tested images met for the first time.
UPDATES, TESTS, FIRST_TESTS = 3, 7.8, 0.2
#: For each training image of TICL CIFAR-100: updates in each of the two phases, and tested images.
DAP_UPDATES, DAP_TESTS = 5, 5.16
#: The last thing that a batch computes once for all members.
SHARED = {"mvp": "early_features_BD", "l2p": "features_BD", "dap": "tokens_BND"}
MATRIX_SIDE = 8192 if DEVICE.type == "cuda" else 2048

Actions = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Costs:
    """For one batch: what a cohort pays once, and what each member pays."""

    shared_update: float = 0.0
    own_update: float = 0.0
    shared_test: float = 0.0
    own_test: float = 0.0
    test_query: float = 0.0

    def online(self, members: int) -> float:
        shared = UPDATES * self.shared_update + TESTS * self.shared_test + FIRST_TESTS * self.test_query
        return shared / members + UPDATES * self.own_update + TESTS * self.own_test

    def of_dap(self, members: int) -> float:
        shared = DAP_UPDATES * (2 * self.shared_update + self.own_update) + DAP_TESTS * self.shared_test
        return shared / members + DAP_UPDATES * self.own_update + DAP_TESTS * self.own_test


class Bench:
    def __init__(self, learner: str, precision: str, batch: int, model: Model = MODELS["base"]) -> None:
        scenario = SiBlurry(name="si_blurry", tasks=1) if learner != "dap" else TaskImbalanced(name="ticl", tasks=1)
        self.model, self.run = model, make_run(learner, scenario, model.size, {"precision": precision})
        self.context = random_stage(self.run, model.architecture, CLASSES, per_class=4, scored=0)
        self.loader, self.rows, self.keys = self.context.loader, torch.arange(batch), count()

    def update(self) -> Any:
        return self.loader.update(self.rows, "general", len(self.loader.stream.rows), (next(self.keys),))

    def test_batch(self) -> Any:
        return self.loader.plain(self.loader.images, self.rows, oracle=False)

    def engine(self) -> Actions:
        member, name = self.context.member(self.run), self.run.learner.name
        member.begin_phase(Phase("general"), resuming=False)
        task = Task(0, self.rows, self.loader.stream.classes, self.loader.stream.classes[:0], self.loader)
        member.call(member.learner.begin_task, (0,), task)
        update, tested, learner = self.update(), self.test_batch(), member.learner
        cohort = self.context.cohort([member], RunWriter(Store("memory://benchmark")))
        actions: Actions = {
            "shared_update": lambda: getattr(self.update().batch, SHARED[name]),
            "own_update": lambda: cohort._update(update, task, 0),
            "shared_test": lambda: self.test_batch().tokens_BND,
            "own_test": torch.no_grad()(lambda: learner.eval().logits(learner.encode(tested))),
        }
        if name != "dap":
            actions["test_query"] = lambda: getattr(self.test_batch(), SHARED[name])
        return {kind: deterministic(self.loader.workers)(action) for kind, action in actions.items()}

    def plain(self) -> Actions:
        vit = timm.create_model(self.model.architecture, num_classes=0, img_size=self.model.size)
        model = (PlainMVP if self.run.learner.name == "mvp" else PlainPrompts)(vit, CLASSES).to(DEVICE)
        optimizer = torch.optim.Adam([parameter for parameter in model.parameters() if parameter.requires_grad])

        def step() -> None:
            update = self.update()
            optimizer.zero_grad()
            model.loss(update.batch.images_B3SS, update.targets("seen").labels_B).backward()
            optimizer.step()

        test = torch.no_grad()(lambda: model.logits(self.test_batch().images_B3SS))
        return {"own_update": step, "own_test": test}


def mvp_flops(model: Model, batch: int) -> Costs:
    """The matrix products that the engine does for one image. Work that it skips does not count."""
    tokens, width = (model.size // 16) ** 2 + 1, model.width
    linear, keys_and_values = 24 * tokens * width**2, 4 * tokens * width**2
    attention, embedding = 4 * tokens**2 * width, 2 * (tokens - 1) * width**2
    last_block = keys_and_values + 20 * width**2  # the rest of it is for the class token only
    # Two blocks have 5 prompt tokens for all, and three have 20 from a pool of 10.
    prompts, prompt_attention = 4 * (10 + 60 * min(10, batch)) * width**2 / batch, 4 * tokens * 70 * width
    query = (DEPTH - 2) * (linear + attention) + last_block
    forward = query + linear + attention + prompts + prompt_attention
    # Block 0's input needs no gradient.
    backward = forward + (DEPTH - 1) * attention + prompt_attention - linear / 4
    return Costs(embedding + query, forward + backward, embedding, forward, query)


def large_products(precision: str) -> Actions:
    """By torch's own route and by the engine's."""
    layers = {route: torch.nn.Linear(MATRIX_SIDE, MATRIX_SIDE).requires_grad_(False) for route in ("own", "packed")}
    pack_linear_layers(layers["packed"], DTYPES[precision])
    inputs = torch.randn(MATRIX_SIDE, MATRIX_SIDE).to(DEVICE, DTYPES[precision])
    return {route: partial(layer.to(inputs), inputs) for route, layer in layers.items()}


def fastest(groups: dict[str, Actions], rounds: int, clock: Clock | None = None) -> dict[str, dict[str, float]]:
    times = defaultdict(list)
    for _ in range(rounds):
        for group, actions in groups.items():
            for name, action in actions.items():
                times[group, name].append(seconds(action, clock))
    return {group: {name: min(times[group, name]) for name in actions} for group, actions in groups.items()}


def memory(bench: Bench) -> dict[str, float]:
    """Of the engine, so it is called before anything else is built."""
    for action in bench.engine().values():
        action()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "member_megabytes": bench.context.member(bench.run).size_in_bytes / 1e6,
        "peak_gigabytes": (torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else peak) / 1e9,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--model", choices=MODELS, default="base", help="ViT-B at 224 pixels, or ViT-Ti at 96")
    options.add_argument("--batch", type=int, help="by default 32, but 4 for ViT-B on a CPU")
    options.add_argument("--rounds", type=int, default=8, help="at least 2, as the first warms up")
    options.add_argument("--threads", type=int, default=1)
    arguments = options.parse_args()
    torch.set_num_threads(arguments.threads)
    default, model = best_precision(DEVICE), MODELS[arguments.model]
    batch = arguments.batch or (32 if DEVICE.type == "cuda" else model.batch_on_a_cpu)
    precisions = list(dict.fromkeys([default, "fp32"]))
    figures: dict[str, Any] = {"precision": default, **memory(Bench("mvp", default, batch, model))}
    groups = {f"matmul {precision}": large_products(precision) for precision in precisions}
    for learner in ("mvp", "dap"):
        groups[f"{learner} plain"] = Bench(learner, "fp32", batch, model).plain()
        groups |= {
            f"{learner} {precision}": Bench(learner, precision, batch, model).engine() for precision in precisions
        }
    times = fastest(groups, arguments.rounds)
    plain_mvp, plain_dap = Costs(**times["mvp plain"]).online(1), Costs(**times["dap plain"]).of_dap(1)
    for precision in precisions:
        mvp, dap = Costs(**times[f"mvp {precision}"]), Costs(**times[f"dap {precision}"])
        peak = 2 * MATRIX_SIDE**3 / min(times.pop(f"matmul {precision}").values())
        own = {
            "speedup_alone": plain_mvp / mvp.online(1),
            "speedup_cohort8": plain_mvp / mvp.online(COHORT),
            "share_of_matmul_peak": batch * mvp_flops(model, batch).online(COHORT) / mvp.online(COHORT) / peak,
            "matmul_peak_gflops": peak / 1e9,
            "dap_speedup_alone": plain_dap / dap.of_dap(1),
            "dap_speedup_cohort8": plain_dap / dap.of_dap(COHORT),
        }
        figures |= {name if precision == default else f"{precision}_{name}": value for name, value in own.items()}
    for group, costs in times.items():
        figures[f"ms an image, {group}"] = {name: round(1000 * cost / batch, 1) for name, cost in costs.items()}
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
