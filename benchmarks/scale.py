"""The commands on a finished sweep of thousands of runs, on a local store and on S3.

One real run's record and history stand in for all. S3 is moto on loopback, whose own time is in `seconds` but not in
`cpu_seconds`.
"""

import json
import logging
import os
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer

from benchmarks.commands import measure
from benchmarks.common import parser, show
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.planning.requests import table_requests
from clsweep.report.model import Report
from clsweep.store.files import Store
from clsweep.store.records import encode
from clsweep.store.sweeps import record_run_list

SETTINGS = """
name: scale
dataset: {name: digits, train_per_class: 8, test_per_class: 2}
backbone: {name: facebook/dinov2-small, image_size: 14}
train: {updates: 1, eval_every: 10, precision: fp32}
"""
SEEDS, MARGINS = 5, 20
COMMANDS = ("plan", "status", "report", "sync", "resume")
Put = Callable[[str, bytes], object]


class Requests(logging.Handler):
    """Counts the lines of the server's log."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = Counter[str]()

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        self.counts["list" if "list-type" in line else "write" if "PUT " in line else "read"] += 1


@contextmanager
def s3(requests: Requests) -> Iterator[None]:
    log, server = logging.getLogger("werkzeug"), ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    log.handlers, log.propagate = [requests], False
    log.setLevel(logging.INFO)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:  # never the developer's own account
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
    )
    try:
        yield
    finally:
        server.stop()


def new_store(kind: str, folder: Path) -> tuple[Store, Put]:
    """With a quick way to fill it."""
    name = uuid.uuid4().hex
    if kind == "s3":
        backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        backend.create_bucket(name, "us-east-1")
        return Store(f"s3://{name}"), partial(backend.put_object, name)

    def put(path: str, content: bytes) -> None:
        (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / name / path).write_bytes(content)

    return Store(folder / name), put


def fill(file: Path, store: Store, put: Put, model: Store) -> None:
    for path in (*model.local_path().glob("sources/*"), *model.local_path().glob("*/*/manifest.json")):
        put(path.relative_to(model.local_path()).as_posix(), path.read_bytes())
    result = model.read_many([f"results/{model.names('results')[0]}"])[0]
    history = next(model.local_path("histories").iterdir()).read_bytes()
    for number, run in enumerate(Plan(load_experiment(file), store).table_runs):
        metrics = dict.fromkeys(result["metrics"], number % 97)
        name = result["artifacts"].replace(result["id"], run.id)  # it ends in the history's checksum
        record = {**result, **run.to_record(), "metrics": metrics, "artifacts": name}
        put(place := f"results/{run.id}.json", encode(place, record))
        put(f"histories/{name}.json", history)


def time_commands(file: Path, store: Store, commands: list[str], requests: Requests) -> dict[str, Any]:
    def timed(*arguments: str | Path) -> dict[str, Any]:
        requests.counts.clear()
        return measure(*arguments, "--store", str(store)) | ({} if store.is_local else dict(requests.counts))

    figures, plan = {}, Plan(load_experiment(file), store)
    if not store.is_local and "report" in commands:
        figures["report before the index"] = timed("report", file)
    # What the `run` that trained them would have left.
    Report(plan).update_index()
    record_run_list(
        store, plan.experiment.title, "The sweep of scale.yaml.", [each.to_record() for each in table_requests(plan)]
    )
    arguments: dict[str, tuple[str | Path, ...]] = {"sync": ("sync",), "resume": ("run", file)}
    return figures | {name: timed(*arguments.get(name, (name, file))) for name in commands}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--runs", type=int, nargs="+", default=[1000, 10_000], help=f"multiples of {SEEDS * MARGINS}")
    options.add_argument("--stores", nargs="+", choices=["local", "s3"], default=["local", "s3"])
    options.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    arguments, requests = options.parse_args(), Requests()
    with tempfile.TemporaryDirectory() as name, s3(requests):
        folder = Path(name)
        os.environ["CLSWEEP_CACHE"] = str(folder / "cache")
        file, model = folder / "scale.yaml", Store(folder / "model")
        file.write_text(f"{SETTINGS}seeds: 1\n")
        measure("run", file, "--in-process", "--store", str(model))
        figures: dict[str, Any] = {"--help": measure("--help")}
        for runs in arguments.runs:
            grid = {"learner.gamma": [*range(runs // SEEDS // MARGINS)], "learner.margin": [*range(1, MARGINS + 1)]}
            file.write_text(f"{SETTINGS}tables: {json.dumps({'scale': {'grid': grid}})}\n")
            figures[f"{runs} runs, none done, plan"] = measure("plan", file, "--store", folder / "empty")
            for kind in arguments.stores:
                store, put = new_store(kind, folder)
                fill(file, store, put, model)
                timed = time_commands(file, store, arguments.commands, requests)
                figures |= {f"{runs} runs, {kind}, {command}": value for command, value in timed.items()}
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
