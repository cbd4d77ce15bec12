"""What gives a result an edge over its neighbours: a replay memory, or help at test time."""

from collections.abc import Sequence

from clsweep.learners.distillation.exemplar_settings import ExemplarSettings
from clsweep.report.caveats.size import heeds
from clsweep.report.phrases import amount, named, span_of
from clsweep.runs import Run

MARK = "†"

#: Runs under the labels of their rows or cells. A label may have several.
Labelled = Sequence[tuple[str, Run]]


def help_at_test(*runs: Run) -> str | None:
    """The first help that any of these runs has."""
    return next(filter(None, (run.learner.test_time_help(run.scenario.task_aware) for run in runs)), None)


def marked(label: str, *runs: Run) -> str:
    return f"{label} {MARK}".lstrip() if help_at_test(*runs) else label


def help_notes(rows: Labelled) -> list[str]:
    """A footnote for each kind of help."""
    by_help: dict[str, dict[str, None]] = {}
    for label, run in rows:
        if phrase := help_at_test(run):
            by_help.setdefault(phrase, {})[label] = None
    return [
        f"{MARK} {'Each of ' if len(labels) > 1 else ''}{named(labels)} {phrase}, so it is never marked best."
        for phrase, labels in by_help.items()
    ]


def memory(*runs: Run) -> str | None:
    """What these runs replay from, in words. None if none of them replays."""
    buffers = span_of(filter(None, map(_buffer_size, runs)))
    learners = [run.learner for run in runs if isinstance(run.learner, ExemplarSettings)]
    exemplars = span_of(learner.exemplars for learner in learners if not getattr(learner, "total_exemplars", 0))
    kinds = [buffers and amount(buffers, "image"), exemplars and f"{amount(exemplars, 'image')} a class"]
    return " or ".join(filter(None, kinds)) or None


def replay_notes(rows: Labelled) -> list[str]:
    replaying = [(label, run) for label, run in rows if memory(run)]
    if not replaying:
        return []
    labels = dict(replaying)
    some = f"{named(labels)} {'replay' if len(labels) > 1 else 'replays'}"
    who = "Every run replays" if len(replaying) == len(rows) else some
    return [f"{who} from a memory of {memory(*(run for _, run in replaying))}."]


def _buffer_size(run: Run) -> int:
    reservoir = run.train.buffer if not run.scenario.task_aware and heeds(run, "train.buffer") else 0
    return reservoir + run.learner.own_memory(run.train)
