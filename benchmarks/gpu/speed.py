"""A paper-scale run's seconds, projected: some of its batches are timed in the real loop, and the rest are counted."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import torch

from benchmarks.common import DEVICE, seconds
from benchmarks.gpu.bench import WORKERS, Bench
from benchmarks.gpu.runner import Figures
from benchmarks.plain import PlainMVP, PlainPrompts
from clsweep.engine.cohort import Cohort
from clsweep.engine.evaluation import Evaluator
from clsweep.engine.loader import Update
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers, deterministic
from clsweep.runs.run import Run
from tests.kit import outcome

_WARM_UPS, _TIMED_TESTS_A_CLASS, _OPERATIONS_SHOWN = 3, 20, 25
#: What the members of a cohort differ in, as in a sweep of the paper's.
_SWEPT = {"mvp": "learner.alpha", "dap": "learner.lambda"}


@dataclass(frozen=True)
class Rig:
    bench: Bench
    runs: list[Run]
    context: CohortContext

    @classmethod
    def of(cls, bench: Bench, name: str, members: int, workers: Workers, precision: str | None = None) -> "Rig":
        shared = {"learner.name": name, "dataset.test_per_class": _TIMED_TESTS_A_CLASS}
        shared |= {"train.precision": precision} if precision else {}
        runs = [bench.random_run(shared | {_SWEPT[name]: (place + 0.5) / members}) for place in range(members)]
        return cls(bench, runs, CohortContext.load(bench.random_store, runs[0], workers))

    def update(self, phase: str, draw: int) -> Update:
        """A full batch of the first task."""
        stream, size = self.context.loader.stream, self.runs[0].train.batch_size
        rows = stream.tasks[0][torch.arange(draw * size, (draw + 1) * size) % len(stream.tasks[0])]
        return self.context.loader.update(rows, phase, len(stream.rows), (draw,))

    def cohort(self) -> tuple[Cohort, list[Callable[[], None]]]:
        """With a function for each phase that makes one update in it."""
        writer = RunWriter(self.bench.random_store, self.context.loader.workers)
        cohort = self.context.cohort([self.context.member(run) for run in self.runs], writer)
        task, draws = cohort._task(0), count()
        for member in cohort.members:
            member.call(member.learner.begin_task, (0,), task)
        phases = {member: member.phases(task) for member in cohort.members}

        def update(index: int) -> None:
            for member in cohort.members:
                if member.phase is not phases[member][index]:
                    member.begin_phase(phases[member][index], resuming=False)
            cohort._update(self.update(cohort.members[0].phase.name, next(draws)), task, 0)
            for member in phases.keys() - cohort.members:
                outcome(writer.store, member.run.key)  # raises with the reason why it failed

        return cohort, [partial(update, index) for index in range(len(phases[cohort.members[0]]))]

    def mean_seconds(self, update: Callable[[], object]) -> float:
        """The host runs ahead of the device within the timing, as it does in training."""
        repeats = self.bench.size.timed_updates
        for _ in range(min(_WARM_UPS, repeats)):
            update()
        return seconds(lambda: [update() for _ in range(repeats)], time.perf_counter) / repeats

    def project(self, update: float, first_test: float, later_test: float) -> Figures:
        """From the seconds of an update in every phase, and of a pass over the timed test images."""
        run, stream, size = self.runs[0], self.context.loader.stream, self.bench.size
        train, is_online = run.train, not run.scenario.task_aware
        updates = len(stream.rows) * (train.updates if is_online else train.epochs) / train.batch_size
        anytime = range(train.eval_every, len(stream.rows) + 1, train.eval_every) if is_online else ()
        tested = size.test_per_class * sum(len(stream.seen(samples)) for samples in (*anytime, *stream.starts[1:]))
        first, timed = size.test_per_class * size.classes, len(self.context.evaluator.rows)
        total = updates * update + (first * first_test + (tested - first) * later_test) / timed
        return {
            "projected_seconds_a_run": total / len(self.runs),
            "precision": train.precision,
            "updates": round(updates),
            "ms_an_update": 1000 * update,
            "tested_images": tested,
            "ms_a_tested_image": 1000 * later_test / timed,
        }


def plain(bench: Bench, name: str) -> Figures:
    """In fp32, with torch's default kernels."""
    rig = Rig.of(bench, name, 1, Workers(DEVICE), "fp32")
    setup = rig.context.setup
    assert setup.vit is not None
    model = (PlainMVP if name == "mvp" else PlainPrompts)(setup.vit.model, setup.classes).to(DEVICE)
    optimizer, draws = torch.optim.Adam([each for each in model.parameters() if each.requires_grad]), count()

    def update() -> None:
        given = rig.update("main", next(draws))
        optimizer.zero_grad()
        model.loss(given.batch.images_B3SS, given.targets("seen").labels_B).backward()
        optimizer.step()

    @torch.no_grad()
    def test() -> None:
        for batch, *_ in rig.context.evaluator.batches(setup.classes, oracle=False):
            model.logits(batch.images_B3SS)

    phases, tested = 2 if name == "dap" else 1, min(seconds(test, time.perf_counter) for _ in range(2))
    return rig.project(phases * rig.mean_seconds(update), tested, tested)


def engine(bench: Bench, name: str, members: int, **changes: bool) -> Figures:
    workers = replace(WORKERS, **changes)  # type: ignore[arg-type]
    with deterministic(workers):
        rig = Rig.of(bench, name, members, workers)
        cohort, updates = rig.cohort()
        evaluate = partial(cohort._evaluate, cohort._task(0), len(cohort.stream.rows), task_end=False)
        update = sum(map(rig.mean_seconds, updates))
        evaluate()  # warms up, after which a new evaluator has yet to compute its queries
        cohort.evaluator = Evaluator(cohort.loader, cohort.evaluator.images, cohort.evaluator.rows)
        figures = rig.project(update, seconds(evaluate, time.perf_counter), seconds(evaluate, time.perf_counter))
        updates[-1]()  # raises if a member failed in an evaluation
    baseline = bench.ledger.entries.get(f"speed/{name}/plain", {}).get("figures")
    speedup = baseline["projected_seconds_a_run"] / figures["projected_seconds_a_run"] if baseline else None
    return figures | {"speedup_over_plain": speedup}


def profile(bench: Bench) -> Figures:
    """Where an update of MVP alone goes. The less of it the device is busy, the more the host is the limit."""
    repeats, on_gpu = bench.size.timed_updates, DEVICE.type == "cuda"
    with deterministic(WORKERS):
        rig = Rig.of(bench, "mvp", 1, WORKERS)
        _, [update] = rig.cohort()
        unprofiled = 1000 * rig.mean_seconds(update)
        with torch.profiler.profile() as profiler:
            seconds(lambda: [update() for _ in range(repeats)])
    kind = torch.autograd.DeviceType.CUDA if on_gpu else torch.autograd.DeviceType.CPU
    events = [each for each in profiler.key_averages() if each.device_type == kind and not each.is_user_annotation]
    times = {
        each.key: (each.self_device_time_total if on_gpu else each.self_cpu_time_total) / 1000 / repeats
        for each in events
    }
    slowest = sorted(times, key=times.__getitem__, reverse=True)[:_OPERATIONS_SHOWN]
    return {
        "ms_an_update": unprofiled,
        "busy_ms_an_update": sum(times.values()),
        "calls_an_update": sum(each.count for each in events) / repeats,
        "ms_by_operation": {operation: times[operation] for operation in slowest},
    }
