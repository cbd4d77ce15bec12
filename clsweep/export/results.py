"""An export's store: what one experiment's report reads, and no more."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from clsweep.data.copies import Copies
from clsweep.data.manifest import Manifest
from clsweep.data.recut import Cut
from clsweep.experiment.file import ExperimentSpec
from clsweep.export.privacy import Privacy, refusal, with_texts
from clsweep.planning.plan import Plan
from clsweep.planning.precision import AutoPrecision
from clsweep.planning.prepared import Wanted
from clsweep.report.figures.mvp import mask_logits
from clsweep.report.model import Report
from clsweep.runs.run import Run
from clsweep.search.state import RESULT_LOST, SearchState
from clsweep.settings import digest
from clsweep.store.files import Record, Store
from clsweep.store.migrations.identities import record_identities
from clsweep.store.origins import WrittenPath
from clsweep.store.results import NO_MODEL, checkpoint_folder, history_path, model_path
from clsweep.store.sources import READERS_REVISION, SourceRecord, folder_of, read_manifest
from clsweep.store.stamps import local_path
from clsweep.store.sweeps import record_run_list

#: Not the git commit, by which a repository can be found.
_PROVENANCE = (
    *("clsweep", "finished_at", "python", "torch", "torchvision", "timm"),
    *("hardware", "gpus", "threads", "workers", "deterministic"),
)
_HISTORIES_AT_A_TIME = 256


class ResultsExport:
    def __init__(self, report: Report, root: Path, target: Store, privacy: Privacy) -> None:
        """`root` is the folder in which the export is being put together."""
        self._report, self._root, self._target, self._privacy = report, root, target, privacy
        self._source = report.plan.store

    def write_runs(self, with_models: bool) -> None:
        report, masked = self._report, _with_masks_drawn(self._report)
        done = report.with_status("done")
        for runs in (done[at : at + _HISTORIES_AT_A_TIME] for at in range(0, len(done), _HISTORIES_AT_A_TIME)):
            histories = self._source.read_many(history_path(report.results[run.key]) for run in runs)
            for run, history in zip(runs, histories, strict=True):
                self._write_result(run, self._clean(history), with_models, run.key in masked)
        for run in report.with_status("failed"):
            failure = report.failures[run.key]
            own = {"reason": _reason(failure["reason"]), "details": ""}
            self._target.write(f"failures/{run.key}.json", self._of_run(run, failure) | own)
        paused = {f"{checkpoint_folder(run.key)}/paused.json": run for run in report.with_status("paused")}
        for path, record in self._source.read_valid(paused).items():
            self._target.write(path, self._of_run(paused[path], record))
        for order in {order for run in report.runs for order in run.scenario.sample_orders().values()}:
            order.keep(self._target)
        record_identities(self._target, report.runs)

    def write_inputs(self, exported: ExperimentSpec) -> None:
        """The manifests of the data and the weights, and what leads to them from the export's own paths."""
        plan = self._report.plan
        for ours, theirs in _inputs(plan.experiment, exported):
            if match := plan.prepared.match(ours):
                self._write_input(ours, theirs, match.pointer)
        # A table tells how much data the file has without its profile and overrides.
        written, also = plan.experiment.as_written, exported.as_written
        for ours, theirs in _inputs(written, also) if written and also else ():
            kind = ours.as_source().kind
            if kind == "datasets" and (pointer := plan.prepared.known_pointer(ours)):
                self._write_input(ours, theirs, pointer)
        if plan.precision:
            AutoPrecision(self._target, exported.title).settle(plan.precision)
        automatic = (each for each in plan.templates() if each.train.precision == "auto")
        for precision in {plan.seeded(each)[0].train.precision for each in automatic}:
            if precision != "auto" and precision != plan.precision:  # a cell that was trained on other hardware
                AutoPrecision(self._target, f"{exported.title} at {precision}").settle(precision)

    def write_searches(self, exported: Plan, rewritten: dict[str, str]) -> None:
        """A search's id depends on how its choices are written, so it may be another in the export."""
        for state, search in zip(self._report.search_states, exported.experiment.searches, strict=True):
            paths = sorted(path for path in self._source.sizes(state.folder) if "/." not in path)
            later = [path for path in paths if "/decisions/" in path][state.log.length :]
            records = self._source.read_valid(path for path in paths if path.endswith(".json") and path not in later)
            moved = dict(zip(state.possible_folders, SearchState(exported, search).possible_folders, strict=True))
            folder, is_in_rounds = moved.get(state.folder, state.folder), state.folder not in moved
            for path, record in records.items():
                record = with_texts(_without_messages(record), partial(self._as_rewritten, rewritten))
                self._target.write(folder + path.removeprefix(state.folder), record)
            if is_in_rounds and state.finalists:  # its mark of having ended
                self._target.write_bytes(f"{folder}/winner.yaml", b"")

    def write_run_list(self, exported: Report) -> None:
        """For `clsweep runs` and MLflow."""
        runs = [run.to_record() | {"labels": exported.labels[run.key]} for run in exported.runs if run.id]
        runs = with_texts(runs, lambda text: text.replace(f"{self._root}/", "").replace(str(self._root), "."))
        record_run_list(self._target, exported.experiment.title, exported.experiment.description, runs)

    def _as_rewritten(self, rewritten: dict[str, str], text: str) -> str:
        """A trial has a choice as it was written, or as an absolute path. The sampler has it in lower case, in JSON."""
        if text in rewritten:
            return rewritten[text]
        for old, new in rewritten.items():
            quoted = json.dumps(old.lower()), json.dumps(new.lower())
            text = new.lower() if text == old.lower() else text.replace(*quoted)
        return f"./{self._privacy.places[text]}" if text in self._privacy.places else self._privacy.prose(text)

    def _write_result(self, run: Run, history: Record, with_model: bool, with_masks: bool) -> None:
        results, stored = self._report.store, self._report.results[run.key]
        result = self._of_run(run, stored) | {"artifacts": f"{run.key}-{digest(history)[:8]}"}
        if with_model and not stored.get(NO_MODEL):
            if found := self._privacy.found_in_bytes(model := results.model(stored)):
                raise refusal(f"The model of run {run.key}", found, "Export it without --models.")
            self._target.write_bytes(model_path(result), model)
        else:
            result.pop("model_sha256", None)
            result |= {NO_MODEL: True} | ({"masks": mask_logits(self._report, run).tolist()} if with_masks else {})
        self._target.write(history_path(result), history)
        self._target.write(f"results/{run.key}.json", result)

    def _of_run(self, run: Run, stored: Record) -> Record:
        """An equal run may have been trained from another project, whose paths its record then has."""
        ours = run.settings()
        settings = {key: ours.get(key) if isinstance(each, str) else each for key, each in stored["settings"].items()}
        provenance = {key: each for key, each in stored.get("provenance", {}).items() if key in _PROVENANCE}
        identities = {kind: stored[kind] for kind in ("learner", "scenario", "dataset") if kind in stored}
        record = self._clean(stored | {"settings": settings}) | identities
        return record | ({"provenance": provenance} if provenance else {})

    def _write_input(self, ours: Wanted, theirs: Wanted, pointer: SourceRecord) -> None:
        source, fingerprint = theirs.as_source(), pointer.fingerprint
        if (manifest := read_manifest(self._source, source.kind, fingerprint)) is None:
            return
        # The stamps of local files tell of this machine's disk. Those of a public address save the reader a download.
        public = (name for name, part in source.parts.items() if part.form == "hub" or "://" in part.location)
        stamps = {name: pointer.stamps[name] for name in public if name in pointer.stamps}
        paths = {
            key: WrittenPath.of(Path(path).relative_to(self._root).as_posix(), source.written[key])
            for key, path in source.paths.items()
        }
        placed = replace(source, origin={**source.origin, **paths}, paths=paths)
        SourceRecord(fingerprint, READERS_REVISION, stamps=stamps).write(self._target, placed)
        if self._target.exists(path := f"{folder_of(source.kind, fingerprint)}/manifest.json"):
            return
        if source.kind == "backbones":
            self._target.write(path, self._clean(manifest))
            return
        classes = {"class_names": list(map(self._class_name, manifest["class_names"]))}
        self._target.write(path, self._clean(manifest | {"name": manifest["name"].rpartition(":")[2]}) | classes)
        data = Manifest.from_record(manifest)
        for record in filter(None, [Copies.find(self._source, data), Cut.read(self._source, fingerprint)]):
            record.write(self._target, data)

    def _class_name(self, name: str) -> str:
        """It may only look like a path or a host, as /m/01g317 does."""
        return self._privacy.prose(name) if local_path(name) else self._privacy.without_names(name)

    def _clean(self, record: Record) -> Record:
        cleaned: Record = with_texts(record, self._privacy.prose)
        return cleaned


