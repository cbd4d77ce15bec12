"""What the host costs: updates on a ViT so narrow that arithmetic hardly counts, beside a plain prompt-tuning step.

A member's time includes its share of the cohort's batch, augmentation and query pass. All take turns, and each one's
fastest round counts. Operations are those that reach torch's dispatcher, which no hardware changes.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import timm
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.common import DEVICE, make_run, parser, random_stage, show
from benchmarks.engine import COHORT, fastest
from benchmarks.plain import PlainPrompts
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.workers import Workers, deterministic
from clsweep.learners.base import Phase, Task
from clsweep.scenarios.settings import SiBlurry, TaskImbalanced
from clsweep.store.files import Store

ARCHITECTURE, CLASSES, BATCH, UPDATES = "vit_tiny_patch16_224", 100, 4, 5
SUBCLASS = "from clsweep.learners.prompts.mvp import MVP\n\n\nclass Mine(MVP):\n    pass\n"


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        self.count += 1
        return function(*arguments, **named or {})


def cohort_update(learner: str, size: int, width: int, members: int) -> tuple[Callable[[], None], int]:
    """One update of members that differ in their rate, and the bytes that each holds."""
    scenario = TaskImbalanced(name="ticl", tasks=1) if learner == "dap" else SiBlurry(name="si_blurry", tasks=1)
    run = make_run(learner, scenario, size, {"precision": "fp32"})
    context = random_stage(run, ARCHITECTURE, CLASSES, per_class=4, scored=0, embed_dim=width)
    loader, rows, keys = context.loader, torch.arange(BATCH), count()
    runs = [replace(run, train=replace(run.train, lr=0.001 * (number + 1))) for number in range(members)]
    cohort = context.cohort([context.member(each) for each in runs], RunWriter(Store("memory://host")))
    task = Task(0, rows, loader.stream.classes, loader.stream.classes[:0], loader)
    for member in cohort.members:
        member.call(member.learner.begin_task, (0,), task)
        member.begin_phase(Phase("general"), resuming=False)

    def update() -> None:
        cohort._update(loader.update(rows, "general", len(loader.stream.rows), (next(keys),)), task, 0)
        assert len(cohort.members) == members, "a run has failed"

    return update, cohort.members[0].size_in_bytes


def plain_step(size: int, width: int, prompts: int) -> Callable[[], None]:
    vit = timm.create_model(ARCHITECTURE, num_classes=0, img_size=size, embed_dim=width)
    model = PlainPrompts(vit, CLASSES, prompts).to(DEVICE)
    optimizer = torch.optim.Adam([parameter for parameter in model.parameters() if parameter.requires_grad])
    images, labels = torch.randn(BATCH, 3, size, size, device=DEVICE), torch.arange(BATCH, device=DEVICE)

    def step() -> None:
        optimizer.zero_grad()
        model.loss(images, labels).backward()
        optimizer.step()

    return step


def repeated(action: Callable[[], None]) -> None:
    for _ in range(UPDATES):
        action()


def measure(size: int, width: int, rounds: int, own_learner: str) -> dict[str, Any]:
    # DAP and L2P keep 25 prompt tokens in every block. MVP drops its own after each, so it meets the cheaper step.
    actions = {f"plain, {prompts} prompt tokens": plain_step(size, width, prompts) for prompts in (5, 25)}
    shares, held = dict.fromkeys(actions, 1), {}
    for name, learner in {"mvp": "mvp", "dap": "dap", "l2p": "l2p", "a subclass of mvp": own_learner}.items():
        for members in (1, COHORT):
            actions[f"{name} × {members}"], held[name] = cohort_update(learner, size, width, members)
            shares[f"{name} × {members}"] = members
    times = fastest({"all": {name: partial(repeated, action) for name, action in actions.items()}}, rounds)["all"]
    ms = {name: 1000 * times[name] / UPDATES / shares[name] for name in actions}
    figures: dict[str, Any] = {}
    for name, action in actions.items():
        with Operations() as operations:
            action()
        plain = ms[f"plain, {5 if 'mvp' in name or ' 5 ' in name else 25} prompt tokens"]
        figures[name] = f"{ms[name]:.2f} ms, {ms[name] / plain:.2f} of plain, {operations.count / shares[name]:.0f} ops"
    return figures | {
        "the subclass's time beside mvp's": ms[f"a subclass of mvp × {COHORT}"] / ms[f"mvp × {COHORT}"],
        "the subclass's memory beside mvp's": held["a subclass of mvp"] / held["mvp"],
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--size", type=int, default=32, help="the images' side")
    options.add_argument("--width", type=int, default=48, help="ViT-Ti's is 192")
    options.add_argument("--rounds", type=int, default=12)
    arguments = options.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, deterministic(Workers(DEVICE)):
        (file := Path(folder, "mine.py")).write_text(SUBCLASS)
        show(measure(arguments.size, arguments.width, arguments.rounds, f"{file}:Mine"), arguments.json)


if __name__ == "__main__":
    main()
