"""The one training loop. Members take turns, each on its own copy of the batch, so none affects another."""

import math
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from clsweep.data.images import send
from clsweep.engine.checkpoints import Position
from clsweep.engine.checks import check_phase, checked_notes, checked_rows
from clsweep.engine.cost import measured
from clsweep.engine.evaluation import Confusion, Evaluator, FeatureSpread, ScoredBatch
from clsweep.engine.loader import BatchLoader, Update
from clsweep.engine.member import Diverged, Member
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.scalars import LossCurve
from clsweep.engine.stacking import Stacks, Turns
from clsweep.engine.stream import Reservoir
from clsweep.engine.workers import WorkerLost
from clsweep.errors import StoreError
from clsweep.history import Evaluation
from clsweep.learners.base import Phase, Task
from clsweep.randomness import generator

T = TypeVar("T")

#: These say nothing about the member that happened to meet them.
NOT_A_MEMBERS_FAULT = (WorkerLost, StoreError, MemoryError, torch.OutOfMemoryError, torch.AcceleratorError)


class _NoMemberLeft(Exception):
    pass


class Cohort:
    def __init__(
        self, members: list[Member], loader: BatchLoader, evaluator: Evaluator, probe_rows: Tensor, writer: RunWriter
    ) -> None:
        self.members, self.loader, self.evaluator, self.writer = members, loader, evaluator, writer
        self.stream, self.probe_rows = loader.stream, probe_rows
        # What decides the batches is equal for all members, so any run can stand for the cohort.
        self.run = members[0].run
        self.reservoir = Reservoir(self.run.train.buffer, self.stream.rows, self.run.seed)
        self._pause_at = 1.0
        self._stacks = Stacks(loader.vit, loader.workers) if loader.vit is not None and len(members) > 1 else None

    def train(self, start: Position, until: float = 1.0) -> None:
        """Short of the whole stream, the members pause at their first evaluation from the share `until` on."""
        self._pause_at = until
        self.writer.begin()
        with suppress(_NoMemberLeft):
            for index in range(start.task, len(self.stream.tasks)):
                self._train_task(self._task(index), max(start, Position(index)))
                if index + 1 < len(self.stream.tasks):
                    self._save(Position(index + 1))
                    self._pause_if_due()
            self._write(self.writer.finish)

    def _train_task(self, task: Task, start: Position) -> None:
        self.loader.task, samples = task.index, self.stream.starts[task.index + 1]
        if start == Position(task.index):
            self._each(lambda member: member.call(member.learner.begin_task, (task.index,), task))
        fractions = dict(self._each(lambda member: (member, self._work_fractions(member, task))))
        counts = {member: len(own) - 1 for member, own in fractions.items()}
        for index in range(start.phase, max(counts.values())):
            position = max(start, Position(task.index, index))
            for members in self._begin_phase(task, position, [each for each in self.members if index < counts[each]]):
                with self._only(members):
                    self._train_phase(task, position, fractions[members[0]])
            self._each(lambda member: member.check_finite(samples))
        if task.index > 0 or len(self.stream.tasks) == 1:  # a first task often lacks some of the phases
            self._each(Member.check_trained)
        self._each(lambda member: member.call(member.learner.end_task, (task.index,), task))
        if self.run.learner.is_scored_midway or task.index + 1 == len(self.stream.tasks):
            self._evaluate(task, samples, task_end=True)

    def _work_fractions(self, member: Member, task: Task) -> list[float]:
        """How much of the task's work lies before each phase, and after the last."""
        works, phases = [0.0], member.phases(task)
        for phase in phases:
            check_phase(phase, len(self.loader.labels_N))
            passes = phase.passes.own + phase.passes.unprompted
            works.append(works[-1] + max(1.0, passes * phase.trained_images(len(task.rows), member.run.train)))
        member.coverage.may_come_later = any(phase.optimizer for phase in phases)
        return [work / max(1.0, works[-1]) for work in works]

    def _begin_phase(self, task: Task, start: Position, members: list[Member]) -> list[list[Member]]:
        """The members, grouped by the batches that their phases ask for. What their settings promise is not trusted."""
        groups: dict[Hashable, list[Member]] = {}
        for member in members:
            with self._isolated(member):
                phase = member.phases(task, start.phase + 1)[-1]
                check_phase(phase, len(self.loader.labels_N))
                member.begin_phase(phase, start.step > 0)
                picks_rows = phase.rows is not None or phase.order is not None
                batches = member if picks_rows else phase.batches
                groups.setdefault(batches, []).append(member)
        return list(groups.values())

    def _train_phase(self, task: Task, start: Position, fractions: list[float]) -> None:
        phase = self.members[0].phase
        rows = task.rows if phase.rows is None else phase.rows.clone()
        size = phase.batch_size or self.run.train.batch_size
        per_epoch = math.ceil(len(rows) / size)
        steps = per_epoch * phase.epoch_count(self.run.train)
        before, after = fractions[start.phase : start.phase + 2]
        for step in range(start.step, steps):
            epoch, batch = divmod(step, per_epoch)
            if step == start.step or batch == 0:
                order = self._epoch_order(task, phase, rows, epoch)
            rows_B = order[batch * size : (batch + 1) * size]
            if phase.stream:
                self._stream_step(task, phase, rows_B, self.stream.starts[task.index] + batch * size)
            else:
                key = (task.index, phase.name, step)
                self._update(
                    self.loader.update(rows_B, phase.name, self.stream.starts[task.index + 1], key), task, epoch
                )
            if self.run.scenario.task_aware and LossCurve.is_due(step, steps):
                for member in self.members:
                    member.mark_loss(task.index, (step + 1) / per_epoch)
            done = self.stream.starts[task.index] + (before + (after - before) * (step + 1) / steps) * len(task.rows)
            self.writer.progressed(self.members, done / len(self.stream.rows))
            if self.writer.checkpoint_is_due(step) or self._members_to_pause():
                self._save(start._replace(step=step + 1))
                self._pause_if_due()

    def _stream_step(self, task: Task, phase: Phase, rows_B: Tensor, before: int) -> None:
        every, samples = self.run.train.eval_every, before + len(rows_B)
        with measured(self.members[0], len(rows_B), before):
            self._learn_from_stream(task, phase, rows_B, before)
        if samples // every > before // every:
            self._evaluate(task, samples, task_end=False)

    def _learn_from_stream(self, task: Task, phase: Phase, rows_B: Tensor, before: int) -> None:
        train, samples = self.run.train, before + len(rows_B)
        self._each(lambda member: member.call(member.learner.before_step, (before,), rows_B, self.loader))
        earlier: tuple[Tensor, Update] | None = None
        for repeat in range(train.updates):
            key = (before, repeat)
            rows = self._with_replay(rows_B, before, key)
            if earlier is not None and not self.loader.is_random and torch.equal(earlier[0], rows):
                update = replace(earlier[1], key=key)  # the same images again: keep their tokens and queries
            else:
                update = self.loader.update(rows, phase.name, samples, key)
            self._update(update, task, epoch=0)
            earlier = rows, update
        self._each(lambda member: member.call(member.learner.after_step, (before,), rows_B, self.loader))

    def _with_replay(self, rows_B: Tensor, before: int, key: tuple[int, ...]) -> Tensor:
        if self.run.learner.picks_rows:
            [member] = self.members
            with self._isolated(member):
                picked = member.call(member.learner.rehearse, key, rows_B)
                return checked_rows(picked, "What `rehearse` returns", len(self.loader.labels_N), at_least=1)
        memory = self.reservoir.after(before)
        drawn = torch.randperm(len(memory), generator=generator(self.run.seed, "replay", *key))
        return torch.cat([rows_B, memory[drawn[: self.run.train.batch_size]]])

    def _update(self, update: Update, task: Task, epoch: int) -> None:
        def learn(first: Member, *twins: Member) -> Turns[None]:
            result = yield from first.backward(update, self._stacks)
            for twin in twins:
                twin.copy_gradients(first)
            for member in (first, *twins):
                member.step(result, update, task, epoch)

        self._take_turns(learn, self._gradient_groups())

    def _take_turns(
        self, work: Callable[..., Turns[None]], groups: list[list[Member]], on_every_worker: bool = True
    ) -> None:
        def advance(turns: Turns[None], members: list[Member]) -> bool:
            with self._isolated(*members, on_every_worker=on_every_worker):
                return next(turns, False) is None
            return False

        members = [partial(advance, work(*group), group) for group in groups]
        if self._stacks is not None:
            self._stacks.take_turns(members)
        else:
            for each in members:
                each()

    def _gradient_groups(self) -> list[list[Member]]:
        """The members that train, grouped by the gradients that they will get."""
        groups: dict[Hashable, list[Member]] = {}
        for member in self.members:
            run, twin_key = member.run, member.phase.twin_key
            # Loss scales are each member's own, and a user's subclass may inherit a promise that it does not keep.
            is_alone = twin_key is None or run.train.precision == "fp16" or not run.code.is_builtin
            if member.trains:
                groups.setdefault(member if is_alone else (run.code, run.train, twin_key), []).append(member)
        return list(groups.values())

    def _evaluate(self, task: Task, samples: int, task_end: bool) -> None:
        self._each(lambda member: member.check_finite(samples))
        seen, workers = self.stream.seen(samples), self.loader.workers
        seen_C = send(self.stream.as_mask(seen), workers.device)
        correct = {member: torch.zeros(self.evaluator.cells, device=workers.device) for member in self.members}
        ending = self.members if task_end and task.index + 1 == len(self.stream.tasks) else []
        confusions = {member: self.evaluator.confusion(len(seen)) for member in ending}
        is_last = bool(ending) and self.loader.vit is not None
        spreads = {member: FeatureSpread(self.evaluator.totals, len(seen_C)) for member in self.members if is_last}
        has_oracle = any(member.run.learner.is_oracle for member in self.members)
        part = None if task_end else self.evaluator.part(samples // self.run.train.eval_every)
        use_cache = samples == self.stream.starts[task.index + 1]  # within a stream, every step moves the edits

        def score(scored: ScoredBatch, key: tuple[int, ...], member: Member) -> Turns[None]:
            encoded, logits_BC = yield from member.score(scored, seen_C, key, use_cache, self._stacks)
            best_B, predicted_B = logits_BC.max(dim=-1)
            # A score that is not finite turns its class's count into NaN.
            correct[member].index_add_(0, scored.cells_B, (predicted_B == scored.labels_B) + 0 * best_B.float())
            if confusions:
                confusions[member].add(scored, predicted_B)
            if is_last:
                spreads[member].add(encoded, scored.labels_B)

        for number, scored in enumerate(self.evaluator.batches(len(seen), has_oracle, part)):
            work = partial(score, scored, (samples, number * workers.count + workers.rank))
            self._take_turns(work, [[member] for member in self.members], on_every_worker=False)
        for member in self.members if is_last else ():
            member.feature_similarity = spreads[member].mean_cosine(workers)
        self._each(lambda each: self._record(each, task, samples, task_end, correct[each], part, confusions.get(each)))

    def _record(
        self,
        member: Member,
        task: Task,
        samples: int,
        task_end: bool,
        correct: Tensor,
        part: int | None,
        confusion: Confusion | None,
    ) -> None:
        correct = self.loader.workers.sum(correct).cpu()
        if not correct.isfinite().all():
            raise Diverged(f"diverged: a prediction was no longer finite after {samples} samples.")
        notes = checked_notes(member.call(member.learner.notes, (task.index,))) if task_end else {}
        if task_end and member.run.train.linear_probe:
            with member.contained("probe", task.index):
                notes["probe"] = self.evaluator.linear_probe(member.learner, self.probe_rows)
        loss, now = member.take_mean_loss(), time.time_ns() // 1_000_000
        counts, totals, by_domain = self.evaluator.counts(correct.long(), len(self.stream.seen(samples)), part)
        scalars, curve = member.scalars.take_means(), member.loss_curve.take_points()
        confused = [] if confusion is None else confusion.entries()
        evaluation = Evaluation(
            samples, task.index, task_end, counts, loss, now, notes, scalars, totals, by_domain, curve, confused
        )
        member.history.evaluations.append(evaluation)
        self.writer.evaluated(member)

    def _save(self, position: Position) -> None:
        self._write(lambda member: self.writer.save([member], position))

    def _members_to_pause(self) -> list[Member]:
        if self._pause_at == 1:
            return []
        histories = {member: member.history for member in self.members if member.history.evaluations}
        return [member for member, own in histories.items() if own.has_reached(own.evaluations[-1], self._pause_at)]

    def _pause_if_due(self) -> None:
        """Just after a checkpoint."""
        for member in self._members_to_pause():
            self.writer.pause(member)
            self.members.remove(member)
        if not self.members:
            raise _NoMemberLeft

    def _write(self, write: Callable[[Member], None]) -> None:
        self.writer.charge(self.members)
        for member in list(self.members):
            with self._isolated(member, on_every_worker=False), member.contained("write"):
                write(member)

    def _task(self, index: int) -> Task:
        old, seen = (self.stream.seen(self.stream.starts[each]) for each in (index, index + 1))
        old_counts = self.stream.counts_before(index)[: len(old)]
        return Task(index, self.stream.tasks[index], seen[len(old) :], old, self.loader, old_counts)

    def _epoch_order(self, task: Task, phase: Phase, rows: Tensor, epoch: int) -> Tensor:
        if phase.stream:
            return rows
        purpose, member = ("order", task.index, phase.name, epoch), self.members[0]
        if phase.order is None:
            return rows[torch.randperm(len(rows), generator=generator(self.run.seed, *purpose))]
        with self._isolated(member), member.contained(*purpose):  # such a phase has one member
            return checked_rows(phase.order(), "A phase's order", len(self.loader.labels_N), at_least=len(rows))

    def _each(self, action: Callable[[Member], T]) -> list[T]:
        results = []
        for member in list(self.members):
            with self._isolated(member):
                results.append(action(member))
        return results

    @contextmanager
    def _only(self, members: list[Member]) -> Iterator[None]:
        """The others wait meanwhile."""
        everyone, self.members = self.members, list(members)
        with suppress(_NoMemberLeft):
            yield
        self.members = [each for each in everyone if each in self.members or each not in members]
        if not self.members:
            raise _NoMemberLeft

    @contextmanager
    def _isolated(self, *members: Member, on_every_worker: bool = True) -> Iterator[None]:
        """An error takes these members out of the cohort, and the rest go on."""
        try:
            yield
        except NOT_A_MEMBERS_FAULT:
            raise
        except (Exception, SystemExit) as error:
            if not on_every_worker and self.loader.workers.count > 1:
                raise  # the other workers may not have met it, and would wait for this member for ever
            self.writer.charge(self.members)
            for member in members:
                self.members.remove(member)
                self.writer.fail(member.run, error, member.seconds)
            if not self.members:
                raise _NoMemberLeft from None
