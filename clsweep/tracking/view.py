"""The runs that MLflow should show for a sweep. Nothing here reads a clock, the store or MLflow.

The sweep's own run has the state of its last command, and the summary of the last that was not interrupted. It lasts
from the first command to the last that trained anything. Runs that would share a name get the settings that differ.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import PurePath
from typing import NamedTuple

from clsweep.errors import ClsweepError
from clsweep.experiment.effects import has_effect
from clsweep.history import History
from clsweep.learners.registry import BUILTIN, LearnerCode
from clsweep.report.formats.markdown import escape
from clsweep.runs.run import Run
from clsweep.search.decisions import TrialSummary
from clsweep.settings import digest
from clsweep.store.commands import Command, curve_of, finished_at
from clsweep.store.files import Record
from clsweep.tracking.sweeps import StoredSweep, SweepOutcomes, SweepRun, trials_of

SWEEP, OUTCOME = "sweep", "clsweep.outcome"
#: MLflow's status for each state of a sweep, a run or a trial.
_STATUS = {
    **dict.fromkeys(("finished", "done", "winner", "complete"), "FINISHED"),
    **dict.fromkeys(("stopped", "stopped early", "interrupted"), "KILLED"),
    **dict.fromkeys(("waiting", "paused"), "SCHEDULED"),
    **{"running": "RUNNING", "failed": "FAILED"},
}
_LONGEST_KEY, _DIFFERENCES_IN_A_NAME = 240, 3


class Point(NamedTuple):
    key: str
    value: float
    time: int
    step: int


@dataclass(frozen=True)
class MlflowRun:
    #: A run's id, a trial's `SEARCH/NUMBER`, or `SWEEP`.
    key: str
    name: str
    tags: dict[str, str]
    description: str
    started: int
    ended: int
    params: dict[str, str] = field(default_factory=dict)
    #: As a run goes on, points are added at the end.
    points: list[Point] = field(default_factory=list)
    parent: str | None = None
    #: Its name, fingerprint and source.
    dataset: tuple[str, str, str] | None = None
    attachments: str | None = None

    @property
    def status(self) -> str:
        return _STATUS[self.tags["state"]]

    @property
    def is_over(self) -> bool:
        return self.status not in ("RUNNING", "SCHEDULED")

    @cached_property
    def version(self) -> str:
        return digest([*vars(replace(self, ended=self.ended * self.is_over)).values()])


class MlflowView:
    def __init__(self, sweep: StoredSweep, outcomes: SweepOutcomes, store: str) -> None:
        self.sweep, self.outcomes, self._store = sweep, outcomes, store
        # What the last whole command asked for is the sweep as it stands. The rest is from before an edit or a --set.
        whole = [place for place, each in enumerate(sweep.commands) if each.summary is not None]
        self._latest = {each.id for each in sweep.commands[max(whole, default=0) :]}
        self._inert: dict[str, list[str]] = {}
        shown = outcomes.results.keys() | outcomes.failures.keys() | sweep.attempts.keys()
        trials = _named_apart(self._trials())
        runs = _named_apart(self._run(each, trials) for key, each in sweep.members.items() if key in shown)
        #: A parent comes before its children. A finished run lacks what only its history has: see `with_history`.
        self.runs = {SWEEP: self._sweep_run(), **trials, **runs}

    def with_history(self, run: MlflowRun, history: History) -> MlflowRun:
        result, last = self.outcomes.results[run.key], history.evaluations[-1]
        starts = {each.get("evaluated"): each["started"] for each in self.sweep.attempts.get(run.key, ())}
        started = starts.get(last.time, last.time - round(1000 * result["seconds"]))  # or another sweep trained it
        values = result["metrics"] | {"seconds": result["seconds"]}
        final = [Point(name, value, last.time, last.samples) for name, value in values.items() if value is not None]
        own = [point._replace(time=last.time) for point in run.points]
        losses = [Point("loss_by_update", point.loss, last.time, updates) for updates, point in history.loss_curve()]
        points = _accepted([*_points(curve_of(history)), *losses, *final, *own])
        return replace(run, started=started, ended=last.time, points=points)

    def _sweep_run(self) -> MlflowRun:
        commands = self.sweep.commands
        last, ended, state = commands[-1], 0, None
        for each in sorted(commands, key=lambda each: each.updated):
            if each.state != state or any(run["started"] >= each.started for run in each.runs.values()):
                ended, state = each.updated, each.state  # a command that found nothing to do adds no time
        made_by = f"Its last command: {self._code(last)}" if last.arguments else None
        text = "\n\n".join(filter(None, [escape(last.description), last.summary, made_by]))
        tags = {"kind": SWEEP, "state": self.sweep.state, "latest": "true", **_origin(last)}
        attachments = next((each.attachments for each in reversed(commands) if each.attachments), None)
        return MlflowRun(SWEEP, last.title, tags, text, commands[0].started, ended, attachments=attachments)

    def _trials(self) -> Iterator[MlflowRun]:
        members = defaultdict(list)
        for member in self.sweep.members.values():
            for key in trials_of(member.record) if member.record["validation"] else ():
                members[key].append(member)
        for search, trials in self.outcomes.trials.items():
            kin = [each for trial in trials for each in members[f"{search}/{trial.number}"]]
            for trial in trials if kin else ():
                own = members[key := f"{search}/{trial.number}"]
                attempts = [each for member in own for each in self.sweep.attempts.get(member.record["id"], ())[-1:]]
                if attempts or trial.status != "running":
                    yield self._trial(key, trial, (own or kin)[0], attempts)

    def _trial(self, key: str, trial: TrialSummary, member: SweepRun, attempts: list[Record]) -> MlflowRun:
        labels, state = member.record["labels"], str(trial.status)
        cell = {kind: labels[kind] for kind in ("table", "row", "column") if kind in labels and "trial" in labels}
        name = " · ".join(filter(None, [cell.get("row"), cell.get("column"), f"trial {trial.number}"]))
        if state in ("running", "paused") and member.last.state != "running":
            state = "interrupted"
        tags = {"kind": "trial", "state": state, "search": key.partition("/")[0], **cell, **self._about(member)}
        started = min((each["started"] for each in attempts), default=member.first.started)
        points = [
            Point(metric, value, started, round(100 * progress))
            for progress, scores in trial.rungs
            for metric, value in {"progress": progress, **{f"val_{name}": own for name, own in scores.items()}}.items()
        ]
        return MlflowRun(
            key,
            name if trial.number else f"{name} (defaults)",
            tags | ({"failure": trial.failure} if trial.failure else {}),
            f"Its scores are on the validation set. It is a trial of {self._code(member.first)}",
            started,
            max((each["updated"] for each in attempts), default=started),
            {name: str(value) for name, value in trial.params.items()},
            _accepted(points),
            dataset=_dataset(member.record),
        )

    def _run(self, member: SweepRun, trials: dict[str, MlflowRun]) -> MlflowRun:
        record, key = member.record, member.record["id"]
        result, failure = self.outcomes.results.get(key), self.outcomes.failures.get(key)
        time = (failure and finished_at(failure)) or member.first.started
        attempt = self.sweep.attempts.get(key, [{"started": time, "updated": time, "state": "", "curve": []}])[-1]
        parent = next((each for each in trials_of(record) if each in trials and record["validation"]), None)
        tags = {
            "kind": record["split"],
            **{kind: label for kind, label in record["labels"].items() if kind != "name"},
            **{each: str(record[each]) for each in ("seed", "split", "data_fingerprint", "weights_fingerprint")},
            **self._about(member),
            "precision": record["settings"]["train.precision"],
        }
        points = _accepted(_points(attempt["curve"]))
        if result:
            tags |= {name: str(value) for name, value in result["provenance"].items()}
            tags |= {"state": "done", OUTCOME: result["artifacts"]}
            points = [Point(name, own, 0, 0) for name, own in record.get("own_metrics", {}).items() if own is not None]
        elif attempt["state"] == "running":
            tags["state"] = "running"
        elif failure:
            tags |= {"state": "failed", "failure": failure["reason"]}
        elif parent and trials[parent].is_over:
            tags["state"] = "interrupted" if trials[parent].tags["state"] == "interrupted" else "stopped early"
        elif member.last.state == "running":
            tags["state"] = "paused" if attempt["state"] == "paused" else "waiting"
        else:
            tags["state"] = "stopped early" if attempt["state"] == "paused" else "interrupted"
        inert = record["inert"] if "inert" in record else self._inert_in(record)
        params = {name: str(value) for name, value in record["settings"].items() if name not in inert}
        return MlflowRun(
            key,
            record["labels"]["name"],
            tags,
            self._repetition(member, is_done=bool(result)),
            0 if result else attempt["started"],
            0 if result else attempt["updated"],
            params | {"seed": str(record["seed"])},
            points,
            parent,
            _dataset(record),
        )

    def _about(self, member: SweepRun) -> dict[str, str]:
        names = {each: member.record["settings"][f"{each}.name"] for each in ("learner", "scenario", "dataset")}
        return names | {"latest": str(member.last.id in self._latest).lower(), **_origin(member.first)}

    def _repetition(self, member: SweepRun, is_done: bool) -> str:
        key = member.record["id"]
        show = ["clsweep", "show", key, "--store", self._store]
        if is_done and not member.record["validation"]:
            again = ["clsweep", "run", f"repeat/run_{key}.yaml", "--store", "repeat/store"]
            return f"To repeat this run: {_code([*show, '--out', 'repeat'], again)}"
        return f"It is a run of {self._code(member.first)}" + (f"\n\nIts details: {_code(show)}" if is_done else "")

    def _code(self, command: Command) -> str:
        if not command.arguments:
            return f"{escape(command.title)}."
        return _code(["clsweep", "run", *command.arguments, "--store", self._store])

    def _inert_in(self, record: Record) -> list[str]:
        """For a record that does not say. A user's code is never run for this."""
        settings = record["settings"]
        if (key := repr(settings)) not in self._inert:
            try:
                name = settings["learner.name"]
                self._inert[key] = inert_keys(Run.from_record(record, LearnerCode(name))) if name in BUILTIN else []
            except (ClsweepError, LookupError):
                self._inert[key] = []
        return self._inert[key]


