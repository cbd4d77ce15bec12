"""What must hold of a run: it learns, and it ends the same after a kill, in a cohort and on two workers."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import count

import torch

from clsweep.check.harness import CheckResult, Harness, Outcome, RunFailed, outcome_of
from clsweep.check.synthetic import CLASSES
from clsweep.check.tracing import Traces, trace
from clsweep.runs.run import Run
from clsweep.store.files import Store
from clsweep.store.results import Results

LEARNED = 70
#: The learner's own learning rate comes first. The tiny ViT may need another.
_RATE_FACTORS = (1, 5, 0.2)
_STEPS_BETWEEN_KILLS, _MOST_KILLS = 3, 6
#: Workers add up in another order, and an optimiser magnifies that rounding.
_TOLERANCE = 2e-3


class _Killed(BaseException):
    pass


class Properties:
    def __init__(self, harness: Harness, run: Run) -> None:
        self.harness, self.run = harness, run

    @cached_property
    def alone(self) -> Outcome:
        return self.harness.train(self.run)

    def trains(self) -> CheckResult:
        return CheckResult(
            True, f"It trains: {len(self.alone.history.evaluations)} evaluations in {self.run.scenario.tasks} tasks."
        )

    def learns(self, easy: Run) -> CheckResult:
        """`easy` has one task and no augmentation, since colour is the class."""
        best = 0.0
        for factor in _RATE_FACTORS:
            rate = factor * easy.train.lr
            try:
                accuracy = (
                    self.harness.train(replace(easy, train=replace(easy.train, lr=rate))).history.metrics()["a_last"]
                    or 0
                )
            except RunFailed as error:
                if not str(error).startswith("diverged"):
                    raise
                continue
            if accuracy >= LEARNED:
                text = f"It learns: {accuracy:.0f}% on six colours at train.lr {rate:g}. Chance is {1 / CLASSES:.0%}."
                return CheckResult(True, text + self._untrained())
            best = max(best, accuracy)
        text = f"It does not learn six colours: at best {best:.0f}% at three learning rates. It needs {LEARNED}%."
        return CheckResult(False, text + (self._untrained() or " Look at `loss` and `logits`."))

    def resumes(self) -> CheckResult:
        store, kills = self.harness.store(), 0
        while True:
            try:
                resumed = self.harness.train(self.run, store=store, preempted=_killer(kills < _MOST_KILLS))
                break
            except _Killed:
                kills += 1
        if (difference := _difference(resumed, self.alone)) is None:
            return CheckResult(True, f"It resumes identically: killed {kills} times.")
        causes = [f"`{hook}` changes {name}, which no checkpoint holds." for name, hook in self._traces.unsaved.items()]
        advice = "Keep all state in parameters, or in buffers: self.name = nn.Buffer(tensor)."
        return CheckResult(False, "\n".join([f"It does not resume identically: {difference}.", *causes, advice]))

    def is_isolated(self) -> CheckResult:
        torch.manual_seed(random.getrandbits(32))  # nothing that came before may matter
        companions = [replace(self.run, train=replace(self.run.train, lr=self.run.train.lr / 2))]
        if (difference := _difference(self.harness.train(self.run, *companions), self.alone)) is None:
            return CheckResult(True, "It is the same alone and in a cohort.")
        if again := _difference(self.harness.train(self.run), self.alone):
            cause = (
                "It draws from a generator of its own that has no seed, reads a clock, or keeps state outside itself."
            )
            return CheckResult(False, f"It does not even repeat alone: {again}.\n{cause}{self._unsaved_state()}")
        cause = "It shares state with other runs, such as through an installed package's globals."
        return CheckResult(False, f"It differs in a cohort: {difference}.\n{cause}{self._unsaved_state()}")

    def splits(self, store: Store, has_ended: Callable[[], object]) -> CheckResult:
        if reason := self.run.learner.one_worker_because:
            return CheckResult(True, f"It needs one worker, as its settings say: {reason}.")
        has_ended()
        has_outcome = Results(store).outcomes().status(self.run.key) != "pending"
        try:
            difference = (
                _difference(outcome_of(store, self.run), self.alone, _TOLERANCE)
                if has_outcome
                else "the workers stopped"
            )
        except RunFailed as error:
            difference = f"it fails there, with {error}"
        traces = self._traces
        causes = [
            *(
                f"In `encode`, {name} of one sample depend on the others, but a worker has only a part of the batch."
                for name in traces.mixing
            ),
            *(
                f"`{hook}` writes {name}, but each worker has other samples. Write it in `after_update`."
                for name, hook in traces.written_by_sample.items()
            ),
        ]
        if difference is None and not traces.written_by_sample:
            return CheckResult(True, "It is the same on one worker and on two, up to rounding.")
        if not causes and (drawing := {"edits", "encode"} & traces.drawing):
            causes = [f"`{min(drawing)}` draws random numbers, and those fall differently on a part of the batch."]
        advice = "If that cannot be helped, say why in the settings' `one_worker_because`."
        return CheckResult(
            False, "\n".join([f"It differs on two workers{f': {difference}' if difference else ''}.", *causes, advice])
        )

    @cached_property
    def _traces(self) -> Traces:
        return trace(self.harness, self.run)

    def _untrained(self) -> str:
        names = sorted(self._traces.without_gradient)
        return f" No gradient ever reaches {', '.join(names[:6])}{' and more' if names[6:] else ''}." if names else ""

    def _unsaved_state(self) -> str:
        return "".join(f"\n`{hook}` changes {name}." for name, hook in self._traces.unsaved.items())


def _killer(is_armed: bool) -> Callable[[], bool]:
    """Asks for a checkpoint after a few steps, and kills the run after the next."""
    steps = count(1)

    def preempted() -> bool:
        if (step := next(steps)) > _STEPS_BETWEEN_KILLS and is_armed:
            raise _Killed
        return step == _STEPS_BETWEEN_KILLS

    return preempted


def _difference(outcome: Outcome, expected: Outcome, tolerance: float = 0.0) -> str | None:
    """With a tolerance only the losses and the accuracy decide: Adam turns a gradient of mere rounding into a step."""
    tensors = [
        name for name, each in expected.tensors.items() if not _is_close(outcome.tensors.get(name), each, tolerance)
    ]
    which = (
        f"the tensor {tensors[0]} differs" + (f", and {len(tensors) - 1} more" if tensors[1:] else "")
        if tensors
        else None
    )
    for own, other in zip(outcome.history.evaluations, expected.history.evaluations, strict=False):
        is_near = abs((own.loss or 0) - (other.loss or 0)) <= tolerance * max(1, abs(other.loss or 0))
        if not (is_near and abs(sum(own.correct) - sum(other.correct)) <= 1 if tolerance else own == other):
            return f"{which or 'its evaluations differ'}; it shows first after {own.samples} samples"
    return None if tolerance else which


def _is_close(tensor: torch.Tensor | None, expected: torch.Tensor, tolerance: float) -> bool:
    if tensor is None or tensor.shape != expected.shape:
        return False
    return torch.allclose(tensor.double(), expected.double(), rtol=tolerance, atol=tolerance, equal_nan=True)
