"""DAP's training for eight values of λ, as one cohort and as eight separate runs. Nothing is evaluated."""

import uuid
from functools import partial

import torch

from benchmarks.common import DEVICE, make_run, parser, random_stage, seconds, show
from clsweep.engine.checkpoints import Position
from clsweep.engine.provenance import best_precision
from clsweep.engine.run_writer import RunWriter
from clsweep.scenarios.settings import TaskImbalanced
from clsweep.store.files import Store

LAMBDAS = ("dynamic", 0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--architecture", default="vit_small_patch14_dinov2")
    options.add_argument("--image-size", type=int, default=70)
    options.add_argument("--per-class", type=int, default=32, help="images in each of the first task's two classes")
    arguments = options.parse_args()
    torch.set_num_threads(1)
    scenario, train = TaskImbalanced(name="ticl", tasks=2, rho=0.3), {"epochs": 1, "precision": best_precision(DEVICE)}
    runs = [make_run("dap", scenario, arguments.image_size, train, **{"lambda": value}) for value in LAMBDAS]
    context = random_stage(runs[0], arguments.architecture, classes=4, per_class=arguments.per_class, scored=0)

    def timed(cohorts: list[list[int]]) -> tuple[float, list[dict[str, torch.Tensor]]]:
        writer = RunWriter(Store(f"memory://{uuid.uuid4().hex}"), context.loader.workers)
        members = [[context.member(runs[index]) for index in cohort] for cohort in cohorts]
        total = sum(seconds(partial(context.cohort(cohort, writer).train, Position())) for cohort in members)
        return total, [member.model() for cohort in members for member in cohort]

    timed([[0]])  # warms up
    separate, expected = timed([[index] for index in range(len(runs))])
    together, actual = timed([list(range(len(runs)))])
    figures = {
        "precision": train["precision"],
        "seconds_separately": separate,
        "seconds_as_a_cohort": together,
        "speedup": separate / together,
        "identical": all(torch.equal(a[name], e[name]) for a, e in zip(actual, expected, strict=True) for name in e),
    }
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
