"""What the prompt baselines have in common."""

from collections.abc import Iterator

from clsweep.learners.base import Encoded, Learner, Phase, Setup, Task
from clsweep.learners.parts import Head
from clsweep.learners.settings import HeadSettings


class Prompted(Learner[Encoded]):
    """One head over all classes. Online there is one optimiser; task-aware, each task gets a new one."""

    def __init__(self, settings: HeadSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        # Drawn before the prompts, so that runs with prompts of different sizes start from the same head.
        self.head = Head(self.vit.width, setup.classes, settings.head)

    def phases(self, task: Task) -> Iterator[Phase]:
        yield Phase(optimizer=self.make_optimizer) if self.setup.task_aware else Phase(stream=True)
