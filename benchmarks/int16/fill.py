"""Fill a store with the features of `frozen_features.yaml`'s uncropped view, in 16-bit integers. Needs AVX2 and gcc.

Runs in fp32 will take them for their own, so give it a store that is kept for this.
"""

import multiprocessing
import time
from functools import partial

import torch
from torch import Tensor

from benchmarks.choose import prepared_plan
from benchmarks.common import parser, show
from benchmarks.int16.layer import use_int16
from benchmarks.published import FILE
from clsweep.data.manifest import Split
from clsweep.engine.features import Features
from clsweep.engine.train import Model
from clsweep.feature_sets import declared_sets
from clsweep.learners.batch import Batch
from clsweep.runs import Run
from clsweep.store.files import Store

CPU = torch.device("cpu")
COMPARED_IMAGES = 50

_opened: dict[Split, Features] = {}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--store", required=True)
    arguments = options.parse_args()
    store, began = Store(arguments.store), time.perf_counter()
    plan = prepared_plan(FILE, None, arguments.set, store)
    (table,) = (each for each in plan.experiment.tables if each.name == "ranpac")
    run = plan.bind(table.cells[0][0].run, seed=1)
    model = Model.load(store, run, CPU)
    with multiprocessing.get_context("spawn").Pool() as pool:
        for whole in declared_sets(run):
            shards = _features(model, store, run, whole.split).shards
            pool.map(partial(_fill, arguments.store, run, whole.split), range(len(shards)), chunksize=1)
            store.write(whole.marker, {})
    minutes, errors = (time.perf_counter() - began) / 60, _errors(model, store, run)
    show({"minutes": minutes, "mean error": float(errors.mean()), "worst error": float(errors.max())}, arguments.json)


def _fill(url: str, run: Run, split: Split, shard: int) -> None:
    if split not in _opened:
        torch.set_num_threads(1)
        model = Model.load(store := Store(url), run, CPU)
        assert model.setup.vit is not None
        use_int16(model.setup.vit.model.blocks)
        _opened[split] = _features(model, store, run, split)
    _opened[split].shard(shard, run.learner.frozen_feature)


@torch.no_grad()
def _errors(model: Model, store: Store, run: Run) -> Tensor:
    """How far the stored features of some test images lie from fp32's, as a share of their length."""
    features, kind = _features(model, store, run, "test"), run.learner.frozen_feature
    rows = torch.linspace(0, len(features.images) - 1, COMPARED_IMAGES).long()
    images = partial(model.transforms.for_testing, features.images.take(rows))
    exact = Batch(images, model.setup.vit, task=0).unprompted(kind)
    return (features.take(rows, kind) - exact).norm(dim=1) / exact.norm(dim=1)


def _features(model: Model, store: Store, run: Run, split: Split) -> Features:
    _, features = model.open(store, run, split, CPU)
    assert features is not None
    return features
