"""A sweep as the store has it. A reader is asked again and again, so it reads only what may have changed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from clsweep.search.decisions import TrialSummary, read_trials
from clsweep.store.commands import Command, CommandState, extended, read_commands
from clsweep.store.files import Record, Store
from clsweep.store.migrations.sweeps import inferred_command
from clsweep.store.results import Results, read_results
from clsweep.store.sweeps import run_lists_by_name


class SweepRun(NamedTuple):
    """A run of a sweep, with the first and the last command that asked for it."""

    record: Record
    first: Command
    last: Command


@dataclass
class StoredSweep:
    id: str
    #: In the order in which they started. One that has died counts as stopped.
    commands: list[Command]
    run_lists: dict[str, Record]

    @property
    def title(self) -> str:
        return self.commands[-1].title

    @property
    def state(self) -> CommandState:
        if any(command.state == "running" for command in self.commands):
            return "running"
        return max(reversed(self.commands), key=lambda command: command.updated).state

    @property
    def updated(self) -> int:
        return max(command.updated for command in self.commands)

    @cached_property
    def members(self) -> dict[str, SweepRun]:
        listed = [(name, command) for command in self.commands for name in command.run_lists if name in self.run_lists]
        # Their command has yet to renew its record, or died first, or the record is damaged.
        unlisted = [(name, self.commands[-1]) for name in sorted(self.run_lists.keys() - dict(listed).keys())]
        members: dict[str, SweepRun] = {}
        for name, command in (*listed, *unlisted):
            for record in self.run_lists[name]["runs"]:
                before = members.get(record["id"], SweepRun({}, command, command))
                members[record["id"]] = SweepRun(before.record | record, before.first, command)
        return members

    @cached_property
    def attempts(self) -> dict[str, list[Record]]:
        """By run, like `Command.runs`, but an attempt goes on through as many commands as it took."""
        attempts: dict[str, list[Record]] = {}
        entries = [(run_id, entry, command) for command in self.commands for run_id, entry in command.runs.items()]
        for run_id, entry, command in sorted(entries, key=lambda each: each[1]["started"]):
            if entry["state"] == "running" and command.state != "running":
                entry = entry | {"state": "interrupted"}
            own = attempts.setdefault(run_id, [])
            if own and own[-1]["state"] != "done":
                before = own.pop()
                entry = before | entry | {"started": before["started"]}
                entry["curve"] = extended(before["curve"], entry["curve"])
            own.append(entry)
        return attempts


class SweepOutcomes(NamedTuple):
    results: dict[str, Record]
    failures: dict[str, Record]
    #: By the id of their search.
    trials: dict[str, list[TrialSummary]]


def trials_of(record: Record) -> list[str]:
    """`SEARCH/NUMBER` of each trial that asked for this run."""
    return [each for each in record["labels"].get("search_trial", "").split("; ") if each]


class SweepReader:
    """Reads the sweeps that have one title."""

    def __init__(self, store: Store, key: str) -> None:
        self.store, self.key = store, key
        self._commands: dict[str, Command] = {}
        self._run_lists: dict[str, Record] = {}
        self._inferred: dict[tuple[str, ...], Command] = {}
        self._results: dict[str, tuple[object, Record]] = {}

    def sweeps(self) -> dict[str, StoredSweep]:
        """By id, the oldest first."""
        self._commands = read_commands(self.store, self.key, self._commands)
        self._run_lists |= run_lists_by_name(
            self.store, self.key, set(self.store.names(f"sweeps/{self.key}")) - {*self._run_lists}
        )
        sweeps: dict[str, StoredSweep] = {}
        for command in sorted(self._commands.values(), key=lambda command: (command.started, command.id)):
            shown = replace(command, state="stopped") if command.has_died else command
            sweeps.setdefault(command.sweep, StoredSweep(command.sweep, [], {})).commands.append(shown)
        for name, run_list in self._run_lists.items():
            sweep_id = run_list.get("sweep", self.key)
            sweeps.setdefault(sweep_id, StoredSweep(sweep_id, [], {})).run_lists[name] = run_list
        for sweep in sweeps.values():
            if run_lists := {
                name: run_list
                for name, run_list in sweep.run_lists.items()
                if not (sweep.commands and "sweep" in run_list)
            }:
                if (names := tuple(sorted(run_lists))) not in self._inferred:
                    self._inferred[names] = inferred_command(self.store, self.key, sweep.id, run_lists)
                sweep.commands.insert(0, self._inferred[names])
        return dict(sorted(sweeps.items(), key=lambda each: (each[1].commands[0].started, each[0])))

    def outcomes(self, sweep: StoredSweep) -> SweepOutcomes:
        stored = Results(self.store)
        listed = stored.outcomes()
        done = listed.done_among(sweep.members)
        # A local listing does not show that `--fresh` has replaced a result.
        stamps = {each: (done[each], [own["state"] for own in sweep.attempts.get(each, ())]) for each in done}
        unread = {each: done[each] for each in done if self._results.get(each, (None,))[0] != stamps[each]}
        self._results |= {each: (stamps[each], own) for each, own in read_results(self.store, self.key, unread).items()}
        searches = {trial.partition("/")[0] for each in sweep.members.values() for trial in trials_of(each.record)}
        return SweepOutcomes(
            {each: self._results[each][1] for each in done if each in self._results},
            stored.failures(listed.failed.intersection(sweep.members)),
            {search: read_trials(self.store, search) for search in sorted(searches)},
        )

    def forget_results(self) -> None:
        self._results.clear()
