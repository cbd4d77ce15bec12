import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from clsweep.errors import InputError, StoreError
from clsweep.store.files import Store
from clsweep.store.records import FORMAT
from tests.servers import s3_store


@pytest.fixture(params=["local", "memory", pytest.param("s3", marks=pytest.mark.servers)])
def anywhere(request, tmp_path):
    if request.param == "s3":
        return s3_store(request.getfixturevalue("s3_endpoint"))
    return Store(tmp_path / "my [odd] störe*" if request.param == "local" else f"memory://{uuid.uuid4().hex}")


def test_records_round_trip_and_another_writers_are_seen(anywhere):
    assert (anywhere.read("a/one.json"), anywhere.names("a"), anywhere.exists("a/one.json")) == (None, [], False)
    for name in ("two", "one"):
        pickle.loads(pickle.dumps(anywhere)).write(f"a/{name}.json", {"name": name})
    assert anywhere.names("a") == ["one.json", "two.json"]
    assert anywhere.read_many(["a/two.json", "a/one.json"]) == [{"name": "two"}, {"name": "one"}]
    anywhere.remove("a/one.json")
    assert anywhere.names("a") == ["two.json"]
    for _ in range(2):
        anywhere.remove("a")
    assert anywhere.names("a") == []


def test_of_many_writers_one_wins_and_all_learn_which(anywhere):
    with ThreadPoolExecutor(1 if str(anywhere).startswith("memory") else 8) as pool:
        standing = list(pool.map(lambda number: anywhere.create("plan.json", {"writer": number}), range(8)))
    assert all(record == standing[0] for record in standing)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "damaged"), (b'{"format": 1', "damaged"), (b"[]", "damaged"), (b'{"format": %d}' % (FORMAT + 1), "newer")],
)
def test_a_record_that_cannot_be_trusted_is_named(store, content, message):
    store.write_bytes("record.json", content)
    with pytest.raises(StoreError, match=rf"record\.json.*{message}"):
        store.read_many(["record.json"])


def test_a_wrong_place_is_an_input_error(tmp_path):
    (tmp_path / "file").touch()
    for url in (tmp_path / "file", tmp_path / "file" / "below", "nosuchscheme://bucket"):
        with pytest.raises(InputError):
            Store(url).names("results")


def test_secrets_are_never_shown():
    store = Store("nosuchscheme://me:hunter2@host/path?signature=hunter2", {"secret": "hunter2"})
    with pytest.raises(InputError) as caught:
        store.names("results")
    assert "hunter2" not in f"{store} {store!r} {caught.value}"