def _inputs(ours: ExperimentSpec, theirs: ExperimentSpec) -> Iterator[tuple[Wanted, Wanted]]:
    """The data sets and backbones of an experiment and of its export, once for each way in which they are written."""
    seen: set[str] = set()
    for run, other in zip(ours.templates, theirs.templates, strict=True):
        for section in ("dataset", "backbone")[: 1 + run.learner.uses_vit]:
            settings = getattr(other, section)
            if (key := repr([(each, getattr(each, "written", "")) for each in settings.origin().values()])) not in seen:
                seen.add(key)
                yield getattr(run, section), settings


def _with_masks_drawn(report: Report) -> set[str]:
    """MVP's figure shows the masks of a cell's first run."""
    cells = (runs for table in report.tables for row in table.runs for runs in row)
    first = filter(None, (next((run for run in runs if run.key in report.results), None) for runs in cells))
    return {run.key for run in first if run.learner.name == "mvp" and run.settings()["learner.mask"]}


def _without_messages(record: Record) -> Record:
    """Of a search's log, in its present form or in rounds."""
    for entries, key in (("decisions", "reason"), ("trials", "failure")):
        for entry in record.get(entries, []):
            entry.update({key: _reason(entry[key])} if entry.get(key) else {})
    return record


def _reason(reason: str) -> str:
    """An error keeps only its type, since its message may say anything."""
    if reason == RESULT_LOST or re.match(r"diverged: |[\w ]+ (has no value|cannot be measured): ", reason):
        return reason
    found = re.match(r"[A-Z]\w*(?=:|$)", reason)
    return found[0] if found else "an error"