def inert_keys(run: Run) -> list[str]:
    return [key for key in run.settings() if not has_effect(run, key)]


def _code(*commands: list[str]) -> str:
    """An indented block, which nothing inside it can end."""
    return "\n" + "".join(f"\n    {line}" for words in commands for line in shlex.join(words).splitlines())


def _origin(command: Command) -> dict[str, str]:
    tags = {"mlflow.user": command.user, "mlflow.source.name": PurePath(command.file.get("path", "")).name}
    return {key: value for key, value in tags.items() if value}


def _dataset(record: Record) -> tuple[str, str, str]:
    name, source = record["settings"]["dataset.name"], record["settings"].get("dataset.source")
    shown = PurePath(source).name if name == "folder" and source else name.rpartition(":")[2]
    return shown or name, record["data_fingerprint"], source or name


def _points(curve: list[Record]) -> list[Point]:
    return [Point(name, own, each["time"], each["samples"]) for each in curve for name, own in each["values"].items()]


def _accepted(points: list[Point]) -> list[Point]:
    """Under names that MLflow takes, which stay apart, and with one value for a step."""
    keys: dict[str, str] = {}
    first: dict[tuple[str, int], Point] = {}
    for point in points:
        if point.key not in keys:
            key = re.sub(r"[^\w./ -]", "_", point.key[:_LONGEST_KEY])
            if any(part in ("", ".") or part.startswith("..") for part in key.split("/")):  # it must be a plain path
                key = re.sub("[./]", "_", key) or "_"
            choices = (f"{key}-{number}" if number > 1 else key for number in count(1))
            keys[point.key] = next(each for each in choices if each not in keys.values())
        first.setdefault((point.key, point.step), point._replace(key=keys[point.key]))
    return list(first.values())


def _named_apart(runs: Iterable[MlflowRun]) -> dict[str, MlflowRun]:
    """By key. Runs that share a name get the settings in which they differ, or else the start of their key."""
    by_key, by_name = {run.key: run for run in runs}, defaultdict(list)
    for run in by_key.values():
        by_name[run.name].append(run)
    for alike in (alike for alike in by_name.values() if len(alike) > 1):
        shared = [key for key in alike[0].params if all(key in run.params for run in alike)]
        differing = [key for key in shared if len({run.params[key] for run in alike}) > 1]
        differing = [key for key in differing if key.endswith(".name")] or differing
        endings = [", ".join(f"{key}={run.params[key]}" for key in differing) for run in alike]
        if len(differing) > _DIFFERENCES_IN_A_NAME or len(set(endings)) < len(alike):
            endings = [run.key[:8] for run in alike]
        by_key |= {run.key: replace(run, name=f"{run.name} ({end})") for run, end in zip(alike, endings, strict=True)}
    return by_key
