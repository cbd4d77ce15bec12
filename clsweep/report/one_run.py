"""One finished run, from the store alone: what it was, and the files that repeat it."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from clsweep.errors import InputError
from clsweep.experiment.effects import has_effect
from clsweep.plugins.code import is_file
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.matrix import AccuracyMatrix
from clsweep.report.output import write_file
from clsweep.report.text import matrix_grid
from clsweep.runs.stored import stored_run
from clsweep.scenarios.samples import SampleOrder
from clsweep.store.files import Record, Store
from clsweep.store.results import Results


def run_grids(store: Store, result: Record) -> list[TextTable]:
    [history] = Results(store).histories([result])
    curve = [
        [each.samples, each.task + 1, "task end" if each.task_end else "", history.accuracy(each), each.loss]
        for each in history.evaluations
    ]
    metrics = history.metrics() | result["metrics"]
    about = {key: result[key] for key in ("seed", "split", "data_fingerprint", "weights_fingerprint", "seconds")}
    return [
        plain_grid(f"Settings of run {result['id']}", ["", ""], list(result["settings"].items())),
        plain_grid("Curve", ["samples", "task", "", "accuracy", "loss"], curve),
        matrix_grid("Task by task", AccuracyMatrix.of([history])),
        plain_grid("Metrics", ["", ""], list((metrics | result.get("scalars", {})).items())),
        plain_grid(
            "Provenance", ["", ""], list((about | {"learner": result["learner"]} | result["provenance"]).items())
        ),
    ]


def write_repetition(store: Store, result: Record, folder: Path, trust_code: bool = False) -> Path:
    """Nothing is overwritten. Gives the experiment file."""
    run, files = stored_run(store, result, trust_code=trust_code), dict[Path, str]()
    if not str(result["id"]).isalnum():  # it becomes part of a path
        raise InputError(f"{result['id']!r} is not a run's id, so its result in {store} is damaged.")
    if run.validation:
        raise InputError(
            f"Run {result['id']} is a search's trial, scored on held-out data, so only that search repeats it."
        )
    document: dict[str, Any] = {"name": f"run_{result['id']}", "seeds": [run.seed]}
    document |= {
        key: "none" if value is None else value for key, value in run.settings().items() if has_effect(run, key)
    }
    for code in (code for code in run.plugins if is_file(code.name)):
        files |= {folder / code.kind / path: text for path, text in code.modules}
        document[f"{code.kind}.name"] = f"{code.kind}/{code.modules[0][0]}:{code.short_name}"
    document |= run.scenario.as_written()
    for key, identity in run.scenario.sample_orders().items():
        document[key] = name = f"samples_{identity}.csv"
        files[folder / name] = SampleOrder.fetch(store, identity).as_csv()
    YAML().dump(document, text := io.StringIO())
    files[experiment := folder / f"run_{result['id']}.yaml"] = text.getvalue()
    if taken := [
        path
        for path, text in files.items()
        if path.exists() and not (path.is_file() and path.read_bytes() == text.encode())
    ]:
        raise InputError(f"{taken[0]} exists already, and is left as it is. Give another folder.")
    for path, content in files.items():
        write_file(path, content.encode())
    return experiment


def plain_grid(title: str, headings: list[str], rows: list[Any]) -> TextTable:
    def shown(value: Any) -> TextCell:
        return TextCell("" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value))

    return TextTable(title, headings, [list(map(shown, row)) for row in rows])
