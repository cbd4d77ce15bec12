import shutil

import pytest

from clsweep.store.files import Store
from tests.released.stores import unpack
from tests.store.lab import PROBE, ROWS, SEARCH, Lab, train


@pytest.fixture(scope="session")
def lab(world, tmp_path_factory):
    folder, store, one_thread = tmp_path_factory.mktemp("lab"), world.store(), {"resources.cpus_per_worker": 1}
    table = world.experiment(folder / "table.yaml", PROBE, one_thread, seeds=[1, 2], tables={"t": {"rows": ROWS}})
    search = world.experiment(folder / "search.yaml", PROBE, one_thread, seeds=[1], search=SEARCH)
    for file in (table, search):
        train(file, store)
    return Lab(store, table, search)


@pytest.fixture
def copied(lab, tmp_path):
    return Store(shutil.copytree(lab.store.local_path(), tmp_path / "store [1]"))


@pytest.fixture
def first_release(tmp_path):
    return Store(unpack("format1", tmp_path) / "store")
