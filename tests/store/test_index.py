import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clsweep.store import results
from clsweep.store.files import Store
from clsweep.store.results import Results
from tests.servers import s3_store


@pytest.fixture(autouse=True)
def small_sweeps_are_indexed(monkeypatch):
    monkeypatch.setattr(results, "FEWEST_INDEXED", 1)


def result(key, number):
    about = dict.fromkeys(["seed", "split", "validation", "data_fingerprint", "weights_fingerprint", "artifacts"])
    settings = dict.fromkeys(["dataset.name", "scenario.name", "learner.name"])
    return about | {"id": key, "settings": settings, "metrics": {"a_last": number}}


def read(store, update=False):
    return results.read_results(store, "sweep", Results(store).outcomes().done, update)


@given(st.lists(st.tuples(st.sampled_from(["write", "remove", "index", "damage"]), st.sampled_from("abc"))))
def test_whatever_happens_to_the_results_the_index_never_shows_another(actions):
    store, expected = Store(f"memory://{uuid.uuid4().hex}"), {}
    for number, (action, key) in enumerate(actions):
        if action == "write":
            store.write(f"results/{key}.json", result(key, number))
            expected[key] = result(key, number)
        elif action == "remove":
            store.remove(f"results/{key}.json")
            expected.pop(key, None)
        elif action == "damage":
            store.write_bytes("indexes/sweep.json", b"{")
        assert read(store, update=action == "index") == expected


@pytest.mark.servers
def test_on_s3_only_results_that_changed_are_read_again(s3_endpoint, monkeypatch):
    store, requested, read_valid = s3_store(s3_endpoint), [], Store.read_valid
    for key in "abc":
        store.write(f"results/{key}.json", result(key, 1))
    read(store, update=True)
    store.write("results/b.json", result("b", 2))  # as long as before, and most likely within the same second

    def noting(self, paths):
        requested.extend(paths := list(paths))
        return read_valid(self, paths)

    monkeypatch.setattr(Store, "read_valid", noting)
    assert read(store) == {"a": result("a", 1), "b": result("b", 2), "c": result("c", 1)}
    assert requested == ["results/b.json"]
    store.write("results/d.json", result("d", 1))
    assert set(read(store)) == set("abcd")
    assert requested == ["results/b.json", "results/d.json"]  # one command reads each once, as `status --watch` needs
