"""An export is put together in a folder, opened there as its reader will open it, and only then packed."""

import io
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, suppress
from pathlib import Path

from clsweep.errors import ClsweepError, InputError, counted
from clsweep.experiment.file import load_experiment
from clsweep.export.privacy import Privacy
from clsweep.export.project import README, TABLES, Project
from clsweep.export.readme import readme
from clsweep.export.results import ResultsExport
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.report.output import render, write_file
from clsweep.store.files import DEFAULT_URL, Store

#: The archive's comment, by which an earlier export is known.
_MARK = b"clsweep export"


def export(report: Report, out: Path, privacy: Privacy, with_models: bool) -> list[str]:
    """Gives notes for the user."""
    name = re.sub(r"[^\w.-]+", "-", privacy.prose(report.experiment.title)).strip(".-") or "experiment"
    if os.path.lexists(out) and not _is_an_export(out, name):
        raise InputError(
            f"{out} exists, and is no earlier export of this experiment. Remove it, or give another --out."
        )
    try:
        project = Project(report.experiment, privacy)
        with tempfile.TemporaryDirectory() as temporary:
            root = _assemble(report, project, Path(temporary).resolve(), privacy, with_models)
            _pack(root, name, out)
    except OSError as error:
        raise InputError(f"Cannot export to {out}: {error.strerror}: {error.filename}.") from None
    return [f"Beside the results it holds {', '.join(sorted(project.files))}.", *dict.fromkeys(project.notes)]


def check_finished(report: Report, allows_unfinished: bool) -> None:
    """A run that has failed is an outcome, which the tables show."""
    if not report.results:
        advice = "Give the same --profile, --set and --store as to `clsweep run`."
        raise ClsweepError(f"{report.plan.store} has no finished run of {report.experiment.title}. {advice}")
    pending, searching = len(report.with_status("pending")), sum(not each.finalists for each in report.search_states)
    if (pending or searching or report.experiment.waiting) and not allows_unfinished:
        lacks = counted(pending, "run") if pending else "a search's winner"
        advice = "`clsweep run` finishes it, and --unfinished exports what there is."
        raise ClsweepError(f"{report.experiment.title} still lacks {lacks}. {advice}")


def _assemble(report: Report, project: Project, temporary: Path, privacy: Privacy, with_models: bool) -> Path:
    draft, root, profile = temporary / "draft", temporary / "moved", report.experiment.profile
    for place, content in project.files.items():
        write_file(draft / place, content)
    results = ResultsExport(report, draft, Store(draft / DEFAULT_URL), privacy)
    results.write_runs(with_models)

    def opened() -> Plan:
        own_profile = profile and privacy.prose(profile)
        return Plan(load_experiment(project.file, own_profile, project.overrides), Store(DEFAULT_URL))

    with _as_a_reader(draft, project):
        plan = opened()
        _check_runs(report.plan, plan)
        results.write_inputs(plan.experiment)
        results.write_searches(plan, project.rewritten)
        results.write_run_list(Report(plan))
    with _as_a_reader(draft.rename(root), project):
        exported = Report(opened())
        _check_outcomes(report, exported)
        write_file(root / TABLES, render(exported, "table").replace(f"{root}/", "").encode())
        write_file(root / README, readme(exported, project, root, with_models).encode())
    return root


@contextmanager
def _as_a_reader(folder: Path, project: Project) -> Iterator[None]:
    """The copies of the user's code are not remembered as their own, and nothing is said of the absent data."""
    before = os.environ.get("XDG_STATE_HOME")
    os.environ["XDG_STATE_HOME"] = str(folder.parent / "state")
    try:
        with chdir(folder), redirect_stderr(io.StringIO()):
            yield
    except InputError as error:
        advice = ["", *dict.fromkeys(project.notes), "--keep TEXT leaves a name or a path in."] * bool(project.notes)
        cause = str(error).replace(f"{folder}/", "") + "\n".join(advice)
        raise InputError(f"Nothing was exported, as it would not open elsewhere: {cause}") from None
    finally:
        del os.environ["XDG_STATE_HOME"]
        os.environ.update({} if before is None else {"XDG_STATE_HOME": before})


def _check_runs(ours: Plan, theirs: Plan) -> None:
    """Of a user's learner or scenario, any key counts in the ids unless its file is attached."""
    if len(ours.templates()) != len(theirs.templates()):
        raise InputError("it would ask for other runs.")
    for run, other in zip(ours.templates(), theirs.templates(), strict=True):
        free = {"learner.name", "scenario.name", *run.unread, *(each.key for each in run.attachments)}
        changed = run.settings().items() - other.settings().items()
        for key in sorted(key for key, _ in changed if key.startswith(("learner.", "scenario.")) and key not in free):
            raise InputError(
                f"{key} is {run.settings()[key]}, and that very text counts in the runs' ids. For a file, declare the"
                " key with `attached=True` or `file=`, and train again. If it is public, pass it to --keep."
            )


def _check_outcomes(ours: Report, theirs: Report) -> None:
    def outcomes(report: Report) -> object:
        searches = [
            (each.rules, each.seconds, [trial.number for trial in each.finalists]) for each in report.search_states
        ]
        return [(run.id, report.status(run), report.metrics(run)) for run in report.runs], searches

    if outcomes(ours) != outcomes(theirs):
        raise InputError("its runs' ids or scores depend on a path or a name.")


def _pack(root: Path, name: str, out: Path) -> None:
    """No entry has a time or an owner, so equal files give equal bytes."""
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.comment = _MARK
            for place in sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()):
                entry = zipfile.ZipInfo(f"{name}/{place}")
                entry.external_attr, entry.compress_type = 0o100644 << 16, zipfile.ZIP_DEFLATED
                archive.writestr(entry, (root / place).read_bytes())
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)


def _is_an_export(path: Path, name: str) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == _MARK and f"{name}/{README}" in archive.namelist()
    return False
