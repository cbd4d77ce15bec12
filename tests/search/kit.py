"""A search that takes about a second."""

import io

from clsweep.report.formats.terminal import plain_console
from clsweep.sweep.driver import Driver, Options
from tests.kit import ONLINE

PROBE = {
    "resources.cpus_per_worker": 1,
    "learner.name": "linear_probe",
    "train.augment": "none",
    "train.cutmix": 0,
    "train.updates": 1,
}
BASE = ONLINE | PROBE | {"train.eval_every": 8, "train.lr": 1e-4}
SEARCH = {
    **{"schedule": "async", "trials": 9, "batch": 3, "validation": 0.25, "finalists": 1, "final_seeds": 1},
    "space": {"train.lr": {"low": 1e-4, "high": 0.1, "log": True}},
}


def drive(plan, said=None, **options):
    return Driver(plan, Options(**{"in_process": True} | options), plain_console(file=said or io.StringIO())).run()
