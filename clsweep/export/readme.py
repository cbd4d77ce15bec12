"""An export's README."""

import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from clsweep.code_version import code_version
from clsweep.errors import counted
from clsweep.export.project import TABLES, Project
from clsweep.plugins.code import installed, is_file
from clsweep.report import provenance
from clsweep.report.formats.markdown import escape
from clsweep.report.model import Report
from clsweep.report.text import progress
from clsweep.store.files import DEFAULT_URL

_VERSIONS = ("clsweep", "python", "torch", "torchvision", "timm", "hardware")


def readme(report: Report, project: Project, root: Path, with_models: bool) -> str:
    """`report` is the export's own."""
    experiment = report.experiment
    file = f"./{project.file}" if project.file.startswith("-") else project.file
    words = [file, *["--profile", experiment.profile or ""] * bool(experiment.profile)]
    given = shlex.join([*words, *(word for each in project.overrides for word in ("--set", each))])
    code = [f"`{name}`" for name in sorted(project.files) if name.endswith(".py")]
    held = "trained parameters, but no data and no backbone" if with_models else "no data and no weights"
    blocks = [
        f"# {escape(experiment.title)}",
        escape(experiment.description),
        f"{progress(report)} `{TABLES}` has the tables, and `{DEFAULT_URL}/` each run's settings, metrics and curves,"
        f" and the log of each search. It holds {held}.",
        "## Rebuild the tables and figures",
        f"Install clsweep {code_version()} or later{_packages(report)}, and work in this folder. This needs no data,"
        " no GPU and no network.",
        f"**These commands run the experiment's own code, so read it first:** {', '.join(code)}." * bool(code),
        _commands(
            f"clsweep report {given} --store {DEFAULT_URL}",
            f"clsweep report {given} --store {DEFAULT_URL} --out tables.tex --appendix appendix.tex --figures figures",
        ),
        "## Train it again",
        "Put the data and the weights where this table says. Those with no place are downloaded, or built in."
        " A fingerprint is a hash of the content, and equal ones give the same run ids.",
        _table(["Input", "Place", "Fingerprint"], _inputs(report, root)),
        _commands(f"clsweep run {given} --store retrained"),
        f"`train.precision: auto` came to {report.plan.precision}, which is a part of the run ids."
        * any(each.train.precision == "auto" for each in experiment.templates),
        "Other versions or hardware change the rounding, and a search may then try other trials.",
        "## Versions",
        _table([*_VERSIONS, "made"], _versions(report)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _inputs(report: Report, root: Path) -> Iterable[list[str]]:
    places: dict[str | None, dict[str, None]] = {}
    for run in report.runs:
        for settings, fingerprint in ((run.dataset, run.data_fingerprint), (run.backbone, run.weights_fingerprint)):
            named = (each for each in settings.origin().values() if isinstance(each, str))
            own = (each for each in named if each.startswith(str(root)) or "://" in each)
            places.setdefault(fingerprint, {}).update(dict.fromkeys(own))
    for each in (*provenance.datasets(report), *provenance.backbones(report)):
        line = [each.name, ", ".join(places.get(each.fingerprint, ())), each.fingerprint or "unknown"]
        yield [text.replace(f"{root}/", "").replace(str(root), ".") for text in line]


def _versions(report: Report) -> Iterable[list[str]]:
    made = (result.get("provenance", {}) for result in report.results.values())
    counts = Counter(tuple(str(each.get(key, "")) for key in _VERSIONS) for each in made)
    return ([*versions, counted(count, "run")] for versions, count in sorted(counts.items()))


def _packages(report: Report) -> str:
    """Those whose entry points the experiment names."""
    experiment = report.experiment
    codes = [*(code for run in experiment.templates for code in run.plugins), *(m.code for m in experiment.own_metrics)]
    found = (installed(code.kind)[code.name].dist for code in codes if not is_file(code.name))
    return "".join(sorted({f", and the package {each.name} {each.version}" for each in found if each}))


def _commands(*lines: str) -> str:
    return "\n".join(["```sh", *lines, "```"])


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
