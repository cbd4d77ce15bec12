"""SimpleCIL's curve on the first classes of the field's order, beside the published one.

SimpleCIL draws nothing at random, so each point is an exact check. Only the classes that are reached are encoded.
"""

from pathlib import Path

from benchmarks.choose import prepared_plan
from benchmarks.common import DEVICE, parser, show
from clsweep.engine.run_writer import RunWriter
from clsweep.engine.train import train_runs
from clsweep.engine.workers import Workers
from clsweep.store.files import DEFAULT_URL, Store
from clsweep.store.results import Results

FILE = Path(__file__).parents[1] / "experiments" / "frozen_features.yaml"
#: By the classes seen. From zhoudw-zdw/RevisitingCIL, logs/simplecil/cifar224/exp_1993_pretrained_vit_b16_224_in21k.log
PUBLISHED = {5: 97.80, 10: 95.00, 15: 94.00, 20: 92.20, 30: 91.77, 40: 89.10, 50: 87.18}
PUBLISHED |= {60: 85.42, 70: 85.04, 80: 82.52, 90: 81.76, 100: 81.28}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--classes", type=int, default=5, choices=range(5, 101, 5), metavar="5..100")
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--store", default=DEFAULT_URL)
    arguments = options.parse_args()
    store, share = Store(arguments.store), arguments.classes / 100
    plan = prepared_plan(FILE, None, arguments.set, store)
    run = plan.bind(plan.experiment.tables[0].cells[0][0].run, seed=1)
    train_runs([run], RunWriter(store, Workers(DEVICE)), until=share)
    progress = Results(store).progress(run.key, share)
    assert progress is not None, Results(store).failure(run.key)
    history, figures = progress.history, {}
    for end in history.task_ends:
        seen = len(end.correct)
        ours = f"{sum(end.correct)} of {sum(history.totals[:seen])}, {history.accuracy(end):.2f}"
        figures[f"{seen} classes"] = ours + (f"; published {PUBLISHED[seen]:.2f}" if seen in PUBLISHED else "")
    show(figures | {"a_avg": history.metrics()["a_avg"]}, arguments.json)


if __name__ == "__main__":
    main()
