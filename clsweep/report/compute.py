"""The compute behind a report, as a paper states it. Each run counts once, however many cells or trials share it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from clsweep.errors import counted
from clsweep.report.model import Report
from clsweep.report.phrases import listed, one_line
from clsweep.store.files import Record

_UNITS = (("hour", 3600), ("minute", 60), ("second", 1))


class Device(NamedTuple):
    hardware: str
    #: "GPU" or "core". Empty for a run that did not record which it had, whose workers are counted instead.
    unit: str
    #: How many a job had.
    number: float

    @classmethod
    def of(cls, provenance: Record) -> "Device":
        hardware, workers = one_line(str(provenance.get("hardware", ""))), provenance.get("workers", 1)
        if "gpus" not in provenance:
            return cls(hardware, "", workers)
        gpus = provenance["gpus"]
        return cls(hardware, "GPU", gpus) if gpus else cls(hardware, "core", workers * provenance["threads"])


@dataclass
class Compute:
    report: Report

    def record(self) -> Record:
        return {
            "statement": self.statement(),
            "trials": dict(self._trial_states),
            **{
                stage: [
                    {"hardware": hardware, "unit": unit, "hours": seconds / 3600}
                    for (hardware, unit), seconds in self._totals(runs).items()
                ]
                for stage, runs in (("total", self._timed), ("tuning", self._tuning), ("stopped", self._stopped))
            },
        }

    def statement(self) -> str:
        report, states = self.report, self._trial_states
        tested = [run.key for run in report.runs if not run.validation and report.status(run) in ("done", "failed")]
        if not self._timed:
            return "Nothing has been trained yet."
        sentences = [
            f"The results on the test set come from {counted(len(tested), 'run')}, which took {self._amount(tested)}."
        ] * bool(tested)
        if self._tuning:
            fates = (("complete", "ran to the end"), ("pruned", "stopped early"), ("failed", "failed"))
            counts = [f"{states[state]:,} {fate}" for state, fate in fates if states[state]]
            stopped = f" The stopped trials' share is {self._amount(self._stopped, False)}." * bool(self._stopped)
            sentences += [
                f"Tuning took {self._amount(self._tuning, not tested)}, for {counted(states.total(), 'trial')}"
                f"{f', of which {listed(counts)}' if counts else ''}.{stopped}",
                f"The total is {self._amount(self._timed)}.",
            ]
        sentences.append("This is training and evaluation, without start-up, data preparation or earlier experiments.")
        if untimed := sum(run.key not in self._timed for run in report.with_status("failed")):
            sentences.append(f"It leaves out {counted(untimed, 'failed run')} that recorded no time.")
        if pending := len(report.with_status("pending")):
            sentences.append(f"The experiment is not finished: it lacks {counted(pending, 'run')}.")
        return " ".join(sentences)

    @cached_property
    def _timed(self) -> dict[str, tuple[float, Device]]:
        """By run id. A run that was stopped left no result, so its time is what its search's log has."""
        report = self.report
        timed = {
            run.key: (result["seconds"], Device.of(result.get("provenance", {})))
            for run in report.runs
            if "seconds" in (result := report.results.get(run.key, {}))
        }
        # Only a result names its hardware.
        [(usual, _)] = Counter([device for _, device in timed.values()] or [Device.of({})]).most_common(1)
        failures = ((run.key, report.failures.get(run.key, {})) for run in report.with_status("failed"))
        timed |= {key: (failure["seconds"], usual) for key, failure in failures if "seconds" in failure}
        stopped: dict[str, tuple[float, Device]] = {}
        for _, runs, seconds in self._trials:
            rest = [key for key in runs if key not in timed]
            left = seconds - sum(timed[key][0] for key in runs if key in timed)
            device = next((timed[key][1] for key in runs if key in timed), usual)
            for key in rest if left > 0 else ():
                stopped[key] = max(stopped.get(key, (0.0, device)), (left / len(rest), device))
        return timed | stopped

    @cached_property
    def _trials(self) -> list[tuple[str, list[str], float]]:
        """Each one's state, its runs, and the seconds that they had taken at its last score."""
        return [
            (trial.state, list(dict.fromkeys(run.key for run in state.validation_runs(trial, rung))), seconds)
            for state in self.report.search_states
            if state.search.space
            for trial, rung, seconds in zip(state.trials, state.scheduler.rung, state.scheduler.seconds, strict=True)
        ]

    @property
    def _trial_states(self) -> Counter[str]:
        return Counter(state for state, _, _ in self._trials)

    @cached_property
    def _tuning(self) -> set[str]:
        return self._timed.keys() & {run.key for run in self.report.runs if run.validation}

    @cached_property
    def _stopped(self) -> set[str]:
        others = {key for state, runs, _ in self._trials if state != "pruned" for key in runs}
        return self._tuning & {key for state, runs, _ in self._trials if state == "pruned" for key in runs} - others

    def _totals(self, runs: Iterable[str]) -> dict[tuple[str, str], float]:
        totals: dict[tuple[str, str], float] = defaultdict(float)
        for seconds, device in (self._timed[key] for key in sorted(runs) if key in self._timed):
            totals[device.hardware, device.unit] += seconds * device.number
        return totals

    def _amount(self, runs: Iterable[str], names_hardware: bool = True) -> str:
        totals = self._totals(runs)
        is_named = names_hardware or len(totals) > 1
        amounts = [
            _duration(seconds, unit) + (f" on {hardware}" if hardware and is_named else "")
            for (hardware, unit), seconds in totals.items()
        ]
        return listed(amounts) if amounts else "a time that was not recorded"


def _duration(seconds: float, unit: str) -> str:
    name, length = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return f"{seconds / length:,.1f} {unit}{'-' * bool(unit)}{name}s"
