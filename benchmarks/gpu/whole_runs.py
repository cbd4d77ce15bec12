"""Whole runs at the papers' scale. Each goes on from its checkpoint, over as many calls as it takes."""

import time

from benchmarks.gpu.bench import WORKERS, Bench
from benchmarks.gpu.runner import Figures, Skipped, Unfinished
from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.data.manifest import Manifest
from clsweep.engine.events import Event, Progressed
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.runs.run import Run
from clsweep.store.files import Store
from clsweep.store.results import Results
from tests.device.checks import Stopped
from tests.kit import outcome

#: The authors' means on CIFAR-100 with no memory: on Si-Blurry or, for DAP, on shuffled task sizes.
PUBLISHED = {
    "mvp": {"a_auc": 68.10, "a_last": 62.59},
    "dap": {"a_avg": 61.43, "a_last": 56.12},
    "singleprompt": {"a_auc": 85.58, "a_last": 87.53},
}
#: Enough for an evaluation, a checkpoint and one more step.
SECONDS_TO_STOP = 30


def on_random_data(bench: Bench, name: str) -> Figures:
    run = bench.random_run({"learner.name": name})
    return {"seconds": _train(bench.random_store, run, bench.deadline - SECONDS_TO_STOP)["seconds"]}


def row(bench: Bench, name: str, seed: int, location: str | None, backbone: str) -> Figures:
    """It has the id that `clsweep run` would give it, so it counts towards the store's sweeps."""
    if location is None:
        raise Skipped("it needs --store")
    store = Store(location)
    manifests = [Manifest.read(store, fingerprint) for fingerprint in store.names("datasets")]
    data = [each for each in manifests if each.name == "cifar100"]
    if len(data) != 1:
        raise Skipped(f"{store} holds {len(data)} data sets called cifar100, not one")
    weights = Weights.find(store, BackboneSettings(name=backbone))
    if weights is None:
        raise Skipped(f"{store} lacks the backbone {backbone}; --backbone names another")
    run = bench.run({"learner.name": name}, data[0], weights, seed)
    result = _train(store, run, bench.deadline - SECONDS_TO_STOP)
    return {"backbone": backbone, **result, "published": PUBLISHED[name]}


def _train(store: Store, run: Run, stop_at: float) -> Figures:
    results, reached, has_saved = Results(store), 0.0, False

    def note(event: Event) -> None:
        nonlocal reached
        reached = event.fraction if isinstance(event, Progressed) else reached

    def save_then_stop() -> bool:
        nonlocal has_saved
        if has_saved:
            raise Stopped
        has_saved = time.time() > stop_at
        return has_saved

    if (failure := results.failure(run.key)) and not failure["permanent"]:
        results.clear_failures([run.key])
    try:
        train_runs([run], RunWriter(store, WORKERS, note, preempted=save_then_stop))
    except Stopped:
        raise Unfinished(f"{reached:.0%} trained") from None
    return {"id": run.key, "metrics": outcome(store, run.key).metrics, "seconds": results.find(run.key)["seconds"]}
