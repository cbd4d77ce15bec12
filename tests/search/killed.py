"""Runs a search in children of this process, each of which kills itself at a write to the store, until one ends it.

python -m tests.search.killed FILE STORE KILLS
"""

import json
import os
import random
import signal
import sys
from itertools import count
from pathlib import Path
from unittest.mock import MagicMock

import clsweep.engine.train
import clsweep.search.sampler
from clsweep.engine.member import Member
from clsweep.store.files import Store
from clsweep.sweep import driver


def note(file, *words):
    with file.with_suffix(".log").open("a") as log:
        print(json.dumps(words), file=log)


def search(file, store, fatal_write):
    writes, step, atomically = count(1), Member.step, Store._atomically

    def writing(self, path, *options):
        if next(writes) == fatal_write:
            os.kill(os.getpid(), signal.SIGKILL)
        return atomically(self, path, *options)

    def stepping(member, gradients, update, *others):
        note(file, "update", member.run.key, update.key)
        step(member, gradients, update, *others)

    Store._atomically, Member.step = writing, stepping
    driver.open_tracker = lambda *_: MagicMock(close=lambda *_: None)
    clsweep.load_experiment(file, store=store).run(in_process=True, quiet=True)


if __name__ == "__main__":
    file, store, kills, draw = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), random.Random(0)
    clsweep.load_experiment(file, store=store)
    clsweep.engine.train.torch.optim.Adam([clsweep.engine.train.torch.zeros(1)])  # its imports take a second
    for fatal_write in [*(draw.randint(5, 45) for _ in range(kills)), None]:
        if (child := os.fork()) == 0:
            search(file, store, fatal_write)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        records = sorted(Path(store).glob("searches/*/decisions/[0-9]*.json"))
        note(file, "ended", status, [each for path in records for each in json.loads(path.read_text())["decisions"]])
